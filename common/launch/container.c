#include "launch/container.h"

#include <fcntl.h>
#include <signal.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/hostlist.h"
#include "base/io.h"
#include "base/spawn.h"
#include "launch/probe.h"

/* The checker is passed as a descriptor, so the image needs no mount point for it. */
#define CHECKER_PATH "/proc/self/fd/3"
#define RUNSCRIPT "/.singularity.d/runscript"
#define CLEANUP_TIME (3 * SECOND)
#define START_TIME (2 * MINUTE) /* a step that has run for this long has started */

/* The loader's status for a missing symbol version, and older ch-run's for a failed exec. */
#define EXIT_GENERAL 1
#define EXIT_CHARLIECLOUD 49
#define EXIT_APPTAINER 255

/* A runtime's command line, split where the user's command begins. */
struct invocation {
    struct names words;
    char *const *command;
    bool is_temporary; /* some of what the command wrote is gone */
};

/* A script may start its container at any time. But 1 is also the status of most programs that fail
 * later, and of those, such as torchrun, that catch the SIGTERM of a cancel or a time limit. */
bool container_may_explain(int exit_code, bool is_script, int64_t age)
{
    if (exit_code == EXIT_CHARLIECLOUD || exit_code == EXIT_APPTAINER)
        return is_script || age < START_TIME;
    return launch_could_not_run(exit_code) || (exit_code == EXIT_GENERAL && age < START_TIME);
}

bool container_is_runtime(const char *name)
{
    return text_in_list("apptainer singularity ch-run", name);
}

/* What follows the prefix of one of Apptainer's variables, or NULL. */
static const char *after_prefix(const char *variable)
{
    const char *rest = text_after(variable, "APPTAINER");
    return rest ? rest : text_after(variable, "SINGULARITY");
}

bool container_reads_variable(const char *name)
{
    return after_prefix(name) || text_after(name, "CH_");
}

/* Whether a word of short options has one of `letters`, after any of those that are `skipped`. */
static bool has_letter(const char *word, const char *skipped, const char *letters)
{
    return *word == '-' && strspn(word + 1 + strspn(word + 1, skipped), letters);
}

/* Whether the name of an option or a variable of Apptainer's asks for temporary folders. */
static bool is_temporary(const char *name)
{
    static const char *const starts[] = {"compat", "contain", "scratch", "writable"};
    for (size_t i = 0; name && i < COUNT(starts); i++)
        if (strncasecmp(name, starts[i], strlen(starts[i])) == 0)
            return !text_after(name, "CONTAINLIBS");
    return false;
}

static bool is_read_only(const char *overlays)
{
    auto_free char *copy = text_copy(overlays);
    for (char *rest = copy, *item; (item = strsep(&rest, ","));)
        if (!text_equal(strrchr(item, ':'), ":ro") &&
            !text_in_list(".sqf .sqfs .sqsh .squashfs", text_or(strrchr(item, '.'), "-")))
            return false;
    return true;
}

/* Whether a variable has Apptainer mount an image for writing, or start another program. */
static bool variable_has_effects(const char *variable)
{
    const char *name = text_after(after_prefix(variable), "_");
    if (!name)
        return false;
    const char *overlays = text_or(field_value(name, "OVERLAY"), field_value(name, "OVERLAYIMAGE"));
    return (overlays && !is_read_only(overlays)) || strstr(name, "image-src") ||
           field_value(name, "WRITABLE") || field_value(name, "FUSESPEC") ||
           field_value(name, "SHARENS");
}

/* The same for the option that `word` points to. */
static bool option_has_effects(char *const *word)
{
    const char *letter = **word == '-' ? *word + 1 + strspn(*word + 1, "cCefipu") : "";
    const char *overlays = text_equal(*word, "--overlay") ? word[1]
                           : *letter == 'o'               ? text_or(letter + 1, word[1])
                                                          : text_after(*word, "--overlay=");
    return (overlays && !is_read_only(overlays)) || strstr(*word, "image-src");
}

/* The lists leave out the options with which a second start could harm an image or has other
 * effects: --writable, --fusemount, networks, cgroups and prompts. An image's URL is not fetched.
 */
