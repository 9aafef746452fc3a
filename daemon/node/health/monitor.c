/* Every node samples at the same wall-clock times. So a parallel job is disturbed once and not once
 * for each node, and a cluster-wide fault reaches the hub from all nodes together.
 *
 * The results are saved in health.json, so that a restart during a job does not forget a fault.
 */
#include "node/health/monitor.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "health/checks/list.h"
#include "health/debounce.h"
#include "health/inventory.h"
#include "job/cpu.h"
#include "job/gpu_fault.h"
#include "node/context/context.h"
#include "node/health/capture.h"
#include "node/health/cleanup.h"
#include "node/health/compaction.h"
#include "node/health/gpu_poll.h"
#include "node/health/kernel_log.h"
#include "node/hub_client/uplink.h"
#include "proto/gpu_readings.h"
#include "proto/retest.h"

#define COSTLY_INTERVAL (30 * SECOND)
/* Reading a process takes some 20 microseconds, so this keeps the scan to 0.02% of a core. */
#define COSTLY_INTERVAL_PER_PROCESS 100
#define MAX_COSTLY_INTERVAL (5 * MINUTE)
#define AFTER_JOB_GAP (4 * SECOND)
#define AFTER_JOB_DELAY (1 * SECOND)
/* How long a pass waits for the GPUs' reading. One that comes later gets a pass of its own. */
#define GPU_WAIT (1 * SECOND)
#define REFRESH_INTERVAL (SECOND / 2) /* between passes that wait for fresh probes */
#define SAVED_FORMAT 1
#define GPU_TABLE_EVERY 6 /* heartbeats */

static struct monitor {
    struct monitor_callbacks callbacks;
    struct debounced_result results[MAX_CHECKS];
    struct check_state state;
    struct event *timer;
    int64_t full_at, costly_at, after_job_at; /* when each kind of pass is due; steady clock */
    int64_t request;                /* the hub's request that waits for the results, or 0 */
    bool gpus_asked;                /* the next pass needs no new reading of the GPUs */
    int64_t refresh, refresh_until; /* a request that also waits for fresh probes, and how long */
    bool incomplete;                /* a sample of this pass waits for a probe */
    json_object *inventory;
    uint64_t inventory_digest;
    char boot_id[40];
    struct cpu cpu;
    int64_t cpu_stamp; /* of the file that `cpu` was read from */
    char event_id[40]; /* of the latest health event; empty before the first */
    unsigned heartbeats;
} monitor;

static char *saved_path(void)
{
    return text_format("%s/health.json", node_config()->state_dir);
}

static void save(void)
{
    auto_free char *path = saved_path();
    auto_json json_object *saved = json_object_new_object();
    json_set_number(saved, "format", SAVED_FORMAT);
    json_set_text(saved, "boot_id", monitor.boot_id);
    check_state_save(&monitor.state, saved);
    kernel_log_save(saved);
    health_to_json(checks, monitor.results, saved);
    const char *text = json_write(saved);
    int error = file_replace(path, text, strlen(text));
    if (error)
        log_error("cannot save %s: %s", path, strerror(-error));
}

static void restore(void)
{
    auto_free char *path = saved_path();
    auto_buf struct buf text = {0};
    if (file_read(AT_FDCWD, path, MAX_REQUEST_BYTES, &text) < 0)
        return;
    auto_json json_object *saved = json_parse(buf_text(&text), text.length);
    if (json_number(saved, "format", 0) != SAVED_FORMAT)
        return;
    bool same_boot = text_equal(json_text(saved, "boot_id"), monitor.boot_id);
    check_state_restore(&monitor.state, checks, saved, same_boot);
    if (!same_boot)
        return;
    kernel_log_restore(saved);
    health_from_json(checks, monitor.results, saved);
}

void monitor_report(void)
{
    for (size_t row = 0; row < check_count; row++)
        if (!monitor.results[row].known || (!*monitor.event_id && monitor.results[row].repeats))
            return;
    struct node_event event = {EVENT_HEALTH,
                               .health = {.boot_id = xstrdup(monitor.boot_id),
                                          .shape = machine_shape(node_machine()),
                                          .cpu_model = xstrdup(monitor.cpu.model),
                                          .cpu_flags = xstrdup(monitor.cpu.flags),
                                          .traits = json_object_get(monitor.inventory)}};
    health_add_results(checks, monitor.results, &event.health);
    health_add_readings(checks, monitor.results, &event.health.readings);
    gpu_readings_pack(&event.health.readings);
    gpu_faults_set_index(&event.health.findings, monitor_gpus());
    int64_t number = uplink_queue(&event);
    capture_notice_health(&event.health.findings, number);
    health_report_free(&event.health);
    snprintf(monitor.event_id, sizeof monitor.event_id, "%s-%lld", uplink_status().stream,
             (long long)number);
    uplink_flush(true);
}

void monitor_fill_heartbeat(struct heartbeat *beat)
{
    beat->real_memory = monitor.state.real_memory;
    if (!uplink_status().unsent && *monitor.event_id)
        beat->health_seq = xstrdup(monitor.event_id);
    health_add_readings(checks, monitor.results, &beat->readings);
    gpu_readings_pack(&beat->readings);
    if (monitor.heartbeats++ % GPU_TABLE_EVERY)
        text_replace(&beat->readings.gpu_table, NULL);
}

