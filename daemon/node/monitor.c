/* Runs the checks.
 *
 * Every node samples at the same moments of the wall clock. So a parallel job is disturbed once and
 * not once a node, and the hub hears of a fault that is everywhere from all nodes together.
 *
 * The verdicts are saved, so that a restart during a job does not forget a standing fault.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "health/inventory.h"
#include "node.h"

#define COSTLY_INTERVAL (30 * SECOND)
/* Looking at a process takes some 20 microseconds, so this keeps the scan to 0.02% of a core. */
#define COSTLY_REST_PER_PROCESS 100
#define COSTLY_INTERVAL_MOST (5 * MINUTE)
#define AFTER_JOB_GAP (4 * SECOND)
#define AFTER_JOB_DELAY (1 * SECOND)
#define SAVED_FORMAT 1

static char *saved_path(const struct daemon *daemon)
{
    return text_format("%s/health.json", daemon->service.config.state_dir);
}

static void save(struct daemon *daemon)
{
    struct monitor *monitor = &daemon->monitor;
    auto_free char *path = saved_path(daemon);
    auto_json json_object *saved = json_object_new_object();
    json_set_number(saved, "format", SAVED_FORMAT);
    json_set_text(saved, "boot_id", monitor->boot_id);
    json_set_names(saved, "ports_seen_up", &monitor->memory.ports_seen_up);
    json_object *stuck = json_set_list(saved, "stuck");
    array_each (seen, &monitor->memory.stuck) {
        json_object *item = json_append_object(stuck);
        json_set_number(item, "pid", seen->pid);
        json_set_number(item, "mark", seen->mark);
        json_set_number(item, "since", seen->since);
    }
    json_set_number(saved, "real_memory", monitor->memory.real_memory);
    json_set_number(saved, "most_memory", monitor->memory.most_memory);
    json_set_number(saved, "machine", monitor->memory.machine);
    gauges_to_json(&monitor->memory.peaks, &monitor->memory.meters, saved);
    monitor->ports_saved = monitor->memory.ports_seen_up.count;
    json_set_number(saved, "log_position", daemon->kernel.log.position);
    klog_summary_to_json(&daemon->kernel.book, json_set_list(saved, "logbook"));
    health_to_json(monitor->results, saved);
    const char *text = json_write(saved);
    int error = path ? file_replace(path, text, strlen(text)) : -ENOMEM;
    if (error)
        log_error("cannot save %s: %s", path, strerror(-error));
}

static void restore(struct daemon *daemon)
{
    struct monitor *monitor = &daemon->monitor;
    auto_free char *path = saved_path(daemon);
    auto_buf struct buf text = {0};
    if (!path || file_read(AT_FDCWD, path, MAX_REQUEST_BYTES, &text) < 0)
        return;
    auto_json json_object *saved = json_parse(buf_text(&text), text.length);
    if (json_number(saved, "format", 0) != SAVED_FORMAT)
        return;
    /* Firmware switches a bad DIMM off at boot, so these two outlast a reboot. */
    monitor->memory.most_memory = max64(json_number(saved, "most_memory", 0), 0);
    monitor->memory.machine = json_number(saved, "machine", 0);
    if (!text_equal(json_text(saved, "boot_id"), monitor->boot_id))
        return;
    json_names(saved, "ports_seen_up", &monitor->memory.ports_seen_up);
    monitor->memory.real_memory = json_number(saved, "real_memory", 0);
    gauges_from_json(&monitor->memory.peaks, &monitor->memory.meters, saved);
    /* The steady clock runs on until a reboot, so these times still hold. */
    json_object *stuck = json_list(saved, "stuck");
    json_each (item, stuck) {
        struct tracked_pid *seen = array_push(&monitor->memory.stuck);
        if (seen)
            *seen = (struct tracked_pid){json_number(item, "pid", 0), json_number(item, "mark", 0),
                                         json_number(item, "since", 0)};
    }
    daemon->kernel.log.position = json_number(saved, "log_position", 0);
    klog_summary_from_json(&daemon->kernel.book, json_list(saved, "logbook"));
    health_from_json(monitor->results, saved);
}