static bool read_apptainer(struct probe *probe, char *const *argv, struct invocation *invocation)
{
    char *const *action =
        wrapper_skip_options("dqsvc:", "debug quiet silent verbose nocolor config=", argv);
    if (!action || !text_in_list("exec run", *action))
        return false;
    char *const *image = wrapper_skip_options(
        "cCefipuB:H:o:S:W:",
        "cleanenv compat compat32 contain containall disable-cache fakeroot intel-hpu ipc no-eval "
        "no-home no-init no-nv no-pid no-privs no-rocm no-umask nv nvccli pid rocm sharens "
        "underlay unsquash userns uts writable-tmpfs app= bind= cdi-dirs= cwd= device= env= "
        "env-file= home= hostname= mount= no-env= no-mount= overlay= pwd= scratch= workdir=",
        action);
    if (!image || strchr(*image, ':'))
        return false;
    bool runs_script = text_equal(*action, "run");
    for (char *const *variable = probe->env; variable && *variable; variable++) {
        invocation->is_temporary |= is_temporary(text_after(after_prefix(*variable), "_"));
        if (variable_has_effects(*variable) ||
            (runs_script && text_after(after_prefix(*variable), "_APP")))
            return false;
    }
    for (char *const *word = argv + 1; word <= image; word++) {
        invocation->is_temporary |=
            has_letter(*word, "efipu", "cCS") || is_temporary(text_after(*word, "--"));
        if (option_has_effects(word) || (runs_script && text_after(*word, "--app")))
            return false;
        if (!text_equal(*word, "--sharens"))
            names_add(&invocation->words, word == action ? "exec" : *word);
    }
    names_add(&invocation->words, CHECKER_PATH);
    if (runs_script)
        names_add(&invocation->words, RUNSCRIPT);
    invocation->command = image + 1;
    return runs_script || image[1];
}

/* ch-run takes options anywhere before "--". Those that join its peers are left out, since the
 * peers are gone. */
static bool read_charliecloud(char *const *argv, struct invocation *invocation)
{
    char *const *word = argv + 1;
    bool has_separator = false;
    for (char *const *at = word; *at; at++)
        has_separator |= text_equal(*at, "--");
    for (; *word && (has_separator ? !text_equal(*word, "--") : word == argv + 1); word++) {
        const char *letters = text_or(text_after(*word, "-"), "");
        if (text_after(*word, "--join-p") ||
            (strlen(letters) > 1 && letters[strspn(letters, "qtvw")] == 'j'))
            return false;
        invocation->is_temporary |= has_letter(*word, "qvw", "tW") ||
                                    text_after(*word, "--private-tmp") ||
                                    text_after(*word, "--write-fake");
        if (text_in_list("--join-ct --join-tag", *word) && word[1])
            word++;
        else if (!text_after(*word, "--join") && !text_equal(*word, "-j"))
            names_add(&invocation->words, *word);
    }
    for (char *const *at = argv + 1; !has_separator && *at; at++)
        if (**at == '-')
            return false;
    if (!*word)
        return false;
    invocation->command = word + has_separator;
    names_add(&invocation->words, "--");
    names_add(&invocation->words, CHECKER_PATH);
    return *invocation->command;
}

/* Apptainer unpacks an image that it cannot mount, and leaves the files if it is killed. So it gets
 * a folder of its own. The caller frees the path. */
static char *make_scratch(struct probe *probe)
{
    static const char *const variables[] = {"TMPDIR", "SINGULARITY_TMPDIR", "APPTAINER_TMPDIR"};
    const char *parent = "/tmp";
    for (size_t i = 0; i < COUNT(variables); i++)
        parent = text_or(env_get(probe->env, variables[i]), parent);
    auto_free char *path = text_format("%s/rollcall-check.XXXXXX", parent);
    if (!mkdtemp(path))
        return NULL;
    for (size_t i = 1; i < COUNT(variables); i++)
        probe_set_variable(probe, variables[i], strlen(variables[i]), path);
    return text_copy(path);
}

/* An image may have folders that their owner cannot write. */
static void remove_scratch(const struct probe *probe, char *path)
{
    char *const commands[][6] = {{"/bin/chmod", "-R", "u+rwX", "--", path},
                                 {"/bin/rm", "-rf", "--one-file-system", "--", path}};
    for (size_t i = 0; i < COUNT(commands) && rmdir(path) < 0; i++) {
        struct child child = {.deadline = probe->deadline, .limit = MB};
        child_run(&child, commands[i][0], commands[i], (char *[]){NULL});
        buf_free(&child.output);
    }
}

