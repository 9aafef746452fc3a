#include "user_output.h"

#include <stdio.h>

#include "base/child.h"
#include "finding/codes.h"
#include "finding/merge.h"
#include "launch_confirm.h"
#include "plugin.h"

#define FIRST_LOOK 4
#define LAST_LOOK (5 * SECOND)

static void print(const char *lines)
{
    for (const char *at = text_or(lines, ""); *at;) {
        int length = (int)strcspn(at, "\n");
        slurm_spank_log("%.*s", length, at);
        at += length + (at[length] != '\0');
    }
}

static void say(struct voice *voice, const struct findings *findings)
{
    auto_buf struct buf lines = {0}, told = {0};
    auto_names struct names fresh = {0};
    if (voice->hushed || voice->step->unheard)
        return;
    array_each (finding, findings) {
        fields_put(&told, "code", finding->code);
        if (names_has(&voice->told, finding->code))
            continue;
        finding_render(finding, &lines);
        names_add(&fresh, finding->code);
    }
    print(buf_text(&lines));
    array_each (code, &fresh)
        names_add(&voice->told, *code);
    if (fresh.count)
        voice->send(MESSAGE_TOLD, &told);
}

/* A text with an id is printed once, and acknowledged. An older hub sends texts without one. */
static void show_text(struct voice *voice, const char *id, const char *text)
{
    auto_buf struct buf shown = {0};
    if (voice->hushed || (id && names_has(&voice->told, id)))
        return;
    print(text);
    if (!id)
        return;
    names_add(&voice->told, id);
    fields_put(&shown, "code", id);
    voice->send(MESSAGE_TOLD, &shown);
}

/* What the job itself got wrong on one node it most often got wrong on all, so one speaks for them.
 */
static bool is_ours_to_say(const struct step *step, const struct finding *finding)
{
    if (code_has(finding->code, FLAG_WHOLE_STEP))
        return step->node_index == 0 && !step->het_job;
    return step->leads || !text_after(finding->code, "binding.");
}

static void say_of_this_node(struct voice *voice, const struct findings *findings)
{
    char host[MAX_HOST_NAME + 1] = "";
    auto_findings struct findings ours = {0}, placed = {0};
    array_each (finding, findings)
        if (is_ours_to_say(voice->step, finding))
            findings_copy(&ours, finding);
    if (!ours.count)
        return;
    gethostname(host, sizeof host - 1);
    merge_one_node(&ours, text_or(getenv("SLURMD_NODENAME"), host), &placed);
    say(voice, &placed);
}

/* Failing a hook would stop one task and leave the others in MPI_Init, so the step is cancelled. */
static void end_step(struct voice *voice, int64_t now)
{
    if (voice->ended || !voice->step->strict || !step_has_ranks(voice->step))
        return;
    voice->ended = true;
    char step[48];
    snprintf(step, sizeof step, "%lld.%lld", (long long)voice->step->job,
             (long long)voice->step->id);
    auto_free char *conf =
        getenv("SLURM_CONF") ? text_format("SLURM_CONF=%s", getenv("SLURM_CONF")) : NULL;
    char *argv[] = {"scancel", "--quiet", "--signal=KILL", step, NULL}, *env[] = {conf, NULL};
    struct child child = {.deadline = now + STRICT_GRACE, .limit = 64 * KB};
    child_run(&child, SLURM_BIN_DIR "/scancel", argv, env);
    buf_free(&child.output);
}

static void ask(struct voice *voice, enum message_type type, const struct buf *fields, int64_t now)
{
    voice->send(type, fields);
    voice->asked++;
    voice->deadline = now + DAEMON_DEADLINE;
}

static void settle(struct voice *voice, bool failed, bool end_now, int64_t now)
{
    voice->deadline = 0;
    voice->settled = voice->asked;
    findings_free(&voice->unanswered);
    if (!voice->released)
        voice->release(!failed);
    voice->released = true;
    if (failed && (end_now || !voice->end_at))
        voice->end_at = end_now ? now : now + STRICT_GRACE;
}

static void ask_of_failure(struct voice *voice, const struct findings *confirmed, int64_t now)
{
    auto_buf struct buf fields = {0};
    fields_put_findings(&fields, confirmed);
    findings_append(&voice->unanswered, confirmed);
    voice->doomed |= confirmed->count > 0;
    ask(voice, MESSAGE_FAILED, &fields, now);
}

