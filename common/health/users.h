/* Whether users could be holding a resource of a node that runs no job. */
#pragma once

#include "health/check.h"

/* Whether a person's account runs the process, and not one of the system's. */
bool process_is_of_user(const struct process *process);

/* True if a process of a user or of a finished job exists, or if the scan was incomplete. */
bool users_are_present(struct check_pass *pass);
