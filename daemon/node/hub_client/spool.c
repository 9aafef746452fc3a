#include "node/hub_client/spool.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/alloc.h"
#include "base/io.h"

#define MAGIC "rollcall-spool "
#define HEADER MAGIC "1\n"
#define RETRY_DELAY (10 * SECOND)
#define MAX_BATCH_BYTES (MAX_REQUEST_BYTES / 2)

static struct spooled *append_event(struct spool *spool, const char *text, size_t length,
                                    int64_t number)
{
    struct spooled *event = xcalloc(1, sizeof *event + length + 1);
    event->number = number;
    event->length = length + 1;
    memcpy(event->text, text, length);
    event->text[length] = '\n';
    STAILQ_INSERT_TAIL(&spool->events, event, link);
    spool->bytes += event->length;
    spool->count++;
    return event;
}

static void drop_oldest(struct spool *spool)
{
    struct spooled *event = STAILQ_FIRST(&spool->events);
    STAILQ_REMOVE_HEAD(&spool->events, link);
    spool->bytes -= event->length;
    spool->count--;
    spool->in_flight -= spool->in_flight > 0;
    free(event);
}

static int rewrite(struct spool *spool)
{
    auto_buf struct buf all = {0};
    struct spooled *event;
    buf_puts(&all, HEADER);
    STAILQ_FOREACH (event, &spool->events, link)
        buf_add(&all, event->text, event->length);
    int error = file_replace(spool->path, all.data, all.length);
    spool->file_behind = error != 0;
    if (error)
        return error;
    close_pointer(&spool->fd);
    spool->fd = open(spool->path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW);
    spool->file_bytes = all.length;
    return spool->fd < 0 ? -errno : 0;
}

/* While the disk is full, each retry would copy the whole spool, in the daemon's only thread. */
static void retry_rewrite(struct spool *spool, int64_t now)
{
    spool->file_behind = true;
    spool->file_bytes = spool->bytes;
    if (now >= spool->retry_at && rewrite(spool) < 0)
        spool->retry_at = now + RETRY_DELAY;
}

int spool_open(struct spool *spool, const char *path, size_t limit)
{
    *spool = (struct spool){.path = xstrdup(path), .fd = -1, .limit = limit};
    STAILQ_INIT(&spool->events);
    uint64_t stream;
    if (getrandom(&stream, sizeof stream, 0) < 0)
        return -errno;
    snprintf(spool->stream, sizeof spool->stream, "%016" PRIx64, stream);

    auto_buf struct buf stored = {0};
    int error = file_read(AT_FDCWD, path, 2 * GB, &stored);
    if (error && error != -ENOENT)
        return error;
    if (text_after(stored.data, MAGIC) && !text_after(stored.data, HEADER))
        return -EPROTO;

    /* A line that a crash cut short is not JSON, and is skipped. */
    for (const char *line = stored.data, *end; line; line = end + 1) {
        end = memchr(line, '\n', (size_t)(stored.data + stored.length - line));
        if (!end)
            break;
        auto_json json_object *event = json_parse(line, (size_t)(end - line));
        if (event)
            append_event(spool, line, (size_t)(end - line), 0);
    }
    rewrite(spool);
    return 0;
}

void spool_close(struct spool *spool)
{
    if (spool->file_behind)
        rewrite(spool);
    while (spool->count)
        drop_oldest(spool);
    close_pointer(&spool->fd);
    text_replace(&spool->path, NULL);
}

int64_t spool_add(struct spool *spool, json_object *event, int64_t now)
{
    json_set_text(event, "stream", spool->stream);
    json_set_number(event, "number", ++spool->last_number);
    const char *text = json_write(event);
    size_t length = strlen(text);
    if (length > MAX_BATCH_BYTES)
        return -EMSGSIZE;
    struct spooled *added = append_event(spool, text, length, spool->last_number);

    if (spool->file_bytes + added->length > spool->limit) {
        /* A quarter is dropped at once, so that a full spool is not rewritten for every event. */
        while (spool->count > 1 && spool->bytes > spool->limit / 4 * 3)
            drop_oldest(spool);
        retry_rewrite(spool, now);
    } else {
        spool->file_bytes += added->length;
        if (spool->file_behind || fd_write_all(spool->fd, added->text, added->length) < 0)
            retry_rewrite(spool, now);
    }
    return spool->last_number;
}

size_t spool_batch(struct spool *spool, size_t most, struct buf *out)
{
    size_t bytes = 0;
    struct spooled *event;
    spool->in_flight = 0;
    buf_puts(out, "[");
    STAILQ_FOREACH (event, &spool->events, link) {
        bytes += event->length;
        if (spool->in_flight == most || (spool->in_flight && bytes > MAX_BATCH_BYTES))
            break;
        buf_puts(out, spool->in_flight++ ? "," : "");
        buf_add(out, event->text, event->length - 1);
    }
    buf_puts(out, "]");
    return spool->in_flight;
}

void spool_acknowledge(struct spool *spool)
{
    while (spool->in_flight) {
        spool->acknowledged = max64(spool->acknowledged, STAILQ_FIRST(&spool->events)->number);
        drop_oldest(spool);
    }
    if (!spool->count && !spool->file_behind && ftruncate(spool->fd, sizeof HEADER - 1) == 0)
        spool->file_bytes = sizeof HEADER - 1;
}
