#include "voice.h"

#include <stdio.h>
#include <sys/wait.h>

#include "base/child.h"
#include "finding/merge.h"
#include "plugin.h"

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
    auto_buf struct buf lines = {0}, codes = {0};
    auto_names struct names fresh = {0};
    if (voice->hushed)
        return;
    array_each (finding, findings) {
        fields_put(&codes, "code", finding->code);
        if (names_has(&voice->told, finding->code))
            continue;
        finding_render(finding, &lines);
        names_add(&fresh, finding->code);
    }
    print(buf_text(&lines));
    array_each (code, &fresh)
        names_add(&voice->told, *code);
    if (fresh.count)
        voice->send(MESSAGE_TOLD, &codes);
}

static void say_of_this_node(struct voice *voice, const struct findings *findings)
{
    char host[MAX_HOST_NAME + 1] = "";
    auto_findings struct findings placed = {0};
    if (!findings->count)
        return;
    gethostname(host, sizeof host - 1);
    merge_one_node(findings, text_or(getenv("SLURMD_NODENAME"), host), &placed);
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
    findings_free(&voice->unanswered);
    if (!voice->released)
        voice->release(!failed);
    voice->released = true;
    if (failed && (end_now || !voice->end_at))
        voice->end_at = end_now ? now : now + STRICT_GRACE;
}

void voice_launched(struct voice *voice, const struct message *launch, int64_t now)
{
    auto_findings struct findings found = {0};
    message_findings(launch, MAX_LAUNCH_FINDINGS, &found);
    array_each (finding, &found)
        findings_copy(finding->severity == SEVERITY_FAIL ? &voice->suspicions : &voice->unanswered,
                      finding);
    voice->launched = true;
    voice->indirect = message_number(launch, "indirect", 0);
    ask(voice, MESSAGE_LAUNCH, &(struct buf){(char *)launch->fields, launch->length}, now);
}

void voice_task_failed(struct voice *voice, int status, int64_t now)
{
    auto_findings struct findings confirmed = {0};
    auto_buf struct buf fields = {0};
    /* A loader that misses a library exits with 127. Any other status is the program's own. */
    bool program_ran = !voice->indirect && WIFEXITED(status) && WEXITSTATUS(status) != 127;
    array_each (finding, &voice->suspicions)
        if (!program_ran || !text_equal(finding->code, "launch.missing-library"))
            findings_copy(&confirmed, finding);
    findings_free(&voice->suspicions);
    if (!confirmed.count)
        return;
    fields_put_findings(&fields, &confirmed);
    findings_append(&voice->unanswered, &confirmed);
    ask(voice, MESSAGE_LAUNCH_FAILED, &fields, now);
}

void voice_hear(struct voice *voice, const struct message *message, int64_t now)
{
    if (message->type != MESSAGE_VERDICT && message->type != MESSAGE_SAY)
        return;
    auto_findings struct findings findings = {0};
    message_findings(message, 64, &findings);
    const char *text = message_text(message, "text");
    if (text && !voice->hushed && !names_has(&voice->told, "report")) {
        print(text);
        names_add(&voice->told, "report");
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

int64_t voice_tick(struct voice *voice, int64_t now, bool tasks_over)
{
    if (voice->deadline && (now >= voice->deadline || !voice->connected)) {
        say_of_this_node(voice, &voice->unanswered);
        settle(voice, findings_reach(&voice->unanswered, SEVERITY_FAIL), true, now);
    }
    /* Once this node's tasks are gone the thread soon is too, and then the hub ends the step. */
    if (voice->end_at && now >= voice->end_at) {
        voice->end_at = 0;
        end_step(voice, now);
    }
    voice->hushed |= tasks_over && !voice->deadline;
    return min64(voice->deadline ? voice->deadline : NEVER, voice->end_at ? voice->end_at : NEVER);
}
