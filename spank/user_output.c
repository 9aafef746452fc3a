/* Prints messages from slurmstepd, and ends a strict step that has failed. */
#include "user_output.h"

#include <stdio.h>
#include <sys/wait.h>

#include "base/child.h"
#include "finding/codes.h"
#include "finding/merge.h"
#include "launch_confirm.h"
#include "plugin.h"

#define FIRST_POLL 4
#define LAST_POLL (5 * SECOND)
/* Lets a check's processes end before Slurm removes the step's cgroups. */
#define CHECK_GRACE (SECOND / 10)

static void print(const char *lines)
{
    for (const char *at = text_or(lines, ""); *at;) {
        int length = (int)strcspn(at, "\n");
        slurm_spank_log("%.*s", length, at);
        at += length + (at[length] != '\0');
    }
}

static void show_findings(struct user_output *output, const struct findings *findings)
{
    auto_buf struct buf lines = {0}, shown = {0};
    auto_names struct names fresh = {0};
    if (output->stderr_closed || output->step->unheard)
        return;
    array_each (finding, findings) {
        fields_put(&shown, "code", finding->code);
        if (names_has(&output->shown, finding->code))
            continue;
        finding_render(finding, &lines);
        names_add(&fresh, finding->code);
    }
    print(buf_text(&lines));
    array_each (code, &fresh)
        names_add(&output->shown, *code);
    if (fresh.count)
        output->send(MESSAGE_DISPLAYED, &shown);
}

/* A text with an id is printed once, and acknowledged. An older daemon sends texts without one. */
static void show_text(struct user_output *output, const char *id, const char *text)
{
    auto_buf struct buf shown = {0};
    if (output->stderr_closed || (id && names_has(&output->shown, id)))
        return;
    print(text);
    if (!id)
        return;
    names_add(&output->shown, id);
    fields_put(&shown, "code", id);
    output->send(MESSAGE_DISPLAYED, &shown);
}

/* A job's own mistake is usually the same on all nodes, so only one of them shows it. */
static bool is_shown_here(const struct step *step, const struct finding *finding)
{
    if (code_has(finding->code, FLAG_WHOLE_STEP))
        return step->node_index == 0 && !(step->het_step && step->het_job);
    return step->leads || !code_has(finding->code, FLAG_LEAD_NODE);
}

static void show_for_this_node(struct user_output *output, const struct findings *findings)
{
    char host[MAX_HOST_NAME + 1] = "";
    auto_findings struct findings ours = {0}, placed = {0};
    array_each (finding, findings)
        if (is_shown_here(output->step, finding))
            findings_copy(&ours, finding);
    if (!ours.count)
        return;
    gethostname(host, sizeof host - 1);
    merge_one_node(&ours, text_or(getenv("SLURMD_NODENAME"), host), &placed);
    show_findings(output, &placed);
}

/* Failing a hook would stop one task and leave the others in MPI_Init, so the step is cancelled. */
static void end_step(struct user_output *output, int64_t now)
{
    if (output->ended || !output->step->strict || !step_has_ranks(output->step))
        return;
    output->ended = true;
    char step[48];
    snprintf(step, sizeof step, "%lld.%lld", (long long)output->step->job,
             (long long)output->step->id);
    auto_free char *conf =
        getenv("SLURM_CONF") ? text_format("SLURM_CONF=%s", getenv("SLURM_CONF")) : NULL;
    char *argv[] = {"scancel", "--quiet", "--signal=KILL", step, NULL}, *env[] = {conf, NULL};
    struct child child = {.deadline = now + STRICT_GRACE, .limit = 64 * KB};
    child_run(&child, SLURM_BIN_DIR "/scancel", argv, env);
    buf_free(&child.output);
}

static void ask(struct user_output *output, enum message_type type, const struct buf *fields,
                int64_t now)
{
    output->send(type, fields);
    output->asked++;
    output->deadline = now + DAEMON_DEADLINE;
}

static void settle(struct user_output *output, bool failed, bool end_now, int64_t now)
{
    output->deadline = 0;
    output->settled = output->asked;
    findings_free(&output->unanswered);
    if (!output->released)
        output->release(!failed);
    output->released = true;
    if (failed && (end_now || !output->end_at))
        output->end_at = end_now ? now : now + STRICT_GRACE;
}

