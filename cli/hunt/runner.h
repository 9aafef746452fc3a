/* Runs trials as job steps, side by side, and classifies how each ended. */
#pragma once

#include <sys/types.h>

#include "cli/hunt/bandwidth.h"

/* How to run a trial, and what the runs have shown. Start it as {0}; allocation_open sets it up. */
struct runner {
    struct node_set node_set;
    struct names launcher, command; /* the words before and after the nodes on the command line */
    bool by_srun, is_probe;
    int64_t timeout; /* 0 to derive it from the runs that passed */

    struct bandwidths bandwidths;
    size_t runs, quoted; /* those that ended; the failures whose output was shown */
    int64_t longest_pass;
    bool interrupted;
};

/* A trial_runner whose context is a struct runner. It shows its progress on standard error. */
bool runner_run(void *context, struct trial *trials, size_t count);

/* Frees what the runner holds. */
void runner_free(struct runner *runner);

/* From now on SIGINT, SIGTERM and SIGHUP only set the flag that interrupt_pending reads. */
void interrupt_catch(void);

/* Whether one of those signals has arrived. */
bool interrupt_pending(void);

/* Starts a program from PATH in a new session, which Ctrl-C does not reach. -1 is /dev/null. On
 * failure it prints why, and returns a negative errno. */
pid_t spawn_detached(struct names *words, int input, int output, int errors);
