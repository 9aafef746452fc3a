/* Asks held nodes whether the site's Prolog or Epilog has failed there, and gives the answers to
 * the policy: see policy/job_scripts.h. */
#pragma once

#include "hub.h"

/* Sends the queries that are due. `now` is the policy's time. */
void script_queries_send(struct hub *hub, int64_t now);

/* Drops the queries that have no answer yet. */
void script_queries_close(void);
