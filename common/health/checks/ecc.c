/* Memory errors, as the kernel's EDAC drivers count them since boot. Corrected ones harm no job,
 * and a program can provoke them, so they only warn. */
#include <stdio.h>

#include "base/io.h"
#include "health/check.h"
#include "procfs/sysfs.h"

#define FOLDER "sys/devices/system/edac/mc"

static void judge_corrected(struct check_pass *pass, int64_t corrected, struct check_result *result)
{
    int64_t recent = meter_read(check_gauges(pass), "ecc", corrected, pass->now);
    check_measure(result, "ecc_corrected", NULL, corrected);
    if (recent <= pass->config->ecc_corrected_max)
        return;
    struct finding *finding =
        findings_add(&result->findings, CODE_MEMORY_ECC, SEVERITY_WARN, BLAME_NODE,
                     "the memory has had %lld corrected %s within an hour", (long long)recent,
                     text_plural((uint64_t)recent, "error", "errors"));
    finding_advise(finding, "A DIMM may be about to fail. The kernel log names it.");
    finding_set_subject(finding, "corrected");
    finding_set_number(finding, "corrected", recent);
}

static void run(struct check_pass *pass, struct check_result *result)
{
    auto_closedir DIR *folder = dir_open(pass->root, FOLDER);
    if (!folder) {
        check_set_unknown(result, FOLDER, -errno);
        return;
    }
    int64_t total = 0, corrected = 0, controllers = 0;
    for (struct dirent *entry; (entry = dir_next(folder));) {
        char path[128], line[32];
        int64_t count;
        if (!text_after(entry->d_name, "mc"))
            continue;
        snprintf(path, sizeof path, FOLDER "/%.16s/ue_count", entry->d_name);
        int error = file_read_line(pass->root, path, line, sizeof line);
        if (error == -ENOENT)
            continue;
        if (error || text_parse_number(line, &count) < 0 || count > UINT32_MAX) {
            check_set_unknown(result, path, error ? error : -EBADMSG);
            return;
        }
        total += count;
        corrected += max64(sysfs_number(dirfd(folder), "%s/ce_count", entry->d_name), 0);
        controllers++;
    }
    if (!controllers) {
        check_set_unknown(result, FOLDER "/mc0", -ENOENT);
        return;
    }
    check_measure(result, "ecc_uncorrected", NULL, total);
    check_describe(result, "%lld uncorrected %s", (long long)total,
                   text_plural((uint64_t)total, "error", "errors"));
    judge_corrected(pass, corrected, result);
    if (!total)
        return;
    struct finding *finding =
        findings_add(&result->findings, CODE_MEMORY_ECC, SEVERITY_FAIL, BLAME_NODE,
                     "the memory has had %lld uncorrected %s since boot", (long long)total,
                     text_plural((uint64_t)total, "error", "errors"));
    finding_advise(finding, "The kernel log names the DIMM. Replace it.");
    finding_set_number(finding, "uncorrected", total);
    findings_sort(&result->findings);
}

const struct check ecc_check = {
    .name = "ecc",
    .codes = CHECK_CODES(CODE_MEMORY_ECC),
    .run = run,

};
