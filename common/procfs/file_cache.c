#include "procfs/file_cache.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/vfs.h>

#include "base/io.h"
#include "base/text.h"
#include "procfs/mountinfo.h"

#define MAX_CACHED_FILES 128
#define MAX_IDLE_ROUNDS 16

struct cached_file {
    int fd, idle_rounds;
    char path[56];
};

static void drop(struct file_cache *cache, struct cached_file *file)
{
    close(file->fd);
    *file = cache->at[--cache->count];
}

void file_cache_refresh(struct file_cache *cache, int root)
{
    struct pollfd watch = {cache->mounts, POLLPRI};
    if (!cache->watching || poll(&watch, 1, 0) != 0) {
        file_cache_free(cache);
        cache->mounts = openat(root, MOUNTINFO, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        cache->watching = cache->mounts >= 0;
    }
    for (size_t i = cache->count; i-- > 0;)
        if (cache->at[i].idle_rounds++ == MAX_IDLE_ROUNDS)
            drop(cache, &cache->at[i]);
}

static struct cached_file *find(struct file_cache *cache, const char *path)
{
    for (size_t i = 0; cache && i < cache->count; i++) {
        if (strcmp(cache->at[i].path, path) == 0) {
            cache->at[i].idle_rounds = 0;
            return &cache->at[i];
        }
    }
    return NULL;
}

/* Opens a file that has just been read, for the next read. */
static void add(struct file_cache *cache, int root, const char *path)
{
    struct statfs kind;
    if (!cache || !cache->watching || cache->count == MAX_CACHED_FILES ||
        strlen(path) >= sizeof cache->at->path)
        return;
    int fd = openat(root, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    bool of_kernel = fd >= 0 && fstatfs(fd, &kind) == 0 &&
                     (kind.f_type == PROC_SUPER_MAGIC || kind.f_type == SYSFS_MAGIC);
    struct cached_file *file = of_kernel ? array_push(cache) : NULL;
    if (!file) {
        close_pointer(&fd);
        return;
    }
    *file = (struct cached_file){.fd = fd};
    memcpy(file->path, path, strlen(path));
}

static bool reread(int fd, size_t limit, struct buf *out)
{
    char chunk[8192];
    ssize_t length;
    buf_clear(out);
    while ((length = pread(fd, chunk, sizeof chunk, (off_t)out->length)) > 0) {
        buf_add(out, chunk, (size_t)length);
        if (out->failed || out->length > limit)
            return false;
    }
    return length == 0;
}

int file_cache_read(struct file_cache *cache, int root, const char *path, size_t limit,
                    struct buf *out)
{
    struct cached_file *file = find(cache, path);
    if (file && reread(file->fd, limit, out))
        return 0;
    if (file)
        drop(cache, file);
    int error = file_read(root, path, limit, out);
    if (!error)
        add(cache, root, path);
    return error;
}

int file_cache_read_line(struct file_cache *cache, int root, const char *path, char *out,
                         size_t size)
{
    struct cached_file *file = find(cache, path);
    ssize_t length = file ? pread(file->fd, out, size - 1, 0) : -1;
    if (length >= 0) {
        out[length] = '\0';
        file_cut_line(out);
        return 0;
    }
    if (file)
        drop(cache, file);
    int error = file_read_line(root, path, out, size);
    if (!error)
        add(cache, root, path);
    return error;
}

void file_cache_free(struct file_cache *cache)
{
    array_each (file, cache)
        close(file->fd);
    if (cache->watching)
        close(cache->mounts);
    free(cache->at);
    *cache = (struct file_cache){0};
}
