/* A shell script has ended with 126 or 127: which of its commands could not be started?
 *
 * A script's status is that of its last command or, under "set -e", of the first to fail, so only
 * those are checked. Plain assignments and cd are followed. Whatever cannot be known without
 * running the script makes the check say less, and all that it does say is a "guess".
 */
#include <ctype.h>
#include <fcntl.h>

#include "base/io.h"
#include "launch/probe.h"
#include "launch/shell.h"

#define MAX_SCRIPT_BYTES (256 * KB)
#define MAX_CHECKED_COMMANDS 32
#define MAX_VALUE_BYTES (64 * KB)
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789"

static const char harmless[] = ": [ [[ alias break command continue echo exit false getopts hash "
                               "jobs kill let printf pwd read "
                               "return shopt test times trap true type ulimit umask wait";
static const char followed[] =
    "cd declare export for local popd pushd readonly set shift typeset unset";
static const char unfollowed[] = ". source eval module ml conda mamba micromamba spack";

struct walk {
    struct probe *probe;
    struct shell_script script;
    char *const *arguments; /* from $1 on; NULL if unknown */
    struct names variables; /* "NAME=VALUE", or "NAME" if unknown; the last one counts */
    bool stops_on_error;
    bool paths_unknown, folder_unknown;
};

static bool is_search_path(const char *name)
{
    return text_in_list("PATH LD_LIBRARY_PATH LD_PRELOAD", name);
}

/* NULL if unknown. A variable that the job lacks may have been set for the task alone. */
static const char *value_of(struct walk *walk, const char *name)
{
    static char folder[PATH_MAX];
    if (text_equal(name, "PWD"))
        return walk->folder_unknown ? NULL : getcwd(folder, sizeof folder);
    if (isdigit((unsigned char)*name)) {
        char *const *at = walk->arguments;
        for (long skip = strtol(name, NULL, 10); at && *at && skip > 1; skip--)
            at++;
        return at && *name != '0' ? *at : NULL;
    }
    for (size_t i = walk->variables.count; i-- > 0;)
        if (text_equal(walk->variables.at[i], name) || field_value(walk->variables.at[i], name))
            return field_value(walk->variables.at[i], name);
    const char *value = env_get(walk->probe->env, name);
    return value || !is_search_path(name) ? value : "";
}

/* Reads "$NAME" or "${NAME}" at *at. */
static const char *read_variable(struct walk *walk, const char **at)
{
    bool braced = (*at)[1] == '{';
    const char *start = *at + 1 + braced;
    size_t length = !braced && isdigit((unsigned char)*start) ? 1 : strspn(start, NAME_LETTERS);
    auto_free char *name = text_copy_prefix(start, length);
    if (!name || !length || (braced && start[length] != '}'))
        return NULL;
    *at = start + length + braced;
    return value_of(walk, name);
}

/* False if the word's value cannot be known, or if it would be split and `whole` is false. */
static bool expand(struct walk *walk, const char *at, bool whole, struct buf *out)
{
    for (char quote = 0; *at && out->length < MAX_VALUE_BYTES;) {
        const char *value;
        if (quote ? *at == quote : *at == '"' || *at == '\'') {
            quote = (char)(quote ? 0 : *at);
            at++;
        } else if (quote == '\'' || !strchr(quote ? "$`\\" : "$`\\*?[{~", *at)) {
            buf_add(out, at++, 1);
        } else if (text_after(at, "~/") && !out->length && (value = value_of(walk, "HOME"))) {
            buf_puts(out, value);
            at++;
        } else if (*at == '$' && (value = read_variable(walk, &at)) &&
                   (whole || quote || (*value && !strpbrk(value, " \t\n*?[")))) {
            buf_puts(out, value);
        } else {
            return false;
        }
    }
    return !*at && !out->failed;
}

/* Stops at the first word that cannot be known. */
static void expand_words(struct walk *walk, char *const *words, struct names *out)
{
    for (; *words; words++) {
        auto_buf struct buf word = {0};
        if (walk->arguments && text_in_list("\"$@\" $@ $* \"${@}\"", *words)) {
            for (char *const *argument = walk->arguments; *argument; argument++)
                names_add(out, *argument);
        } else if (expand(walk, *words, false, &word)) {
            names_add(out, buf_text(&word));
        } else {
            return;
        }
    }
}

