/* /proc/meminfo, in bytes. */
#pragma once

#include "base/base.h"

struct meminfo {
    int64_t total; /* without reserved huge pages, which ordinary allocations cannot have */
    int64_t available;
    int64_t shared; /* tmpfs files and System V segments */
    int64_t page_tables;
};

/* -EINVAL if it is malformed. Before Linux 3.14 `available` is an estimate. */
int meminfo_parse(const char *text, struct meminfo *meminfo);
