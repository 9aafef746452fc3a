#include "stand_in.h"

#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "../../../spank/tracker/nccl/abi.h"

#define CHANNELS 2
#define MAX_TASKS 16
#define MAX_QUEUED 4096
#define POLL_US 2000

enum { OUT, IN };

struct comm {
    uint64_t id;
    int size, rank;
    void *context;
    uint64_t seq[128];              /* for each function, by its fourth letter */
    int sockets[2][2][MAX_MEMBERS]; /* by collective or not, direction and peer; 0 at first */
};

struct task {
    struct comm *comm;
    const char *function;
    size_t count;
    int peer, mask;
    bool collective;
    void *api_handle, *handle;
};

/* One kernel. With no tasks, it is the program's own. */
struct plan {
    struct task tasks[MAX_TASKS];
    int count;
    bool captured;
    const char *until;
};

static int folder_fd, interface, mask, comm_count;
static void *library;
static const struct nccl_profiler *profiler;

/* The calling thread's. */
static struct plan pending, graph;
static bool capturing;
static const char *stall;
static int depth, profiler_depth;
static void *group_handle;
static bool group_started;

/* The stream. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct plan *stream[MAX_QUEUED];
static unsigned queued, finished;

int ncclGetVersion(int *version)
{
    const char *set = getenv("STAND_IN_NCCL_VERSION");
    *version = set ? (int)strtol(set, NULL, 10) : interface == 4 ? 22707 : 23007;
    return 0;
}

void wait_for_file(const char *file)
{
    while (access(file, F_OK) != 0)
        usleep(POLL_US);
}

static _Noreturn void hang(void)
{
    for (;;)
        pause();
}

static void read_conf(const char *path)
{
    char line[4096];
    FILE *file = fopen(path, "re");
    while (file && fgets(line, sizeof line, file)) {
        char *value = line, *name = strsep(&value, "=");
        if (value && *name != '#')
            setenv(name, strsep(&value, "\r\n"), 0);
    }
    if (file)
        fclose(file);
}

static void load_plugin(void)
{
    char text[4096];
    snprintf(text, sizeof text, "%s/.nccl.conf", getenv("HOME") ?: "");
    read_conf(getenv("NCCL_CONF_FILE") ?: text);
    read_conf("/etc/nccl.conf");
    library = dlopen(getenv("NCCL_PROFILER_PLUGIN") ?: "libnccl-profiler.so", RTLD_NOW);
    snprintf(text, sizeof text, "ncclProfiler_v%d", interface);
    profiler = library ? dlsym(library, text) : NULL;
    if (getenv("NCCL_DEBUG"))
        printf("profiler: %s\n", profiler ? profiler->name : "none");
}

/* NCCL leaves the rest of a v4 descriptor's first word uninitialized. */
static void *start_event(struct comm *comm, enum event_type type, void *parent,
                         struct nccl_event event)
{
    void *handle = NULL;
    if (interface == 4 && type >= EVENT_GROUP_API)
        return NULL;
    event.type = interface == 4 ? UINT64_MAX : type;
    if (interface == 4)
        event.type_v4 = (uint8_t)type;
    event.parent = parent;
    profiler->start_event(comm->context, &handle, &event);
    return handle;
}

static void stop_event(void *handle)
{
    if (handle)
        profiler->stop_event(handle);
}

static struct sockaddr_un address_of(const struct comm *comm, int kind, int from, int to)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%" PRIx64 "-%d-%d-%d",
             folder_fd, comm->id, kind, from, to);
    return address;
}

static bool involves(const struct task *task, int direction, int peer)
{
    return peer != task->comm->rank &&
           (task->collective ||
            (peer == task->peer && (direction == OUT) == (*task->function == 'S')));
}

/* Loops over the sockets that a plan uses in one direction. */
#define each_socket(plan, direction)                                                               \
    for (const struct task *task = (plan)->tasks; task < (plan)->tasks + (plan)->count; task++)    \
        for (int peer = 0, *fd; fd = &task->comm->sockets[task->collective][direction][peer],      \
                 peer < task->comm->size;                                                          \
             peer++)                                                                               \
            if (involves(task, direction, peer))

/* A socket's number is negative while it listens. */
static void connect_peers(const struct plan *plan)
{
    each_socket(plan, IN)
    {
        struct sockaddr_un at = address_of(task->comm, task->collective, peer, task->comm->rank);
        if (*fd)
            continue;
        *fd = -socket(AF_UNIX, SOCK_STREAM, 0);
        if (bind(-*fd, (struct sockaddr *)&at, sizeof at) < 0 || listen(-*fd, 1) < 0)
            err(2, "cannot listen in the folder");
    }
    each_socket(plan, OUT)
    {
        struct sockaddr_un at = address_of(task->comm, task->collective, task->comm->rank, peer);
        if (*fd)
            continue;
        *fd = socket(AF_UNIX, SOCK_STREAM, 0);
        while (connect(*fd, (struct sockaddr *)&at, sizeof at) < 0)
            usleep(POLL_US);
    }
    each_socket(plan, IN)
    {
        int listener = -*fd;
        if (listener < 0)
            continue;
        *fd = accept(listener, NULL, NULL);
        close(listener);
    }
}

