#include "launch/cached_path.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/text.h"

/* Older headers lack these. */
#ifndef SYS_openat2
#define SYS_openat2 437
#endif
#ifndef RESOLVE_CACHED
#define RESOLVE_CACHED 0x20
#endif

static int open_cached(const char *path, int flags)
{
    struct {
        uint64_t flags, mode, resolve;
    } how = {(uint64_t)(O_PATH | O_CLOEXEC | flags), 0, RESOLVE_CACHED};
    int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    return fd < 0 ? -errno : fd;
}

/* -ENOENT if the file is known to be absent. fstat could block, so a second open tests for a
 * folder. */
static int open_file(const char *path)
{
    int fd = open_cached(path, 0);
    if (fd < 0)
        return fd;
    int folder = open_cached(path, O_DIRECTORY);
    if (folder == -ENOTDIR)
        return fd;
    close(fd);
    close_pointer(&folder);
    return -EAGAIN;
}

int cached_path_open_program(const char *name, const char *search_path)
{
    int fd = -ENOENT;
    const char *at = *name == '/' || *name == '.' ? "" : text_or(search_path, "");
    while (*at && fd == -ENOENT) {
        char path[PATH_MAX];
        int length = (int)strcspn(at, ":");
        if (snprintf(path, sizeof path, "%.*s/%s", length, at, name) >= (int)sizeof path)
            return -1;
        fd = length ? open_file(path) : fd;
        at += length + (at[length] != '\0');
    }
    fd = fd == -ENOENT ? open_file(name) : fd;
    return fd < 0 ? -1 : fd;
}
