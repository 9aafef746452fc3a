/* Are an idle node's Omni-Path contexts free? Each rank takes one of its adapter's contexts. */
#include "base/io.h"
#include "health/users.h"
#include "procfs/ports.h"
#include "procfs/sysfs.h"

static void run(struct check_pass *pass, struct check_result *result)
{
    auto_closedir DIR *devices = dir_open(pass->root, PORTS_FOLDER);
    int64_t total = 0, unused = 0;
    for (struct dirent *entry; devices && (entry = dir_next(devices));) {
        int64_t all = sysfs_number(dirfd(devices), "%s/nctxts", entry->d_name);
        int64_t left = all > 0 ? sysfs_number(dirfd(devices), "%s/nfreectxts", entry->d_name) : -1;
        if (left >= 0) {
            total += all;
            unused += left;
        }
    }
    if (!total) {
        result->status = CHECK_SKIPPED;
        return;
    }
    check_describe(result, "%lld of %lld free", (long long)unused, (long long)total);
    if (unused * 2 >= total || check_yields_to_job(pass, result))
        return;
    bool users = users_are_present(pass);
    struct finding *finding = findings_add(
        &result->findings, CODE_FABRIC_CONTEXTS, users || unused ? SEVERITY_WARN : SEVERITY_FAIL,
        users ? BLAME_UNKNOWN : BLAME_NODE,
        "only %lld of %lld hfi1 contexts are free with no job running", (long long)unused,
        (long long)total);
    finding_advise(finding, "See who holds them with: fuser -v /dev/hfi1*");
    finding_advise(finding, "If nobody does, reload the hfi1 driver or reboot the node.");
    finding_set_number(finding, "free", unused);
    finding_set_number(finding, "contexts", total);
}

const struct check contexts_check = {
    .name = "contexts",
    .codes = CHECK_CODES(CODE_FABRIC_CONTEXTS),
    .run = run,
    .schedule = CHECK_COSTLY,

};
