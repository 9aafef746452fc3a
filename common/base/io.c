#include "base/io.h"

#include <ctype.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"

/* The number of bytes appended, 0 at end of file. */
static int read_some(int fd, size_t limit, struct buf *out)
{
    char chunk[8192];
    ssize_t length = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
    if (length < 0)
        return -errno;
    if (out->length + (size_t)length > limit)
        return -EFBIG;
    buf_add(out, chunk, (size_t)length);
    return out->failed ? -ENOMEM : (int)length;
}

int file_read(int dir, const char *path, size_t limit, struct buf *out)
{
    buf_clear(out);
    auto_close int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return -errno;
    int result;
    while ((result = read_some(fd, limit, out)) > 0)
        ;
    return result;
}

int file_read_line(int dir, const char *path, char *out, size_t size)
{
    out[0] = '\0';
    auto_close int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    ssize_t got = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, out, size - 1));
    if (got < 0)
        return -errno;
    out[got] = '\0';
    file_cut_line(out);
    return 0;
}

void file_cut_line(char *text)
{
    size_t length = strcspn(text, "\n");
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    text[length] = '\0';
}

int file_replace(const char *path, const char *bytes, size_t length)
{
    auto_free char *draft = text_format("%s.new", path);
    if (!draft)
        return -ENOMEM;
    auto_close int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return -errno;
    int error = fd_write_all(fd, bytes, length);
    if (!error && (fdatasync(fd) < 0 || rename(draft, path) < 0))
        error = -errno;
    if (error)
        unlink(draft);
    return error;
}

char *file_real_path(const char *path)
{
    char *real = realpath(path, NULL);
    return real || errno == ENOMEM ? alloc_checked(real) : NULL;
}

DIR *dir_open(int dir, const char *path)
{
    int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *stream = fd < 0 ? NULL : alloc_checked(fdopendir(fd));
    if (fd >= 0 && !stream)
        close(fd);
    return stream;
}

struct dirent *dir_next(DIR *dir)
{
    struct dirent *entry;
    do
        entry = readdir(dir);
    while (entry && (text_equal(entry->d_name, ".") || text_equal(entry->d_name, "..")));
    return entry;
}

int fd_write_all(int fd, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, length - done));
        if (written < 0)
            return -errno;
        done += (size_t)written;
    }
    return 0;
}

int fd_wait(int fd, short events, int64_t deadline)
{
    for (;;) {
        struct pollfd watch = {.fd = fd, .events = events};
        int ready = poll(&watch, 1, (int)min64(max64(deadline - clock_steady(), 0), DAY));
        if (ready >= 0)
            return ready ? 0 : -ETIMEDOUT;
        if (errno != EINTR)
            return -errno;
    }
}

int fd_read_all(int fd, size_t limit, int64_t deadline, struct buf *out)
{
    int result;
    do {
        result = fd_wait(fd, POLLIN, deadline);
        if (result == 0)
            result = read_some(fd, limit, out);
    } while (result > 0);
    return result;
}
