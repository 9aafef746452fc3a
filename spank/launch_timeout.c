/* In srun: which nodes have not answered the launch? Only srun knows for certain, since a node that
 * is silent to the hub may be running its tasks all the same.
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

#define LOOK_INTERVAL (1 * SECOND)
/* srun gives up on a node by itself, often before the roll is called. A quicker failure is not
 * that. */
#define LEAST_WAIT (5 * SECOND)

/* The MPIR process acquisition interface. */
struct debugged {
    char *host, *program;
    int pid;
};

static struct {
    const char *step;
    int64_t began, check_in;
    char *nodelist, *partition;
    size_t node_count;

    pthread_mutex_t lock;  /* of the rest */
    char *present, *ranks; /* at the last look: the nodes that had answered, and the other ranks */
    bool over;
} roll = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool peek(void *to, const void *from, size_t size)
{
    return process_vm_readv(getpid(), &(struct iovec){to, size}, 1,
                            &(struct iovec){(void *)from, size}, 1, 0) > 0;
}

static bool read_table(struct names *present, struct ranges *absent)
{
    struct debugged **table = dlsym(RTLD_DEFAULT, "MPIR_proctable");
    const int *size = dlsym(RTLD_DEFAULT, "MPIR_proctable_size");
    size_t count = table && size && *size > 0 ? (size_t)*size : 0;
    auto_free struct debugged *copy = count ? calloc(count, sizeof *copy) : NULL;
    if (!copy || !peek(copy, *table, count * sizeof *copy))
        return false;
    for (uint32_t rank = 0; rank < count; rank++)
        if (!copy[rank].host)
            ranges_add(absent, rank, rank);
    for (size_t rank = 0; absent->count && rank < count; rank++) {
        char host[MAX_HOST_NAME + 1] = "";
        if (copy[rank].host && peek(host, copy[rank].host, MAX_HOST_NAME) &&
            !(present->count && text_equal(host, present->at[present->count - 1])))
            names_add(present, host);
    }
    return true;
}

/* False once there is nobody to wait for, or no way to tell. */
static bool look(void)
{
    auto_names struct names present = {0};
    auto_ranges struct ranges absent = {0};
    if (!read_table(&present, &absent))
        return false;
    pthread_mutex_lock(&roll.lock);
    text_replace(&roll.present, NULL);
    text_replace(&roll.ranks, NULL);
    roll.present = hostlist_fold(&present);
    roll.ranks = absent.count ? ranges_text(&absent) : NULL;
    pthread_mutex_unlock(&roll.lock);
    return absent.count;
}

static bool call(int64_t waited)
{
    char time[32];
    auto_names struct names nodes = {0};
    pthread_mutex_lock(&roll.lock);
    bool due = !roll.over && roll.present && roll.ranks && waited;
    roll.over = true;
    snprintf(time, sizeof time, "%lldms", (long long)waited);
    /* For a step on part of an allocation, the variable can list the rest too. */
    bool exact = due && hostlist_expand(&nodes, text_or(roll.nodelist, "")) == 0 &&
                 nodes.count == roll.node_count;
    if (due)
        local_tell_untold((const char *[]){roll.step, "--absent", roll.ranks, "--present",
                                           roll.present, "--nodes", exact ? roll.nodelist : "",
                                           "--waited", time, "--partition",
                                           text_or(roll.partition, ""), NULL},
                          environ);
    pthread_mutex_unlock(&roll.lock);
    return due;
}

static void *watch(void *unused)
{
    int64_t due = roll.began + roll.check_in;
    do {
        fd_wait(-1, 0, min64(clock_steady() + LOOK_INTERVAL, due));
        if (!look())
            return unused;
    } while (clock_steady() < due);
    call(roll.check_in);
    return unused;
}

void roll_begin(const char *step, size_t node_count, int64_t check_in)
{
    pthread_t thread;
    roll.step = step;
    roll.node_count = node_count;
    roll.began = clock_steady();
    roll.check_in = min64(check_in, DAY);
    text_replace(&roll.nodelist, getenv("SLURM_NODELIST"));
    text_replace(&roll.partition, getenv("SLURM_JOB_PARTITION"));
    if (check_in > 0 && thread_start(&thread, watch) == 0)
        pthread_detach(thread);
}

bool roll_end(bool failed)
{
    int64_t waited = (clock_steady() - roll.began) / SECOND * SECOND;
    return call(failed && waited >= LEAST_WAIT ? waited : 0);
}