static uint64_t token_of(const struct task *task)
{
    return task->count << 8 | (task->collective ? (uint8_t)task->function[3] : 0);
}

static void exchange(const struct plan *plan)
{
    each_socket(plan, OUT) send(*fd, &(uint64_t){token_of(task)}, sizeof(uint64_t), MSG_NOSIGNAL);
    each_socket(plan, IN)
    {
        uint64_t token;
        if (recv(*fd, &token, sizeof token, MSG_WAITALL) != sizeof token || token != token_of(task))
            hang();
    }
}

/* Returns the handle of the plan's own event, or NULL. */
static void *start_launch_events(struct plan *plan)
{
    void *handle = NULL;
    bool begun = false;
    for (struct task *task = plan->tasks; task < plan->tasks + plan->count; task++) {
        struct nccl_event event = {.rank = task->comm->rank};
        if (!task->mask)
            continue;
        if (!begun)
            handle = start_event(task->comm, EVENT_PLAN, NULL, event);
        begun = true;
        if (task->collective) {
            bool in_bytes = strchr("Ga", task->function[3]); /* AllGather and Broadcast */
            event.coll.seq = task->comm->seq[task->function[3] & 127]++;
            event.coll.function = task->function;
            event.coll.count = task->count * (in_bytes ? 4 : 1);
            event.coll.type = in_bytes ? "ncclInt8" : "ncclFloat32";
            event.coll.root = task->peer;
            event.coll.channels = CHANNELS;
        } else {
            event.p2p.function = task->function;
            event.p2p.count = task->count;
            event.p2p.type = "ncclFloat32";
            event.p2p.peer = task->peer;
            event.p2p.channels = CHANNELS;
        }
        task->handle = start_event(task->comm, task->collective ? EVENT_COLL : EVENT_P2P,
                                   interface == 4 ? handle : task->api_handle, event);
    }
    return handle;
}

static void stop_launch_events(const struct plan *plan, void *handle)
{
    for (int i = 0; i < plan->count; i++)
        stop_event(plan->tasks[i].handle);
    stop_event(handle);
}

/* Within one node, a replay has events only if kernel events are on. A send to self has none. */
static void run_kernel(struct plan *plan)
{
    void *handles[MAX_TASKS * CHANNELS] = {0};
    if (plan->captured && mask & EVENT_KERNEL_CHANNEL)
        stop_launch_events(plan, start_launch_events(plan));
    for (int i = 0; i < plan->count * CHANNELS; i++) {
        const struct task *task = &plan->tasks[i / CHANNELS];
        if (task->mask & EVENT_KERNEL_CHANNEL &&
            (task->collective || task->peer != task->comm->rank))
            handles[i] = start_event(task->comm, EVENT_KERNEL_CHANNEL, task->handle,
                                     (struct nccl_event){.kernel = {(uint8_t)(i % CHANNELS)}});
    }
    if (plan->until)
        wait_for_file(plan->until);
    exchange(plan);
    for (int i = 0; i < plan->count * CHANNELS; i++) {
        if (handles[i])
            profiler->record_state(handles[i], STATE_KERNEL_STOP, &(uint64_t){0});
        stop_event(handles[i]);
    }
}

static void *run_gpu(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&lock);
    for (;;) {
        while (finished == queued)
            pthread_cond_wait(&changed, &lock);
        struct plan *plan = stream[finished % MAX_QUEUED];
        pthread_mutex_unlock(&lock);
        run_kernel(plan);
        free(plan);
        pthread_mutex_lock(&lock);
        finished++;
        pthread_cond_broadcast(&changed);
    }
    return NULL;
}

