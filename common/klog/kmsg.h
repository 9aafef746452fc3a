/* Reads /dev/kmsg from a saved position. A plain file with a record, or a bare message, on each
 * line can replace it in tests. */
#pragma once

#include "base/buf.h"

/* Start it as {.fd = -1}, with the position if one was saved in this boot. */
struct kmsg {
    int fd;
    int64_t position; /* the next record's number; in a plain file, its offset */
    bool plain;
    struct buf unread;
};

/* Called for each message. `age` is how long ago it was logged. */
typedef void kmsg_listener(void *context, const char *message, int64_t age);

/* `root` is a folder that holds dev/. It opens the file again if that has been replaced. */
int kmsg_open(struct kmsg *log, int root);

/* Delivers the new messages of the kernel itself. It stops after a batch, so that a flood cannot
 * block the caller, and then returns true. */
bool kmsg_read(struct kmsg *log, kmsg_listener *listener, void *context);

/* Closes the file, and keeps the position. */
void kmsg_close(struct kmsg *log);