void monitor_set_real_memory(int64_t real_memory)
{
    monitor.state.real_memory = real_memory;
}

void monitor_refresh_cpu(void)
{
    struct stat file;
    auto_close int root = node_open_root();
    int64_t stamp = fstatat(root, "proc/cpuinfo", &file, 0) < 0
                        ? 0
                        : file.st_mtim.tv_sec + file.st_mtim.tv_nsec + 1;
    if (stamp == monitor.cpu_stamp)
        return;
    struct cpu before = monitor.cpu;
    monitor.cpu_stamp = stamp;
    cpu_read(&monitor.cpu, root);
    if (*monitor.event_id && !text_equal(before.flags, monitor.cpu.flags))
        monitor_report();
}

struct health_summary monitor_summary(void)
{
    struct health_summary health = {0};
    for (size_t row = 0; row < check_count; row++) {
        const struct check_result *result = &monitor.results[row].result;
        health.degraded |= result->status == CHECK_WARN || result->status == CHECK_FAIL;
        health.training |= result->training;
        array_each (finding, &result->findings)
            health.faulty |= finding_is_fault(finding);
    }
    return health;
}

void monitor_faults(struct findings *out)
{
    for (size_t row = 0; row < check_count; row++)
        array_each (finding, &monitor.results[row].result.findings)
            if (finding_is_fault(finding))
                findings_copy(out, finding);
    gpu_faults_set_index(out, monitor_gpus());
}

void monitor_findings(struct findings *out)
{
    for (size_t row = 0; row < check_count; row++)
        findings_append(out, &monitor.results[row].result.findings);
}

struct check_pass monitor_new_pass(bool job_running)
{
    return (struct check_pass){.config = node_config(),
                               .state = &monitor.state,
                               .now = clock_steady(),
                               .job_running = job_running,
                               .root = -1,
                               .live = -1};
}

const struct gpu_facts *monitor_gpus(void)
{
    return check_gpus(&(struct check_pass){.state = &monitor.state});
}

static void log_result(const struct check *check, const struct check_result *result)
{
    array_each (finding, &result->findings)
        log_write(finding->severity > SEVERITY_INFO ? LOG_WARNING : LOG_INFO, "%s: %s [%s]",
                  severity_names[finding->severity], finding->summary, finding->code);
    if (!result->findings.count)
        log_info("the %s check is %s", check->name, check_status_names[result->status]);
}

static void on_compacted(bool ok)
{
    monitor.state.compacted = ok && !monitor.callbacks.job_running();
}

/* Runs one check. True if its debounced result changed. */
static bool sample(size_t row, struct check_pass *pass)
{
    struct debounced_result *current = &monitor.results[row];
    struct check_result result;
    check_run(checks[row], pass, &result);
    if (pass->config->clean_up && current->result.status == CHECK_WARN)
        cleanup_run(pass, &result);
    monitor.incomplete |= result.incomplete;
    compaction_consider(&result, pass->now, on_compacted);
    bool was_known = current->known, changed = debounce_update(current, &result);
    if (changed && (was_known || current->result.findings.count))
        log_result(checks[row], &current->result);
    return changed;
}

void monitor_take_events(void)
{
    struct check_pass pass = monitor_new_pass(false);
    bool changed = false;
    for (size_t row = 0; row < check_count; row++)
        changed |= checks[row]->schedule == CHECK_ON_EVENT && sample(row, &pass);
    if (changed) {
        monitor_report();
        monitor.callbacks.on_changed();
    }
    save();
}

/* Reads the inventory if it is `due`, or if a version has changed. True if it has changed. */
static bool read_inventory(struct check_pass *pass, bool due)
{
    uint64_t digest = inventory_digest(pass, monitor_gpus());
    if (!due && digest == monitor.inventory_digest)
        return false;
    auto_json json_object *before = monitor.inventory;
    monitor.inventory = inventory_read(pass);
    inventory_add_gpus(monitor.inventory, monitor_gpus());
    monitor.inventory_digest = digest;
    return !json_object_equal(before, monitor.inventory);
}

/* Answers monitor_check_afresh after a pass of all checks that began at `began`, if it is time. */
static void answer_refresh(int64_t began)
{
    bool fails = false;
    for (size_t row = 0; row < check_count; row++)
        fails |= monitor.results[row].result.status == CHECK_FAIL;
    if (!probes_are_fresh(monitor.state.probes, began) || (monitor.incomplete && !fails))
        return;
    monitor_report();
    uplink_answer(monitor.refresh, &(struct node_answer){.health_seq = monitor.event_id});
    monitor.refresh = 0;
}

