/* MPI_Init: learns the MPI's family, makes the page, and tells the daemon where it is. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "ipc/message.h"
#include "objects.h"
#include "tracker.h"

#define THREAD_MULTIPLE 3
#define MAX_THREADS_BEFORE 1024
#define GREETING_WAIT_US 100000 /* for room in the daemon's queue */

static void learn_family(void)
{
    static const char ops[OP_COUNT][8] = {"max", "min", "sum",  "prod", "land",   "band",
                                          "lor", "bor", "lxor", "bxor", "minloc", "maxloc"};
    bool open_mpi = attachment.family == FAMILY_OPEN_MPI;
    if (open_mpi)
        family = (struct family){.handle_mask = UINTPTR_MAX,
                                 .world = objects_symbol("ompi_mpi_comm_world"),
                                 .no_comm = objects_symbol("ompi_mpi_comm_null"),
                                 .no_request = objects_symbol("ompi_request_null"),
                                 .no_type = objects_symbol("ompi_mpi_datatype_null"),
                                 .done_mask = UINTPTR_MAX,
                                 .done = objects_symbol("ompi_request_empty"),
                                 .any_source = -1,
                                 .status_ints = 6};
    else
        family = (struct family){.handle_mask = UINT32_MAX,
                                 .world = 0x44000000,
                                 .no_comm = 0x04000000,
                                 .no_request = 0x2c000000,
                                 .no_status = 1,
                                 .no_type = 0x0c000000,
                                 .done_mask = 0xfc000000,
                                 .done = 0x6c000000,
                                 .any_source = -2,
                                 .status_ints = 5,
                                 .source_at = 2};
    for (unsigned i = 0; i < OP_COUNT; i++) {
        char name[32];
        snprintf(name, sizeof name, "ompi_mpi_op_%s", ops[i]);
        family.ops[i] = open_mpi ? objects_symbol(name) : 0x58000001 + i;
    }
    family.type_size = attach_function("PMPI_Type_size");
}

/* Built with glibc 2.38, strtol and sscanf would need that version. */
static int parse_number(const char *text)
{
    unsigned number = 0;
    for (; *text >= '0' && *text <= '9'; text++)
        number = number * 10 + (unsigned)(*text - '0');
    return (int)number;
}

/* Whether a variable such as UCX_RNDV_THRESH or OMPI_MCA_btl_tcp_eager_limit is set. */
static bool has_eager_setting(void)
{
    static const char parts[][8] = {"eager", "rndv", "rdzv", "sar_lim"};
    for (char **entry = environ; entry && *entry; entry++) {
        for (size_t i = 0; i < COUNT(parts); i++) {
            const char *found = strcasestr(*entry, parts[i]);
            if (found && found < *entry + strcspn(*entry, "="))
                return true;
        }
    }
    return false;
}

static int variable(const char *const names[], int otherwise)
{
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value)
            return parse_number(value);
    }
    return otherwise;
}

/* Hydra's ranks know no name for their run, but they share the socket's maker: its proxy. */
static void name_world(char *name, size_t size)
{
    struct ucred proxy = {.pid = getppid()};
    socklen_t length = sizeof proxy;
    if (getenv("OMPI_COMM_WORLD_RANK") && getenv("PMIX_NAMESPACE")) {
        snprintf(name, size, "ompi-%s", getenv("PMIX_NAMESPACE"));
    } else if (getenv("MPI_LOCALRANKID")) {
        getsockopt(variable((const char *[]){"PMI_FD", NULL}, -1), SOL_SOCKET, SO_PEERCRED, &proxy,
                   &length);
        snprintf(name, size, "hydra-%d", proxy.pid);
    }
}

/* Sends one datagram with one field to the daemon's guest socket. */
static void tell_daemon(enum message_type type, const char *field, int value)
{
    const char *path = getenv(TRACKER_SOCKET);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct {
        struct message_header header;
        char fields[24];
    } message = {{MESSAGE_VERSION, (uint16_t)type}};
    if (!path)
        return;
    message.header.length =
        (uint32_t)snprintf(message.fields, sizeof message.fields, "%s=%d", field, value) + 1;
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int socket_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (socket_fd < 0)
        return;
    setsockopt(socket_fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0, GREETING_WAIT_US},
               sizeof(struct timeval));
    sendto(socket_fd, &message, sizeof message.header + message.header.length, MSG_NOSIGNAL,
           (struct sockaddr *)&address, sizeof address);
    close(socket_fd);
}

