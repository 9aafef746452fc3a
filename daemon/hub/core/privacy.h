/* Who is an admin, and what other users may not see. */
#pragma once

#include <sys/types.h>

#include "finding/finding.h"

/* Whether the user is root, hub_user or listed in `admins`. */
bool is_admin(uid_t uid);

/* Removes what the findings say about another user's processes or files. */
void findings_redact(struct findings *findings, uid_t reader);
