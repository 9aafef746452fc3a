/* Whether users could be holding a resource of a node that runs no job. */
#pragma once

#include "health/check.h"

/* True if a process of a user or of a finished job exists, or if the scan was incomplete. */
bool users_are_present(struct check_pass *pass);
