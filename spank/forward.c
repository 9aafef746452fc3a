/* On the submit side: passes on what the nodes cannot see for themselves.
 *
 * srun has copied its environment before local_user_init, so all is forwarded from init_post_opt.
 * A nested srun inherits these variables, so each is set or removed anew.
 */
#include <fcntl.h>
#include <limits.h>
#include <slurm/slurm_version.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/io.h"
#include "launch/forwarded.h"
#include "launch/gpu_request.h"
#include "launch/launch.h"
#include "plugin.h"

#define MAX_FORWARDED_BYTES (32 * KB)
#define MAX_SCRIPT_BYTES (4 * MB) /* Slurm's default limit */
#define LOCATE_DEADLINE (SECOND / 4)

void forward_variable(const char *name, const char *value)
{
    if (!text_or(value, NULL) || strlen(value) > MAX_FORWARDED_BYTES || alloc_failures() ||
        !alloc_checked(setenv(name, value, 1) < 0 ? NULL : (void *)value))
        unsetenv(name);
}

/* The items of a process's cmdline or environ. */
static void read_process(pid_t pid, const char *file, struct names *items)
{
    auto_buf struct buf bytes = {0};
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, file);
    if (file_read(AT_FDCWD, path, MB, &bytes) == 0)
        for (size_t at = 0; at < bytes.length; at += strlen(bytes.data + at) + 1)
            names_add(items, bytes.data + at);
}

/* sbatch's script may come from a pipe, so its #SBATCH lines are left to forward_batch_script. */
static void add_workdir(const struct submit_options *options, struct buf *list)
{
    char cwd[PATH_MAX];
    if (options->command == SUBMIT_SBATCH && !submit_options_get(options, "chdir"))
        return;
    auto_free char *folder = submit_options_workdir(options, getcwd(cwd, sizeof cwd));
    if (folder)
        buf_printf(list, "%s" FORWARDED_END, folder);
}

static void forward_mpirun(void)
{
    auto_names struct names words = {0}, variables = {0};
    auto_buf struct buf list = {0};
    const char *slots = NULL;
    read_process(getppid(), "cmdline", &words);
    if (words.count && forwarded_is_mpirun(words.at[0])) {
        array_each (word, &words)
            buf_printf(&list, "%s" FORWARDED_END, *word);
        read_process(getppid(), "environ", &variables);
        array_each (variable, &variables)
            slots = text_or(field_value(*variable, "SLURM_TASKS_PER_NODE"), slots);
    }
    forward_variable(FORWARDED_MPIRUN, buf_text(&list));
    char errors[16] = "";
    bool unheard = list.length && readlink("/proc/self/fd/2", errors, sizeof errors - 1) > 0 &&
                   text_equal(errors, "/dev/null");
    forward_variable(FORWARDED_UNHEARD, unheard ? "1" : NULL);
    forward_variable(FORWARDED_SLOTS, slots);
}

/* srun's getopt has just stopped at the command. The nodes use this only for a command of the same
 * name, so a wrong guess does no harm. */
static void forward_command(void)
{
    auto_names struct names words = {0};
    auto_buf struct buf list = {0};
    bool multi_prog = false,
         task_script = getenv("SLURM_TASK_PROLOG") || getenv("SLURM_TASK_EPILOG");
    if (spank_context() == S_CTX_LOCAL)
        read_process(getpid(), "cmdline", &words);
    array_each (word, &words) {
        multi_prog |= text_after(*word, "--mu") && text_after("--multi-prog", *word);
        task_script |= text_after(*word, "--task-") != NULL;
    }
    if (optind > 0 && (size_t)optind < words.count && !getenv(FORWARDED_MPIRUN)) {
        buf_printf(&list, "%s" FORWARDED_END, words.at[optind]);
        forwarded_locate(words.at[optind], clock_steady() + LOCATE_DEADLINE, &list);
        buf_puts(&list, FORWARDED_END);
    }
    forward_variable(FORWARDED_PROGRAM, buf_text(&list));
    forward_variable(FORWARDED_MULTI_PROG, multi_prog ? "1" : NULL);
    forward_variable(FORWARDED_TASK_SCRIPT, task_script ? "1" : NULL);
}

static bool has_jobid_option(void)
{
    auto_names struct names words = {0};
    read_process(getpid(), "cmdline", &words);
    array_each (word, &words)
        if (text_after(*word, "--jobi")) /* the shortest form that getopt accepts */
            return true;
    return false;
}

/* The command that creates a job records the time, to distinguish two jobs with one id. An srun
 * inside the job inherits it; `srun --jobid` cannot know it. Slurm's own values cannot do this:
 * SLURM_JOB_START_TIME (from 23.02) and SLURM_JOB_SLUID are set only after a job's first step has
 * opened, and S_SLURM_RESTART_COUNT is always 0. */
static void forward_submit_time(void)
{
    bool is_srun = spank_context() == S_CTX_LOCAL;
    char now[24];
    snprintf(now, sizeof now, "%lld", (long long)clock_wall());
    if (is_srun && has_jobid_option())
        forward_variable(FORWARDED_SUBMITTED, NULL);
    else if (!is_srun || (!getenv("SLURM_JOB_ID") && !getenv("SLURM_JOBID")))
        forward_variable(FORWARDED_SUBMITTED, now);
}

