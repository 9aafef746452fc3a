/* RDMA needs locked memory, and jobs inherit slurmd's limit on it. */
#include <stdio.h>

#include "base/io.h"
#include "health/adapter.h"

#define ROW "Max locked memory"

/* The hard limit, up to which a job may raise its own; INT64_MAX for none, -1 if unknown. */
static int64_t limit_of(int root, pid_t pid)
{
    auto_buf struct buf text = {0};
    char path[48], hard[32];
    int64_t limit = -1;
    snprintf(path, sizeof path, "proc/%d/limits", pid);
    file_read(root, path, MAX_KERNEL_FILE_BYTES, &text);
    const char *row = strstr(buf_text(&text), ROW);
    if (!row || sscanf(row, ROW " %*s %31s bytes", hard) != 1)
        return -1;
    return text_equal(hard, "unlimited") ? INT64_MAX : text_parse_number(hard, &limit) ? -1 : limit;
}

static void run(struct check_pass *pass, struct check_result *result)
{
    auto_ports struct ports ports = {0};
    bool has_fabric = false;
    int64_t limit = -1;
    if (adapter_read_ports(pass, &ports) == 0) /* the fabric check reports any error */
        array_each (port, &ports)
            has_fabric |= port->state >= PORT_ACTIVE && !port->ethernet;
    if (has_fabric)
        array_each (process, check_processes(pass))
            if (process->uid == 0 && text_equal(process->name, "slurmd"))
                limit = max64(limit, limit_of(pass->root, process->pid));
    if (limit < 0) {
        result->status = CHECK_SKIPPED;
        return;
    }
    check_describe(result, "%s", limit == INT64_MAX ? "unlimited" : text_size(limit).text);
    if (limit >= pass->config->memlock_min)
        return;
    struct finding *finding =
        findings_add(&result->findings, CODE_FABRIC_MEMLOCK, SEVERITY_WARN, BLAME_NODE,
                     "MPI must lock memory for the fabric, but slurmd's memlock limit is %s",
                     text_size(limit).text);
    finding_advise(finding, "Set LimitMEMLOCK=infinity in slurmd's unit, and restart it.");
    finding_set_number(finding, "limit_bytes", limit);
}

const struct check memlock_check = {
    .name = "memlock",
    .codes = CHECK_CODES(CODE_FABRIC_MEMLOCK),
    .run = run,
    .schedule = CHECK_COSTLY,

};
