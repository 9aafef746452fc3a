/* Becomes the job's owner, before anything that the job controls is parsed. */
#include <fcntl.h>
#include <grp.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/io.h"
#include "stacks.h"

#define MAX_GROUPS 1024
#define MAX_OUTPUT (32 * MB)

static size_t read_ids(const char *status, const char *name, gid_t *ids, size_t most)
{
    size_t count = 0;
    char *at = strstr(status, name);
    for (at = at ? at + strlen(name) : NULL; at && count < most; count++) {
        at += strspn(at, " \t");
        if (*at < '0' || *at > '9')
            break;
        ids[count] = (gid_t)strtoul(at, &at, 10);
    }
    return count;
}

static bool maps_ids_unchanged(int pid)
{
    for (const char *kind = "ug"; *kind; kind++) {
        char path[32], line[64], *at = line;
        snprintf(path, sizeof path, "/proc/%d/%cid_map", pid, *kind);
        if (file_read_line(AT_FDCWD, path, line, sizeof line) < 0 || strtoul(at, &at, 10) ||
            strtoul(at, &at, 10) || strtoul(at, NULL, 10) != UINT32_MAX)
            return false;
    }
    return true;
}

/* With CLONE_NEWUSER, namespace/linux puts the job in a user namespace of root's, and the job's
 * owner can read its files in /proc only from inside. A container's own namespace lies below that
 * one. False if it has joined one where ids mean something else. */
static bool join_user_namespace(int pid)
{
    char path[32];
    uid_t creator = 1;
    int depth = 0;
    snprintf(path, sizeof path, "/proc/%d/ns/user", pid);
    auto_close int outermost = -1;
    auto_close int at = open(path, O_RDONLY | O_CLOEXEC);
    /* The kernel gives no parent for our own namespace. */
    for (int parent; (parent = ioctl(at, NS_GET_PARENT)) >= 0; at = parent, depth++) {
        close_pointer(&outermost);
        outermost = at;
    }
    if (!depth || (depth == 1 && !maps_ids_unchanged(pid)) ||
        ioctl(outermost, NS_GET_OWNER_UID, &creator) < 0 || creator != 0 ||
        setns(outermost, CLONE_NEWUSER) < 0)
        return true;
    errno = EINVAL;
    return maps_ids_unchanged(getpid());
}

/* Takes the groups from a rank, since a name service lookup may hang. */
bool drop_privileges(uid_t uid, int pid)
{
    auto_buf struct buf status = {0};
    gid_t owner, gid, groups[MAX_GROUPS];
    pid_t parent = getppid();
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    file_read(AT_FDCWD, path, MAX_KERNEL_FILE_BYTES, &status);
    if (!read_ids(buf_text(&status), "\nUid:", &owner, 1) || owner != uid ||
        !read_ids(buf_text(&status), "\nGid:", &gid, 1))
        return false;
    size_t count = read_ids(buf_text(&status), "\nGroups:", groups, COUNT(groups));
    if (setrlimit(RLIMIT_FSIZE, &(struct rlimit){MAX_OUTPUT, MAX_OUTPUT}) < 0 ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0 ||
        (geteuid() == 0 && (!join_user_namespace(pid) || setgroups(count, groups) < 0 ||
                            setresgid(gid, gid, gid) < 0)) ||
        setresuid(uid, uid, uid) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0 ||
        prctl(PR_SET_DUMPABLE, 0L) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        getppid() != parent) {
        fprintf(stderr, "cannot drop root privileges: %s\n", strerror(errno));
        _exit(1);
    }
    return true;
}
