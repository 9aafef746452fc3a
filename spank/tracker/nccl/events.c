/* NCCL's callbacks. For one collective they are, on v5:
 *
 *   the caller             GroupApi starts; CollApi starts and stops; the group is ending
 *   the caller, as a rule  on first use it connects to peers; the plan and Coll start and stop
 *   the caller             GroupApi stops
 *   the proxy thread       for each channel, KernelCh starts and stops
 *
 * A handle is a number that holds all that later events need, so that nothing is allocated and a
 * host far ahead of its GPU confuses nothing.
 */
#include <string.h>

#include "tracker.h"

#define MAX_OFFSET 8191
#define FIRST_UNSEEN_BROADCAST 22902 /* NCCL's versions */
#define FIRST_PROFILER_THREAD 23100
#define KERNEL_PROGRESS 4 /* the kernel threads' slot, in another cache line than the callers' */

enum handle_kind {
    HANDLE_NONE,
    HANDLE_PLAN,
    HANDLE_GROUP,
    HANDLE_LONE_GROUP, /* around a call outside ncclGroupStart and ncclGroupEnd */
    HANDLE_CALL,
    HANDLE_CHANNEL,
    HANDLE_CAPTURED,
    HANDLE_CAPTURED_CHANNEL
};

union handle {
    word bits;
    struct {
        uint64_t kind : 3, comm : 8, channels : 8;
        uint64_t offset : 13; /* of the call in its group; MAX_OFFSET if unknown */
        uint64_t number : 32;
    };
};

_Static_assert(NCCL_COMMS == 1 << 8 && sizeof(union handle) == sizeof(void *), "a handle's fields");

INLINE union handle handle_of(const void *handle)
{
    return (union handle){(word)handle};
}

INLINE union handle handle_make(enum handle_kind kind, const struct communicator *comm,
                                uint32_t number)
{
    return (union handle){.kind = kind, .comm = (uint8_t)(comm - communicators), .number = number};
}

/* Threads may lose one another's increments: readers look only for a change. */
INLINE void note_progress(unsigned slot)
{
    uint64_t *progress = &page->head.calls[slot].progress;
    __atomic_store_n(progress, __atomic_load_n(progress, __ATOMIC_RELAXED) + 1, __ATOMIC_RELEASE);
}

INLINE void doubt(struct communicator *comm, enum nccl_doubt reason)
{
    if (!(comm->shared->doubts & reason))
        __atomic_fetch_or(&comm->shared->doubts, (uint8_t)reason, __ATOMIC_RELAXED);
}

/* NCCL names a function without the prefix "nccl". */
static uint8_t function_of(const char *name)
{
    for (uint8_t i = 1; name && i < NCCL_FUNCTIONS; i++)
        if (*name == nccl_function_names[i][4] && strcmp(name, nccl_function_names[i] + 4) == 0)
            return i;
    return NCCL_OTHER;
}

static uint8_t type_of(const char *name)
{
    for (uint8_t i = 1; name && i < NCCL_TYPES; i++)
        if (strcmp(name, nccl_types[i].name) == 0)
            return i;
    return 0;
}

static void begin_group(struct communicator *comm)
{
    comm->group = comm->shared->called + 1;
    comm->broadcast_root = ANYONE;
}

/* NCCL counts the work of a channel on the GPU and on the host, and pairs kernel events by these
 * counts. The host misses a group of broadcasts with several roots, and from 2.31 any broadcast. */
static void check_broadcast(struct communicator *comm, int root)
{
    bool several = comm->broadcast_root != ANYONE && comm->broadcast_root != root;
    comm->broadcast_root = root;
    if (!broadcasts_as_collectives && (!nccl_version || nccl_version >= FIRST_PROFILER_THREAD ||
                                       (several && nccl_version >= FIRST_UNSEEN_BROADCAST)))
        doubt(comm, NCCL_DOUBT_SHIFTED);
}

static union handle add_call(struct communicator *comm, uint8_t function, size_t count,
                             const char *type, int root)
{
    static uint32_t order;
    struct nccl_comm *shared = comm->shared;
    uint32_t number = shared->called + 1;
    struct nccl_call *call = &comm->history[number % NCCL_HISTORY];
    call->number = number;
    call->count = count;
    call->group = comm->group;
    call->order = __atomic_add_fetch(&order, 1, __ATOMIC_RELAXED);
    call->seq = function == NCCL_SEND || function == NCCL_RECV ? 0 : ++shared->collectives;
    call->root = function == NCCL_BROADCAST || function == NCCL_REDUCE ? root : ANYONE;
    call->function = function;
    call->type = type_of(type);
    __atomic_store_n(&shared->called, number, __ATOMIC_RELEASE);
    note_progress(0);
    union handle handle = handle_make(HANDLE_CALL, comm, number);
    handle.offset = number - comm->group < MAX_OFFSET ? number - comm->group : MAX_OFFSET;
    return handle;
}

/* A GroupApi event stops too early if the program nests ncclGroupStart after a call, as PyTorch's
 * batches do, and another starts with the next call. Only a launch shows that a group has ended. */
