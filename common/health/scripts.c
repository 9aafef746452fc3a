/* The site's own scripts, with Nagios exit codes.
 *
 * A failure counts once a second run, made at once, agrees. A run that gives no verdict leaves the
 * last one standing, so a script that times out neither drains a node nor returns it.
 */
#include <sys/wait.h>

#include "health/script_run.h"
#include "health/site.h"

enum { NAGIOS_OK, NAGIOS_WARNING, NAGIOS_CRITICAL, NAGIOS_UNKNOWN };

/* In a probe's notes. Its remark is what the script said with the verdict. */
enum { ANSWERS_SEEN, VERDICT, FAILED_BEFORE };

/* NHC has one code for every failure. */
static bool is_strict(const struct script_block *script)
{
    const char *start = command_program(script->command);
    auto_free char *program = strndup(start, strcspn(start, " \t"));
    return script->strict < 0 ? program && text_equal(text_basename(program), "nhc")
                              : script->strict;
}

static int verdict_of(const struct script_block *script, const struct probe_answer *answer)
{
    int status = answer->script.status;
    if (answer->error || !WIFEXITED(status) || WEXITSTATUS(status) > NAGIOS_CRITICAL)
        return NAGIOS_UNKNOWN;
    bool promoted = WEXITSTATUS(status) == NAGIOS_WARNING && is_strict(script);
    return promoted ? NAGIOS_CRITICAL : WEXITSTATUS(status);
}

static void explain(struct check_result *result, const struct script_block *script,
                    const struct probe_answer *answer)
{
    const char *name = script->block.title;
    int status = answer->script.status;
    if (answer->error == -ETIME)
        site_doubt(result, "%s took longer than %s", name, text_duration(script->timeout).text);
    else if (answer->error == -EPERM)
        site_doubt(result, "%s is not run, because other users can rewrite its program", name);
    else if (answer->error)
        site_doubt(result, "%s cannot be run (%s)", name, strerror(-answer->error));
    else if (WIFSIGNALED(status))
        site_doubt(result, "%s died of signal %d", name, WTERMSIG(status));
    else
        site_doubt(result, "%s exited with %d: %s", name, WEXITSTATUS(status),
                   text_or(answer->script.line, "it printed nothing"));
}

static void judge(struct check_pass *pass, struct check_result *result,
                  const struct script_block *script, struct probe *probe)
{
    const char *name = script->block.title;
    int64_t *notes = probe->notes;
    int latest = verdict_of(script, &probe->answer);
    if (latest == NAGIOS_UNKNOWN) {
        explain(result, script, &probe->answer);
    } else if (notes[ANSWERS_SEEN] != (int64_t)probe->answers) {
        if (latest == NAGIOS_CRITICAL && !notes[FAILED_BEFORE] && pass->memory) {
            probe->due = pass->now;
        } else {
            notes[VERDICT] = latest;
            text_replace(&probe->remark, text_or(probe->answer.script.line, "it printed nothing"));
        }
        notes[FAILED_BEFORE] = latest == NAGIOS_CRITICAL;
    }
    notes[ANSWERS_SEEN] = (int64_t)probe->answers;
    if (notes[FAILED_BEFORE] && notes[VERDICT] != NAGIOS_CRITICAL && latest != NAGIOS_UNKNOWN)
        result->incomplete = true;
    if (notes[VERDICT] == NAGIOS_OK)
        return;
    bool failed = notes[VERDICT] == NAGIOS_CRITICAL;
    struct finding *finding =
        site_report(result, failed ? CODE_SCRIPT_FAILED : CODE_SCRIPT_WARNING,
                    failed ? SEVERITY_FAIL : SEVERITY_WARN, name, "%s %s: %s", name,
                    failed ? "fails" : "warns", text_or(probe->remark, ""));
    finding_set_text(finding, "script", name);
}

void scripts_check(struct check_pass *pass, struct check_result *result)
{
    size_t count = 0;
    blocks_each (struct script_block, script, pass->config, &script_kind) {
        if (!pass->memory && geteuid() != 0) {
            result->status = CHECK_SKIPPED;
            check_describe(result, "only root runs the site's scripts");
            return;
        }
        const char *name = script->block.title;
        struct question question = {
            script_run,       script->command, text_hash(TEXT_HASH_START, name, strlen(name)),
            script->interval, script->timeout, .long_running = true};
        struct probe *probe = site_ask(pass, result, &question);
        if (probe) {
            judge(pass, result, script, probe);
            site_ask(pass, result, &question); /* starts the second run, if one is now due */
        }
        count++;
    }
    site_conclude(result, count, "script", "scripts");
}
