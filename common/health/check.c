#include "health/check.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"

const struct check checks[] = {
    {"memory", memory_check, false},
    {"capacity", capacity_check, false},
    {"fragmentation", fragmentation_check, false},
    {"hugepages", hugepages_check, true},
    {"pressure", pressure_check, false},
    {"overcommit", overcommit_check, true},
    {"leak", leak_check, true},
    {"ecc", ecc_check, false},
    {"bigphys", bigphys_check, false},
    {"shm", shm_check, false},
    {"fabric", fabric_check, false},
    {"counters", counters_check, true},
    {"ethernet", ethernet_check, false},
    {"contexts", contexts_check, true},
    {"memlock", memlock_check, true},
    {"processes", leftovers_check, true},
    {"kernel-log", kernel_log_check, .instant = true},
    {"mounts", mounts_check, false},
    {"files", files_check, false},
    {"services", services_check, false},
    {"links", links_check, false},
    {"hardware", hardware_check, false},
    {"scripts", scripts_check, false},
};

const size_t check_count = COUNT(checks);
_Static_assert(COUNT(checks) <= MAX_CHECKS, "raise MAX_CHECKS");

const char *const check_status_names[] = {"skipped", "ok", "unknown", "warn", "fail", "busy"};

const struct check *check_find(const char *name)
{
    for (size_t i = 0; i < check_count; i++)
        if (text_equal(checks[i].name, name))
            return &checks[i];
    return NULL;
}

int64_t check_reading(const struct check_result *result, const char *name)
{
    for (size_t i = 0; i < result->reading_count; i++)
        if (text_equal(result->readings[i].name, name))
            return result->readings[i].value;
    return -1;
}

int check_pass_open(struct check_pass *pass, const char *root, const char *live)
{
    pass->root_path = root;
    pass->adapter_wait = 0;
    pass->live = open(live, O_PATH | O_DIRECTORY | O_CLOEXEC);
    pass->root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return pass->root < 0 || pass->live < 0 ? -errno : 0;
}

void check_pass_close(struct check_pass *pass)
{
    if (pass->memory)
        probes_start(&pass->memory->probes, pass->live, pass->now,
                     pass->now - 3 * pass->config->check_interval - MINUTE);
    probes_free(&pass->probes);
    probes_free(&pass->adapter_probes);
    close_pointer(&pass->root);
    close_pointer(&pass->live);
    processes_free(&pass->processes);
    pass->scanned = false;
    pass->has_meminfo = false;
    buf_free(&pass->meminfo_text);
}

struct probes *check_probes(struct check_pass *pass)
{
    return pass->memory ? &pass->memory->probes : &pass->probes;
}

/* A single look has no later pass in which to hear from its probes. Each has a deadline. */
static void await_probes(const struct check *check, struct check_pass *pass,
                         struct check_result *result)
{
    int64_t offset = pass->now - clock_steady(), had_child = pass->now;
    for (int64_t pause = 1; result->incomplete; pause = min64(2 * pause, PROBE_WAIT)) {
        probes_start(&pass->probes, pass->live, pass->now, INT64_MIN);
        if (pass->probes.children.count)
            had_child = pass->now;
        if (pass->now - had_child > pass->config->probe_timeout + SECOND) {
            result->status = CHECK_UNKNOWN;
            check_describe(result, "no process can be started for it");
            return;
        }
        usleep((useconds_t)pause * 1000);
        pass->now = clock_steady() + offset;
        check_result_free(result);
        *result = (struct check_result){.status = CHECK_OK};
        check->run(pass, result);
    }
}

void check_run(const struct check *check, struct check_pass *pass, struct check_result *result)
{
    *result = (struct check_result){.status = CHECK_OK, .instant = check->instant};
    check->run(pass, result);
    if (!pass->memory)
        await_probes(check, pass, result);
    if (result->status == CHECK_UNKNOWN) {
        struct finding *finding =
            findings_add(&result->findings, CODE_CHECK_UNKNOWN, SEVERITY_WARN, BLAME_UNKNOWN,
                         "the %s check cannot be made: %s", check->name, result->detail);
        finding_set_subject(finding, check->name);
        finding_set_text(finding, "check", check->name);
        if (findings_reach(&result->findings, SEVERITY_FAIL))
            result->status = CHECK_FAIL;
    } else if (findings_reach(&result->findings, SEVERITY_WARN)) {
        result->status = findings_reach(&result->findings, SEVERITY_FAIL) ? CHECK_FAIL : CHECK_WARN;
    }
}

void check_result_free(struct check_result *result)
{
    findings_free(&result->findings);
    names_free(&result->mounts);
}

void check_state_free(struct check_state *memory)
{
    names_free(&memory->ports_seen_up);
    free(memory->peaks.at);
    free(memory->meters.at);
    free(memory->stuck.at);
    free(memory->strays.at);
    free(memory->services.at);
    probes_free(&memory->probes);
    probes_free(&memory->adapter_probes);
    *memory = (struct check_state){0};
}

void check_describe(struct check_result *result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_set_formatted(result->detail, format, arguments);
    va_end(arguments);
}

void check_set_unknown(struct check_result *result, const char *path, int error)
{
    result->status = error == -ENOENT ? CHECK_SKIPPED : CHECK_UNKNOWN;
    if (error == -ENOENT)
        check_describe(result, "no /%s", path);
    else if (error == -ETIME)
        check_describe(result, "/%s does not answer", path);
    else
        check_describe(result, "/%s cannot be read (%s)", path, strerror(-error));
}

void check_malformed(struct check_result *result, const char *path)
{
    result->status = CHECK_UNKNOWN;
    check_describe(result, "/%s is not in the expected form", path);
}

bool check_read(struct check_pass *pass, const char *path, struct buf *text,
                struct check_result *result)
{
    int error = file_read(pass->root, path, MAX_KERNEL_FILE_BYTES, text);
    if (error)
        check_set_unknown(result, path, error);
    return !error;
}

void check_measure(struct check_result *result, const char *name, int64_t value)
{
    if (result->reading_count < COUNT(result->readings))
        result->readings[result->reading_count++] = (struct reading){name, value};
}

const struct processes *check_processes(struct check_pass *pass)
{
    if (!pass->scanned)
        pass->scan_result = processes_scan(pass->live, &pass->processes);
    pass->scanned = true;
    return &pass->processes;
}

const struct meminfo *check_meminfo(struct check_pass *pass, struct check_result *result)
{
    struct buf *text = &pass->meminfo_text;
    if (!pass->has_meminfo)
        pass->has_meminfo =
            file_read(pass->root, "proc/meminfo", MAX_KERNEL_FILE_BYTES, text) == 0 &&
            meminfo_parse(buf_text(text), &pass->meminfo) == 0;
    if (!pass->has_meminfo && result) {
        result->status = CHECK_SKIPPED;
        check_describe(result, "no usable /proc/meminfo");
    }
    return pass->has_meminfo ? &pass->meminfo : NULL;
}

bool check_yields_to_job(struct check_pass *pass, struct check_result *result)
{
    if (!pass->job_running && !check_processes(pass)->job_running)
        return false;
    result->status = CHECK_BUSY;
    return true;
}
