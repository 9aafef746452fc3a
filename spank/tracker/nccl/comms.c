/* The table of communicators, and the page that appears with the first. */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "ipc/rank_env.h"
#include "tracker.h"

struct communicator communicators[NCCL_COMMS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct nccl_page *record;
static pid_t owner; /* the process that made the page, or tried to */
static uint32_t comm_count, open_count, peer_count;
static uint64_t close_count;

/* Under torch.multiprocessing.spawn, one task starts several ranks and gives them no RANK. */
static enum nccl_rank_source find_rank(struct rank_env *env, int comm_rank, int comm_size)
{
    if (rank_env_read(env, NULL, NULL))
        return NCCL_RANK_OF_FRAMEWORK;
    *env = (struct rank_env){0};
    env->size = environment_number(
        (const char *[]){"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", NULL}, 1);
    env->rank = environment_number(
        (const char *[]){"OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID", NULL}, 0);
    if (comm_size <= env->size)
        return NCCL_RANK_OF_LAUNCHER;
    env->rank = comm_rank;
    env->size = comm_size;
    return NCCL_RANK_GUESSED;
}

static void make_page(int interface, int comm_rank, int comm_size)
{
    _Static_assert(sizeof(struct page_file) == NCCL_PAGE_OFFSET, "the record follows the legend");
    struct rank_env env;
    enum nccl_rank_source source = find_rank(&env, comm_rank, comm_size);
    struct page_file *file = page_create(PAGE_NCCL, env.rank, env.size, sizeof *record);
    if (!file) {
        page_report_unwatched(UNWATCHED_NO_PAGE);
        return;
    }
    file->legend.call_count = NCCL_FUNCTIONS;
    for (unsigned i = 0; i < NCCL_FUNCTIONS; i++)
        memcpy(file->legend.call_names[i], nccl_function_names[i], sizeof *nccl_function_names);
    record = (struct nccl_page *)(file + 1);
    record->version = (uint32_t)nccl_version;
    record->interface = (uint8_t)interface;
    record->kernels = kernel_events;
    record->rank_source = (uint8_t)source;
    record->restart = (uint32_t)env.restart;
    page = &file->page;
    if (source == NCCL_RANK_OF_FRAMEWORK)
        snprintf(page->world, sizeof page->world, "%" PRIx64, env.run);
    page->head.phase = PHASE_RUN;
    page_announce();
}

/* An unused entry, or else the one that was closed first, wiped. NULL if all are open. */
static struct communicator *take_entry(void)
{
    if (comm_count < NCCL_COMMS)
        return &communicators[comm_count++];
    struct communicator *oldest = NULL;
    for (struct communicator *comm = communicators; comm < communicators + NCCL_COMMS; comm++)
        if (comm->closed_at && (!oldest || comm->closed_at < oldest->closed_at))
            oldest = comm;
    if (!oldest)
        return NULL;
    uint32_t first = oldest->first_peer, capacity = oldest->peer_capacity;
    memset(oldest->history, 0, sizeof *record->history);
    memset(&record->peers[first], 0, capacity * sizeof *record->peers);
    memset(oldest, 0, sizeof *oldest);
    oldest->first_peer = first;
    oldest->peer_capacity = capacity;
    return oldest;
}

static void take_peers(struct communicator *comm)
{
    uint32_t size = (uint32_t)comm->size;
    if (comm->peer_capacity < size && size <= NCCL_PEERS - peer_count) {
        comm->first_peer = peer_count;
        comm->peer_capacity = size;
        peer_count += size;
    }
    comm->peers = comm->peer_capacity < size ? NULL : &record->peers[comm->first_peer];
}

static struct communicator *add(int interface, uint64_t id, int nodes, int size, int rank)
{
    struct communicator *comm = take_entry();
    if (!comm) {
        mark_inexact();
        return NULL;
    }
    comm->shared = &record->comms[comm - communicators];
    comm->history = record->history[comm - communicators];
    comm->rank = rank;
    comm->size = size;
    take_peers(comm);
    unsigned doubts = (comm->peers ? 0 : NCCL_DOUBT_PEERS) |
                      (interface == 4 ? NCCL_DOUBT_ORDER : 0) |
                      (interface == 4 && !kernel_events ? NCCL_DOUBT_GRAPHS : 0);
    *comm->shared =
        (struct nccl_comm){id, rank, size, nodes, comm->first_peer, .doubts = (uint8_t)doubts};
    __atomic_store_n(&record->comm_count, comm_count, __ATOMIC_RELEASE);
    open_count++;
    page->head.phase = PHASE_RUN;
    page->head.calls[0].progress++;
    return comm;
}

/* A forked child shares its parent's page, and must leave it alone. */
struct communicator *communicator_open(int interface, uint64_t id, int nodes, int size, int rank)
{
    pid_t first = __atomic_load_n(&owner, __ATOMIC_RELAXED);
    if (size < 2 || (first && first != getpid()))
        return NULL;
    int saved = errno;
    pthread_mutex_lock(&lock);
    if (!owner) {
        __atomic_store_n(&owner, getpid(), __ATOMIC_RELAXED);
        make_page(interface, rank, size);
    }
    struct communicator *comm = record ? add(interface, id, nodes, size, rank) : NULL;
    pthread_mutex_unlock(&lock);
    errno = saved;
    return comm;
}

void communicator_close(struct communicator *comm)
{
    if (!comm || owner != getpid())
        return;
    pthread_mutex_lock(&lock);
    comm->closed_at = ++close_count;
    comm->shared->closed = true;
    if (--open_count == 0)
        page->head.phase = PHASE_DONE;
    page->head.calls[0].progress++;
    pthread_mutex_unlock(&lock);
}
