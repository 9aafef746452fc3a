/* Asks held nodes whether the site's Prolog or Epilog has failed there, and gives the answers to
 * the policy: see policy/job_scripts.h. */
#pragma once

#include "base/base.h"

/* Sends the queries that are due at the policy's time `now`. Each answer starts a round. */
void script_queries_send(int64_t now);

/* Drops the queries that have no answer yet. */
void script_queries_close(void);
