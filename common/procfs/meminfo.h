/* /proc/meminfo, in bytes. */
#pragma once

#include "base/base.h"
#include "procfs/file_cache.h"

#define MEMINFO "proc/meminfo"

/* Huge pages of one size. All but `size` count pages. */
struct huge_pool {
    int64_t size, pages, unused, reserved, surplus;
};

struct meminfo {
    int64_t installed;  /* MemTotal; -1 if absent */
    int64_t swap_total; /* -1 if absent */
    int64_t swap_free;
    int64_t total; /* without reserved huge pages, which ordinary allocations cannot have */
    int64_t available;
    int64_t shared; /* tmpfs files and System V segments */
    int64_t page_tables;
    int64_t reclaimable; /* page cache and kernel caches */
    int64_t commit_limit, committed;
    struct huge_pool huge; /* of the default size */
};

/* -EINVAL if it is malformed; only `installed` and the swap sizes are then valid.
 * Before Linux 3.14 `available` is an estimate. */
int meminfo_parse(const char *text, struct meminfo *meminfo);

/* Reads and parses the file under `root`. -EBADMSG if it is malformed. */
int meminfo_read(struct file_cache *cache, int root, struct meminfo *meminfo);

/* The name of a mode of vm.overcommit_memory, or NULL. */
const char *overcommit_name(int64_t mode);
