#include "kept_output.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"

/* A larger file is renamed instead, as is one that cannot be copied in time. */
#define MAX_COPY (256 * MB)
#define SAVE_DEADLINE (10 * SECOND)

/* Standard output and standard error. The task writes this, so it is untrusted. */
static struct stream {
    char path[PATH_MAX];
    bool has_copy, renamed;
} * streams;

static int64_t job_id;

void kept_output_open(int64_t job)
{
    void *shared =
        mmap(NULL, 2 * sizeof *streams, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    streams = shared == MAP_FAILED ? NULL : shared;
    job_id = job;
}

static char *copy_path(const struct stream *stream)
{
    return text_format("%.*s.rollcall-%lld", PATH_MAX - 1, stream->path, (long long)job_id);
}

/* In a shared folder, another user could have made a file of the copy's name. */
static int open_own(const char *path, int flags, off_t *size)
{
    struct stat status;
    int fd = path ? open(path, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600) : -1;
    if (fd >= 0 &&
        (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid()))
        close_pointer(&fd);
    *size = fd >= 0 ? status.st_size : 0;
    return fd;
}

static bool append_range(int to, int from, off_t at, off_t end)
{
    char chunk[65536];
    while (at < end) {
        ssize_t length = pread(from, chunk, (size_t)min64(sizeof chunk, end - at), at);
        if (length <= 0 || fd_write_all(to, chunk, (size_t)length) < 0)
            return false;
        at += length;
    }
    return true;
}

/* True with --open-mode=append or JobFileAppend. */
static bool still_has(const char *path, int copy, off_t size)
{
    char saved[512], present[sizeof saved];
    size_t length = (size_t)min64(size, sizeof saved);
    auto_close int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return pread(copy, saved, length, size - (off_t)length) == (ssize_t)length &&
           pread(file, present, length, size - (off_t)length) == (ssize_t)length &&
           memcmp(saved, present, length) == 0;
}

static void restore(const struct stream *stream, int fd)
{
    off_t size;
    auto_free char *path = copy_path(stream);
    auto_close int copy = open_own(path, O_RDONLY, &size);
    if (copy < 0)
        return;
    if (still_has(stream->path, copy, size) || append_range(fd, copy, 0, size))
        unlink(path);
    else
        dprintf(STDERR_FILENO, "rollcall: the earlier output is in %s\n", path);
}

void kept_output_task_starts(bool restarted)
{
    static const char *const links[] = {"/proc/self/fd/1", "/proc/self/fd/2"};
    for (int i = 0; streams && i < 2; i++) {
        char *path = streams[i].path;
        if (readlink(links[i], path, PATH_MAX - 1) <= 0 || *path != '/' ||
            (i && text_equal(path, streams[0].path)))
            *path = '\0';
        else if (restarted)
            restore(&streams[i], STDOUT_FILENO + i);
    }
}

/* A copy that this run could not restore is all that is left of the runs before it. */
static bool set_aside(const char *path)
{
    off_t size;
    auto_close int old = open_own(path, O_RDONLY, &size);
    if (!size) {
        unlink(path);
        return true;
    }
    auto_free char *aside = text_format("%s.%lld", path, (long long)(clock_wall() / SECOND));
    return aside && rename(path, aside) == 0;
}

static int open_copy(struct stream *stream, int flags, off_t *size)
{
    auto_free char *path = copy_path(stream);
    if (!path || (!stream->has_copy && !set_aside(path)))
        return -1;
    stream->has_copy = true;
    return open_own(path, O_WRONLY | O_CREAT | O_APPEND | flags, size);
}

static bool copy_stream(struct stream *stream)
{
    struct stat status;
    off_t saved = 0;
    if (stat(stream->path, &status) < 0 || !S_ISREG(status.st_mode))
        return true;
    if (status.st_size > MAX_COPY)
        return false;
    auto_close int file = open(stream->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    auto_close int copy = open_copy(stream, 0, &saved);
    return copy >= 0 && append_range(copy, file, saved, status.st_size) && fsync(copy) == 0;
}

/* The copy then holds only a pointer to the file, for the next run's output. */
static bool rename_stream(struct stream *stream)
{
    off_t size;
    auto_free char *kept = text_format("%.*s.until-%lld", PATH_MAX - 1, stream->path,
                                       (long long)(clock_wall() / SECOND));
    if (!kept || rename(stream->path, kept) < 0)
        return false;
    stream->renamed = true;
    auto_close int copy = open_copy(stream, O_TRUNC, &size);
    dprintf(copy, "rollcall: this job was requeued, and its earlier output is in %s\n", kept);
    return true;
}

/* One operation on one file, and whose rights it has. */
struct file_work {
    bool (*run)(struct stream *stream);
    struct stream *stream;
    uid_t uid;
    gid_t gid, *groups;
    int group_count;
};

static void work_as_owner(void *context, int fd)
{
    const struct file_work *work = context;
    work->stream->path[PATH_MAX - 1] = '\0';
    if (setgroups((size_t)work->group_count, work->groups) == 0 &&
        setresgid(work->gid, work->gid, work->gid) == 0 &&
        setresuid(work->uid, work->uid, work->uid) == 0 && work->run(work->stream))
        fd_write_all(fd, "y", 1);
}

static bool run_as_owner(spank_t spank, bool (*run)(struct stream *), struct stream *stream)
{
    struct file_work work = {run, stream};
    struct child child = {.deadline = clock_steady() + SAVE_DEADLINE, .limit = KB};
    bool done = spank_get_item(spank, S_JOB_UID, &work.uid) == ESPANK_SUCCESS &&
                spank_get_item(spank, S_JOB_GID, &work.gid) == ESPANK_SUCCESS &&
                spank_get_item(spank, S_JOB_SUPPLEMENTARY_GIDS, &work.groups, &work.group_count) ==
                    ESPANK_SUCCESS &&
                child_call(&child, work_as_owner, &work) == 0 && child.output.length;
    buf_free(&child.output);
    return done;
}

void kept_output_save(spank_t spank)
{
    for (struct stream *stream = streams; streams && stream < streams + 2; stream++)
        if (*stream->path && !stream->renamed && !run_as_owner(spank, copy_stream, stream))
            run_as_owner(spank, rename_stream, stream);
}
