#include "gpu/helper.h"

#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/spawn.h"
#include "base/text.h"
#include "gpu/nvml.h"

/* The file's content. A stuck helper outlives an upgrade, so only `facts` may change its layout. */
struct shared {
    struct nvml_progress progress;
    sem_t wake;
    _Atomic uint32_t requested, answered; /* the latest request, and the latest that was answered */
    _Atomic uint32_t writes;              /* odd while `facts` is being written */
    _Atomic int release;
    _Atomic bool module_loaded;
    uint32_t layout; /* the size of `facts` for the helper that wrote them */
    struct gpu_facts facts;
};

struct gpu_helper {
    int fd;
    struct shared *shared;
    bool one_shot;
    uint32_t request;
    pid_t child; /* that this caller started and has not reaped, or 0 */
};

/* In the helper, for its signal handler. */
static sem_t *wake;
static volatile sig_atomic_t terminated;

static void on_terminate(int number)
{
    (void)number;
    terminated = true;
    sem_post(wake);
}

/* False if the helper must end instead. SIGTERM is delivered only here, never within the driver. */
static bool await_request(struct shared *shared)
{
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_UNBLOCK, &term, NULL);
    while (!terminated && shared->requested == shared->answered)
        sem_wait(wake);
    sigprocmask(SIG_BLOCK, &term, NULL);
    return !terminated;
}

static void serve(void *context)
{
    static struct gpu_facts facts;
    const struct gpu_helper *helper = context;
    struct shared *shared = helper->shared;
    wake = &shared->wake;
    signal(SIGTERM, on_terminate);
    shared->progress.call.helper = getpid();
    enum gpu_release release = GPU_KEEP_OPEN;
    while (release != GPU_EXIT && await_request(shared)) {
        uint32_t request = shared->requested;
        nvml_read(&shared->progress, shared->module_loaded, &facts);
        facts.confined |= geteuid() != 0 || getenv("SLURM_JOB_ID");
        release = helper->one_shot || facts.driver != GPU_DRIVER_OK ? GPU_EXIT : shared->release;
        if (release != GPU_KEEP_OPEN)
            nvml_detach();
        shared->writes |= 1;
        gpu_facts_copy(&shared->facts, &facts);
        shared->layout = sizeof facts;
        shared->writes++;
        shared->answered = request;
    }
    nvml_detach();
}

char *gpu_helper_path(const char *socket, uid_t uid)
{
    auto_free char *folder = xalloc(text_copy_prefix(socket, text_basename(socket) - socket));
    return xalloc(access(folder, W_OK) == 0 ? text_format("%s-nvml", socket)
                  : uid                     ? text_format("/tmp/" GPU_HELPER_NAME "-%u", uid)
                                            : text_format("/run/" GPU_HELPER_NAME));
}

/* The space is allocated now, since a full filesystem would otherwise raise SIGBUS. */
static int open_own_file(const char *path)
{
    struct stat file;
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd >= 0 &&
        (fstat(fd, &file) < 0 || !S_ISREG(file.st_mode) || file.st_uid != geteuid() ||
         file.st_nlink != 1 || file.st_mode & 077 || posix_fallocate(fd, 0, sizeof(struct shared))))
        close_pointer(&fd);
    return fd;
}

struct gpu_helper *gpu_helper_open(const char *path, bool one_shot)
{
    int fd = open_own_file(path);
    if (fd < 0 && (fd = memfd_create(GPU_HELPER_NAME, MFD_CLOEXEC)) >= 0 &&
        ftruncate(fd, sizeof(struct shared)) < 0)
        close_pointer(&fd);
    struct shared *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED) {
        close_pointer(&fd);
        return NULL;
    }
    struct gpu_helper *helper = xcalloc(1, sizeof *helper);
    *helper = (struct gpu_helper){.fd = fd, .shared = shared, .one_shot = one_shot};
    return helper;
}

static bool is_running(const struct gpu_helper *helper)
{
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(helper->fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* The lock is on an open file of the helper's own, so it lasts just as long as the helper. */
static void start(struct gpu_helper *helper)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", helper->fd);
    auto_close int locked = open(path, O_RDWR | O_CLOEXEC);
    if (fcntl(locked, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        return;
    helper->shared->progress.since = 0;
    sem_init(&helper->shared->wake, true, 0);
    struct spawn setup = {SPAWN_DEFAULTS, .group = SPAWN_NEW_SESSION, .crash_signal = SIGTERM,
                          .name = GPU_HELPER_NAME};
    setup.extra = locked;
    helper->child = (pid_t)max64(spawn_call(&setup, serve, helper), 0);
}

/* The daemon may have reaped the child already, which waitpid reports as an error. */
static void reap(struct gpu_helper *helper)
{
    if (helper->child && waitpid(helper->child, NULL, WNOHANG) != 0)
        helper->child = 0;
}

void gpu_helper_request(struct gpu_helper *helper, struct gpu_request request)
{
    struct shared *shared = helper->shared;
    reap(helper);
    if (!helper->one_shot)
        shared->release = request.release;
    shared->module_loaded = request.module_loaded;
    helper->request = ++shared->requested;
    if (is_running(helper))
        sem_post(&shared->wake);
    else
        shared->progress.since = 0;
}

static bool take_answer(struct gpu_helper *helper, struct gpu_facts *facts)
{
    struct shared *shared = helper->shared;
    if ((int32_t)(shared->answered - helper->request) < 0)
        return false;
    uint32_t writes = shared->writes;
    if (writes % 2 == 0 && shared->layout == sizeof *facts) {
        gpu_facts_copy(facts, &shared->facts);
        atomic_thread_fence(memory_order_acquire);
        if (shared->writes == writes)
            return true;
    }
    helper->request = ++shared->requested;
    sem_post(&shared->wake);
    return false;
}

bool gpu_helper_poll(struct gpu_helper *helper, struct gpu_facts *facts, struct gpu_call *call)
{
    struct nvml_progress *progress = &helper->shared->progress;
    bool running = is_running(helper);
    int64_t since = progress->since;
    *call = progress->call;
    atomic_thread_fence(memory_order_acquire);
    call->since = progress->since == since ? since : 0;
    if (take_answer(helper, facts))
        return true;
    if (running)
        return false;
    if (call->since) {
        gpu_facts_clear(facts);
        facts->read_at = clock_steady();
        facts->driver = GPU_DRIVER_FAILED;
        snprintf(facts->driver_error, sizeof facts->driver_error, "%s died in %s", GPU_HELPER_NAME,
                 call->function);
        return true;
    }
    /* One that has let go of the lock is about to be a zombie. */
    reap(helper);
    if (!helper->child)
        start(helper);
    return false;
}

void gpu_helper_close(struct gpu_helper *helper)
{
    if (!helper)
        return;
    reap(helper);
    if (helper->child)
        kill(helper->child, SIGTERM);
    munmap(helper->shared, sizeof *helper->shared);
    close(helper->fd);
    free(helper);
}
