/* On the submit side: passes on what the nodes cannot see for themselves.
 *
 * srun has copied its environment before local_user_init, so all is forwarded from init_post_opt.
 * A nested srun inherits these variables, so each is set or removed anew.
 */
#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/io.h"
#include "launch/forwarded.h"
#include "launch/gpu_request.h"
#include "launch/launch.h"
#include "plugin.h"
#include "slurm_options.h"

#define MAX_FORWARDED_BYTES (32 * KB)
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

/* --chdir may come from a variable or an #SBATCH line. */
static void add_workdir(struct buf *list)
{
    auto_free char *folder = slurm_options_get("chdir");
    if (text_after(folder, "/"))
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
    bool multi_prog = false;
    if (spank_context() == S_CTX_LOCAL)
        read_process(getpid(), "cmdline", &words);
    array_each (word, &words)
        multi_prog |= text_after(*word, "--mu") && text_after("--multi-prog", *word);
    if (optind > 0 && (size_t)optind < words.count && !getenv(FORWARDED_MPIRUN)) {
        buf_printf(&list, "%s" FORWARDED_END, words.at[optind]);
        forwarded_locate(words.at[optind], clock_steady() + LOCATE_DEADLINE, &list);
        buf_puts(&list, FORWARDED_END);
    }
    forward_variable(FORWARDED_PROGRAM, buf_text(&list));
    forward_variable(FORWARDED_MULTI_PROG, multi_prog ? "1" : NULL);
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
static void forward_gpu_request(void)
{
    static const char *const names[] = {"gres", "gpus-per-node", "gpus", "gpus-per-task",
                                        "tres-per-task"};
    for (size_t i = 0; i < COUNT(names); i++) {
        auto_free char *value = slurm_options_get(names[i]);
        auto_free char *request = value ? text_format("%s=%s", names[i], value) : NULL;
        if (gpu_request_on_node(request, 1, 1)) {
            forward_variable(FORWARDED_GPUS, request);
            return;
        }
    }
    if (spank_context() != S_CTX_LOCAL)
        forward_variable(FORWARDED_GPUS, NULL);
}

void forward_launch(void)
{
    static struct buf workdirs; /* the hook runs for each component of a heterogeneous job */
    static bool begun;
    add_workdir(&workdirs);
    forward_variable(FORWARDED_WORKDIRS, buf_text(&workdirs));
    forward_variable(FORWARDED_PYXIS, launch_has_pyxis_option(environ) ? "1" : NULL);
    if (begun)
        return;
    begun = true;
    forward_variable(FORWARDED_HAD_LIBRARY_PATH,
                     text_or(getenv("LD_LIBRARY_PATH"), NULL) ? "1" : NULL);
    forward_submit_time();
    forward_gpu_request();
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