static void run_due_checks(void)
{
    const struct config *config = node_config();
    int64_t now = clock_steady(), slack = min64(config->check_interval / 4, 50);
    bool full = now + slack >= monitor.full_at, costly = full && now + slack >= monitor.costly_at;
    if (full)
        service_watch_config(node_service());
    kernel_log_read();

    struct check_pass pass = monitor_new_pass(monitor.callbacks.job_running());
    /* If the root cannot be opened, every file is unreadable, and so every check is unknown. */
    check_pass_open(&pass, config->root, "/");
    bool changed = false, confirming = false;
    monitor.incomplete = false;
    for (size_t row = 0; row < check_count; row++) {
        if (monitor.results[row].repeats || (checks[row]->schedule == CHECK_COSTLY ? costly : full))
            changed |= sample(row, &pass);
        confirming |= monitor.results[row].repeats > 0;
    }
    bool new_inventory = read_inventory(&pass, costly);
    int64_t scan_interval =
        min64((int64_t)pass.processes.visited * COSTLY_INTERVAL_PER_PROCESS, MAX_COSTLY_INTERVAL);
    check_pass_close(&pass);

    if (changed || new_inventory || !*monitor.event_id)
        monitor_report();
    else
        capture_notice_gpus();
    if (changed)
        monitor.callbacks.on_changed();
    if (changed || monitor.state.gauges.unsaved)
        save();
    if (!confirming)
        monitor.callbacks.on_settled(monitor_summary());
    if (!confirming && monitor.request) {
        monitor_report();
        uplink_answer(monitor.request, &(struct node_answer){.health_seq = monitor.event_id});
        monitor.request = 0;
    }

    if (full)
        monitor.full_at = clock_steady() + slack + config->check_interval -
                          (clock_wall() + slack) % config->check_interval;
    if (costly) /* a process that may turn out stuck or stray is checked again in the next pass */
        monitor.costly_at = pass.rerun ? now : now + max64(scan_interval, COSTLY_INTERVAL);
    if (monitor.refresh && costly && !confirming)
        answer_refresh(now);
    if (monitor.refresh && now < monitor.refresh_until)
        monitor.full_at = monitor.costly_at = min64(monitor.full_at, now + REFRESH_INTERVAL);
    else
        monitor.refresh = 0;
    timer_set(monitor.timer,
              min64(monitor.full_at - clock_steady(), confirming ? CONFIRM_INTERVAL : DAY));
}

/* Asks for the GPUs' reading first, if one is due, so that the pass judges the present. */
static void begin_pass(void)
{
    struct gpu_demand demand = {.job_running = monitor.callbacks.job_running(),
                                .urgent = monitor.request || monitor.refresh};
    for (size_t row = 0; row < check_count; row++) {
        const struct findings *found = &monitor.results[row].result.findings;
        demand.urgent |= monitor.results[row].repeats && check_makes(checks[row], CODE_GPU_LOST);
        demand.faulty |= findings_have(found, "gpu.", SEVERITY_FAIL) ||
                         findings_have(found, CODE_HARDWARE_GPU, SEVERITY_FAIL);
    }
    monitor.gpus_asked = !monitor.gpus_asked && gpu_poll_request(demand);
    if (monitor.gpus_asked)
        timer_set(monitor.timer, GPU_WAIT);
    else
        run_due_checks();
}

static void on_gpus_changed(void)
{
    if (!monitor.gpus_asked)
        monitor.full_at = 0;
    monitor.gpus_asked = true;
    timer_set(monitor.timer, 0);
}

void monitor_check_now(int64_t request)
{
    monitor.request = max64(monitor.request, request);
    monitor.full_at = monitor.costly_at = 0;
    timer_hasten(monitor.timer, 0);
}

void monitor_check_afresh(int64_t request)
{
    probes_refresh(monitor.state.probes);
    monitor.refresh = request;
    monitor.refresh_until = clock_steady() + RETEST_CHECK_TIMEOUT;
    monitor_check_now(0);
}

void monitor_job_ended(void)
{
    int64_t now = clock_steady(), gap = min64(node_config()->check_interval, AFTER_JOB_GAP);
    if (monitor.after_job_at <= now)
        monitor.after_job_at = max64(now + AFTER_JOB_DELAY, monitor.after_job_at + gap);
    monitor.full_at = min64(monitor.full_at, monitor.after_job_at);
    monitor.costly_at = min64(monitor.costly_at, monitor.after_job_at);
    timer_hasten(monitor.timer, monitor.after_job_at - now);
}

void monitor_open(const struct monitor_callbacks *callbacks)
{
    monitor = (struct monitor){.callbacks = *callbacks, .timer = node_timer(begin_pass)};
    file_read_line(AT_FDCWD, "/proc/sys/kernel/random/boot_id", monitor.boot_id,
                   sizeof monitor.boot_id);
    monitor.state.klog = kernel_log_summary();
    monitor.state.gpus = gpu_poll_open(on_gpus_changed);
    capture_open(monitor_gpus());
    restore();
    monitor_refresh_cpu();
    timer_set(monitor.timer, 0);
}

void monitor_close(void)
{
    for (size_t row = 0; row < check_count; row++)
        check_result_free(&monitor.results[row].result);
    capture_close();
    compaction_close();
    gpu_poll_close();
    json_drop(&monitor.inventory);
    check_state_free(&monitor.state);
    event_free(monitor.timer);
}
