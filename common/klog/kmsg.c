/* Reads records from /dev/kmsg. */
#include "klog/kmsg.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"

#define RECORD_BYTES 8192
#define MAX_READS 512
#define LAST_KERNEL_PRIORITY 7

int kmsg_open(struct kmsg *log, int root)
{
    struct stat named, held;
    if (log->fd >= 0 && !log->plain)
        return 0;
    if (fstatat(root, "dev/kmsg", &named, 0) < 0)
        return -errno;
    if (log->fd >= 0 && fstat(log->fd, &held) == 0 && held.st_ino == named.st_ino &&
        held.st_size >= log->position)
        return 0;
    if (log->fd >= 0 || (S_ISREG(named.st_mode) && named.st_size < log->position))
        log->position = 0;
    kmsg_close(log);
    log->plain = S_ISREG(named.st_mode);
    log->fd = openat(root, "dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return log->fd < 0 || (log->plain && lseek(log->fd, log->position, SEEK_SET) < 0) ? -errno : 0;
}

/* "PRIORITY,NUMBER,MICROSECONDS,FLAGS;MESSAGE". Lines that start with a space add details to it. */
static void take_line(struct kmsg *log, char *line, int64_t now, kmsg_listener *listener,
                      void *context)
{
    char *end;
    long priority = strtol(line, &end, 10);
    const char *text = end > line && *end == ',' ? strchr(end, ';') : NULL;
    int64_t number = text ? strtoll(end + 1, &end, 10) : 0,
            time = text && *end == ',' ? strtoll(end + 1, NULL, 10) / 1000 : 0;
    if (!log->plain && (!text || *line == ' ' || number < log->position))
        return;
    log->position = log->plain ? log->position + (int64_t)strlen(line) + 1 : number + 1;
    line[strcspn(line, "\r")] = '\0';
    if (!text || priority <= LAST_KERNEL_PRIORITY) /* any other was written by a program */
        listener(context, text ? text + 1 : line, log->plain ? 0 : max64(now - time, 0));
}

bool kmsg_read(struct kmsg *log, kmsg_listener *listener, void *context)
{
    char chunk[RECORD_BYTES];
    int64_t now = clock_steady();
    for (int reads = 0; reads < MAX_READS; reads++) {
        ssize_t length = read(log->fd, chunk, sizeof chunk);
        if (length < 0 && errno == EPIPE) /* some records were overwritten */
            continue;
        if (length <= 0)
            return false;
        buf_add(&log->unread, chunk, (size_t)length);
        size_t taken = 0;
        for (char *end; log->unread.data && (end = memchr(log->unread.data + taken, '\n',
                                                          log->unread.length - taken));) {
            *end = '\0';
            take_line(log, log->unread.data + taken, now, listener, context);
            taken = (size_t)(end + 1 - log->unread.data);
        }
        buf_consume(&log->unread, taken);
        if (log->unread.length > RECORD_BYTES) {
            log->position += log->plain ? (int64_t)log->unread.length : 0;
            buf_free(&log->unread);
        }
    }
    return true;
}

void kmsg_close(struct kmsg *log)
{
    close_pointer(&log->fd);
    buf_free(&log->unread);
}
