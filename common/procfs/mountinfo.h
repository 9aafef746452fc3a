/* The mount table, without what ordinary users have mounted through FUSE. */
#pragma once

#include "base/buf.h"
#include "procfs/file_cache.h"

#define MOUNTINFO "proc/self/mountinfo"

struct mounted {
    const char *path, *type, *source;
    uint64_t id;
    bool whole;     /* not a bind mount of a part */
    bool read_only; /* for any reason */
    bool forced;    /* mounted for writing, but the filesystem under it is read-only */
};

/* Start it as {0}. */
struct mount_table {
    struct mounted *at;
    size_t count;
    struct buf text;
};

#define auto_mount_table CLEANUP(mount_table_free)

/* Reads MOUNTINFO under `live`. -ENODATA if it lists no mount. Its text can change without
 * a signal, when a filesystem turns read-only, so the table must not be kept. */
int mount_table_read(struct mount_table *table, struct file_cache *cache, int live);

/* Frees the table and the strings of its mounts. */
void mount_table_free(struct mount_table *table);

/* The topmost mount at exactly this path, or NULL. */
const struct mounted *mount_table_at(const struct mount_table *table, const char *path);

/* The mount that holds this path, or NULL. */
const struct mounted *mount_table_holder(const struct mount_table *table, const char *path);

/* Whether an automounter manages this path, or a folder above it. */
bool mount_table_automounts(const struct mount_table *table, const char *path);

/* Whether `path` is `folder` or lies below it. */
bool path_is_under(const char *path, const char *folder);

/* Whether another machine or a FUSE daemon serves this type of filesystem. */
bool mount_type_is_network(const char *type);

/* Whether this type of filesystem is on a local disk. */
bool mount_type_is_disk(const char *type);
