/* Looks for users' processes on a node that runs no job. */
#include "health/users.h"

/* System services run as "nobody", and would otherwise hide a fault permanently. */
#define NOBODY_ID 65534

bool process_is_of_user(const struct process *process)
{
    return process->uid >= FIRST_USER_ID && process->uid != NOBODY_ID;
}

bool users_are_present(struct check_pass *pass)
{
    const struct processes *processes = check_processes(pass);
    array_each (process, processes)
        if (process_is_of_user(process) || process_stray_of(pass->live, processes, process))
            return true;
    return pass->scan_error != 0;
}
