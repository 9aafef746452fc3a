/* With strict overcommit, can a job allocate the memory that is available? In the other modes the
 * commit limit is not enforced, and healthy nodes exceed it. */
#include "health/check.h"
#include "procfs/sysfs.h"

#define FILE_NAME "proc/sys/vm/overcommit_memory"
#define STRICT 2

static void run(struct check_pass *pass, struct check_result *result)
{
    int64_t mode = sysfs_number(pass->root, FILE_NAME);
    if (mode < 0) {
        check_set_unknown(result, FILE_NAME, -ENOENT);
        return;
    }
    check_describe(result, "mode %lld", (long long)mode);
    const struct meminfo *memory = mode == STRICT ? check_meminfo(pass, result) : NULL;
    if (!memory || !memory->commit_limit)
        return;
    int64_t room = max64(memory->commit_limit - memory->committed, 0);
    int64_t wanted = memory->available / 3 * 2;
    check_describe(result, "strict, with %s left to allocate", text_size(room).text);
    bool too_low = memory->commit_limit < wanted;
    if (room >= wanted || (!too_low && check_yields_to_job(pass, result)))
        return;
    struct finding *finding = findings_add(
        &result->findings, CODE_MEMORY_OVERCOMMIT, SEVERITY_WARN,
        too_low ? BLAME_SITE : BLAME_UNKNOWN,
        "strict overcommit lets jobs allocate only %s of the %s of memory that is available",
        text_size(room).text, text_size(memory->available).text);
    finding_advise(finding, "%s",
                   too_low ? "Raise vm.overcommit_ratio, or set vm.overcommit_memory to 0."
                           : "Look for a process with a large virtual size.");
    finding_set_number(finding, "limit_bytes", memory->commit_limit);
    finding_set_number(finding, "committed_bytes", memory->committed);
}

const struct check overcommit_check = {
    .name = "overcommit",
    .codes = CHECK_CODES(CODE_MEMORY_OVERCOMMIT),
    .run = run,
    .schedule = CHECK_COSTLY,

};
