/* Are the reserved huge pages present, and free on an idle node? Users can hold them, so this check
 * only warns. */
#include "base/io.h"
#include "health/check.h"
#include "procfs/sysfs.h"

#define FOLDER "sys/kernel/mm/hugepages"

/* How many pages of this size the kernel's command line asks for. */
static int64_t asked_at_boot(const char *command_line, int64_t size, int64_t default_size)
{
    auto_free char *words = xstrdup(command_line);
    int64_t current = default_size, asked = 0;
    for (char *rest = words, *word; (word = strsep(&rest, " \n"));) {
        const char *new_size = text_after(word, "hugepagesz=");
        const char *count = text_after(word, "hugepages=");
        if (new_size && text_parse_size(new_size, &current) < 0)
            current = 0;
        if (count && current == size && text_parse_number(count, &asked) < 0)
            asked = 0;
    }
    return asked;
}

static void judge(struct check_pass *pass, const struct huge_pool *pool, int64_t asked,
                  struct check_result *result)
{
    struct label size = text_size(pool->size);
    int64_t unused = max64(pool->unused - pool->reserved, 0);
    struct finding *finding = NULL;
    if (pool->pages < asked) {
        finding = findings_add(&result->findings, CODE_MEMORY_HUGEPAGES, SEVERITY_WARN, BLAME_NODE,
                               "there are %lld huge pages of %s, but %lld were asked for at boot",
                               (long long)pool->pages, size.text, (long long)asked);
        finding_advise(finding, "The kernel could not find them, or nr_hugepages was lowered.");
    } else if (unused * 2 < pool->pages - pool->surplus && !check_yields_to_job(pass, result)) {
        finding =
            findings_add(&result->findings, CODE_MEMORY_HUGEPAGES, SEVERITY_WARN, BLAME_UNKNOWN,
                         "only %lld of %lld huge pages of %s are free with no job running",
                         (long long)unused, (long long)pool->pages, size.text);
        finding_advise(finding, "Look for what was left in /dev/hugepages and in ipcs -m.");
    }
    finding_set_subject(finding, size.text);
    finding_set_number(finding, "page_bytes", pool->size);
    finding_set_number(finding, "pages", pool->pages);
    finding_set_number(finding, "free", unused);
}

static bool read_pool(int folder, const char *name, struct huge_pool *pool)
{
    const char *size = text_after(name, "hugepages-");
    *pool = (struct huge_pool){
        .pages = sysfs_number(folder, "%s/nr_hugepages", name),
        .unused = sysfs_number(folder, "%s/free_hugepages", name),
        .reserved = max64(sysfs_number(folder, "%s/resv_hugepages", name), 0),
        .surplus = max64(sysfs_number(folder, "%s/surplus_hugepages", name), 0),
    };
    return size && text_parse_size(size, &pool->size) == 0 && pool->pages >= 0 && pool->unused >= 0;
}

static void run(struct check_pass *pass, struct check_result *result)
{
    const struct meminfo *memory = check_meminfo(pass, result);
    if (!memory)
        return;
    auto_buf struct buf boot = {0};
    file_read(pass->root, "proc/cmdline", MAX_KERNEL_FILE_BYTES, &boot);
    struct huge_pool pools[8] = {memory->huge};
    size_t count = memory->huge.size > 0;
    auto_closedir DIR *folder = dir_open(pass->root, FOLDER);
    for (struct dirent *entry; folder && count < COUNT(pools) && (entry = dir_next(folder));)
        count += read_pool(dirfd(folder), entry->d_name, &pools[count]) &&
                 pools[count].size != memory->huge.size;

    int64_t pages = 0, unused = 0;
    for (const struct huge_pool *pool = pools; pool < pools + count; pool++) {
        judge(pass, pool, asked_at_boot(buf_text(&boot), pool->size, memory->huge.size), result);
        pages += pool->pages;
        unused += pool->unused;
    }
    if (pages || result->findings.count) {
        check_describe(result, "%lld of %lld free", (long long)unused, (long long)pages);
        check_measure(result, "hugepages_free", NULL, unused);
    } else {
        result->status = CHECK_SKIPPED;
    }
}

const struct check hugepages_check = {
    .name = "hugepages",
    .codes = CHECK_CODES(CODE_MEMORY_HUGEPAGES),
    .run = run,
    .schedule = CHECK_COSTLY,

};
