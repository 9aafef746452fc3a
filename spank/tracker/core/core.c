#include "core.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define SEND_TIMEOUT_US 100000 /* for room in the daemon's queue */

struct page *page;
static int page_fd = -1;

/* Built with glibc 2.38, strtol and sscanf would need that version. */
static int parse_number(const char *text)
{
    unsigned number = 0;
    for (; *text >= '0' && *text <= '9'; text++)
        number = number * 10 + (unsigned)(*text - '0');
    return (int)number;
}

int environment_number(const char *const names[], int otherwise)
{
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value)
            return parse_number(value);
    }
    return otherwise;
}

void datagram_put(struct datagram *datagram, const char *name, const char *value)
{
    size_t room = sizeof datagram->fields - datagram->header.length;
    int length =
        snprintf(datagram->fields + datagram->header.length, room, "%s=%.400s", name, value);
    if (length >= 0 && (size_t)length < room)
        datagram->header.length += (uint32_t)length + 1;
}

void datagram_put_number(struct datagram *datagram, const char *name, long long number)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%lld", number);
    datagram_put(datagram, name, digits);
}

void datagram_send(const struct datagram *datagram)
{
    const char *path = getenv(TRACKER_SOCKET);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!path)
        return;
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int socket_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (socket_fd < 0)
        return;
    setsockopt(socket_fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0, SEND_TIMEOUT_US},
               sizeof(struct timeval));
    sendto(socket_fd, datagram, sizeof datagram->header + datagram->header.length, MSG_NOSIGNAL,
           (struct sockaddr *)&address, sizeof address);
    close(socket_fd);
}

static void send_to_daemon(enum message_type type, const char *field, int value)
{
    struct datagram datagram = {{MESSAGE_VERSION, (uint16_t)type}};
    datagram_put_number(&datagram, field, value);
    datagram_send(&datagram);
}

void page_report_unwatched(enum unwatched reason)
{
    static bool reported;
    int saved = errno;
    if (!__atomic_test_and_set(&reported, __ATOMIC_RELAXED))
        send_to_daemon(MESSAGE_USER_UNWATCHED, "reason", (int)reason);
    errno = saved;
}

/* The descriptor stays open, so that a daemon which restarts can find it. The wrappers of
 * memfd_create and fcntl64 are newer than glibc 2.17. */
struct page_file *page_create(enum page_kind kind, int rank, int size, size_t extra)
{
    size_t bytes = sizeof(struct page_file) + extra;
    struct rlimit file_size;
    /* Growing a file past the job's limit would raise SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &file_size) < 0 || file_size.rlim_cur < bytes)
        return NULL;
    int fd = (int)syscall(SYS_memfd_create, PAGE_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    struct page_file *made =
        fd >= 0 && ftruncate(fd, (off_t)bytes) == 0 &&
                syscall(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0
            ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
            : MAP_FAILED;
    if (made == MAP_FAILED) {
        close(fd);
        return NULL;
    }
    page_fd = fd;
    made->page.head = (struct page_head){PAGE_MAGIC, PAGE_VERSION, getpid(), rank, size, size};
    made->legend.kind = kind;
    return made;
}

void page_announce(void)
{
    send_to_daemon(MESSAGE_USER_PAGE, "fd", page_fd);
}

struct page_peer *page_find_peer(int peer)
{
    unsigned step = ((unsigned)peer / PAGE_PEERS * 2654435761U) >> 16 | 1;
    for (unsigned i = 0; i < PAGE_PROBES; i++) {
        struct page_peer *entry = &page->peers[((unsigned)peer + i * step) % PAGE_PEERS];
        int32_t key = 0;
        if (entry->key == peer + 1 ||
            __atomic_compare_exchange_n(&entry->key, &key, peer + 1, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            return entry;
    }
    mark_inexact();
    return NULL;
}

size_t threads_list(int32_t *list, size_t capacity, const int32_t *known, size_t known_count)
{
    size_t count = 0;
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *entry; threads && count < capacity && (entry = readdir(threads));) {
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

__attribute__((destructor)) static void note_exit(void)
{
    if (page && page->head.pid == getpid())
        page->head.exited = true;
}