static void enqueue(const struct plan *plan)
{
    struct plan *copy = malloc(sizeof *copy);
    if (!copy)
        err(2, "cannot queue a kernel");
    *copy = *plan;
    pthread_mutex_lock(&lock);
    while (queued - finished == MAX_QUEUED)
        pthread_cond_wait(&changed, &lock);
    stream[queued++ % MAX_QUEUED] = copy;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

void gpu_synchronize(void)
{
    pthread_mutex_lock(&lock);
    while (finished != queued)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
}

void gpu_compute_until(const char *file)
{
    enqueue(&(struct plan){.until = file});
}

void fabric_stall_until(const char *file)
{
    stall = file;
}

void graph_begin_capture(void)
{
    capturing = true;
}

void graph_end_capture(void)
{
    capturing = false;
}

void graph_launch(void)
{
    enqueue(&graph);
}

/* Collectives run first, the largest first. */
static bool runs_before(const struct task *one, const struct task *other)
{
    return one->collective && (!other->collective || one->count > other->count);
}

static void launch(struct plan *plan)
{
    connect_peers(plan);
    plan->until = stall;
    plan->captured = capturing;
    stall = NULL;
    if (capturing) {
        graph = *plan;
        return;
    }
    void *handle = start_launch_events(plan);
    enqueue(plan);
    stop_launch_events(plan, handle);
}

void nccl_group_start(void)
{
    depth++;
}

/* As in NCCL, profiler_depth misses each ncclGroupStart after a group's first call. */
static void end_group(bool simulated)
{
    if (profiler_depth)
        profiler_depth--;
    if (!profiler_depth && group_started && group_handle)
        profiler->record_state(group_handle, STATE_GROUP_ENDING, NULL);
    group_started &= profiler_depth > 0;
    if (--depth == 0) {
        if (!simulated && pending.count)
            launch(&pending);
        pending.count = 0;
    }
    if (!profiler_depth) {
        stop_event(group_handle);
        group_handle = NULL;
    }
}

void nccl_group_end(void)
{
    end_group(false);
}

void nccl_group_simulate_end(void)
{
    end_group(true);
}

static void *make_api_events(const struct task *task)
{
    struct nccl_event event = {.group_api = {capturing, depth}};
    if (!profiler_depth) {
        group_handle = start_event(task->comm, EVENT_GROUP_API, NULL, event);
        profiler_depth = depth;
        group_started = true;
        if (group_handle)
            profiler->record_state(group_handle, STATE_GROUP_STARTED, NULL);
    }
    if (task->collective)
        event = (struct nccl_event){
            .coll_api = {task->function, task->count, "ncclFloat32", task->peer, NULL, capturing}};
    else
        event = (struct nccl_event){
            .p2p_api = {task->function, task->count, "ncclFloat32", NULL, capturing}};
    void *handle = start_event(task->comm, task->collective ? EVENT_COLL_API : EVENT_P2P_API,
                               group_handle, event);
    stop_event(handle);
    return handle;
}

/* From NCCL 2.29.2, a broadcast's task loses the mask, and so has no further event. */
void nccl_call(struct comm *comm, const char *function, size_t count, int peer)
{
    struct task task = {comm,  function,
                        count, peer,
                        mask,  strcmp(function, "Send") != 0 && strcmp(function, "Recv") != 0};
    if (pending.count == MAX_TASKS)
        errx(2, "too many calls in a group");
    if (profiler_depth)
        profiler_depth++;
    depth++;
    if (mask)
        task.api_handle = make_api_events(&task);
    if (interface == 5 && strcmp(function, "Broadcast") == 0)
        task.mask = 0;
    int at = pending.count++;
    for (; at > 0 && runs_before(&task, &pending.tasks[at - 1]); at--)
        pending.tasks[at] = pending.tasks[at - 1];
    pending.tasks[at] = task;
    end_group(false);
}

void nccl_start(const char *folder, int version)
{
    pthread_t gpu;
    interface = version;
    folder_fd = open(folder, O_RDONLY | O_DIRECTORY);
    if (folder_fd < 0 || pthread_create(&gpu, NULL, run_gpu, NULL))
        err(2, "%s", folder);
}

struct comm *nccl_comm_init(uint64_t id, int size, int rank)
{
    struct comm *comm = calloc(1, sizeof *comm);
    if (!comm || size > MAX_MEMBERS)
        errx(2, "cannot make a communicator of %d ranks", size);
    *comm = (struct comm){id, size, rank};
    close(creat(address_of(comm, 2, rank, rank).sun_path, 0600));
    for (int peer = 0; peer < size; peer++)
        wait_for_file(address_of(comm, 2, peer, peer).sun_path);
    if (comm_count++ == 0)
        load_plugin();
    if (profiler &&
        (interface == 4 ? profiler->init_v4(&comm->context, &mask, NULL, id, 1, size, rank, NULL)
                        : profiler->init_v5(&comm->context, id, &mask, NULL, 1, size, rank, NULL)))
        errx(2, "the profiler's init failed");
    return comm;
}

void nccl_comm_destroy(struct comm *comm)
{
    gpu_synchronize();
    if (profiler && comm->context)
        profiler->finalize(comm->context);
    for (int i = 0; i < 4 * MAX_MEMBERS; i++)
        if (comm->sockets[i % 2][i / 2 % 2][i / 4] > 0)
            close(comm->sockets[i % 2][i / 2 % 2][i / 4]);
    free(comm);
    if (--comm_count == 0 && library)
        dlclose(library);
}
