/* Would this command start here? This folder needs libc alone.
 *
 * The check runs with the caller's rights, in the caller's working directory: call it as the user,
 * never as root on a user's behalf. It runs the program's loader, and never the program.
 */
#pragma once

#include "local/message.h"

struct launch_request {
    char *const *argv;
    char *const *env;
    /* The command is about to be run, so its loader may be, wherever that lies. Otherwise only a
     * loader among the system's own libraries is asked. */
    bool about_to_run;
};

/* Does the check in a child, which is given up at `deadline`, and writes the fields of a
 * MESSAGE_LAUNCH:
 *   findings
 *   clean      1 if the program and all its libraries were examined, and it should start
 *   path       the file that would run
 *   libraries  how many it loads
 */
void launch_check(const struct launch_request *request, int64_t deadline, struct buf *fields);

/* The value of a variable in an environment, or NULL. */
const char *env_get(char *const *env, const char *name);
