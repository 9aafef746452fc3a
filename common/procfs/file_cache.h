/* Keeps files of /proc and /sys open between reads. On cold caches, opening one costs more than
 * reading it. Every read still gets the kernel's current content.
 *
 * A file is reopened when a read fails, as it does once its device or process has gone. Files on
 * other filesystems are opened for each read. Do not use it for a network interface's files: they
 * follow the interface when it is renamed.
 */
#pragma once

#include "base/buf.h"

/* Start it as {0}. All its paths must start from the same folder. */
struct file_cache {
    struct cached_file *at;
    size_t count;
    bool watching;
    int mounts; /* while `watching`: signals a change of the mount table */
};

/* Call it before each round of reads. Closes the files that the last rounds did not read, and all
 * of them if the mount table has changed, since a mount can hide one. `root` holds proc/. */
void file_cache_refresh(struct file_cache *cache, int root);

/* Like file_read. A NULL cache keeps nothing open. */
int file_cache_read(struct file_cache *cache, int root, const char *path, size_t limit,
                    struct buf *out);

/* Like file_read_line. */
int file_cache_read_line(struct file_cache *cache, int root, const char *path, char *out,
                         size_t size);

/* Closes the files. */
void file_cache_free(struct file_cache *cache);
