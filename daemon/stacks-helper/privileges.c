/* Becomes the job's owner, before anything that the job controls is parsed. */
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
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
        (geteuid() == 0 && (setgroups(count, groups) < 0 || setresgid(gid, gid, gid) < 0)) ||
        setresuid(uid, uid, uid) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0 ||
        prctl(PR_SET_DUMPABLE, 0L) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        getppid() != parent) {
        fprintf(stderr, "cannot drop root privileges: %s\n", strerror(errno));
        _exit(1);
    }
    return true;
}
