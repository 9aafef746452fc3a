/* The site's own scripts, with Nagios exit codes.
 *
 * A failure counts once a second run, made at once, agrees. A run that gives no verdict keeps the
 * previous one, so a script that times out neither drains a node nor returns it.
 */
#include <sys/wait.h>

#include "health/script_run.h"
#include "health/site.h"

enum { NAGIOS_OK, NAGIOS_WARNING, NAGIOS_CRITICAL, NAGIOS_UNKNOWN };

struct script_state {
    uint64_t key;          /* a hash of the script's name and command */
    uint64_t answers_seen; /* of its probe */
    bool failed_before;    /* the latest run that gave a verdict failed */
    int verdict;
    struct script_answer answer; /* of the run that gave the verdict */
};

struct script_states {
    struct script_state *at;
    size_t count;
};

/* NHC has one code for every failure. */
static bool is_strict(const struct script_block *script)
{
    const char *start = command_program(script->command);
    auto_free char *program = xalloc(strndup(start, strcspn(start, " \t")));
    return script->strict < 0 ? text_equal(text_basename(program), "nhc") : script->strict;
}

static int verdict_of(const struct script_block *script, const struct probe *probe)
{
    const struct script_answer *answer = probe->answer;
    int status = answer->status;
    if (probe->error || !WIFEXITED(status) || WEXITSTATUS(status) > NAGIOS_CRITICAL)
        return NAGIOS_UNKNOWN;
    bool promoted = WEXITSTATUS(status) == NAGIOS_WARNING && is_strict(script);
    return promoted ? NAGIOS_CRITICAL : WEXITSTATUS(status);
}

static void report_unknown(struct check_result *result, const struct script_block *script,
                           const struct probe *probe)
{
    const struct script_answer *answer = probe->answer;
    const char *name = script->block.title;
    int status = answer->status;
    if (probe->error == -ETIME)
        site_unknown(result, "%s took longer than %s", name, text_duration(script->timeout).text);
    else if (probe->error == -EPERM)
        site_unknown(result, "%s is not run, because other users can rewrite its program", name);
    else if (probe->error)
        site_unknown(result, "%s cannot be run (%s)", name, strerror(-probe->error));
    else if (WIFSIGNALED(status))
        site_unknown(result, "%s died of signal %d", name, WTERMSIG(status));
    else
        site_unknown(result, "%s exited with %d: %s", name, WEXITSTATUS(status),
                     text_or(answer->line, "it printed nothing"));
}

static void judge(struct check_pass *pass, struct check_result *result,
                  const struct script_block *script, struct probe *probe,
                  struct script_state *state)
{
    const char *name = script->block.title;
    int latest = verdict_of(script, probe);
    if (latest == NAGIOS_UNKNOWN) {
        report_unknown(result, script, probe);
    } else if (state->answers_seen != probe->answers) {
        if (latest == NAGIOS_CRITICAL && !state->failed_before && pass->state) {
            probe->due = pass->now;
        } else {
            state->verdict = latest;
            state->answer = *(const struct script_answer *)probe->answer;
        }
        state->failed_before = latest == NAGIOS_CRITICAL;
    }
    state->answers_seen = probe->answers;
    if (state->failed_before && state->verdict != NAGIOS_CRITICAL && latest != NAGIOS_UNKNOWN)
        result->incomplete = true;
    if (state->verdict == NAGIOS_OK)
        return;
    bool failed = state->verdict == NAGIOS_CRITICAL;
    struct finding *finding =
        site_report(result, failed ? CODE_SCRIPT_FAILED : CODE_SCRIPT_WARNING,
                    failed ? SEVERITY_FAIL : SEVERITY_WARN, name, "%s %s: %s", name,
                    failed ? "fails" : "warns", text_or(state->answer.line, "it printed nothing"));
    finding_set_text(finding, "script", name);
}

static struct script_state state_find(const struct script_states *states,
                                      const struct script_block *script)
{
    uint64_t key = text_hash(TEXT_HASH_START, script->block.title, strlen(script->block.title) + 1);
    key = text_hash(key, script->command, strlen(script->command));
    array_each (state, states)
        if (state->key == key)
            return *state;
    return (struct script_state){.key = key};
}

static void run(struct check_pass *pass, struct check_result *result)
{
    /* The list is rebuilt on each run, which drops the scripts that have left the config. */
    struct script_states *before = check_data(pass), states = {0};
    blocks_each (struct script_block, script, pass->config, &script_kind) {
        if (!pass->state && geteuid() != 0) {
            check_skip(result, "only root runs the site's scripts");
            return;
        }
        struct script_state state = state_find(before, script);
        struct probe_request request = {script_run,          script->command, state.key,
                                        script->interval,    script->timeout, sizeof state.answer,
                                        .long_running = true};
        struct probe *probe = site_probe(pass, result, &request);
        if (probe) {
            judge(pass, result, script, probe, &state);
            site_probe(pass, result, &request); /* queues the second run, if one is now due */
        }
        *array_push(&states) = probe ? state : (struct script_state){.key = state.key};
    }
    free(before->at);
    *before = states;
    site_summarize(result, states.count, "script", "scripts");
}

static void free_data(void *data)
{
    free(((struct script_states *)data)->at);
}

const struct check scripts_check = {
    .name = "scripts",
    .codes = CHECK_CODES(CODE_SCRIPT_FAILED, CODE_SCRIPT_WARNING),
    .run = run,
    .data_size = sizeof(struct script_states),
    .free = free_data,
};
