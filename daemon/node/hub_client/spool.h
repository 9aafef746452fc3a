/* Events that the hub has not acknowledged, kept in memory and in one file.
 *
 * The file is the line "rollcall-spool 1" and then one JSON event a line. Each event has a
 * `stream`, which is new at each start of the daemon, and a `number` that counts up within it. The
 * hub skips numbers that it has seen, so sending an event twice is harmless, and nothing needs to
 * be written to mark one as sent. When the spool is full the oldest are dropped; the hub notices
 * the gap. While the disk is full, events stay in memory, and the file is retried at most every
 * 10 s, when an event is added, and at exit.
 */
#pragma once

#include <sys/queue.h>

#include "proto/json.h"

/* One event, as a line of the file. */
struct spooled {
    STAILQ_ENTRY(spooled) link;
    int64_t number; /* 0 for an event of an earlier stream */
    size_t length;
    char text[];
};

/* The queue. Its owner may change `limit`, and read `count`, `stream` and `acknowledged`. */
struct spool {
    char *path;
    int fd;
    size_t limit, bytes, file_bytes;
    bool file_behind;
    int64_t retry_at;
    STAILQ_HEAD(, spooled) events;
    size_t count;
    size_t in_flight; /* how many at the head the last batch holds */
    char stream[17];
    int64_t last_number, acknowledged;
};

/* Loads the file's events. -EPROTO for a file of a later format. */
int spool_open(struct spool *spool, const char *path, size_t limit);

/* Saves the events that the file lacks, and frees the spool. */
void spool_close(struct spool *spool);

/* Numbers the event and stores it. Returns its number, or a negative errno. `now` is steady. */
int64_t spool_add(struct spool *spool, json_object *event, int64_t now);

/* Writes at most `most` of the oldest events as a JSON array, and returns how many. */
size_t spool_batch(struct spool *spool, size_t most, struct buf *out);

/* Drops the events of the last batch. */
void spool_acknowledge(struct spool *spool);