static void ask_about_failure(struct user_output *output, const struct findings *confirmed,
                              int64_t now)
{
    auto_buf struct buf fields = {0};
    fields_put_findings(&fields, confirmed);
    findings_append(&output->unanswered, confirmed);
    output->confirmed_failure |= confirmed->count > 0;
    ask(output, MESSAGE_FAILED, &fields, now);
}

static void take_result(struct user_output *output, enum message_type type,
                        const struct message *launch, int64_t now)
{
    auto_findings struct findings found = {0}, certain = {0};
    message_findings(launch, MAX_LAUNCH_FINDINGS, &found);
    array_each (finding, &found)
        findings_copy(finding->severity < SEVERITY_FAIL ? &output->unanswered
                      : confirm_is_certain(finding)     ? &certain
                                                        : &output->unconfirmed,
                      finding);
    output->checked = message_text(launch, "clean") != NULL;
    output->indirect = message_number(launch, "indirect", 0);
    ask(output, type, &(struct buf){(char *)launch->fields, launch->length}, now);
    if (certain.count)
        ask_about_failure(output, &certain, now);
    if (output->unconfirmed.count && message_number(launch, "proxy", 0) &&
        message_number(launch, "local_ranks", 1)) {
        output->paths = message_number(launch, "paths", 0);
        output->poll_interval = FIRST_POLL;
        output->poll_at = now + FIRST_POLL;
    }
}

void output_launched(struct user_output *output, const struct message *launch, int64_t now)
{
    output->launched = true;
    output->deferred = message_number(launch, "deferred", 0);
    output->check_at = output->deferred ? now + CHECK_DELAY : 0;
    take_result(output, MESSAGE_LAUNCH, launch, now);
}

void output_checked(struct user_output *output, const struct message *result, int64_t now)
{
    output->deferred = false;
    output->checked_at = now;
    take_result(output, MESSAGE_CHECKED, result, now);
}

void output_hasten_check(struct user_output *output, int64_t now)
{
    if (!output->check_at)
        return;
    output->check_at = 0;
    output->check_grace = now + CHECK_GRACE;
    output->start_check();
}

static void conclude_on_agent(struct user_output *output, bool as_checked, int64_t now)
{
    auto_findings struct findings confirmed = {0};
    array_each (finding, &output->unconfirmed)
        if (as_checked && confirm_by_status(finding, 0, true))
            findings_copy(&confirmed, finding);
    output->poll_at = 0;
    findings_free(&output->unconfirmed);
    ask_about_failure(output, &confirmed, now);
}

static void poll_agent(struct user_output *output, int64_t now)
{
    enum agent_state state = confirm_inspect_agent(output->first_task, output->paths);
    output->poll_interval += output->poll_interval / 32 + 1;
    if (state == AGENT_UNDECIDED && output->poll_interval < LAST_POLL)
        output->poll_at = now + output->poll_interval / 4 + FIRST_POLL;
    else
        conclude_on_agent(output, state == AGENT_AS_CHECKED, now);
}

/* Whether the program got past its loader, so that a library which a deferred check has missed was
 * removed later. Slurm kills a task that has not, when another fails, but only at the start. */
static bool has_loaded(const struct user_output *output, int status, int64_t now)
{
    return output->checked_at && WIFSIGNALED(status) &&
           (now > output->checked_at + LAUNCH_DEADLINE ||
            (WTERMSIG(status) != SIGKILL && WTERMSIG(status) != SIGTERM));
}

void output_task_failed(struct user_output *output, int status, const struct message *checked_again,
                        bool tasks_over, int64_t now)
{
    auto_findings struct findings confirmed = {0};
    /* Another task can fail while the first is still checking. */
    if (output->failed || !((output->launched && !output->deferred) || tasks_over))
        return;
    output->failed = true;
    output->poll_at = 0;
    if (output->checked && !output->confirmed_failure && !output->unconfirmed.count)
        message_findings(checked_again, MAX_LAUNCH_FINDINGS, &output->unconfirmed);
    if (has_loaded(output, status, now))
        findings_drop(&output->unconfirmed, CODE_LAUNCH_MISSING_LIBRARY);
    array_each (finding, &output->unconfirmed)
        if (finding->severity == SEVERITY_FAIL &&
            confirm_by_status(finding, status, output->indirect))
            findings_copy(&confirmed, finding);
    findings_free(&output->unconfirmed);
    ask_about_failure(output, &confirmed, now);
}

