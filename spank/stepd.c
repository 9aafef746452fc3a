/* In slurmstepd: turns each hook into a message for the daemon.
 *
 * With contain_spank the task hooks run in clones that share memory and nothing else, so whatever
 * has a descriptor is made when the step opens.
 */
#include <fcntl.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "confinement.h"
#include "daemon_client.h"
#include "deferred_check.h"
#include "failed_steps.h"
#include "kept_output.h"
#include "launch/container.h"
#include "launch/forwarded.h"
#include "launch/gpu_request.h"
#include "launch/launch.h"
#include "launch/probe.h"
#include "launch_confirm.h"
#include "plugin.h"

static struct step step;
static bool watched, has_pyxis_option;
static int64_t tasks_forked, tasks_ended, tasks_failed;
static struct buf cgroups;      /* the first task's /proc/PID/cgroup */
static struct task_owner owner; /* complete once `has_owner` is set */
static bool has_owner, first_task_ended;
static atomic_bool closing;

const struct step *stepd_step(void)
{
    return watched ? &step : NULL;
}

static int64_t number(spank_t spank, spank_item_t item)
{
    uint32_t value = 0;
    spank_get_item(spank, item, &value);
    return value;
}

/* Whether this is the first node with its number of tasks, in the first task of any array. A job's
 * mistake is usually the same on the others, so only this one shows it. Slurm writes the counts as
 * "2(x3),1". */
static bool leads(char *const *env)
{
    if (step.array_job &&
        env_number(env, "SLURM_ARRAY_TASK_MIN", step.array_task) != step.array_task)
        return false;
    int64_t index = 0;
    const char *at = env_get(env, "SLURM_STEP_TASKS_PER_NODE");
    for (; at && index <= step.node_index; at = text_after(strchr(at, ','), ",")) {
        if (strtoll(at, (char **)&at, 10) == step.local_tasks)
            return index == step.node_index;
        index += text_after(at, "(x") ? min64(max64(strtoll(at + 2, NULL, 10), 1), MAX_HOSTS) : 1;
    }
    return step.node_index == 0;
}

/* The first component's job if this is a later one, or else 0. A job that was submitted from inside
 * a heterogeneous job inherits the variables, and is none of its components. */
static int64_t first_component(char *const *env)
{
    char name[48];
    int64_t first = env_number(env, "SLURM_JOB_ID_HET_GROUP_0", step.job);
    if (first <= 0 || first >= step.job)
        return 0;
    snprintf(name, sizeof name, "SLURM_JOB_ID_HET_GROUP_%lld", (long long)(step.job - first));
    return env_number(env, name, 0) == step.job ? first : 0;
}

/* For a heterogeneous step SPANK describes one component, and the variables describe them all. */
static void describe_whole(char *const *env)
{
    int64_t first = env_number(env, "SLURM_JOB_ID", step.job);
    step.het_job = first_component(env);
    step.het_step = env_number(env, "SLURM_STEP_NUM_TASKS", 0) > step.task_count;
    if (!step.het_step)
        return;
    if (!step.het_job && first < step.job)
        step.het_job = first;
    step.node_count = env_number(env, "SLURM_STEP_NUM_NODES", step.node_count);
    step.task_count = env_number(env, "SLURM_STEP_NUM_TASKS", step.task_count);
}

static int is_gpu_plugin(struct dl_phdr_info *library, size_t size, void *unused)
{
    (void)size, (void)unused;
    return text_equal(text_basename(text_or(library->dlpi_name, "")), "gres_gpu.so");
}

/* Slurm sets the variable only if the step has GPUs. Where it schedules no GPUs, a step may use
 * any. */
static const char *gpus_of(char *const *env)
{
    const char *gpus = env_get(env, step_has_ranks(&step) ? "SLURM_STEP_GPUS" : "SLURM_JOB_GPUS");
    return !gpus && dl_iterate_phdr(is_gpu_plugin, NULL) ? STEP_NO_GPUS : gpus;
}

