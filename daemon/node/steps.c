/* Follows each step on this node, by the messages of its slurmstepd. */
#include "base/clock.h"
#include "node.h"

/* The hub compares the nodes' builds once a step has lasted this long. One that has ended by then
 * cannot be spoken to, and its report would only take CPU from its own exit. */
#define COMPARE_AFTER 100

void step_send_report(struct live_step *step)
{
    json_object *event = json_object_new_object();
    step_report_to_json(&step->report, event);
    /* A few copies of a long list are enough, but the first module may be the one that is missing.
     */
    if (step->report.step.node_index % 64 > 1 &&
        strlen(text_or(step->report.step.nodelist, "")) > 256)
        json_object_object_del(event, "nodelist");
    int64_t number = uplink_queue(step->daemon, "part", event);
    step->unreported = false;
    step->failure_sent = step->report.launch == LAUNCH_FAILED;
    if (step->handed_at && !step->handed_number)
        step->handed_number = number;
}

void steps_send_reports(struct daemon *daemon)
{
    struct live_step *step;
    LIST_FOREACH (step, &daemon->steps, link)
        if (step->unreported)
            step_send_report(step);
}

static bool is_urgent(const struct live_step *step)
{
    const struct step_report *report = &step->report;
    /* The end of a vast step that could not start must not hold up the other nodes' first word. */
    if (step->failure_sent && report->step.node_count >= LARGE_NODE_COUNT && !report->told.count)
        return false;
    return findings_reach(&report->findings, SEVERITY_WARN) || report->told.count ||
           report->lost.count || report->holding || step_report_has_failed_task(report);
}

void step_changed(struct live_step *step)
{
    step->unreported = true;
    uplink_flush(step->daemon, is_urgent(step));
}

struct live_step *steps_find(struct daemon *daemon, json_object *order)
{
    struct live_step *step;
    LIST_FOREACH (step, &daemon->steps, link) {
        const struct step *own = &step->report.step;
        if (step->opened && own->job == json_number(order, "job", -1) &&
            own->id == json_number(order, "step", -1) &&
            own->restart == json_number(order, "restart", -1) &&
            step_matches_submission(own, json_number(order, "uid", own->uid),
                                    json_number(order, "submitted", 0)))
            return step;
    }
    return NULL;
}

static void on_roll_timer(evutil_socket_t fd, short what, void *step)
{
    (void)fd, (void)what;
    launch_call_roll(step);
}

static void on_compare_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct live_step *step = context;
    bool running = false;
    array_each (task, &step->report.tasks)
        running |= !task->ended;
    if (running)
        uplink_flush_within(step->daemon, 0);
}

/* Dead ranks outlive their step. Those of an earlier job with this id, or of this job before a
 * requeue, would appear in the new step's snapshots. */
static void forget_ranks_of_earlier_run(struct daemon *daemon, const struct step *step)
{
    for (struct rank *rank = LIST_FIRST(&daemon->ranks), *next; rank; rank = next) {
        next = LIST_NEXT(rank, link);
        if (!rank->step && rank->job == step_job(step) &&
            (!step_matches_submission(step, rank->uid, rank->submitted) ||
             rank->step_id == step->id || step->id == STEP_BATCH))
            rank_free(rank);
    }
}

static int hear_open(struct live_step *step, const struct message *message)
{
    const struct step *own = &step->report.step;
    step_read(&step->report.step, message);
    step->roll_timer = evtimer_new(step->daemon->service.base, on_roll_timer, step);
    step->compare_timer = evtimer_new(step->daemon->service.base, on_compare_timer, step);
    step->opened = own->job > 0 && step->roll_timer && step->compare_timer;
    if (!step->opened)
        return -EBADMSG;
    forget_ranks_of_earlier_run(step->daemon, own);
    launch_prepare(step);
    seats_prepare(step, message);
    if (!step_has_ranks(own)) /* the hub warns of the allocation's unwell nodes */
        uplink_flush(step->daemon, true);
    else if (own->check_in > 0)
        timer_set(step->roll_timer,
                  max64(own->started + min64(own->check_in, DAY) - clock_wall(), SECOND / 10));
    return 0;
}

static bool is_unwell(const struct daemon *daemon)
{
    for (size_t row = 0; row < check_count; row++) {
        enum check_status status = daemon->monitor.results[row].result.status;
        if (status == CHECK_WARN || status == CHECK_FAIL)
            return true;
    }
    return false;
}