void setup_report_unwatched(enum unwatched reason)
{
    static bool reported;
    int saved = errno;
    if (!__atomic_test_and_set(&reported, __ATOMIC_RELAXED))
        tell_daemon(MESSAGE_GUEST_UNWATCHED, "reason", (int)reason);
    errno = saved;
}

/* The descriptor stays open, so that a daemon which restarts can find it. The wrappers of
 * memfd_create and fcntl64 are newer than glibc 2.17. */
static struct page *make_page(void)
{
    struct rlimit file_size;
    /* Growing a file past the job's limit would raise SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &file_size) < 0 || file_size.rlim_cur < sizeof(struct page))
        return NULL;
    int fd = (int)syscall(SYS_memfd_create, PAGE_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    struct page *made =
        fd >= 0 && ftruncate(fd, sizeof *made) == 0 &&
                syscall(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0
            ? mmap(NULL, sizeof *made, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
            : MAP_FAILED;
    if (made == MAP_FAILED) {
        close(fd);
        return NULL;
    }
    int size = variable(
        (const char *[]){"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", NULL}, 1);
    int rank = variable(
        (const char *[]){"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID", NULL}, 0);
    made->head = (struct page_head){PAGE_MAGIC,
                                    PAGE_VERSION,
                                    getpid(),
                                    rank,
                                    size,
                                    size,
                                    .calls = {{.call = CALL_Init, .state = INSIDE}}};
    made->no_request = family.no_request;
    made->done_mask = family.done_mask;
    made->done = family.done;
    name_world(made->world, sizeof made->world);
    tell_daemon(MESSAGE_GUEST_PAGE, "fd", fd);
    return made;
}

/* Appends this process's threads that are not among `known`. */
static size_t list_threads(int32_t *list, size_t room, const int32_t *known, size_t known_count)
{
    size_t count = 0;
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *entry; threads && count < room && (entry = readdir(threads));) {
        int32_t tid = parse_number(entry->d_name);
        for (size_t i = 0; i < known_count; i++)
            tid = known[i] == tid ? 0 : tid;
        if (tid)
            list[count++] = tid;
    }
    if (threads)
        closedir(threads);
    return count;
}

int setup_call(struct call call)
{
    static int32_t before[MAX_THREADS_BEFORE];
    int saved = errno, level = 0;
    bool wanted = !attachment.initialized && getenv(TRACKER_SOCKET);
    attachment.initialized = true;
    if (wanted)
        learn_family();
    struct page *made = wanted && attachment.complete && family.world ? make_page() : NULL;
    size_t known = made ? list_threads(before, MAX_THREADS_BEFORE, NULL, 0) : 0;
    if (wanted && !made)
        setup_report_unwatched(!attachment.complete ? UNWATCHED_PROTECTED
                               : !family.world      ? UNWATCHED_UNKNOWN_MPI
                                                    : UNWATCHED_NO_PAGE);
    eager_tuned = has_eager_setting();
    errno = saved;
    thread.inside = true;
    int result = call_real(call);
    thread.inside = false;
    if (!made)
        return result;
    made->head.calls[0].state = OUTSIDE;
    made->head.phase = result ? PHASE_DONE : PHASE_RUN;
    if (result)
        return result;
    page = made;
    comms_add_world();
    attach_function("PMPI_Query_thread")(&level);
    page->head.threaded = threaded = level == THREAD_MULTIPLE;
    page->head.rank = comms[0].rank;
    page->head.size = comms[0].size;
    if (threaded && known < MAX_THREADS_BEFORE)
        list_threads(page->helpers, PAGE_HELPERS, before, known);
    page->head.calls[0].progress++;
    return result;
}

/* Threads that can be in MPI at once each get a place of their own; the last place is shared. Their
 * notes can cross, so such a rank proves nothing. */
void setup_adopt_thread(void)
{
    static unsigned adopted;
    unsigned place = threaded ? __atomic_fetch_add(&adopted, 1, __ATOMIC_RELAXED) : 0;
    if (place)
        spoil();
    place = place < PAGE_THREADS ? place : PAGE_THREADS - 1;
    thread.slot = &page->head.calls[place];
    thread.handles = page->handles[place];
}

__attribute__((destructor)) static void note_exit(void)
{
    if (page && page->head.pid == getpid())
        page->head.exited = true;
}