static void describe(spank_t spank, char *const *env)
{
    uid_t uid = (uid_t)-1;
    int argc = 0;
    char **argv = NULL;
    spank_get_item(spank, S_JOB_UID, &uid);
    spank_get_item(spank, S_JOB_ARGV, &argc, &argv);
    step.uid = uid;
    step.job = number(spank, S_JOB_ID);
    step.restart = number(spank, S_SLURM_RESTART_COUNT);
    step.local_tasks = number(spank, S_JOB_LOCAL_TASK_COUNT);
    step.started = clock_wall();
    step.submitted = env_number(env, FORWARDED_SUBMITTED, 0);
    uint64_t megabytes = 0;
    spank_get_item(spank, S_STEP_ALLOC_MEM, &megabytes);
    step.memory = megabytes < UINT32_MAX ? (int64_t)megabytes * MB : 0;
    text_replace(&step.partition, env_get(env, "SLURM_JOB_PARTITION"));

    /* 22.05 knows the array only in the batch step. The hub ties an array to its owner. */
    step.array_job = env_number(env, "SLURM_ARRAY_JOB_ID", 0);
    step.array_task = env_number(env, "SLURM_ARRAY_TASK_ID", 0);
    if (step_has_ranks(&step)) {
        step.node_index = number(spank, S_JOB_NODEID);
        step.node_count = number(spank, S_JOB_NNODES);
        step.task_count = number(spank, S_JOB_TOTAL_TASK_COUNT);
        text_replace(&step.nodelist, env_get(env, "SLURM_STEP_NODELIST"));
        text_replace(&step.program, argc > 0 ? argv[0] : NULL);
        describe_whole(env);
        step.multi_prog = env_get(env, FORWARDED_MULTI_PROG) != NULL;
        step.unheard = env_number(env, FORWARDED_UNHEARD, 0);
    } else {
        step.node_count = step.task_count = 1;
        text_replace(&step.nodelist, env_get(env, "SLURM_JOB_NODELIST"));
        text_replace(&step.program, env_get(env, "SLURM_JOB_NAME"));
    }
    const char *name = step.node_index == 0 ? env_get(env, "SLURM_JOB_NAME") : NULL;
    auto_free char *short_name = name ? text_copy_prefix(name, MAX_JOB_NAME) : NULL;
    text_replace(&step.job_name, short_name);
    step.leads = leads(env);
    text_replace(&step.gpus, gpus_of(env));
}

/* SLURM_CPU_BIND still holds what the user asked for. Later Slurm overwrites it with its own masks.
 */
static void describe_binding(spank_t spank, char *const *env, struct buf *fields)
{
    char *cores = NULL, *job_cores = NULL;
    uint16_t cpu_count = 0;
    spank_get_item(spank, S_JOB_NCPUS, &cpu_count);
    spank_get_item(spank, S_STEP_ALLOC_CORES, &cores);
    spank_get_item(spank, S_JOB_ALLOC_CORES, &job_cores);
    fields_put(fields, "cores", cores);
    fields_put(fields, "job_cores", job_cores);
    fields_put_number(fields, "cpu_count", cpu_count);
    fields_put_number(fields, "overcommit", env_number(env, "SLURM_OVERCOMMIT", 0));
    int64_t cpus_per_task = number(spank, S_STEP_CPUS_PER_TASK);
    /* srun sets every component's variables in one environment, so these may be another's. */
    if (step.het_step) {
        fields_put_number(fields, "cpus_per_task", cpus_per_task);
        return;
    }
    fields_put(fields, "bind", env_get(env, "SLURM_CPU_BIND"));
    fields_put_number(fields, "cpus_per_task",
                      max64(cpus_per_task, env_number(env, "SLURM_CPUS_PER_TASK", 0)));
    fields_put_number(fields, "one_thread_per_core",
                      env_number(env, "SLURM_THREADS_PER_CORE", 0) == 1 ||
                          text_equal(env_get(env, "SLURM_HINT"), "nomultithread"));
}

