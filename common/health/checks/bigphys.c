/* The bigphysarea pool, from which some fabrics allocate their buffers.
 *
 * A job needs one contiguous block, so the largest free block is what counts; the number of blocks
 * misleads. Each row of the file gives the free list and then the used list.
 */
#include <strings.h>

#include "health/users.h"
#include "procfs/procfile.h"

#define FILE_NAME "proc/bigphysarea"

struct pool {
    int64_t size, largest_free, total_free;
};

static bool take_row(const char *text, const char *name, int64_t *free_list)
{
    const char *at = procfile_field(text, name);
    int64_t used_list;
    return procfile_take_number(&at, free_list) && procfile_take_number(&at, &used_list);
}

static bool parse(const char *text, struct pool *pool)
{
    static const char title[] = "Big physical area, size";
    const char *at = strcasestr(text, title);
    at = at ? at + strlen(title) : NULL;
    return procfile_take_number(&at, &pool->size) &&
           take_row(text, "size of largest block", &pool->largest_free) &&
           take_row(text, "total", &pool->total_free) && pool->largest_free <= pool->total_free &&
           pool->total_free <= pool->size;
}

static bool has_strays(struct check_pass *pass)
{
    const struct processes *processes = check_processes(pass);
    array_each (process, processes)
        if (process_stray_of(pass->live, processes, process))
            return true;
    return false;
}

static struct finding *judge_idle(const struct pool *pool, int64_t wanted, struct findings *out)
{
    struct finding *finding;
    if (pool->total_free < wanted)
        finding = findings_add(out, CODE_BIGPHYS_LOW, SEVERITY_FAIL, BLAME_NODE,
                               "only %s of the %s bigphys pool is free with no job running",
                               text_size(pool->total_free).text, text_size(pool->size).text);
    else
        finding = findings_add(out, CODE_BIGPHYS_FRAGMENTED, SEVERITY_FAIL, BLAME_NODE,
                               "the largest free bigphys block is %s of a %s pool",
                               text_size(pool->largest_free).text, text_size(pool->size).text);
    finding_advise(finding,
                   "A full-size job needs a block of %s. Reboot the node to restore the pool.",
                   text_size(wanted).text);
    return finding;
}

static void run(struct check_pass *pass, struct check_result *result)
{
    auto_buf struct buf text = {0};
    struct pool pool;
    if (!check_read(pass, FILE_NAME, &text, result))
        return;
    if (strcasestr(buf_text(&text), "No big physical area allocated")) {
        check_skip(result, "no pool is reserved");
        return;
    }
    if (!parse(buf_text(&text), &pool)) {
        check_set_unknown(result, FILE_NAME, -EBADMSG);
        return;
    }
    check_measure(result, "bigphys_pool_bytes", NULL, pool.size);
    check_measure(result, "bigphys_largest_free_bytes", NULL, pool.largest_free);
    check_describe(result, "the largest free block is %s of %s", text_size(pool.largest_free).text,
                   text_size(pool.size).text);

    int64_t need = pass->config->bigphys_need,
            wanted = config_bigphys_block(pass->config, pool.size);
    struct finding *finding = NULL;
    if (pool.size < need) {
        finding = findings_add(&result->findings, CODE_BIGPHYS_LOW, SEVERITY_FAIL, BLAME_NODE,
                               "the bigphys pool is %s, less than the %s that a job needs",
                               text_size(pool.size).text, text_size(need).text);
        finding_advise(finding,
                       "Boot with a larger bigphysarea=, or lower bigphys_need in rollcall.conf.");
    } else if (pool.largest_free < wanted && !check_yields_to_job(pass, result)) {
        finding = judge_idle(&pool, wanted, &result->findings);
        if (pool.total_free < pool.size && users_are_present(pass)) {
            bool strays = has_strays(pass);
            finding->severity = SEVERITY_WARN;
            finding->blame = strays ? BLAME_JOB : BLAME_UNKNOWN;
            text_replace(&finding->advice,
                         strays ? "Processes that a job left behind may hold it: end them first."
                                : "Users' processes outside any job may hold it: end them first.");
        }
    }
    finding_set_number(finding, "pool_bytes", pool.size);
    finding_set_number(finding, "largest_free_bytes", pool.largest_free);
    finding_set_number(finding, "total_free_bytes", pool.total_free);
    finding_set_number(finding, "need_bytes", need);
}

const struct check bigphys_check = {
    .name = "bigphys",
    .codes = CHECK_CODES(CODE_BIGPHYS_LOW, CODE_BIGPHYS_FRAGMENTED),
    .run = run,

};