static void hear_launch(struct live_step *step, const struct message *message)
{
    auto_findings struct findings found = {0};
    launch_judge(step, message, &found);
    speech_announce(step, &found,
                    step_has_ranks(&step->report.step) ? speech_owes_report(step)
                                                       : is_unwell(step->daemon));
    seats_expect(step);
    ranks_add_step(step);
    if (step->report.proxy) /* its job can be told after the step has ended */
        uplink_flush_within(step->daemon, COMPARE_AFTER);
    else if (step->report.builds.count)
        timer_set(step->compare_timer, COMPARE_AFTER);
}

/* srun asks the hub about a failed step. For a failed script nobody does, so it waits. */
static void hear_failed(struct live_step *step, const struct message *message)
{
    launch_confirm(step, message, &step->fresh);
    speech_announce(step, &step->fresh, !step_has_ranks(&step->report.step));
    findings_free(&step->fresh);
}

static void hear_task_start(struct live_step *step, const struct message *message)
{
    struct task *task =
        step->report.tasks.count < MAX_LOCAL_TASKS ? array_push(&step->report.tasks) : NULL;
    if (!task)
        return;
    task->rank = message_number(message, "rank", 0);
    task->pid = message_number(message, "pid", 0);
    text_replace(&task->cpus, message_text(message, "cpus"));
}

static void hear_task_end(struct live_step *step, const struct message *message)
{
    int64_t rank = message_number(message, "rank", -1) + step->rank_offset;
    bool failed_before = step_report_has_failed_task(&step->report);
    array_each (task, &step->report.tasks) {
        if (task->rank == rank) {
            task->status = message_number(message, "status", 0);
            task->ended = message_number(message, "time", 1);
            ending_judge(step, task);
        }
    }
    if (failed_before) { /* only the first failure is followed by MESSAGE_FAILED */
        findings_append(&step->report.findings, &step->fresh);
        findings_free(&step->fresh);
    }
}

int step_hear(struct live_step *step, const struct message *message)
{
    if (message->type == MESSAGE_CHECK && !step->opened) {
        step->gate = true;
        monitor_check_now(step->daemon, 0);
        return 0;
    }
    if (step->opened == (message->type == MESSAGE_STEP_OPEN))
        return -EBADMSG;
    switch (message->type) {
    case MESSAGE_STEP_OPEN:
        if (hear_open(step, message) < 0)
            return -EBADMSG;
        break;
    case MESSAGE_TASK_START:
        hear_task_start(step, message);
        break;
    case MESSAGE_LAUNCH:
        hear_launch(step, message);
        break;
    case MESSAGE_FAILED:
        hear_failed(step, message);
        break;
    case MESSAGE_TASK_END:
        hear_task_end(step, message);
        break;
    case MESSAGE_TOLD:
        message_each (field, message)
            if (field_value(field, "code"))
                speech_note_told(step, field_value(field, "code"));
        break;
    case MESSAGE_STEP_CLOSE:
        step->report.ended = message_number(message, "time", 1);
        if (findings_find(&step->report.findings, CODE_LAUNCH_NO_CHECK_IN))
            launch_call_roll(step);
        break;
    default:
        return 0;
    }
    step_changed(step);
    return 0;
}

/* Dead ranks are remembered after their step, so they need more than its job id. */
static void copy_job_identity_to_ranks(struct live_step *step)
{
    struct rank *rank;
    LIST_FOREACH (rank, &step->daemon->ranks, link) {
        if (rank->step != step)
            continue;
        rank->uid = step->report.step.uid;
        rank->submitted = step->report.step.submitted;
    }
}

void step_gone(struct live_step *step)
{
    struct step_report *report = &step->report;
    copy_job_identity_to_ranks(step);
    ranks_drop_step(step);
    if (step->opened) {
        /* Without a goodbye, its slurmstepd was killed. */
        report->ended = report->ended ? report->ended : clock_wall();
        findings_append(&report->findings, &step->fresh);
        bool urgent = is_urgent(step);
        step_send_report(step);
        /* The hub learns of the step from its first node, and asks the others if it is asked. */
        uplink_flush(step->daemon, urgent || !report->step.node_index);
        monitor_job_ended(step->daemon);
    }
    if (step->roll_timer)
        event_free(step->roll_timer);
    if (step->compare_timer)
        event_free(step->compare_timer);
    step_report_free(report);
    findings_free(&step->supply.links);
    findings_free(&step->fresh);
    findings_free(&step->handed);
    cpu_allocation_free(&step->allocation);
    ranges_free(&step->cpus);
    ranges_free(&step->job_cpus);
    free((char *)step->asked.bind);
}