/* An srun that asks for no GPUs itself keeps the request of its job. */
static void forward_gpu_request(const struct submit_options *options)
{
    auto_free char *request = submit_options_gpu_request(options);
    if (request || options->command != SUBMIT_SRUN)
        forward_variable(FORWARDED_GPUS, request);
}

/* Slurm's getopt has just stopped after the options of one component. A ":" starts the next. */
void forward_read_options(struct submit_options *options)
{
    static size_t start;
    auto_names struct names words = {0};
    char program[PATH_MAX] = "";
    program[max64(readlink("/proc/self/exe", program, sizeof program - 1), 0)] = '\0';
    options->command = spank_context() == S_CTX_LOCAL             ? SUBMIT_SRUN
                       : strstr(text_basename(program), "sbatch") ? SUBMIT_SBATCH
                                                                  : SUBMIT_SALLOC;
    submit_options_add_variables(options, environ,
                                 SLURM_VERSION_MAJOR(SLURM_VERSION_NUMBER) * 100 +
                                     SLURM_VERSION_MINOR(SLURM_VERSION_NUMBER));
    read_process(getpid(), "cmdline", &words);
    size_t end = start + (size_t)optind;
    if (optind < 1 || end > words.count)
        return;
    submit_options_add_words(options, words.at + start + 1, (size_t)optind - 1);
    while (options->command == SUBMIT_SRUN && end < words.count && !text_equal(words.at[end], ":"))
        end++;
    if (end < words.count && text_equal(words.at[end], ":"))
        start = end;
}

void forward_batch_script(spank_t spank)
{
    auto_submit_options struct submit_options options = {SUBMIT_SBATCH};
    auto_buf struct buf script = {0};
    char **argv = NULL, **env = NULL;
    int argc = 0;
    spank_get_item(spank, S_JOB_ARGV, &argc, &argv);
    spank_get_item(spank, S_JOB_ENV, &env);
    if (argc < 1 || !env_get(env, FORWARDED_SUBMITTED) ||
        file_read(AT_FDCWD, argv[0], MAX_SCRIPT_BYTES, &script) < 0)
        return;
    submit_options_add_script(&options, buf_text(&script));
    auto_free char *folder = submit_options_workdir(&options, env_get(env, "SLURM_SUBMIT_DIR"));
    auto_free char *list = folder ? text_format("%s" FORWARDED_END, folder) : NULL;
    auto_free char *request = submit_options_gpu_request(&options);
    /* What sbatch has forwarded takes precedence. */
    if (list && !alloc_failures() && strlen(list) <= MAX_FORWARDED_BYTES)
        spank_setenv(spank, FORWARDED_WORKDIRS, list, 0);
    if (request && !alloc_failures() && strlen(request) <= MAX_FORWARDED_BYTES)
        spank_setenv(spank, FORWARDED_GPUS, request, 0);
}

void forward_launch(const struct submit_options *options)
{
    static struct buf workdirs; /* the hook runs for each component of a heterogeneous job */
    static bool begun;
    add_workdir(options, &workdirs);
    forward_variable(FORWARDED_WORKDIRS, buf_text(&workdirs));
    forward_variable(FORWARDED_PYXIS, launch_has_pyxis_option(environ) ? "1" : NULL);
    if (begun)
        return;
    begun = true;
    forward_variable(FORWARDED_HAD_LIBRARY_PATH,
                     text_or(getenv("LD_LIBRARY_PATH"), NULL) ? "1" : NULL);
    forward_submit_time();
    forward_gpu_request(options);
    forward_mpirun();
    forward_command();
    if (alloc_failures()) /* the nodes would misplace its ranks without FORWARDED_SLOTS */
        unsetenv(FORWARDED_MPIRUN);
}

bool forward_check_own_node(spank_t spank, struct buf *fields)
{
    int argc = 0;
    char **argv = NULL, host[MAX_HOST_NAME + 1] = "";
    spank_get_item(spank, S_JOB_ARGV, &argc, &argv);
    if (argc < 1 || !getenv(FORWARDED_MPIRUN) || !launch_proxy_spares_own_node(argv[0]))
        return false;

    auto_names struct names nodes = {0};
    gethostname(host, sizeof host - 1);
    host[strcspn(host, ".")] = '\0';
    const char *node = text_or(getenv("SLURMD_NODENAME"), host);
    hostlist_expand(&nodes, text_or(getenv("SLURM_JOB_NODELIST"), ""));
    if (alloc_failures() || !names_has(&nodes, node))
        return false;

    struct launch_request request = {
        .argv = argv,
        .env = environ,
        .about_to_run = true,
        .quick = true,
        .step = {.node_count = (int64_t)nodes.count, .task_count = 1, .node = node}};
    fields_put_number(fields, "paths", (int64_t)(launch_paths_digest(environ) & MAX_NUMBER));
    launch_check(&request, clock_steady() + LAUNCH_DEADLINE, fields);
    return true;
}
