#include "confinement.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"

#define MOUNT_NAMESPACE "/proc/self/ns/mnt"
#define USER_NAMESPACE "/proc/self/ns/user"

/* Each is from identify. */
struct identities {
    uint64_t root, mounts, users;
};

static struct identities host;
static uint64_t host_restrictions;

/* In the first task: what confinement_record has found. */
static bool is_repeatable;

/* Shared with the first task until its exec. */
static struct shared {
    _Atomic uint64_t view, restrictions;
    char folder[PATH_MAX];
} * tasks;

/* A socket pair. The descriptor stays queued on it until the step closes. */
static int sending = -1, receiving = -1;

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

/* A digest of a file's device and inode, or 0. */
static uint64_t identify(const char *path)
{
    struct stat file;
    if (stat(path, &file) < 0)
        return 0;
    uint64_t identity[] = {file.st_dev, file.st_ino};
    return text_hash(TEXT_HASH_START, identity, sizeof identity);
}

static struct identities read_identities(void)
{
    return (struct identities){identify("/"), identify(MOUNT_NAMESPACE), identify(USER_NAMESPACE)};
}

/* A digest of what decides which files a process sees. */
static uint64_t view_of(struct identities own)
{
    return text_hash(own.root, &own.mounts, sizeof own.mounts);
}

/* A digest of the rest of its confinement. */
static uint64_t restrictions_of(struct identities own)
{
    uint64_t parts[] = {own.users, identify("/proc/self/ns/net"),
                        (uint64_t)prctl(PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L),
                        (uint64_t)prctl(PR_GET_SECCOMP)};
    return text_hash(TEXT_HASH_START, parts, sizeof parts);
}

void confinement_open(void)
{
    int pair[2];
    host = read_identities();
    host_restrictions = restrictions_of(host);
    void *shared =
        mmap(NULL, sizeof *tasks, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    tasks = shared == MAP_FAILED ? NULL : shared;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) == 0) {
        sending = pair[0];
        receiving = pair[1];
    }
}

static struct msghdr message_with(union control *control)
{
    static char byte;
    static struct iovec data = {&byte, 1};
    return (struct msghdr){.msg_iov = &data,
                           .msg_iovlen = 1,
                           .msg_control = control,
                           .msg_controllen = sizeof *control};
}

static bool send_mounts(void)
{
    auto_close int mounts = open(MOUNT_NAMESPACE, O_RDONLY | O_CLOEXEC);
    union control control = {.bytes = {0}};
    struct msghdr message = message_with(&control);
    control.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof mounts), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(control.bytes + CMSG_LEN(0), &mounts, sizeof mounts);
    return mounts >= 0 && sendmsg(sending, &message, MSG_NOSIGNAL) > 0;
}

static bool differs(uint64_t before, uint64_t now)
{
    return before && now && before != now;
}

struct confinement_change confinement_record(void)
{
    if (!tasks)
        return (struct confinement_change){differs(host.root, identify("/")),
                                           differs(host.users, identify(USER_NAMESPACE))};
    struct identities own = read_identities();
    struct confinement_change change = {differs(host.root, own.root),
                                        differs(host.users, own.users)};
    tasks->restrictions = restrictions_of(own);
    if (!getcwd(tasks->folder, sizeof tasks->folder - 1))
        *tasks->folder = '\0';
    /* A container's mounts are not kept beyond its tasks. */
    bool can_enter =
        !change.root && !change.user_namespace && (own.mounts == host.mounts || send_mounts());
    is_repeatable = can_enter && tasks->restrictions == host_restrictions;
    tasks->view = view_of(own);
    return change;
}

bool confinement_can_be_repeated(void)
{
    return is_repeatable;
}

int confinement_open_mounts(void)
{
    int mounts = -1;
    union control control = {.bytes = {0}};
    struct msghdr message = message_with(&control);
    if (recvmsg(receiving, &message, MSG_PEEK | MSG_CMSG_CLOEXEC) > 0 &&
        message.msg_controllen >= CMSG_LEN(sizeof mounts) && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&mounts, control.bytes + CMSG_LEN(0), sizeof mounts);
    return mounts;
}

bool confinement_enter(const char *mounts)
{
    if (!tasks)
        return false;
    if (tasks->view == view_of(read_identities()))
        return true;
    auto_close int fd = open(mounts, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && setns(fd, CLONE_NEWNS) == 0 && tasks->view == view_of(read_identities());
}

bool confinement_is_complete(void)
{
    return tasks && tasks->restrictions == restrictions_of(read_identities());
}

const char *confinement_folder(void)
{
    return tasks ? tasks->folder : "";
}

void confinement_close(void)
{
    close_pointer(&sending);
    close_pointer(&receiving);
}
