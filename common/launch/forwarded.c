#include "launch/forwarded.h"

#include <stdio.h>

#include "base/child.h"
#include "base/io.h"
#include "launch/cached_path.h"
#include "launch/probe.h"

char *const *forwarded_list(char *const *env, const char *name, struct names *items)
{
    auto_free char *text = text_copy(text_or(env_get(env, name), ""));
    for (char *rest = text, *item; (item = strsep(&rest, FORWARDED_END)) && rest;)
        names_add(items, item);
    return names_vector(items);
}

bool forwarded_is_mpirun(const char *name)
{
    return mpirun_is_launcher(text_basename(name));
}

static void locate(void *name, int fd)
{
    char touching[PATH_MAX];
    probe_exit_when_out_of_memory();
    struct probe probe = {.env = environ, .touching = touching};
    auto_free char *found = lookup_find(&probe, name, LOOKUP_SLURM);
    auto_free char *real = found ? file_real_path(found) : NULL;
    if (real)
        fd_write_all(fd, real, strlen(real));
}

/* This is far cheaper than a child. */
static bool locate_in_cache(const char *name, struct buf *path)
{
    char link[32], real[PATH_MAX];
    auto_close int fd = cached_path_open_program(name, getenv("PATH"));
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = fd < 0 ? -1 : readlink(link, real, sizeof real);
    if (length > 0)
        buf_add(path, real, (size_t)length);
    return length > 0;
}

void forwarded_locate(const char *name, int64_t deadline, struct buf *path)
{
    if (locate_in_cache(name, path))
        return;
    struct child child = {.deadline = deadline, .limit = PATH_MAX};
    if (child_call(&child, locate, (void *)name) == 0)
        buf_puts(path, buf_text(&child.output));
    buf_free(&child.output);
}