static bool is_assignment(const char *word)
{
    const char *end = word + strspn(word, NAME_LETTERS);
    return end > word && (*end == '=' || text_after(end, "+="));
}

/* `word` is "NAME=VALUE", or a NAME whose value stays. With `sure` false it becomes unknown. */
static void assign(struct walk *walk, const char *word, bool exported, bool sure)
{
    size_t length = strspn(word, NAME_LETTERS);
    auto_buf struct buf value = {0};
    auto_free char *name = text_copy_prefix(word, length);
    if (!name || !length)
        return;
    const char *old = value_of(walk, name);
    if (word[length])
        sure = sure && word[length] == '=' && expand(walk, word + length + 1, true, &value);
    else if ((sure = sure && old))
        buf_puts(&value, old);
    auto_free char *record = text_format("%s=%s", name, buf_text(&value));
    names_add(&walk->variables, sure && record ? record : name);
    walk->probe->runtime_unknown |= !sure && container_reads_variable(name);
    if (!sure)
        walk->paths_unknown |= is_search_path(name);
    else if (exported || env_get(walk->probe->env, name) || text_equal(name, "PATH"))
        probe_set_variable(walk->probe, name, length, buf_text(&value));
}

static void follow_set(struct walk *walk, char *const *words, bool sure)
{
    for (words++; *words; words++) {
        bool is_option = (**words == '-' || **words == '+') && (*words)[1] != '-';
        bool is_named = is_option && strchr(*words, 'o') && words[1];
        if (!is_option)
            walk->arguments = NULL;
        else if (strchr(*words, 'e') || (is_named && text_equal(words[1], "errexit")))
            walk->stops_on_error = sure && **words == '-';
        words += is_named;
    }
}

static void follow_builtin(struct walk *walk, char *const *words, bool sure)
{
    auto_buf struct buf folder = {0};
    if (text_in_list("cd pushd popd", *words)) {
        bool known = sure && words[1] && expand(walk, words[1], false, &folder) &&
                     (!walk->folder_unknown || *buf_text(&folder) == '/');
        walk->folder_unknown = !known || !probe_enter(walk->probe, buf_text(&folder));
    } else if (text_equal(*words, "set")) {
        follow_set(walk, words, sure);
    } else if (text_equal(*words, "shift")) {
        bool known = sure && !words[1] && walk->arguments && *walk->arguments;
        walk->arguments = known ? walk->arguments + 1 : NULL;
    } else {
        for (char *const *word = words + 1; *word; word++)
            assign(walk, *word, true, sure && text_equal(*words, "export"));
    }
}

/* Without the script's paths and folder, only what does not depend on them holds. */
static void check_command(struct walk *walk, char *const *words)
{
    struct probe *probe = walk->probe;
    auto_names struct names argv = {0};
    size_t first = probe->findings.count;
    bool runtime_unknown = probe->runtime_unknown;
    expand_words(walk, words, &argv);
    probe->runtime_unknown |= walk->paths_unknown || walk->folder_unknown;
    command_check(probe, names_vector(&argv), LOOKUP_SHELL);
    probe->runtime_unknown = runtime_unknown;
    for (size_t i = probe->findings.count; i-- > first;) {
        const struct finding *finding = &probe->findings.at[i];
        const struct evidence *program = finding_evidence(finding, "program");
        const char *name = program ? text_or(program->text, "") : "";
        bool needs_paths = !strchr(name, '/') ||
                           text_equal(finding->code, CODE_LAUNCH_MISSING_LIBRARY) ||
                           text_equal(finding->code, CODE_LAUNCH_MISSING_VERSION) ||
                           text_equal(finding->code, CODE_LAUNCH_BAD_INTERPRETER);
        if ((walk->paths_unknown && needs_paths) ||
            (walk->folder_unknown && !finding_evidence(finding, "search_path") && *name != '/'))
            findings_remove(&probe->findings, i);
    }
}

/* The words from the command's name on. */
static char *const *after_assignments(struct shell_command *command)
{
    static char *const none[] = {NULL, NULL};
    char *const *words = names_vector(&command->words);
    while (words && *words && is_assignment(*words))
        words++;
    return words ? words : none;
}

