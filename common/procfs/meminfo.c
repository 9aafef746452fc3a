/* Parses /proc/meminfo, and adds the ZFS cache that it leaves out. */
#include "procfs/meminfo.h"

#include "base/io.h"
#include "base/text.h"
#include "procfs/procfile.h"

static int64_t optional(const char *text, const char *name)
{
    int64_t number = 0;
    procfile_number(text, name, &number);
    return number;
}

/* A size without its unit is a line cut short, and would read as almost no memory. */
static int required(const char *text, const char *name, int64_t *bytes)
{
    int error = procfile_number(text, name, bytes);
    if (error)
        return error;
    const char *value = procfile_field(text, name);
    return strcspn(value, "kK") < strcspn(value, "\n") ? 0 : -EINVAL;
}

int meminfo_parse(const char *text, struct meminfo *meminfo)
{
    *meminfo = (struct meminfo){.installed = -1,
                                .swap_total = -1,
                                .swap_free = optional(text, "SwapFree"),
                                .shared = optional(text, "Shmem"),
                                .page_tables = optional(text, "PageTables")};
    procfile_number(text, "MemTotal", &meminfo->installed);
    procfile_number(text, "SwapTotal", &meminfo->swap_total);
    if (required(text, "MemTotal", &meminfo->total) < 0 || !meminfo->total)
        return -EINVAL;

    meminfo->reclaimable = optional(text, "Buffers") + optional(text, "SReclaimable") +
                           max64(optional(text, "Cached") - meminfo->shared, 0);
    meminfo->commit_limit = optional(text, "CommitLimit");
    meminfo->committed = optional(text, "Committed_AS");
    meminfo->huge = (struct huge_pool){
        .size = optional(text, "Hugepagesize"),
        .pages = optional(text, "HugePages_Total"),
        .unused = optional(text, "HugePages_Free"),
        .reserved = optional(text, "HugePages_Rsvd"),
        .surplus = optional(text, "HugePages_Surp"),
    };

    int error = required(text, "MemAvailable", &meminfo->available);
    if (error == -ENOENT) {
        int64_t unused, cached;
        if (required(text, "MemFree", &unused) < 0 || required(text, "Cached", &cached) < 0)
            return -EINVAL;
        meminfo->available = unused + meminfo->reclaimable;
    } else if (error) {
        return error;
    }
    if (meminfo->available > meminfo->total)
        return -EINVAL;

    int64_t huge = optional(text, "Hugetlb");
    if (!huge && __builtin_mul_overflow(meminfo->huge.pages, meminfo->huge.size, &huge))
        return -EINVAL;
    meminfo->total = max64(meminfo->total - huge, meminfo->available);
    return 0;
}

/* A row of a kstat file is "name type value". Returns -1 if it is missing or malformed. */
static int64_t kstat_value(const char *text, const char *row_start)
{
    const char *at = text_after(strstr(text, row_start), row_start);
    int64_t type, value;
    return procfile_take_number(&at, &type) && procfile_take_number(&at, &value) ? value : -1;
}

/* The ZFS ARC shrinks to c_min under memory pressure, but the kernel counts it as used. */
static void add_zfs_arc(int root, struct meminfo *meminfo)
{
    auto_buf struct buf text = {0};
    if (file_read(root, "proc/spl/kstat/zfs/arcstats", MAX_KERNEL_FILE_BYTES, &text) < 0)
        return;
    int64_t size = kstat_value(buf_text(&text), "\nsize ");
    int64_t minimum = kstat_value(buf_text(&text), "\nc_min ");
    if (minimum < 0 || size <= minimum)
        return;
    int64_t reclaimable = min64(size - minimum, meminfo->total - meminfo->available);
    meminfo->available += reclaimable;
    meminfo->reclaimable += reclaimable;
}

int meminfo_read(struct file_cache *cache, int root, struct meminfo *meminfo)
{
    auto_buf struct buf text = {0};
    int error = file_cache_read(cache, root, MEMINFO, MAX_KERNEL_FILE_BYTES, &text);
    bool valid = meminfo_parse(error ? "" : buf_text(&text), meminfo) == 0;
    if (valid)
        add_zfs_arc(root, meminfo);
    return error ? error : valid ? 0 : -EBADMSG;
}

const char *overcommit_name(int64_t mode)
{
    static const char *const names[] = {"heuristic", "always", "never"};
    return mode >= 0 && mode < (int64_t)COUNT(names) ? names[mode] : NULL;
}