static void join_group(struct communicator *comm, union handle group)
{
    union handle last = {comm->api_group};
    if (group.bits && group.bits == last.bits)
        return;
    if (!comm->group || group.kind == HANDLE_LONE_GROUP || last.kind == HANDLE_LONE_GROUP ||
        nccl_reached(__atomic_load_n(&comm->launched, __ATOMIC_RELAXED), comm->api_first))
        begin_group(comm);
    comm->api_first = comm->shared->called + 1;
    comm->api_group = group.bits;
    if (!group.bits)
        return;
    comm->next_member = communicators[group.comm].members;
    communicators[group.comm].members = comm;
    comm->shared->open = comm->api_first;
    comm->shared->host = NCCL_HOST_GROUPING;
}

static void set_host(union handle group, enum nccl_host host)
{
    struct communicator *comm = communicators[group.comm].members;
    for (int left = NCCL_COMMS; comm && left; comm = comm->next_member, left--)
        if (comm->api_group == group.bits)
            comm->shared->host = (uint8_t)host;
    note_progress(0);
}

static union handle start_group(struct communicator *comm, const struct nccl_event *event)
{
    comm->members = NULL;
    return handle_make(event->group_api.depth == 1 ? HANDLE_LONE_GROUP : HANDLE_GROUP, comm,
                       ++comm->api_groups);
}

static union handle start_call(struct communicator *comm, const struct nccl_event *event)
{
    bool collective = event->type == EVENT_COLL_API;
    if (collective ? event->coll_api.captured : event->p2p_api.captured) {
        doubt(comm, NCCL_DOUBT_GRAPHS);
        return handle_make(HANDLE_CAPTURED, comm, 0);
    }
    join_group(comm, handle_of(event->parent));
    if (!collective)
        return add_call(comm, function_of(event->p2p_api.function), event->p2p_api.count,
                        event->p2p_api.type, ANYONE);
    uint8_t function = function_of(event->coll_api.function);
    if (function == NCCL_BROADCAST && kernel_events)
        check_broadcast(comm, event->coll_api.root);
    return add_call(comm, function, event->coll_api.count, event->coll_api.type,
                    event->coll_api.root);
}

/* Groups are launched in order, so a call before this one that has had no launch never will. */
static void check_launches(struct communicator *comm, uint32_t group)
{
    if (!nccl_reached(group - 1, comm->checked))
        return;
    if (group - 1 - comm->checked > NCCL_HISTORY)
        comm->checked = group - 1 - NCCL_HISTORY;
    while (comm->checked != group - 1) {
        const struct nccl_call *call = &comm->history[++comm->checked % NCCL_HISTORY];
        if (call->number == comm->checked && call->launched != comm->checked && call->seq &&
            call->function != NCCL_BROADCAST)
            doubt(comm, NCCL_DOUBT_UNLAUNCHED);
    }
}

/* The GPU counts a send to self as work, and the host does not: see check_broadcast. */
static void launch_message(struct communicator *comm, struct nccl_call *call,
                           const struct nccl_event *event)
{
    int peer = event->p2p.peer;
    call->peer = peer;
    call->message = 0;
    if (peer == comm->rank && kernel_events)
        doubt(comm, NCCL_DOUBT_SHIFTED);
    if (comm->peers && peer >= 0 && peer < comm->size)
        call->message = function_of(event->p2p.function) == NCCL_SEND
                            ? ++comm->peers[peer].sends
                            : ++comm->peers[peer].receives;
}

static union handle start_launch(struct communicator *comm, union handle handle,
                                 const struct nccl_event *event, bool collective)
{
    if (handle.kind == HANDLE_CAPTURED) {
        comm->shared->replayed++;
        note_progress(0);
        return handle;
    }
    if (handle.kind != HANDLE_CALL)
        return handle_of(NULL);
    struct nccl_call *call = &comm->history[handle.number % NCCL_HISTORY];
    handle.channels = collective ? event->coll.channels : event->p2p.channels;
    if (handle.offset != MAX_OFFSET)
        check_launches(comm, (uint32_t)handle.number - handle.offset);
    if (collective)
        call->peer = ANYONE;
    else
        launch_message(comm, call, event);
    call->channels = !collective && event->p2p.peer == comm->rank ? 0 : handle.channels;
    __atomic_store_n(&call->launched, (uint32_t)handle.number, __ATOMIC_RELEASE);
    __atomic_store_n(&comm->launched, (uint32_t)handle.number, __ATOMIC_RELAXED);
    note_progress(0);
    return handle;
}

static void advance_done(struct communicator *comm, uint32_t done)
{
    if (nccl_reached(comm->shared->done, done))
        done = comm->shared->done;
    while (comm->ended[(done + 1) % NCCL_HISTORY] == done + 1)
        done++;
    comm->shared->done = done;
}

