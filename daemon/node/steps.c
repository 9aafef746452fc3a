/* Follows each step on this node, and decides who tells its user what.
 *
 * A warning is said at once by the node that leads. Everything else is handed to the hub, which
 * says it once for all nodes; if the hub does not take it in time, it is said here after all.
 */
#include "base/clock.h"
#include "node.h"

/* Within the plugin's deadline, with time for the answer to get there. */
#define HAND_OVER_DEADLINE (DAEMON_DEADLINE * 7 / 10)

static void report(struct live_step *step)
{
    json_object *event = json_object_new_object();
    part_to_json(&step->part, event);
    /* One copy of a long list is enough, but the first node may be the one that is missing. */
    if (step->part.step.node_index > 1 && strlen(text_or(step->part.step.nodelist, "")) > 256)
        json_object_object_del(event, "nodelist");
    int64_t number = uplink_queue(step->daemon, "part", event);
    step->unreported = false;
    if (step->handed_at && !step->handed_number)
        step->handed_number = number;
}

void steps_report(struct daemon *daemon)
{
    struct live_step *step;
    LIST_FOREACH (step, &daemon->steps, link)
        if (step->unreported)
            report(step);
}

static uint64_t told_hash(const struct step *step, const struct finding *finding)
{
    struct label scope = told_scope(step, finding->severity);
    return text_hash(text_hash(TEXT_HASH_START, scope.text, strlen(scope.text)), finding->code,
                     strlen(finding->code));
}

static bool was_told(const struct live_step *step, const struct finding *finding)
{
    uint64_t hash = told_hash(&step->part.step, finding);
    for (size_t i = 0; i < COUNT(step->daemon->told); i++)
        if (step->daemon->told[i] == hash)
            return true;
    return false;
}

static bool may_speak(const struct live_step *step)
{
    return config_speaks_to(&step->daemon->service.config, (uid_t)step->part.step.uid,
                            step->part.step.partition);
}

/* Answers every question that is open. */
static void answer(struct live_step *step, const struct findings *to_say, bool hub_has_it)
{
    bool fail = findings_reach(&step->part.findings, SEVERITY_FAIL) && may_speak(step);
    for (; step->verdicts_due; step->verdicts_due--) {
        auto_buf struct buf fields = {0};
        if (step->verdicts_due == 1)
            fields_put_findings(&fields, to_say);
        fields_put_number(&fields, "fail", fail);
        fields_put_number(&fields, "end", !hub_has_it);
        listener_send(step, MESSAGE_VERDICT, &fields);
    }
}

void steps_settle(struct daemon *daemon)
{
    struct live_step *step;
    int64_t now = clock_steady();
    LIST_FOREACH (step, &daemon->steps, link) {
        if (!step->handed_at)
            continue;
        bool taken = step->handed_number > 0 && daemon->spool.acknowledged >= step->handed_number;
        if (!taken && !daemon->uplink.down && now < step->handed_at + HAND_OVER_DEADLINE) {
            timer_hasten(daemon->handed_timer, step->handed_at + HAND_OVER_DEADLINE - now);
            continue;
        }
        answer(step, taken ? &(struct findings){0} : &step->handed, taken);
        findings_free(&step->handed);
        step->handed_at = step->handed_number = 0;
    }
}

static void on_handed_timer(evutil_socket_t fd, short what, void *daemon)
{
    (void)fd, (void)what;
    steps_settle(daemon);
}

void steps_open(struct daemon *daemon)
{
    daemon->handed_timer = timer_new(&daemon->service, on_handed_timer, daemon);
}

static void announce(struct live_step *step, const struct findings *found)
{
    auto_findings struct findings now = {0};
    bool leads = step->part.step.leads && !findings_reach(found, SEVERITY_FAIL) && !step->handed_at;
    findings_append(&step->part.findings, found);
    array_each (finding, found)
        if (finding->severity > SEVERITY_INFO && may_speak(step) && !was_told(step, finding))
            findings_copy(leads ? &now : &step->handed, finding);
    step->verdicts_due++;
    if (!step->handed.count) {
        answer(step, &now, false);
        return;
    }
    step->handed_at = step->handed_at ? step->handed_at : clock_steady();
    step->handed_number = 0;
    steps_settle(step->daemon);
}

/* The launch check ran as the user, who could have made it say anything. So it may speak of this
 * launch alone, and never blame the node. */
static void take_claims(const struct live_step *step, const struct message *message, bool failures,
                        struct findings *out)
{
    auto_findings struct findings claims = {0};
    auto_ranges struct ranges ranks = {0};
    message_findings(message, MAX_LAUNCH_FINDINGS, &claims);
    if (step_has_ranks(&step->part.step))
        part_ranks(&step->part, &ranks);
    array_each (claim, &claims) {
        if (!text_after(claim->code, "launch.") || (claim->severity == SEVERITY_FAIL) != failures)
            continue;
        claim->blame = claim->blame == BLAME_JOB ? BLAME_JOB : BLAME_UNKNOWN;
        if (!claim->ranks)
            finding_set_ranks(claim, &ranks);
        findings_copy(out, claim);
    }
}

static void judge_binding(const struct live_step *step, struct findings *out)
{
    const struct machine *machine = &step->daemon->machine;
    struct placement placement = {0};
    int error = step_has_ranks(&step->part.step)
                    ? machine_cpus_of_cores(machine, step->cores, &placement.allocated)
                    : -ENOENT;
    array_each (task, &step->part.tasks) {
        struct placed_rank *rank = error || !task->cpus ? NULL : array_push(&placement);
        if (rank) {
            rank->rank = (uint32_t)task->rank;
            error = ranges_parse(&rank->cpus, task->cpus);
        }
    }
    if (!error)
        binding_judge(machine, &placement, out);
    placement_free(&placement);
}

