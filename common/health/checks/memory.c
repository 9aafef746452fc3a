/* Is enough memory available on an idle node? */
#include "base/user.h"
#include "health/check.h"

/* What ordinary users' processes hold, and the largest of them. */
static int64_t held_by_users(const struct processes *processes, const struct process **largest)
{
    int64_t held = 0;
    array_each (process, processes) {
        if (process->uid == 0)
            continue;
        held += process->resident;
        if (!*largest || process->resident > (*largest)->resident)
            *largest = process;
    }
    return held;
}

static void run(struct check_pass *pass, struct check_result *result)
{
    const struct meminfo *memory = check_meminfo(pass, NULL);
    if (!memory) {
        check_set_unknown(result, MEMINFO, pass->meminfo_error);
        return;
    }
    check_measure(result, "memory_total_bytes", NULL, memory->total);
    check_measure(result, "memory_available_bytes", NULL, memory->available);
    struct label available = text_size(memory->available), total = text_size(memory->total);
    check_describe(result, "%s of %s available", available.text, total.text);

    int64_t need = amount_of(pass->config->memory_min, memory->total);
    if (memory->available >= need || check_yields_to_job(pass, result))
        return;

    const struct process *largest = NULL;
    int64_t in_processes = held_by_users(check_processes(pass), &largest);
    bool caused_by_users =
        memory->available + in_processes + memory->shared + memory->page_tables >= need;
    struct finding *finding = findings_add(
        &result->findings, CODE_MEMORY_LOW, caused_by_users ? SEVERITY_WARN : SEVERITY_FAIL,
        caused_by_users ? BLAME_JOB : BLAME_NODE,
        "only %s of %s of memory is available with no job running", available.text, total.text);
    finding_set_number(finding, "available_bytes", memory->available);
    finding_set_number(finding, "total_bytes", memory->total);
    finding_set_number(finding, "need_bytes", need);
    if (!caused_by_users) {
        finding_advise(finding,
                       "It should be %s or more. Look for a system process or a kernel "
                       "cache that has grown, or reboot the node.",
                       text_size(need).text);
    } else if (largest && in_processes > memory->shared) {
        finding_advise(finding, "Users' processes hold %s; the largest is %s (pid %d) of %s.",
                       text_size(in_processes).text, largest->name, largest->pid,
                       user_name(largest->uid).text);
        finding_set_number(finding, "uid", largest->uid);
    } else {
        finding_advise(finding,
                       "Shared memory and files in tmpfs hold %s: see /dev/shm, /tmp and ipcs -m.",
                       text_size(memory->shared).text);
    }
}

const struct check memory_check = {
    .name = "memory",
    .codes = CHECK_CODES(CODE_MEMORY_LOW),
    .run = run,

};