/* The groups before a running call have ended, including those that have no kernel events. */
static union handle start_channel(struct communicator *comm, union handle handle)
{
    struct nccl_call *call = &comm->history[handle.number % NCCL_HISTORY];
    if (handle.kind == HANDLE_CAPTURED) {
        comm->shared->replay_channels++;
        handle.kind = HANDLE_CAPTURED_CHANNEL;
    } else if (handle.kind == HANDLE_CALL) {
        if (call->running != handle.number)
            call->channels_started = call->channels_stopped = 0;
        call->channels_started++;
        __atomic_store_n(&call->running, (uint32_t)handle.number, __ATOMIC_RELEASE);
        if (nccl_reached(handle.number, comm->shared->started))
            comm->shared->started = handle.number;
        if (handle.offset != MAX_OFFSET)
            advance_done(comm, (uint32_t)handle.number - handle.offset - 1);
        handle.kind = HANDLE_CHANNEL;
    } else {
        return handle_of(NULL);
    }
    note_progress(KERNEL_PROGRESS);
    return handle;
}

static void stop_channel(union handle handle)
{
    struct communicator *comm = &communicators[handle.comm];
    struct nccl_call *call = &comm->history[handle.number % NCCL_HISTORY];
    if (handle.kind == HANDLE_CAPTURED_CHANNEL) {
        comm->shared->replay_channels--;
    } else if (call->running == handle.number && ++call->channels_stopped == handle.channels) {
        comm->ended[handle.number % NCCL_HISTORY] = handle.number;
        advance_done(comm, comm->shared->done);
    }
    note_progress(KERNEL_PROGRESS);
}

static int start_event_v5(void *context, void **handle, struct nccl_event *event)
{
    union handle made = {0}, parent = handle_of(event->parent);
    switch (context ? event->type : 0) {
    case EVENT_GROUP_API:
        made = start_group(context, event);
        break;
    case EVENT_COLL_API:
    case EVENT_P2P_API:
        made = start_call(context, event);
        break;
    case EVENT_COLL:
    case EVENT_P2P:
        made = start_launch(context, parent, event, event->type == EVENT_COLL);
        break;
    case EVENT_KERNEL_CHANNEL:
        made = start_channel(context, parent);
        break;
    default:
        break;
    }
    *handle = pointer(made.bits);
    return 0;
}

/* v4 has no event at the call, so a call is added at its launch, and a plan is its group. */
static int start_event_v4(void *context, void **handle, struct nccl_event *event)
{
    union handle made = {0};
    switch (context ? event->type_v4 : 0) {
    case EVENT_PLAN:
        begin_group(context);
        made.kind = HANDLE_PLAN; /* with no handle, NCCL 2.27 would raise no further event */
        break;
    case EVENT_COLL:
        made = add_call(context, function_of(event->coll.function), event->coll.count,
                        event->coll.type, event->coll.root);
        made = start_launch(context, made, event, true);
        break;
    case EVENT_P2P:
        made = add_call(context, function_of(event->p2p.function), event->p2p.count,
                        event->p2p.type, ANYONE);
        made = start_launch(context, made, event, false);
        break;
    case EVENT_KERNEL_CHANNEL:
        made = start_channel(context, handle_of(event->parent));
        break;
    default:
        break;
    }
    *handle = pointer(made.bits);
    return 0;
}

static int stop_event(void *stopped)
{
    union handle handle = handle_of(stopped);
    if (handle.kind == HANDLE_GROUP || handle.kind == HANDLE_LONE_GROUP)
        set_host(handle, NCCL_HOST_OUTSIDE);
    else if (handle.kind == HANDLE_CHANNEL || handle.kind == HANDLE_CAPTURED_CHANNEL)
        stop_channel(handle);
    return 0;
}

static int record_state(void *changed, enum event_state state, void *arguments)
{
    (void)arguments;
    union handle handle = handle_of(changed);
    if (state == STATE_GROUP_ENDING &&
        (handle.kind == HANDLE_GROUP || handle.kind == HANDLE_LONE_GROUP))
        set_host(handle, NCCL_HOST_LAUNCHING);
    return 0;
}

/* NCCL has one mask for all communicators, and a change to it would shift the kernel events. */
static int event_mask(void)
{
    return EVENT_COLL | EVENT_P2P | (kernel_events ? EVENT_KERNEL_CHANNEL : 0);
}

static int init_v4(void **context, int *mask, const char *name, uint64_t id, int nodes, int size,
                   int rank, void *logger)
{
    (void)name, (void)logger;
    *context = communicator_open(4, id, nodes, size, rank);
    *mask = event_mask();
    return 0;
}

static int init_v5(void **context, uint64_t id, int *mask, const char *name, int nodes, int size,
                   int rank, void *logger)
{
    (void)name, (void)logger;
    *context = communicator_open(5, id, nodes, size, rank);
    *mask = event_mask() | EVENT_GROUP_API | EVENT_COLL_API | EVENT_P2P_API;
    return 0;
}

static int finalize(void *context)
{
    communicator_close(context);
    return 0;
}

const struct nccl_profiler profiler_v4 = {"Rollcall", .init_v4 = init_v4, start_event_v4,
                                          stop_event, record_state,       finalize};
const struct nccl_profiler profiler_v5 = {"Rollcall", .init_v5 = init_v5, start_event_v5,
                                          stop_event, record_state,       finalize};
