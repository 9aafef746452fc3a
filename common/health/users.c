/* Looks for users' processes on a node that runs no job. */
#include "health/users.h"

bool users_are_present(struct check_pass *pass)
{
    const struct processes *processes = check_processes(pass);
    array_each (process, processes)
        if (process_is_of_user(process) || process_stray_of(pass->live, processes, process))
            return true;
    return pass->scan_error != 0;
}
