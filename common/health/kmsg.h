/* Reads /dev/kmsg from a saved position. A plain file with a record, or a bare message, on each
 * line can stand in for it. */
#pragma once

#include "base/buf.h"

/* Start it as {.fd = -1}, with the position if one was saved in this boot. */
struct kmsg {
    int fd;
    int64_t position; /* the next record's number; in a plain file, its offset */
    bool plain;
    struct buf unread;
};

/* `age` is how long ago it was logged. */
typedef void kmsg_listener(void *context, const char *message, int64_t age);

/* `root` is a folder that holds dev/. It opens the file again if that has been replaced. */
int kmsg_open(struct kmsg *log, int root);

/* Passes on what the kernel itself has logged since. True if it stopped with more to come, so that
 * a flood cannot hold its caller. */
bool kmsg_read(struct kmsg *log, kmsg_listener *listener, void *context);
void kmsg_close(struct kmsg *log);
