/* What the hub keeps of a node's faults and parts. */
#include "base/text.h"
#include "fake_hub.h"
#include "health/part_list.h"
#include "hub/cluster/incident_log.h"
#include "hub/cluster/node_session.h"
#include "hub/db/db.h"
#include "hub/db/incidents.h"
#include "support.h"

#define auto_incidents CLEANUP(incidents_free)

static struct node_session session;
static struct node node = {"n1", .context = &session};

/* Reports one finding as the health event `number`, with a reading of that value. */
static void report(const char *stream, int64_t number, int64_t time, const char *code,
                   enum severity severity)
{
    struct node_event event = {EVENT_HEALTH, (char *)stream, number,
                               .health.readings.present = true};
    findings_add(&event.health.findings, code, severity, BLAME_NODE, "x");
    *array_push(&event.health.readings) = (struct node_reading){xstrdup("r"), number};
    db_begin(false);
    incident_log_take_health(&node, &event, time);
    assert_int_equal(db_commit(), 0);
    node_set_findings(&node, &event.health.findings, time);
    codec_free(&node_readings_schema, &session.readings);
    session.readings = event.health.readings;
}

static void send_gpu(enum node_event_type type, const char *stream, int64_t health,
                     const char *serial)
{
    struct node_event event = {type, (char *)stream, .capture.health = health};
    struct hardware_part *gpu =
        part_list_add(type == EVENT_CAPTURE ? &event.capture.parts : &event.parts, "gpu", "GPU 1");
    text_set(gpu->address, "0000:19:00.0");
    text_set(gpu->serial, serial);
    db_begin(false);
    (type == EVENT_CAPTURE ? incident_log_take_capture : incident_log_take_hardware)(&node, &event);
    assert_int_equal(db_commit(), 0);
    hardware_parts_free(&event.parts);
    fault_capture_free(&event.capture);
}

static void close_hub(void)
{
    findings_free(&node.findings);
    codec_free(&node_readings_schema, &session.readings);
    fake_hub_close();
}

TEST(findings_within_a_minute_are_one_incident_with_the_readings_around_both)
{
    auto_incidents struct incidents incidents = {0};
    fake_hub_open("");
    report("a", 1, HOUR, CODE_PROCESS_STRAY, SEVERITY_WARN);
    report("a", 2, DAY, CODE_HARDWARE_GPU, SEVERITY_FAIL);
    report("a", 3, DAY + SECOND, CODE_GPU_LOST, SEVERITY_FAIL);
    report("a", 4, 2 * DAY, CODE_GPU_LOST, SEVERITY_FAIL);
    db_incidents_load("n1", 9, true, &incidents);
    assert_int_equal(incidents.count, 1);
    assert_int_equal(incidents.at->codes.count, 2);
    assert_int_equal(node_readings_get(&incidents.at->before, "r", 0), 1);
    assert_int_equal(node_readings_get(&incidents.at->after, "r", 0), 3);
    close_hub();
}

TEST(a_gpu_lost_at_boot_has_its_old_serial_even_after_its_replacement)
{
    auto_incidents struct incidents incidents = {0};
    fake_hub_open("");
    send_gpu(EVENT_HARDWARE, "a", 0, "OLD");
    report("b", 1, DAY, CODE_GPU_LOST, SEVERITY_FAIL);
    send_gpu(EVENT_HARDWARE, "b", 0, "");
    send_gpu(EVENT_CAPTURE, "b", 1, "");
    send_gpu(EVENT_HARDWARE, "c", 0, "NEW");
    send_gpu(EVENT_CAPTURE, "c", 1, "NEW"); /* a restarted daemon's is of no incident */
    db_incidents_load("n1", 9, true, &incidents);
    assert_string_equal(incidents.at->capture.parts.at->serial, "OLD");
    close_hub();
}

TEST(many_warnings_do_not_displace_a_failure)
{
    auto_incidents struct incidents all = {0}, shown = {0};
    fake_hub_open("");
    report("a", 1, DAY, CODE_GPU_LOST, SEVERITY_FAIL);
    for (int i = 2; i < 40; i++)
        report("a", i, DAY + i * HOUR, i % 2 ? CODE_KERNEL_NFS : CODE_GPU_ECC, SEVERITY_WARN);
    db_incidents_load("n1", 99, false, &all);
    db_incidents_load("n1", 3, true, &shown);
    assert_int_equal(all.count, 11);
    assert_true(shown.at[0].fails);
    assert_int_equal(shown.at[2].number, 39);
    close_hub();
}
