/* In salloc: tells the user of any node of the new allocation that is known to be unwell.
 *
 * SPANK has no hook after an allocation is granted. But salloc then sets the job's variables and
 * forks the user's command, and a fork handler sees that. The command does not wait for the answer.
 */
#include "base/clock.h"
#include "plugin.h"

#define EXIT_WAIT (SECOND / 5)

static struct {
    char *outer_job; /* that salloc itself runs in */
    char *job, *nodes, *partition;
    pid_t asker;
    pthread_t thread;
} allocation;

static void *ask(void *unused)
{
    local_tell_untold((const char *[]){allocation.job, "--allocation", allocation.nodes,
                                       "--partition", text_or(allocation.partition, ""), NULL},
                      environ);
    return unused;
}

static void let_it_finish(void)
{
    int64_t until = clock_wall() + EXIT_WAIT;
    if (getpid() == allocation.asker)
        pthread_timedjoin_np(allocation.thread, NULL,
                             &(struct timespec){until / SECOND, until % SECOND * 1000000});
}

static void after_fork(void)
{
    const char *job = getenv("SLURM_JOB_ID");
    if (allocation.job || !job || text_equal(job, allocation.outer_job))
        return;
    text_replace(&allocation.job, job);
    text_replace(&allocation.nodes, getenv("SLURM_JOB_NODELIST"));
    text_replace(&allocation.partition, getenv("SLURM_JOB_PARTITION"));
    if (allocation.job && allocation.nodes && thread_start(&allocation.thread, ask) == 0) {
        allocation.asker = getpid();
        atexit(let_it_finish);
    }
}

void allocator_starts(void)
{
    static bool done;
    if (done)
        return;
    done = true;
    text_replace(&allocation.outer_job, getenv("SLURM_JOB_ID"));
    pthread_atfork(NULL, after_fork, NULL);
}