/* Where the last "&&" list that may start a program begins. */
static const struct shell_command *last_list(struct shell_script *script)
{
    const struct shell_command *start = script->at, *last = NULL;
    array_each (command, script) {
        char *const *words = after_assignments(command);
        start = command->follows ? start : command;
        if (text_equal(*words, "exit") && text_in_list("126 127", text_or(words[1], "-")) &&
            !command->nested)
            return NULL;
        if (*words && !text_in_list(harmless, *words) && !text_in_list(followed, *words))
            last = start;
    }
    return last;
}

/* False when the walk is over. */
static bool run_program(struct walk *walk, struct shell_command *command, char *const *words)
{
    struct probe *probe = walk->probe;
    size_t variables = walk->variables.count;
    bool paths_unknown = walk->paths_unknown;
    char *const *env = probe->env;
    size_t known = probe->findings.count;
    bool replaces = text_equal(*words, "exec") && words[1];
    for (char *const *word = command->words.at; *word && is_assignment(*word); word++)
        assign(walk, *word, true, true);
    if (!text_equal(*words, "exec") || (replaces && *words[1] != '-'))
        check_command(walk, words + replaces);
    while (walk->variables.count > variables)
        free(walk->variables.at[--walk->variables.count]);
    walk->paths_unknown = paths_unknown;
    probe->env = env;
    /* srun explains its own step, and may be what failed. */
    return !replaces && probe->findings.count == known &&
           !text_equal(text_basename(*words), "srun");
}

static bool is_function(const struct walk *walk, const char *name)
{
    auto_free char *exported = text_format("BASH_FUNC_%s%%%%", name);
    return names_has(&walk->script.functions, name) ||
           (exported && env_get(walk->probe->env, exported));
}

static void walk_commands(struct walk *walk)
{
    const struct shell_command *last = last_list(&walk->script);
    int checked = 0;
    array_each (command, &walk->script) {
        char *const *words = after_assignments(command);
        bool is_last = last && command >= last;
        bool sure = !command->nested && !command->detached && (is_last || !command->follows);
        if (!*words) {
            for (char *const *word = command->words.at; word && *word; word++)
                assign(walk, *word, false, sure);
        } else if (text_in_list(unfollowed, *words) || is_function(walk, *words)) {
            walk->paths_unknown = true;
        } else if (text_in_list(followed, *words)) {
            follow_builtin(walk, words, sure);
        } else if (text_equal(*words, "exit") && sure && !command->follows) {
            return;
        } else if (sure && !text_in_list(harmless, *words) &&
                   (is_last || text_equal(*words, "exec") ||
                    (walk->stops_on_error && !command->tested))) {
            if (++checked > MAX_CHECKED_COMMANDS || !run_program(walk, command, words))
                return;
        }
        walk->probe->ran_commands |=
            *words && !text_in_list(harmless, *words) && !text_in_list(followed, *words);
        walk->probe->may_have_ended |=
            text_equal(*words, "exit") ||
            ((walk->stops_on_error || is_last) && *words && !text_in_list(followed, *words) &&
             !text_equal(*words, "echo"));
    }
}

void script_check_text(struct probe *probe, const char *text, char *const *arguments,
                       bool stops_on_error)
{
    struct walk walk = {.probe = probe, .arguments = arguments, .stops_on_error = stops_on_error};
    size_t first = probe->findings.count;
    if (!probe->request->after_failure)
        return;
    shell_read(text, &walk.script);
    walk_commands(&walk);
    probe_mark(probe, first, "guess");
    shell_free(&walk.script);
    names_free(&walk.variables);
}

void script_check_file(struct probe *probe, const struct target *script, bool stops_on_error)
{
    auto_buf struct buf text = {0};
    size_t first = probe->findings.count;
    if (!probe->request->after_failure ||
        file_read(AT_FDCWD, script->path, MAX_SCRIPT_BYTES, &text) < 0)
        return;
    const char *line_end = strchr(buf_text(&text), '\n');
    if (line_end && line_end > text.data && line_end[-1] == '\r') {
        program_report_line_ends(probe, script);
        probe_mark(probe, first, "guess");
    } else if (strlen(buf_text(&text)) == text.length) {
        script_check_text(probe, buf_text(&text), script->argv ? script->argv + 1 : NULL,
                          stops_on_error);
    }
}