/* Starts the runtime, and collects what is printed in the container. */
static void run_checker(const struct probe *probe, char *const *argv, struct buf *output)
{
    int ends[2], status;
    int64_t deadline = probe->deadline - CLEANUP_TIME;
    auto_close int checker = open(probe->request->checker, O_RDONLY | O_CLOEXEC);
    if (checker < 0 || clock_steady() >= deadline || pipe2(ends, O_CLOEXEC) < 0)
        return;
    auto_close int reader = ends[0], writer = ends[1];
    struct spawn setup = {SPAWN_DEFAULTS, .group = SPAWN_NEW_GROUP};
    setup.output = writer;
    setup.extra = checker;
    pid_t runtime = spawn_program(&setup, argv[0], argv, probe->env);
    close_pointer(&writer);
    if (runtime < 0)
        return;
    bool ended = fd_read_all(reader, MAX_LAUNCH_RESULT_BYTES, deadline, output) == 0 &&
                 spawn_wait(runtime, &status, deadline - clock_steady());
    kill(-runtime, SIGKILL); /* also what the image's scripts have left running */
    if (!ended)
        spawn_wait(runtime, &status, CLEANUP_TIME / 10);
}

/* Whether any fault under this runtime could count. Any program may exit with 1, so that counts
 * only if no earlier command of a script can have ended it. */
static bool may_cause_status(const struct probe *probe, bool apptainer)
{
    int code = probe->request->exit_code;
    return code == EXIT_GENERAL ? !probe->may_have_ended
                                : code != (apptainer ? EXIT_CHARLIECLOUD : EXIT_APPTAINER);
}

/* Whether this fault ends a command with the status that the task had. */
static bool explains_status(const struct probe *probe, const struct finding *fault, bool apptainer)
{
    int code = probe->request->exit_code;
    if (fault->severity != SEVERITY_FAIL || text_equal(fault->subject, RUNSCRIPT))
        return false;
    if (launch_could_not_run(code))
        return true;
    if (finding_evidence(fault, "certainty") ||
        text_equal(fault->code, CODE_LAUNCH_MISSING_LIBRARY))
        return false;
    if (text_equal(fault->code, CODE_LAUNCH_MISSING_VERSION))
        return code == EXIT_GENERAL;
    return apptainer == (code == EXIT_APPTAINER);
}

static void take_findings(struct probe *probe, const struct buf *output, bool apptainer,
                          bool temporary)
{
    auto_findings struct findings found = {0};
    struct message message = {MESSAGE_LAUNCH, NULL, 0};
    size_t start = strlen(buf_text(output)) + 1; /* the image's scripts may print text first */
    if (start < output->length && message_parse(output->data + start, output->length - start,
                                                MAX_LAUNCH_RESULT_BYTES, &message) > 0)
        message_findings(&message, MAX_LAUNCH_FINDINGS, &found);
    /* The earlier commands of a script may have written the files that are now missing. */
    if (temporary && message_number(&message, "ran_commands", 0))
        return;
    array_each (fault, &found) {
        if (!explains_status(probe, fault, apptainer))
            continue;
        finding_set_text(fault, "certainty", "confirmed");
        findings_copy(&probe->findings, fault);
    }
}

void container_follow(struct probe *probe, const char *path, char *const *argv)
{
    bool apptainer = !text_equal(text_basename(path), "ch-run");
    struct invocation invocation = {0};
    probe->unsure = true;
    if (!probe->request->after_failure || probe->request->in_container || probe->runtime_unknown ||
        !may_cause_status(probe, apptainer))
        return;
    names_add(&invocation.words, path);
    bool understood =
        apptainer ? read_apptainer(probe, argv, &invocation) : read_charliecloud(argv, &invocation);
    probe->starts_container |= understood;
    if (understood && probe->request->checker) {
        char *const *env = probe->env;
        auto_buf struct buf output = {0};
        auto_free char *scratch = apptainer ? make_scratch(probe) : NULL;
        for (char *const *word = invocation.command; *word; word++)
            names_add(&invocation.words, *word);
        if (scratch || !apptainer)
            run_checker(probe, names_vector(&invocation.words), &output);
        if (scratch)
            remove_scratch(probe, scratch);
        probe->env = env;
        take_findings(probe, &output, apptainer, invocation.is_temporary);
    }
    names_free(&invocation.words);
}