void voice_launched(struct voice *voice, const struct message *launch, int64_t now)
{
    auto_findings struct findings found = {0}, certain = {0};
    message_findings(launch, MAX_LAUNCH_FINDINGS, &found);
    array_each (finding, &found)
        findings_copy(finding->severity < SEVERITY_FAIL ? &voice->unanswered
                      : confirm_is_certain(finding)     ? &certain
                                                        : &voice->suspicions,
                      finding);
    voice->launched = true;
    voice->checked = message_text(launch, "clean") != NULL;
    voice->indirect = message_number(launch, "indirect", 0);
    ask(voice, MESSAGE_LAUNCH, &(struct buf){(char *)launch->fields, launch->length}, now);
    if (certain.count)
        ask_of_failure(voice, &certain, now);
    if (voice->suspicions.count && message_number(launch, "proxy", 0) &&
        message_number(launch, "local_ranks", 1)) {
        voice->paths = message_number(launch, "paths", 0);
        voice->look_interval = FIRST_LOOK;
        voice->look_at = now + FIRST_LOOK;
    }
}

static void conclude_on_agent(struct voice *voice, bool as_checked, int64_t now)
{
    auto_findings struct findings confirmed = {0};
    array_each (finding, &voice->suspicions)
        if (as_checked && confirm_by_status(finding, 0, true))
            findings_copy(&confirmed, finding);
    voice->look_at = 0;
    findings_free(&voice->suspicions);
    ask_of_failure(voice, &confirmed, now);
}

static void look_at_agent(struct voice *voice, int64_t now)
{
    enum agent_state state = confirm_inspect_agent(voice->first_task, voice->paths);
    voice->look_interval += voice->look_interval / 32 + 1;
    if (state == AGENT_UNDECIDED && voice->look_interval < LAST_LOOK)
        voice->look_at = now + voice->look_interval / 4 + FIRST_LOOK;
    else
        conclude_on_agent(voice, state == AGENT_AS_CHECKED, now);
}

void voice_task_failed(struct voice *voice, int status, const struct message *checked_again,
                       bool tasks_over, int64_t now)
{
    auto_findings struct findings confirmed = {0};
    /* Another task can fail while the first is still checking. */
    if (voice->failed || !(voice->launched || tasks_over))
        return;
    voice->failed = true;
    voice->look_at = 0;
    if (voice->checked && !voice->doomed && !voice->suspicions.count)
        message_findings(checked_again, MAX_LAUNCH_FINDINGS, &voice->suspicions);
    array_each (finding, &voice->suspicions)
        if (finding->severity == SEVERITY_FAIL &&
            confirm_by_status(finding, status, voice->indirect))
            findings_copy(&confirmed, finding);
    findings_free(&voice->suspicions);
    ask_of_failure(voice, &confirmed, now);
}

void voice_hear(struct voice *voice, const struct message *message, int64_t now)
{
    if (message->type != MESSAGE_VERDICT && message->type != MESSAGE_SAY)
        return;
    /* A restarted daemon answers the old questions again, and another node may have shown those. */
    bool repeated = message->type == MESSAGE_VERDICT && voice->answered < voice->settled;
    auto_findings struct findings findings = {0};
    if (!repeated) {
        message_findings(message, 64, &findings);
        show_text(voice, message_text(message, "id"), message_text(message, "text"));
    }

    bool end = message_number(message, "end", 0);
    if (message->type == MESSAGE_SAY) {
        say(voice, &findings);
        voice->end_at = end ? now : voice->end_at;
        return;
    }
    say_of_this_node(voice, &findings);
    if (++voice->answered >= voice->asked)
        settle(voice, message_number(message, "fail", 0), end, now);
}

void voice_found_daemon(struct voice *voice)
{
    voice->connected = true;
    voice->answered = 0;
}

void voice_lost_daemon(struct voice *voice)
{
    voice->connected = false;
}

static int64_t or_never(int64_t time)
{
    return time ? time : NEVER;
}

int64_t voice_tick(struct voice *voice, int64_t now, bool tasks_over)
{
    if (voice->look_at && tasks_over)
        conclude_on_agent(voice, !voice->has_task_prolog, now);
    else if (voice->look_at && now >= voice->look_at)
        look_at_agent(voice, now);
    if (voice->deadline && (now >= voice->deadline || !voice->connected)) {
        say_of_this_node(voice, &voice->unanswered);
        settle(voice, findings_have(&voice->unanswered, "launch.", SEVERITY_FAIL), true, now);
    }
    /* Once this node's tasks are gone the thread soon is too, and then the hub ends the step. */
    if (voice->end_at && now >= voice->end_at) {
        voice->end_at = 0;
        end_step(voice, now);
    }
    voice->hushed |= tasks_over && !voice->deadline;
    return min64(min64(or_never(voice->deadline), or_never(voice->end_at)),
                 or_never(voice->look_at));
}
