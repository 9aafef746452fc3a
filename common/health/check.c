/* Runs checks, holds their private state, and caches what they share within a pass. */
#include "health/check.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"

struct check_slot {
    const struct check *check;
    void *data;
};

const char *const check_status_names[] = {"skipped", "ok", "unknown", "warn", "fail", "busy"};

int check_pass_open(struct check_pass *pass, const char *root, const char *live)
{
    pass->root_path = root;
    pass->adapter_wait = 0;
    pass->live = open(live, O_PATH | O_DIRECTORY | O_CLOEXEC);
    pass->root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int error = pass->root < 0 || pass->live < 0 ? -errno : 0;
    /* A fixture's files can be replaced, and a one-shot run reads each file once. */
    struct file_cache *files = pass->state && !error ? &pass->state->files : NULL;
    pass->live_files = text_equal(live, "/") ? files : NULL;
    pass->root_files = text_equal(root, "/") ? pass->live_files : NULL;
    if (pass->live_files)
        file_cache_refresh(files, pass->live);
    return error;
}

void check_pass_close(struct check_pass *pass)
{
    if (pass->state)
        probes_start(pass->state->probes, pass->live, pass->now,
                     pass->now - 3 * pass->config->check_interval - MINUTE);
    check_state_free(&pass->temporary);
    close_pointer(&pass->root);
    close_pointer(&pass->live);
    processes_free(&pass->processes);
    pass->scanned = pass->meminfo_read = false;
}

/* A one-shot run has no later pass, so it repeats the check until its probes answer or time out. */
static void await_probes(struct check_pass *pass, struct check_result *result)
{
    int64_t offset = pass->now - clock_steady(), had_child = pass->now;
    for (int64_t pause = 1; result->incomplete; pause = min64(2 * pause, PROBE_WAIT)) {
        probes_start(pass->temporary.probes, pass->live, pass->now, INT64_MIN);
        if (probes_have_children(pass->temporary.probes))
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
        pass->running->run(pass, result);
    }
}

void check_run(const struct check *check, struct check_pass *pass, struct check_result *result)
{
    *result =
        (struct check_result){.status = CHECK_OK, .instant = check->schedule == CHECK_ON_EVENT};
    pass->running = check;
    check->run(pass, result);
    if (!pass->state)
        await_probes(pass, result);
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
    free(result->readings.at);
    result->readings = (struct readings){0};
}

int64_t check_reading(const struct check_result *result, const char *name)
{
    array_each (reading, &result->readings)
        if (text_equal(reading->name, name) && !*reading->device)
            return reading->value;
    return -1;
}

bool check_makes(const struct check *check, const char *code)
{
    for (const char *const *own = check->codes; *own; own++)
        if (text_equal(*own, code))
            return true;
    return false;
}

/* Finds or creates a check's private state. */
static void *data_of(struct check_state *state, const struct check *check)
{
    array_each (slot, &state->slots)
        if (slot->check == check)
            return slot->data;
    void *data = xcalloc(1, check->data_size);
    if (check->init)
        check->init(data);
    *array_push(&state->slots) = (struct check_slot){check, data};
    return data;
}

void *check_data(struct check_pass *pass)
{
    return data_of(check_state_of(pass), pass->running);
}

void check_data_changed(struct check_pass *pass)
{
    check_gauges(pass)->unsaved = true;
}

void check_state_save(struct check_state *state, json_object *saved)
{
    json_set_number(saved, "real_memory", state->real_memory);
    gauges_to_json(&state->gauges, saved);
    array_each (slot, &state->slots)
        if (slot->check->save)
            slot->check->save(slot->data, saved);
}

void check_state_restore(struct check_state *state, const struct check *const *list,
                         json_object *saved, bool same_boot)
{
    if (same_boot) {
        state->real_memory = json_number(saved, "real_memory", 0);
        gauges_from_json(&state->gauges, saved);
    }
    for (; *list; list++)
        if ((*list)->restore)
            (*list)->restore(data_of(state, *list), saved, same_boot);
}

void check_state_free(struct check_state *state)
{
    array_each (slot, &state->slots) {
        if (slot->check->free)
            slot->check->free(slot->data);
        free(slot->data);
    }
    free(state->slots.at);
    gauges_free(&state->gauges);
    file_cache_free(&state->files);
    free(state->idle_processes.at);
    probes_free(state->probes);
    probes_free(state->adapter_probes);
    *state = (struct check_state){0};
}

void check_describe(struct check_result *result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_set_formatted(result->detail, format, arguments);
    va_end(arguments);
}

void check_skip(struct check_result *result, const char *reason)
{
    result->status = CHECK_SKIPPED;
    text_set(result->detail, reason);
}

void check_set_unknown(struct check_result *result, const char *path, int error)
{
    result->status = error == -ENOENT ? CHECK_SKIPPED : CHECK_UNKNOWN;
    if (error == -ENOENT)
        check_describe(result, "no /%s", path);
    else if (error == -EBADMSG)
        check_describe(result, "/%s is not in the expected form", path);
    else if (error == -ETIME)
        check_describe(result, "/%s does not answer", path);
    else
        check_describe(result, "/%s cannot be read (%s)", path, strerror(-error));
}

bool check_read(struct check_pass *pass, const char *path, struct buf *text,
                struct check_result *result)
{
    int error = file_cache_read(pass->root_files, pass->root, path, MAX_KERNEL_FILE_BYTES, text);
    if (error)
        check_set_unknown(result, path, error);
    return !error;
}

void check_measure(struct check_result *result, const char *name, const char *device, int64_t value)
{
    struct reading *reading = array_push(&result->readings);
    *reading = (struct reading){.name = name, .value = value};
    text_set(reading->device, text_or(device, ""));
}

const struct processes *check_processes(struct check_pass *pass)
{
    /* A stuck probe is left out, because the mounts check reports its cause. */
    if (!pass->scanned)
        pass->scan_error = processes_scan(pass->live, PROBE_NAME,
                                          pass->live_files ? &pass->state->idle_processes : NULL,
                                          &pass->processes);
    pass->scanned = true;
    return &pass->processes;
}

const struct meminfo *check_meminfo(struct check_pass *pass, struct check_result *result)
{
    if (!pass->meminfo_read)
        pass->meminfo_error = meminfo_read(pass->root_files, pass->root, &pass->meminfo);
    pass->meminfo_read = true;
    if (pass->meminfo_error && result)
        check_skip(result, "no usable /proc/meminfo");
    return pass->meminfo_error ? NULL : &pass->meminfo;
}

const struct gpu_facts *check_gpus(const struct check_pass *pass)
{
    static struct gpu_facts none; /* not const, which would put its zeros in the program's file */
    const struct gpu_facts *facts = pass->state ? pass->state->gpus : pass->gpus;
    const struct gpu_facts *amd = (pass->state ? pass->state : &pass->temporary)->amd_gpus;
    if (amd && (!facts || (facts->driver == GPU_DRIVER_UNUSED && !facts->count)))
        return amd;
    return facts ? facts : &none;
}

bool check_yields_to_job(struct check_pass *pass, struct check_result *result)
{
    if (!pass->job_running && !check_processes(pass)->job_running)
        return false;
    result->status = CHECK_BUSY;
    return true;
}
