/* In salloc: shows the user any known problem of the nodes of the new allocation.
 *
 * SPANK has no hook after an allocation is granted. But salloc then sets the job's variables and
 * forks the user's command, and a fork handler sees that. The command does not wait for the answer.
 */
#include <stdio.h>

#include "plugin.h"

#define EXIT_WAIT (SECOND / 5)

static struct {
    char *outer_job; /* the job that salloc itself runs in, if any */
    char *job, *nodes, *partition;
    pid_t pid;
    pthread_t thread;
} allocation;

static void *ask(void *unused)
{
    show_pending_messages((const char *[]){allocation.job, "--allocation", allocation.nodes,
                                           "--partition", text_or(allocation.partition, ""), NULL},
                          environ);
    return unused;
}

static void wait_for_answer(void)
{
    if (getpid() == allocation.pid)
        thread_join(allocation.thread, EXIT_WAIT);
}

/* The nodes of all components of a heterogeneous job. */
static char *join_nodes(void)
{
    struct buf all = {0};
    for (int group = 0;; group++) {
        char name[48];
        snprintf(name, sizeof name, "SLURM_JOB_NODELIST_HET_GROUP_%d", group);
        if (!getenv(name))
            return buf_take(&all);
        buf_printf(&all, "%s%s", group ? "," : "", getenv(name));
    }
}

static void after_fork(void)
{
    const char *job = getenv("SLURM_JOB_ID");
    if (allocation.job || !job || text_equal(job, allocation.outer_job))
        return;
    text_replace(&allocation.job, job);
    /* The variables of an outer job are inherited. */
    bool has_components = text_equal(getenv("SLURM_JOB_ID_HET_GROUP_0"), job);
    allocation.nodes = has_components ? join_nodes() : text_copy(getenv("SLURM_JOB_NODELIST"));
    text_replace(&allocation.partition, getenv(has_components ? "SLURM_JOB_PARTITION_HET_GROUP_0"
                                                              : "SLURM_JOB_PARTITION"));
    if (!alloc_failures() && allocation.nodes && thread_start(&allocation.thread, ask) == 0) {
        allocation.pid = getpid();
        atexit(wait_for_answer);
    }
}

void salloc_starts(void)
{
    static bool done;
    if (done)
        return;
    done = true;
    text_replace(&allocation.outer_job, getenv("SLURM_JOB_ID"));
    pthread_atfork(NULL, after_fork, NULL);
}
