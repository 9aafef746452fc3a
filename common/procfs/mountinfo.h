/* The mount table, without what ordinary users have mounted through FUSE. */
#pragma once

#include "base/buf.h"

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

int mount_table_read(struct mount_table *table, int live);
void mount_table_free(struct mount_table *table);

/* The topmost mount at this very path, or NULL. */
const struct mounted *mount_table_at(const struct mount_table *table, const char *path);

/* The mount that holds this path, or NULL. */
const struct mounted *mount_table_holder(const struct mount_table *table, const char *path);

/* Whether an automounter looks after this path, or a folder above it. */
bool mount_table_automounts(const struct mount_table *table, const char *path);

bool path_is_under(const char *path, const char *folder);

/* Served by another machine, or by a FUSE daemon. */
bool mount_type_is_network(const char *type);
bool mount_type_is_disk(const char *type);