void output_receive(struct user_output *output, const struct message *message, int64_t now)
{
    if (message->type == MESSAGE_REQUEUE) {
        output->may_hold = message_number(message, "hold", 0);
        output->mpirun_failed = message_number(message, "mpirun_failed", 0);
    }
    if (message->type == MESSAGE_CHECK_NOW && output->deferred && !output->stderr_closed) {
        output->check_needed = true;
        output_hasten_check(output, now);
    }
    if (message->type != MESSAGE_VERDICT && message->type != MESSAGE_SAY)
        return;
    /* A restarted daemon answers the old questions again, and another node may have shown those. */
    bool repeated = message->type == MESSAGE_VERDICT && output->answered < output->settled;
    auto_findings struct findings findings = {0};
    if (!repeated) {
        message_findings(message, 64, &findings);
        show_text(output, message_text(message, "id"), message_text(message, "text"));
    }

    bool end = message_number(message, "end", 0);
    if (message->type == MESSAGE_SAY) {
        show_findings(output, &findings);
        output->end_at = end ? now : output->end_at;
        return;
    }
    show_for_this_node(output, &findings);
    if (++output->answered >= output->asked)
        settle(output, message_number(message, "fail", 0), end, now);
}

void output_set_connected(struct user_output *output, bool connected)
{
    output->connected = connected;
    output->may_hold &= connected;
    output->answered = 0;
}

static int64_t or_never(int64_t time)
{
    return time ? time : NEVER;
}

static void update_hold(struct user_output *output, int64_t now)
{
    /* A script that Slurm has killed is never held. */
    bool failed = output->script_failed || (output->mpirun_failed && !output->failed);
    bool wanted =
        failed && output->may_hold && !output->stderr_closed && !requeue_is_settled(&output->shown);
    if (wanted && !output->held_until) {
        output->held_until = now + REQUEUE_HOLD;
        output->send(MESSAGE_SCRIPT_HELD, &(struct buf){0});
    }
    output->held = wanted && now < output->held_until;
}

static bool awaits_check(const struct user_output *output, int64_t now)
{
    return output->deferred && (output->check_needed || now < output->check_grace);
}

/* Returns when it must be called again. */
static int64_t update_check(struct user_output *output, int64_t now, bool tasks_over)
{
    if (tasks_over)
        return output->deferred && now < output->check_grace ? output->check_grace : NEVER;
    if (now >= output->check_at)
        output_hasten_check(output, now);
    return or_never(output->check_at);
}

int64_t output_tick(struct user_output *output, int64_t now, bool tasks_over)
{
    int64_t check_due = update_check(output, now, tasks_over);
    if (output->poll_at && tasks_over)
        conclude_on_agent(output, !output->has_task_prolog, now);
    else if (output->poll_at && now >= output->poll_at)
        poll_agent(output, now);
    if (tasks_over && output->step->id == STEP_BATCH && !output->sent_script_end &&
        (output->step->report || (output->may_hold && !output->failed))) {
        output->sent_script_end = true;
        ask(output, MESSAGE_SCRIPT_END, &(struct buf){0}, now);
    }
    if (output->deadline && (now >= output->deadline || !output->connected)) {
        show_for_this_node(output, &output->unanswered);
        settle(output, findings_have_family(&output->unanswered, FAMILY_LAUNCH, SEVERITY_FAIL),
               true, now);
    }
    /* Once this node's tasks are gone the thread soon is too, and then the hub ends the step. */
    if (output->end_at && now >= output->end_at) {
        output->end_at = 0;
        end_step(output, now);
    }
    update_hold(output, now);
    output->stderr_closed |=
        tasks_over && !output->deadline && !output->held && !awaits_check(output, now);
    return min64(min64(min64(or_never(output->deadline), or_never(output->end_at)), check_due),
                 min64(or_never(output->poll_at), output->held ? output->held_until : NEVER));
}