/* How the step came by its GPUs, which decides whether it is expected to use them all. */
static void describe_gpus(char *const *env, struct buf *fields)
{
    if (!step.gpus || text_equal(step.gpus, STEP_NO_GPUS))
        return;
    fields_put_number(fields, "gpus_mig",
                      strstr(text_or(env_get(env, "CUDA_VISIBLE_DEVICES"), ""), "MIG-") != NULL);
    fields_put_number(fields, "gpus_requested",
                      gpu_request_on_node(env_get(env, FORWARDED_GPUS),
                                          env_number(env, "SLURM_JOB_NUM_NODES", step.node_count),
                                          step.local_tasks));
    fields_put_number(fields, "gpus_fractional",
                      env_get(env, "SLURM_SHARDS_ON_NODE") ||
                          env_get(env, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"));
    fields_put_number(fields, "pty", env_get(env, "SLURM_PTY_PORT") != NULL);
}

static void run_deferred_check(struct buf *fields)
{
    struct task_owner now = owner;
    if (closing) /* the step's cgroups no longer track a process, so none of the user's code runs */
        now.cgroups = NULL;
    if (has_owner)
        deferred_check_run(&now, step.started, fields);
}

void stepd_starts(spank_t spank)
{
    char **env = NULL;
    spank_get_item(spank, S_JOB_ENV, &env);
    has_pyxis_option = launch_has_pyxis_option(env);
}

void stepd_step_opens(spank_t spank, const char *socket_path)
{
    char **env = NULL;
    spank_get_item(spank, S_JOB_ENV, &env);
    struct options options = options_in_force(env);
    step.id = number(spank, S_JOB_STEPID);
    if (watched || step.id >= STEP_EXTERN)
        return;
    if (options.mode == MODE_OFF) {
        preload_arrange(spank, NULL, socket_path);
        return;
    }
    if (step.id == STEP_BATCH) {
        forward_batch_script(spank);
        spank_get_item(spank, S_JOB_ENV, &env);
    }
    step.hang_cancel = options.hang == HANG_CANCEL;
    step.hang_off = options.hang == HANG_OFF;
    step.strict = options.mode == MODE_STRICT;
    step.report = options.report;
    step.requeue = options.requeue;
    if (has_pyxis_option) { /* for a submit host without this plugin */
        spank_setenv(spank, FORWARDED_PYXIS, "1", 1);
        spank_get_item(spank, S_JOB_ENV, &env);
    }
    /* pyxis imports the image before exec, which may take each node any time. */
    step.check_in = step_has_ranks(&step) && launch_uses_pyxis(env) ? 0 : options.check_in;
    confinement_open();
    describe(spank, env);
    deferred_check_open(&step);
    if (step.id == STEP_BATCH)
        failed_steps_listen(step.job, SRUN_CRASHED);
    if (step.id == STEP_BATCH && step.requeue != REQUEUE_OFF) {
        failed_steps_listen(step.job, SRUN_FAILED);
        kept_output_open(step.job);
    }

    auto_buf struct buf fields = {0};
    step_write(&step, &fields);
    fields_put_number(&fields, "acknowledges", 1); /* it acknowledges texts by their ids */
    fields_put_number(&fields, "container", step_in_container(env));
    describe_binding(spank, env, &fields);
    describe_gpus(env, &fields);
    watched = !alloc_failures() &&
              daemon_client_start(&step, env, socket_path, &fields, run_deferred_check) == 0;
    preload_arrange(spank, step.hang_off || alloc_failures() ? NULL : &step, socket_path);
}

static void describe_owner(spank_t spank, pid_t task)
{
    char link[48];
    gid_t *groups = NULL;
    snprintf(link, sizeof link, "/proc/%d/cgroup", task);
    if (file_read(AT_FDCWD, link, MAX_KERNEL_FILE_BYTES, &cgroups) == 0)
        owner.cgroups = cgroups.data;
    owner.uid = (uid_t)step.uid;
    if (spank_get_item(spank, S_JOB_GID, &owner.gid) != ESPANK_SUCCESS ||
        spank_get_item(spank, S_JOB_SUPPLEMENTARY_GIDS, &groups, &owner.group_count) !=
            ESPANK_SUCCESS)
        return;
    /* A copy, since a deferred check may outlive Slurm's record of the step. */
    owner.groups = alloc_checked(calloc((size_t)owner.group_count + 1, sizeof *groups));
    for (int i = 0; owner.groups && i < owner.group_count; i++)
        owner.groups[i] = groups[i];
    has_owner = owner.groups != NULL;
}

void stepd_task_forked(spank_t spank)
{
    pid_t pid;
    if (!watched || spank_get_item(spank, S_TASK_PID, &pid) != ESPANK_SUCCESS)
        return;
    auto_buf struct buf fields = {0};
    auto_ranges struct ranges mask = {0};
    /* Slurm has bound the task by now, and it has yet to run. */
    auto_free char *cpus = ranges_of_affinity(&mask, pid) == 0 ? ranges_text(&mask) : NULL;
    fields_put_number(&fields, "rank", number(spank, S_TASK_GLOBAL_ID));
    fields_put_number(&fields, "pid", pid);
    fields_put(&fields, "cpus", cpus);
    if (!tasks_forked++)
        describe_owner(spank, pid);
    daemon_client_task_started(&fields, pid, tasks_forked == step.local_tasks);
}

static void check_again(spank_t spank, int exit_code, struct buf *fields)
{
    char **argv = NULL, **env = NULL;
    int argc = 0;
    if (has_owner && spank_get_item(spank, S_JOB_ARGV, &argc, &argv) == ESPANK_SUCCESS &&
        argc > 0 && spank_get_item(spank, S_JOB_ENV, &env) == ESPANK_SUCCESS)
        confirm_recheck(&owner, argv, env, exit_code, fields);
}

/* Slurm ends a job with these signals, on a cancel, a time limit or a requeue. */
static bool is_killed(int status)
{
    return WIFSIGNALED(status) && (WTERMSIG(status) == SIGTERM || WTERMSIG(status) == SIGKILL);
}

static bool has_script_failed(int status)
{
    return step.id == STEP_BATCH && !is_killed(status) && (status || failed_steps_any(SRUN_FAILED));
}

void stepd_task_ended(spank_t spank)
{
    int status;
    if (!watched || spank_get_item(spank, S_TASK_EXIT_STATUS, &status) != ESPANK_SUCCESS)
        return;
    auto_buf struct buf fields = {0};
    fields_put_number(&fields, "rank", number(spank, S_TASK_GLOBAL_ID));
    fields_put_number(&fields, "status", status);
    fields_put_number(&fields, "time", clock_wall());
    if (WIFEXITED(status) && failed_steps_any(SRUN_CRASHED))
        fields_put_number(&fields, "srun_crashed", 1);
    auto_buf struct buf again = {0};
    int local_id = -1;
    spank_get_item(spank, S_TASK_ID, &local_id);
    first_task_ended |= local_id == 0;
    bool first_failure = status && !tasks_failed++;
    if (first_failure || (tasks_failed && local_id == 0)) /* it may have started late */
        daemon_client_await_check(first_task_ended, is_killed(status));
    if (first_failure && WIFEXITED(status) &&
        container_may_explain(WEXITSTATUS(status), !step_has_ranks(&step),
                              clock_wall() - step.started) &&
        daemon_client_launch_was_clean())
        check_again(spank, WEXITSTATUS(status), &again);
    daemon_client_task_ended(&fields, status, &again, ++tasks_ended == step.local_tasks,
                             has_script_failed(status));
    /* Also here, since a step with an unkillable process never closes. */
    if (daemon_client_is_requeued())
        kept_output_save(spank);
}

static int64_t milliseconds(struct timeval time)
{
    return time.tv_sec * SECOND + time.tv_usec / 1000;
}

/* The tasks have been reaped, so the kernel has their totals. */
static void describe_usage(struct buf *fields)
{
    struct rusage usage;
    if (getrusage(RUSAGE_CHILDREN, &usage) < 0)
        return;
    fields_put_number(fields, "cpu", milliseconds(usage.ru_utime) + milliseconds(usage.ru_stime));
    fields_put_number(fields, "largest_process", usage.ru_maxrss * KB);
}

static void report_close(spank_t spank)
{
    auto_buf struct buf fields = {0};
    fields_put_number(&fields, "time", clock_wall());
    describe_usage(&fields);
    if (daemon_client_is_requeued())
        kept_output_save(spank);
    /* srun has the tasks' statuses by now. What is left to learn is whether the builds differ. */
    closing = true;
    if (step.node_count > 1)
        daemon_client_finish_check();
    daemon_client_stop(&fields);
}

void stepd_step_closes(spank_t spank)
{
    if (watched)
        report_close(spank);
    watched = false;
    confinement_close();
}
