/* Preloaded: fails the tracker's Nth call of malloc, calloc or opendir, where N is
 * $FAIL_ALLOCATION, and prints "failed" on standard error. The program's and the MPI's own calls
 * succeed. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl*): glibc's own names */
void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size);

static bool must_fail(void *caller)
{
    static int calls;
    struct dl_find_object object;
    const char *wanted = getenv("FAIL_ALLOCATION");
    if (!wanted || _dl_find_object(caller, &object) != 0 ||
        !strstr(((struct link_map *)object.dlfo_link_map)->l_name, "librollcall-mpi") ||
        ++calls != strtol(wanted, NULL, 10))
        return false;
    if (write(STDERR_FILENO, "failed\n", 7) < 0)
        abort();
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    return must_fail(__builtin_return_address(0)) ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return must_fail(__builtin_return_address(0)) ? NULL : __libc_calloc(count, size);
}

DIR *opendir(const char *path)
{
    int fd = must_fail(__builtin_return_address(0))
                 ? -1
                 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? NULL : fdopendir(fd);
}
