/* In a task, just before exec. Only here are the user's privileges, the job's mounts and the final
 * environment all in place. The node's first task does the check for all of them, or leaves it to
 * slurmstepd. */
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/text.h"
#include "confinement.h"
#include "daemon_client.h"
#include "deferred_check.h"
#include "kept_output.h"
#include "launch/probe.h"
#include "plugin.h"

/* SPANK counts within one component of a heterogeneous step; the environment counts across all. */
static struct launch_step describe(const struct step *step, char *const *env, int64_t rank_offset)
{
    struct launch_step whole = {.node_count = 1,
                                .task_count = 1,
                                .node = text_or(env_get(env, "SLURMD_NODENAME"), ""),
                                .job = step->job,
                                .id = step->id,
                                .rank_offset = rank_offset};
    if (step_has_ranks(step)) {
        whole.node_count = max64(step->node_count, env_number(env, "SLURM_STEP_NUM_NODES", 0));
        whole.task_count = max64(step->task_count, env_number(env, "SLURM_STEP_NUM_TASKS", 0));
    }
    return whole;
}

/* Under job_container/tmpfs the job has a /dev/shm of its own, which the daemon does not see. */
static void describe_shm(struct buf *fields)
{
    struct statvfs shm;
    if (statvfs("/dev/shm", &shm) < 0)
        return;
    fields_put_number(fields, "shm_size", (int64_t)(shm.f_blocks * shm.f_frsize));
    fields_put_number(fields, "shm_used", (int64_t)((shm.f_blocks - shm.f_bavail) * shm.f_frsize));
}

void task_starts(spank_t spank)
{
    const struct step *step = stepd_step();
    int local_id = -1, argc = 0;
    char **argv = NULL, **env = NULL;
    if (!step || spank_get_item(spank, S_TASK_ID, &local_id) != ESPANK_SUCCESS || local_id != 0)
        return;
    /* A plugin that is listed earlier, such as pyxis, may have moved the task to a container. */
    struct confinement_change changed = confinement_record();
    spank_get_item(spank, S_JOB_ARGV, &argc, &argv);
    spank_get_item(spank, S_JOB_ENV, &env);

    uint32_t own_rank = 0;
    spank_get_item(spank, S_TASK_GLOBAL_ID, &own_rank);
    int64_t rank = env_number(env, "SLURM_PROCID", own_rank);

    auto_buf struct buf fields = {0};
    fields_put_number(&fields, "paths", (int64_t)(launch_paths_digest(env) & MAX_NUMBER));
    fields_put_number(&fields, "rank", rank);
    describe_shm(&fields);
    fields_put_number(&fields, "node_index", env_number(env, "SLURM_NODEID", step->node_index));
    /* In a container's user namespace the job's owner may appear as root. */
    bool as_owner = (getuid() == step->uid && geteuid() == step->uid) || changed.user_namespace;
    if (as_owner)
        kept_output_task_starts(env_number(env, "SLURM_RESTART_COUNT", 0) > 0);
    struct launch_request request = {.argv = argv,
                                     .env = env,
                                     .about_to_run = true,
                                     .quick = true,
                                     .in_container = changed.root,
                                     .step = describe(step, env, rank - own_rank)};
    bool deferred = as_owner && argc > 0 && deferred_check_leave(argv, env, &request.step);
    if (deferred) {
        fields_put_number(&fields, "deferred", 1);
        step_put_memlock(env, &fields);
    } else if (as_owner && argc > 0) {
        launch_check(&request, clock_steady() + LAUNCH_DEADLINE, &fields);
    }
    if (!daemon_client_send_launch(&fields))
        _exit(1);
    if (deferred)
        deferred_check_note_program(argv[0]);
}
