/* In srun: reports the nodes that have not answered the launch. Only srun knows for certain, since
 * a node that is silent to the hub may be running its tasks all the same.
 *
 * srun keeps the table that parallel debuggers read, and fills in a rank's host when that node
 * answers. It frees the table before it exits, so a thread copies what it needs while the step
 * starts. It reads through the kernel, so that a stale pointer is an error and not a crash.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/hostlist.h"
#include "base/io.h"
#include "plugin.h"

#define POLL_INTERVAL (1 * SECOND)
/* srun has its own timeout for a node, often shorter than ours. A quicker failure has another
 * cause. */
#define MIN_WAIT (5 * SECOND)

/* The MPIR process acquisition interface. */
struct mpir_process {
    char *host, *program;
    int pid;
};

static struct {
    const char *step;
    int64_t began, check_in;
    char *nodelist, *partition;
    size_t node_count;

    pthread_mutex_t lock;  /* of the rest */
    char *present, *ranks; /* at the last poll: the nodes that had answered, and the other ranks */
    bool over;
} launch = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool read_memory(void *to, const void *from, size_t size)
{
    return process_vm_readv(getpid(), &(struct iovec){to, size}, 1,
                            &(struct iovec){(void *)from, size}, 1, 0) > 0;
}

static bool read_table(struct names *present, struct ranges *absent)
{
    struct mpir_process **table = dlsym(RTLD_DEFAULT, "MPIR_proctable");
    const int *size = dlsym(RTLD_DEFAULT, "MPIR_proctable_size");
    size_t count = table && size && *size > 0 ? (size_t)*size : 0;
    auto_free struct mpir_process *copy = count ? alloc_checked(calloc(count, sizeof *copy)) : NULL;
    if (!copy || !read_memory(copy, *table, count * sizeof *copy))
        return false;
    for (uint32_t rank = 0; rank < count; rank++)
        if (!copy[rank].host)
            ranges_add(absent, rank, rank);
    for (size_t rank = 0; absent->count && rank < count; rank++) {
        char host[MAX_HOST_NAME + 1] = "";
        if (copy[rank].host && read_memory(host, copy[rank].host, MAX_HOST_NAME) &&
            !(present->count && text_equal(host, present->at[present->count - 1])))
            names_add(present, host);
    }
    return true;
}

/* Updates the lists. False once all nodes have answered, or if the table cannot be read. */
static bool poll_table(void)
{
    auto_names struct names present = {0};
    auto_ranges struct ranges absent = {0};
    unsigned failures = alloc_failures();
    if (!read_table(&present, &absent) && alloc_failures() == failures)
        return false;
    pthread_mutex_lock(&launch.lock);
    free(launch.present);
    free(launch.ranks);
    launch.present = hostlist_fold(&present);
    launch.ranks = absent.count ? ranges_text(&absent) : NULL;
    if (alloc_failures() != failures) /* a node missing from `present` would be reported */
        text_replace(&launch.present, NULL);
    pthread_mutex_unlock(&launch.lock);
    return absent.count || alloc_failures() != failures;
}

static bool report_absent(int64_t waited)
{
    char time[32];
    auto_names struct names nodes = {0};
    pthread_mutex_lock(&launch.lock);
    bool due = !launch.over && launch.present && launch.ranks && waited;
    launch.over = true;
    snprintf(time, sizeof time, "%lldms", (long long)waited);
    /* For a step on part of an allocation, the variable can list the rest too. */
    bool exact = due && hostlist_expand(&nodes, text_or(launch.nodelist, "")) == 0 &&
                 nodes.count == launch.node_count;
    if (due)
        show_pending_messages((const char *[]){launch.step, "--absent", launch.ranks, "--present",
                                               launch.present, "--nodes",
                                               exact ? launch.nodelist : "", "--waited", time,
                                               "--partition", text_or(launch.partition, ""), NULL},
                              environ);
    pthread_mutex_unlock(&launch.lock);
    return due;
}

static void *watch(void *unused)
{
    int64_t due = launch.began + launch.check_in;
    do {
        fd_wait(-1, 0, min64(clock_steady() + POLL_INTERVAL, due));
        if (!poll_table())
            return unused;
    } while (clock_steady() < due);
    report_absent(launch.check_in);
    return unused;
}

void launch_timeout_start(const char *step, size_t node_count, int64_t check_in)
{
    pthread_t thread;
    launch.step = step;
    launch.node_count = node_count;
    launch.began = clock_steady();
    launch.check_in = min64(check_in, DAY);
    text_replace(&launch.nodelist, getenv("SLURM_NODELIST"));
    text_replace(&launch.partition, getenv("SLURM_JOB_PARTITION"));
    if (check_in > 0 && thread_start(&thread, watch) == 0)
        pthread_detach(thread);
}

bool launch_timeout_finish(bool failed)
{
    int64_t waited = (clock_steady() - launch.began) / SECOND * SECOND;
    return report_absent(failed && waited >= MIN_WAIT ? waited : 0);
}
