#include "node/steps/node_faults.h"

#include "base/clock.h"
#include "job/gpu_fault.h"
#include "job/node_failure.h"
#include "node/health/monitor.h"
#include "node/hub_client/uplink.h"

#define KEEP_ENDED MINUTE
#define MAX_ENDED 64

/* The oldest first. Each has only its `report` and `findings_at_open`. */
static struct {
    struct live_step *at;
    size_t count;
} ended;

static void drop_oldest(void)
{
    step_report_free(&ended.at->report);
    findings_free(&ended.at->findings_at_open);
    memmove(ended.at, ended.at + 1, --ended.count * sizeof *ended.at);
}

static void drop_expired(void)
{
    while (ended.count > MAX_ENDED ||
           (ended.count && llabs(clock_wall() - ended.at->report.ended) > KEEP_ENDED))
        drop_oldest();
}

void node_faults_open_step(struct live_step *step)
{
    drop_expired();
    monitor_faults(&step->findings_at_open);
}

void node_faults_close_step(struct live_step *step)
{
    const struct step_report *report = &step->report;
    bool may_be_hit = report->faults.count || monitor_gpus()->count;
    if (!report->ended || !may_be_hit || !node_failure_crash_time(report)) {
        findings_free(&step->findings_at_open);
        return;
    }
    struct live_step *kept = xalloc(array_push(&ended));
    *kept = (struct live_step){.findings_at_open = step->findings_at_open};
    codec_copy(&step_report_schema, &kept->report, report);
    drop_expired();
}

void node_faults_judge_launch(const struct live_step *step, struct findings *out)
{
    /* The hub warns a batch script of its allocation's faults. */
    if (step_has_ranks(&step->report.step) && !step->report.resumed)
        gpu_faults_judge_launch(&step->findings_at_open, step->report.step.gpus, out);
}

static bool has_alike(const struct findings *findings, const struct finding *finding)
{
    array_each (other, findings)
        if (finding_alike(other, finding))
            return true;
    return false;
}

bool node_faults_update(struct live_step *step)
{
    struct findings *faults = &step->report.faults;
    auto_findings struct findings current = {0};
    int64_t crashed = node_failure_crash_time(&step->report);
    if (crashed && clock_wall() - crashed > LATE_FAULT_WINDOW)
        return false;
    monitor_faults(&current);
    size_t before = faults->count;
    /* A fault that a step has outlived explains nothing later. */
    for (size_t i = faults->count; !crashed && i-- > 0;)
        if (gpu_fault_is(&faults->at[i]) && !has_alike(&current, &faults->at[i]))
            findings_remove(faults, i);
    size_t kept = faults->count;
    gpu_faults_select(&current, &step->findings_at_open, step->report.step.gpus, faults);
    return kept != before || faults->count != kept;
}

static void send_now(struct live_step *step)
{
    step_send_report(step);
    uplink_flush(true);
}

void node_faults_notice_health(void)
{
    drop_expired();
    steps_each (step)
        if (node_faults_update(step))
            send_now(step);
    array_each (step, &ended)
        if (node_faults_update(step))
            send_now(step);
}

void node_faults_notify(const struct findings *faults)
{
    drop_expired();
    steps_each (step)
        if (node_failure_notify(&step->report, faults, clock_wall()))
            send_now(step);
    array_each (step, &ended)
        if (node_failure_notify(&step->report, faults, clock_wall()))
            send_now(step);
}

void node_faults_notify_of_peer(struct live_step *script, const struct findings *faults)
{
    if (node_failure_notify_of_peer(&script->report, faults, clock_wall()))
        send_now(script);
}

void node_faults_close(void)
{
    while (ended.count)
        drop_oldest();
    free(ended.at);
    ended.at = NULL;
}
