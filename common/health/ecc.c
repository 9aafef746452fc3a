/* Uncorrected memory errors, as the kernel's EDAC drivers count them since boot. */
#include <stdio.h>

#include "base/io.h"
#include "health/check.h"

#define FOLDER "sys/devices/system/edac/mc"

void ecc_check(struct check_pass *pass, struct check_result *result)
{
    auto_closedir DIR *folder = dir_open(pass->root, FOLDER);
    if (!folder) {
        check_give_up(result, FOLDER, -errno);
        return;
    }
    int64_t total = 0, controllers = 0;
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
            error ? check_give_up(result, path, error) : check_malformed(result, path);
            return;
        }
        total += count;
        controllers++;
    }
    if (!controllers) {
        check_give_up(result, FOLDER "/mc0", -ENOENT);
        return;
    }
    check_measure(result, "ecc_uncorrected", total);
    check_describe(result, "%lld uncorrected %s", (long long)total,
                   text_plural((uint64_t)total, "error", "errors"));
    if (!total)
        return;
    struct finding *finding =
        findings_add(&result->findings, "memory.ecc", SEVERITY_FAIL, BLAME_NODE,
                     "the memory has had %lld uncorrected %s since boot", (long long)total,
                     text_plural((uint64_t)total, "error", "errors"));
    finding_advise(finding, "The kernel log names the DIMM. Replace it.");
    finding_count(finding, "uncorrected", total);
}