void monitor_report(struct daemon *daemon)
{
    struct monitor *monitor = &daemon->monitor;
    for (size_t i = 0; i < check_count; i++)
        if (!monitor->results[i].known || (!monitor->reported && monitor->results[i].repeats))
            return;
    json_object *event = json_object_new_object();
    json_set_text(event, "boot_id", monitor->boot_id);
    auto_free char *shape = machine_shape(&daemon->machine);
    json_set_text(event, "shape", shape);
    json_set_text(event, "cpu_model", monitor->cpu.model);
    json_set_text(event, "cpu_flags", monitor->cpu.flags);
    json_set(event, "traits", json_object_get(monitor->traits));
    health_to_json(monitor->results, event);
    health_readings_to_json(monitor->results, event);
    int64_t number = uplink_queue(daemon, "health", event);
    snprintf(monitor->edition, sizeof monitor->edition, "%s-%lld", daemon->spool.stream,
             (long long)number);
    monitor->reported = true;
    uplink_flush(daemon, true);
}

void monitor_notice_cpu(struct daemon *daemon)
{
    struct monitor *monitor = &daemon->monitor;
    struct stat file;
    auto_close int root = open(daemon->service.config.root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int64_t stamp = fstatat(root, "proc/cpuinfo", &file, 0) < 0
                        ? 0
                        : file.st_mtim.tv_sec + file.st_mtim.tv_nsec + 1;
    if (stamp == monitor->cpu_stamp)
        return;
    struct cpu before = monitor->cpu;
    monitor->cpu_stamp = stamp;
    cpu_read(&monitor->cpu, root);
    if (monitor->reported && !text_equal(before.flags, monitor->cpu.flags))
        monitor_report(daemon);
}

static void log_verdict(const struct check *check, const struct check_result *result)
{
    array_each (finding, &result->findings)
        log_info("%s: %s [%s]", severity_names[finding->severity], finding->summary, finding->code);
    if (!result->findings.count)
        log_info("the %s check is %s", check->name, check_status_names[result->status]);
}

/* True if the verdict changed. */
static bool sample(struct daemon *daemon, size_t row, struct check_pass *pass)
{
    struct debounced_result *standing = &daemon->monitor.results[row];
    struct check_result result;
    check_run(&checks[row], pass, &result);
    if (pass->config->clean_up && standing->result.status == CHECK_WARN)
        clean_up(pass, &result);
    compaction_consider(daemon, &result, pass->now);
    bool was_known = standing->known, changed = debounce_update(standing, &result);
    if (changed && (was_known || standing->result.findings.count))
        log_verdict(&checks[row], &standing->result);
    return changed;
}

void monitor_take_events(struct daemon *daemon)
{
    struct check_pass pass = {.config = &daemon->service.config,
                              .memory = &daemon->monitor.memory,
                              .now = clock_steady(),
                              .root = -1,
                              .live = -1};
    bool changed = false;
    for (size_t row = 0; row < check_count; row++)
        changed |= checks[row].instant && sample(daemon, row, &pass);
    if (changed)
        monitor_report(daemon);
    save(daemon);
}

static bool has_steps(const struct daemon *daemon)
{
    const struct live_step *step;
    LIST_FOREACH (step, &daemon->steps, link)
        if (step->opened)
            return true;
    return false;
}

static void answer_waiters(struct daemon *daemon)
{
    struct monitor *monitor = &daemon->monitor;
    auto_buf struct buf fields = {0};
    struct live_step *gate;
    bool fails = false, training = false;
    for (size_t row = 0; row < check_count; row++) {
        training |= monitor->results[row].result.training;
        array_each (finding, &monitor->results[row].result.findings)
            fails |= finding_is_fault(finding);
    }
    LIST_FOREACH (gate, &daemon->steps, link) {
        if (gate->gate && !fields.length) {
            fields_put_number(&fields, "fail", fails);
            fields_put_number(&fields, "training", training);
            fields_put(&fields, "node", daemon->name);
        }
        if (gate->gate)
            listener_send(gate, MESSAGE_VERDICT, &fields);
        gate->gate = false;
    }
    if (monitor->request) {
        json_object *answer = json_object_new_object();
        monitor_report(daemon);
        json_set_text(answer, "health", monitor->edition);
        uplink_answer(daemon, monitor->request, answer);
        monitor->request = 0;
    }
}

/* True if they have changed. */
static bool read_traits(struct monitor *monitor, struct check_pass *pass)
{
    auto_json json_object *before = monitor->traits;
    monitor->traits = inventory_read(pass);
    return !json_object_equal(before, monitor->traits);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct daemon *daemon = context;
    struct monitor *monitor = &daemon->monitor;
    const struct config *config = &daemon->service.config;
    int64_t now = clock_steady(), early = min64(config->check_interval / 4, 50);
    bool full = now + early >= monitor->full_at, costly = full && now + early >= monitor->costly_at;
    if (full)
        service_watch_config(&daemon->service);

    kernel_read(daemon);

    struct check_pass pass = {
        .config = config, .memory = &monitor->memory, .now = now, .job_running = has_steps(daemon)};
    /* Without its root every file is unreadable, and so every check unknown. */
    check_pass_open(&pass, config->root, "/");
    bool changed = false, confirming = false;
    for (size_t row = 0; row < check_count; row++) {
        if (monitor->results[row].repeats || (checks[row].costly ? costly : full))
            changed |= sample(daemon, row, &pass);
        confirming |= monitor->results[row].repeats > 0;
    }
    bool new_traits = costly && read_traits(monitor, &pass);
    int64_t rest =
        min64((int64_t)pass.processes.visited * COSTLY_REST_PER_PROCESS, COSTLY_INTERVAL_MOST);
    check_pass_close(&pass);

    if (changed || new_traits || !monitor->reported)
        monitor_report(daemon);
    if (changed || monitor->memory.peaks.unsaved || monitor->memory.meters.unsaved ||
        monitor->ports_saved != monitor->memory.ports_seen_up.count)
        save(daemon);

    if (!confirming)
        answer_waiters(daemon);

    if (full)
        monitor->full_at = clock_steady() + early + config->check_interval -
                           (clock_wall() + early) % config->check_interval;
    if (costly) /* keep an eye on a process that may turn out stuck or stray */
        monitor->costly_at = monitor->memory.stuck.count || monitor->memory.strays.count
                                 ? now
                                 : now + max64(rest, COSTLY_INTERVAL);
    timer_set(monitor->timer,
              min64(monitor->full_at - clock_steady(), confirming ? CONFIRM_INTERVAL : DAY));
}

void monitor_check_now(struct daemon *daemon, int64_t request)
{
    struct monitor *monitor = &daemon->monitor;
    monitor->request = max64(monitor->request, request);
    monitor->full_at = monitor->costly_at = 0;
    timer_hasten(monitor->timer, 0);
}

/* A stream of short jobs brings no more passes than the clock does. */
void monitor_job_ended(struct daemon *daemon)
{
    struct monitor *monitor = &daemon->monitor;
    int64_t now = clock_steady();
    if (monitor->after_job_at <= now)
        monitor->after_job_at = max64(
            now + AFTER_JOB_DELAY,
            monitor->after_job_at + min64(daemon->service.config.check_interval, AFTER_JOB_GAP));
    monitor->full_at = min64(monitor->full_at, monitor->after_job_at);
    monitor->costly_at = min64(monitor->costly_at, monitor->after_job_at);
    timer_hasten(monitor->timer, monitor->after_job_at - now);
}

void monitor_open(struct daemon *daemon)
{
    struct monitor *monitor = &daemon->monitor;
    file_read_line(AT_FDCWD, "/proc/sys/kernel/random/boot_id", monitor->boot_id,
                   sizeof monitor->boot_id);
    monitor->memory.logbook = &daemon->kernel.book;
    restore(daemon);
    monitor_notice_cpu(daemon);
    monitor->timer = timer_new(&daemon->service, on_timer, daemon);
    timer_set(monitor->timer, 0);
}

void monitor_close(struct daemon *daemon)
{
    for (size_t row = 0; row < check_count; row++)
        check_result_free(&daemon->monitor.results[row].result);
    worker_cancel(daemon->monitor.compactor);
    json_drop(&daemon->monitor.traits);
    check_state_free(&daemon->monitor.memory);
    event_free(daemon->monitor.timer);
}
