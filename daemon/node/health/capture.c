/* A fault is captured at once, in case the node dies, and again later for the lines that followed.
 * The child reads the kernel's own buffer, so the daemon keeps no lines. */
#include "node/health/capture.h"

#include "base/clock.h"
#include "base/io.h"
#include "health/part_list.h"
#include "health/parts.h"
#include "klog/excerpt.h"
#include "klog/kmsg.h"
#include "lib/worker.h"
#include "node/context/context.h"
#include "node/hub_client/uplink.h"

#define TIMEOUT MINUTE
#define FOLLOW_UP (30 * SECOND)

static struct capture {
    const struct gpu_facts *gpus;
    uint64_t gpus_read; /* a hash of their identities when the parts were last read; 0 before */
    struct hardware_parts parts;
    struct worker *parts_worker, *log_worker;
    bool parts_stale;

    struct findings findings; /* of the latest health event */
    struct findings faults;   /* of the event that is being captured */
    int64_t health, began;    /* that event's number, and its time on the wall clock */
    bool follow_up;           /* the next capture is the second */
    int64_t sent;             /* the size of the first: see size_of */
    int64_t quiet_until;      /* a new warning waits for this time, on the steady clock */
    struct event *timer;
} capture;

static void print(const struct schema *schema, const void *value)
{
    auto_free char *text = codec_print(schema, value);
    fd_write_all(STDOUT_FILENO, text, strlen(text));
}

static void read_parts(void *context)
{
    (void)context;
    auto_close int root = node_open_root();
    CLEANUP(hardware_parts_free) struct hardware_parts parts = {0};
    parts_read(root, capture.gpus, &parts);
    print(&hardware_parts_schema, &parts);
}

static void refresh_parts(void);

static void on_parts(void *context, const struct work_done *done)
{
    (void)context;
    struct node_event event = {EVENT_HARDWARE};
    capture.parts_worker = NULL;
    if (codec_parse(&hardware_parts_schema, &event.parts, &done->output, NULL) < 0)
        log_info("cannot read the parts' serial numbers: %s", text_or(done->failure, done->errors));
    else
        part_list_remember(&event.parts, &capture.parts, clock_wall());
    if (event.parts.count && !codec_equal(&hardware_parts_schema, &event.parts, &capture.parts)) {
        uplink_queue(&event);
        uplink_flush(false);
        hardware_parts_free(&capture.parts);
        capture.parts = event.parts;
    } else {
        hardware_parts_free(&event.parts);
    }
    if (capture.parts_stale)
        refresh_parts();
}

static void refresh_parts(void)
{
    capture.parts_stale = capture.parts_worker != NULL;
    if (!capture.parts_worker)
        capture.parts_worker = worker_call(node_service(), read_parts, TIMEOUT, on_parts, NULL);
}

struct log_reading {
    struct log_excerpt excerpt;
    int64_t now, oldest;
};

static void take_line(void *context, const char *message, int64_t age)
{
    struct log_reading *reading = context;
    reading->oldest = min64(reading->oldest, reading->now - age);
    log_excerpt_take(&reading->excerpt, message, reading->now - age);
}

static void read_log(void *context)
{
    (void)context;
    auto_close int root = node_open_root();
    CLEANUP(fault_capture_free) struct fault_capture result = {.health = capture.health};
    CLEANUP(kmsg_close) struct kmsg log = {.fd = -1};
    struct log_reading reading = {
        {node_config(), &capture.faults, capture.began, .reader.root = root},
        clock_wall(),
        INT64_MAX};
    result.log_readable = kmsg_open(&log, root) == 0;
    while (result.log_readable && kmsg_read(&log, take_line, &reading))
        continue;
    log_excerpt_finish(&reading.excerpt, &result);
    parts_read_memory_errors(root, &result.memory_errors);
    part_list_pick(&capture.parts, &capture.faults, &result);
    /* If a flood has overwritten the fault's lines, the first capture is the better one. */
    if (!capture.follow_up || log.plain || reading.oldest <= capture.began)
        print(&fault_capture_schema, &result);
}

/* A number that grows when a capture has more to tell. */
static int64_t size_of(const struct fault_capture *result)
{
    int64_t size = result->dropped + (int64_t)(result->parts.count + result->memory_errors.count);
    array_each (line, &result->lines)
        size += 1 + line->repeats;
    return size;
}

static void on_log(void *context, const struct work_done *done)
{
    (void)context;
    struct node_event event = {EVENT_CAPTURE};
    capture.log_worker = NULL;
    bool read = codec_parse(&fault_capture_schema, &event.capture, &done->output, NULL) == 0;
    if (read && (!capture.follow_up || size_of(&event.capture) > capture.sent)) {
        uplink_queue(&event);
        uplink_flush(true);
    }
    if (event.capture.health == capture.health || !read) {
        if (!capture.follow_up)
            timer_set(capture.timer, FOLLOW_UP);
        capture.follow_up = true;
        capture.sent = read ? size_of(&event.capture) : -1;
    } else { /* another fault began meanwhile */
        timer_set(capture.timer, 0);
    }
    fault_capture_free(&event.capture);
}

static void start_capture(void)
{
    if (capture.log_worker)
        return;
    capture.quiet_until = clock_steady() + FOLLOW_UP;
    capture.log_worker = worker_call(node_service(), read_log, TIMEOUT, on_log, NULL);
}

void capture_notice_gpus(void)
{
    uint64_t hash = TEXT_HASH_START;
    array_each (gpu, capture.gpus) {
        hash = text_hash(hash, gpu->pci, strlen(gpu->pci));
        hash = text_hash(hash, gpu->uuid, strlen(gpu->uuid));
    }
    if (hash != capture.gpus_read)
        refresh_parts();
    capture.gpus_read = hash;
}

void capture_notice_health(const struct findings *findings, int64_t number)
{
    capture_notice_gpus();
    /* A disk can be replaced without a reboot. */
    if (findings_have(findings, CODE_HARDWARE_DISK, SEVERITY_WARN) !=
        findings_have(&capture.findings, CODE_HARDWARE_DISK, SEVERITY_WARN))
        refresh_parts();
    if (number > 0 && findings_need_capture(&capture.findings, findings)) {
        findings_free(&capture.faults);
        findings_append(&capture.faults, findings);
        capture.health = number;
        capture.began = clock_wall();
        capture.follow_up = false;
        bool fails = findings_reach(findings, SEVERITY_FAIL);
        timer_set(capture.timer, fails ? 0 : max64(capture.quiet_until - clock_steady(), 0));
    }
    findings_free(&capture.findings);
    findings_append(&capture.findings, findings);
}

void capture_open(const struct gpu_facts *gpus)
{
    capture = (struct capture){.gpus = gpus, .timer = node_timer(start_capture)};
}

void capture_close(void)
{
    worker_cancel(capture.parts_worker);
    worker_cancel(capture.log_worker);
    hardware_parts_free(&capture.parts);
    findings_free(&capture.findings);
    findings_free(&capture.faults);
    event_free(capture.timer);
}
