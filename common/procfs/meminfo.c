/* Parses /proc/meminfo. */
#include "procfs/meminfo.h"

#include "base/io.h"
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

int meminfo_read(int root, struct meminfo *meminfo)
{
    auto_buf struct buf text = {0};
    int error = file_read(root, MEMINFO, MAX_KERNEL_FILE_BYTES, &text);
    bool valid = meminfo_parse(error ? "" : buf_text(&text), meminfo) == 0;
    return error ? error : valid ? 0 : -EBADMSG;
}

const char *overcommit_name(int64_t mode)
{
    static const char *const names[] = {"heuristic", "always", "never"};
    return mode >= 0 && mode < (int64_t)COUNT(names) ? names[mode] : NULL;
}