static void send_summary(struct live_step *step, const struct message *launch)
{
    const struct part *part = &step->part;
    const char *node = step->daemon->name;
    auto_buf struct buf text = {0}, fields = {0};
    char path[256];
    text_set(path, message_text(launch, "path"));
    if (part->step.node_index == 0)
        buf_printf(&text, "rollcall: step %lld.%lld has %lld tasks on %lld nodes\n",
                   (long long)part->step.job, (long long)part->step.id,
                   (long long)part->step.task_count, (long long)part->step.node_count);
    if (part->launch == LAUNCH_CLEAN)
        buf_printf(&text, "rollcall: %s: %s and its libraries (%lld) are there\n", node, path,
                   (long long)part->libraries);
    array_each (task, &part->tasks)
        buf_printf(&text, "rollcall: %s: rank %lld is on CPUs %s\n", node, (long long)task->rank,
                   text_or(task->cpus, "?"));
    fields_put(&fields, "text", buf_text(&text));
    listener_send(step, MESSAGE_SAY, &fields);
}

static void hear_launch(struct live_step *step, const struct message *message)
{
    auto_findings struct findings found = {0}, suspicions = {0};
    take_claims(step, message, false, &found);
    take_claims(step, message, true, &suspicions);
    step->part.launch = suspicions.count                      ? LAUNCH_DOUBTED
                        : message_number(message, "clean", 0) ? LAUNCH_CLEAN
                                                              : LAUNCH_UNCHECKED;
    step->part.libraries = message_number(message, "libraries", 0);
    judge_binding(step, &found);
    if (step->part.step.report && step_has_ranks(&step->part.step))
        send_summary(step, message);
    announce(step, &found);
}

static void hear_launch_failed(struct live_step *step, const struct message *message)
{
    auto_findings struct findings found = {0};
    take_claims(step, message, true, &found);
    step->part.launch = LAUNCH_FAILED;
    announce(step, &found);
}

static void hear_task_start(struct live_step *step, const struct message *message)
{
    struct task *task =
        step->part.tasks.count < MAX_LOCAL_TASKS ? array_push(&step->part.tasks) : NULL;
    if (!task)
        return;
    task->rank = message_number(message, "rank", 0);
    task->pid = message_number(message, "pid", 0);
    text_replace(&task->cpus, message_text(message, "cpus"));
}

static void hear_task_end(struct live_step *step, const struct message *message)
{
    int64_t rank = message_number(message, "rank", -1);
    array_each (task, &step->part.tasks) {
        if (task->rank == rank) {
            task->status = message_number(message, "status", 0);
            task->ended = message_number(message, "time", 1);
        }
    }
}

static void hear_told(struct live_step *step, const struct message *message)
{
    struct daemon *daemon = step->daemon;
    message_each (field, message) {
        const char *code = field_value(field, "code");
        if (!code || names_has(&step->part.told, code))
            continue;
        names_add(&step->part.told, code);
        const struct finding *own = findings_find(&step->part.findings, code);
        if (own)
            daemon->told[daemon->told_count++ % COUNT(daemon->told)] =
                told_hash(&step->part.step, own);
    }
}

int step_hear(struct live_step *step, const struct message *message)
{
    if (step->opened == (message->type == MESSAGE_STEP_OPEN))
        return -EBADMSG;
    switch (message->type) {
    case MESSAGE_STEP_OPEN:
        step_read(&step->part.step, message);
        text_replace(&step->cores, message_text(message, "cores"));
        step->opened = step->part.step.job > 0;
        if (!step->opened)
            return -EBADMSG;
        break;
    case MESSAGE_TASK_START:
        hear_task_start(step, message);
        break;
    case MESSAGE_LAUNCH:
        hear_launch(step, message);
        break;
    case MESSAGE_LAUNCH_FAILED:
        hear_launch_failed(step, message);
        break;
    case MESSAGE_TASK_END:
        hear_task_end(step, message);
        break;
    case MESSAGE_TOLD:
        hear_told(step, message);
        break;
    case MESSAGE_STEP_CLOSE:
        step->part.ended = message_number(message, "time", 1);
        break;
    default:
        return 0;
    }
    step->unreported = true;
    uplink_flush(step->daemon, step->part.findings.count || step->part.told.count ||
                                   part_has_failed_task(&step->part));
    return 0;
}

void step_gone(struct live_step *step)
{
    if (step->opened) {
        /* Without a goodbye, its slurmstepd was killed. */
        step->part.ended = step->part.ended ? step->part.ended : clock_wall();
        report(step);
        /* The hub learns of the step from its first node, and asks the others if it is asked. */
        uplink_flush(step->daemon,
                     part_has_failed_task(&step->part) || !step->part.step.node_index);
        monitor_job_ended(step->daemon);
    }
    part_free(&step->part);
    findings_free(&step->handed);
    free(step->cores);
}

void steps_say(struct daemon *daemon, json_object *order)
{
    auto_findings struct findings findings = {0};
    auto_buf struct buf fields = {0};
    json_findings(order, &findings);
    fields_put_findings(&fields, &findings);
    fields_put_number(&fields, "end", json_flag(order, "end"));
    struct live_step *step;
    LIST_FOREACH (step, &daemon->steps, link) {
        const struct step *own = &step->part.step;
        if (step->opened && own->job == json_number(order, "job", -1) &&
            own->id == json_number(order, "step", -1) &&
            own->restart == json_number(order, "restart", -1))
            listener_send(step, MESSAGE_SAY, &fields);
    }
}
