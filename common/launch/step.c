/* What Slurm does between a task's last hook and its exec, and what it has done to the command. */
#include <inttypes.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/io.h"
#include "launch/forwarded.h"
#include "launch/probe.h"

bool launch_has_pyxis_option(char *const *env)
{
    return env_get(env, "_SLURM_SPANK_OPTION_pyxis_container_image") ||
           env_get(env, "_SLURM_SPANK_OPTION_pyxis_container_name");
}

bool launch_uses_pyxis(char *const *env)
{
    return env_get(env, FORWARDED_PYXIS) || env_get(env, "PYXIS_CONTAINER_IMAGE") ||
           env_get(env, "PYXIS_CONTAINER_NAME");
}

bool step_in_container(char *const *env)
{
    return env_get(env, "SLURM_CONTAINER") || launch_uses_pyxis(env);
}

/* Slurm has yet to apply the submitter's limit. A "U" marks one that --propagate asked for, which
 * is refused rather than lowered if it is above the hard limit. */
void step_put_memlock(char *const *env, struct buf *fields)
{
    struct rlimit limit;
    const char *sent = env_get(env, "SLURM_RLIMIT_MEMLOCK");
    if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0)
        return;
    if (text_or(sent, NULL)) {
        rlim_t wanted = strtoull(sent + (*sent == 'U'), NULL, 10);
        if (wanted <= limit.rlim_max)
            limit.rlim_cur = wanted;
        else if (*sent != 'U')
            limit.rlim_cur = limit.rlim_max;
    }
    if (limit.rlim_cur <= INT64_MAX)
        fields_put_number(fields, "memlock", (int64_t)limit.rlim_cur);
}

/* slurmstepd goes to /tmp if it cannot enter the folder that was asked for. Of a heterogeneous
 * job's folders, this node's is then one that cannot be entered. */
static void check_workdir(struct probe *probe)
{
    auto_names struct names asked = {0};
    char here[PATH_MAX];
    auto_free char *fallback = file_real_path("/tmp");
    if (!text_equal(getcwd(here, sizeof here), fallback))
        return;
    const char *lost = NULL;
    int error = 0;
    forwarded_list(probe->env, FORWARDED_WORKDIRS, &asked);
    array_each (folder, &asked) {
        auto_free char *inside = text_format("%s/.", *folder);
        probe_touch(probe, *folder);
        auto_free char *real = file_real_path(*folder);
        if (text_equal(real, here))
            return;
        if (!lost && access(inside, X_OK) < 0)
            lost = *folder, error = errno;
    }
    if (!lost)
        return;
    struct finding *finding =
        findings_add(&probe->findings, CODE_LAUNCH_NO_WORKDIR, SEVERITY_WARN, BLAME_JOB,
                     "the working directory %s %s, so the job runs in /tmp", lost,
                     error == ENOENT    ? "does not exist"
                     : error == ENOTDIR ? "is not a folder"
                                        : "cannot be entered");
    finding_advise(finding, "Relative paths will not lead where you meant. Submit from a folder "
                            "that the nodes share, or name one with --chdir.");
    finding_set_subject(finding, lost);
    finding_set_text(finding, "path", lost);
}

/* --bcast leaves a folder in argv[0], to which Slurm adds a name that differs on each node. */
static bool check_broadcast(struct probe *probe)
{
    const struct launch_step *step = &probe->request->step;
    const char *folder = probe->request->argv[0];
    const char *node =
        probe->request->after_failure
            ? text_or(step->node, text_or(env_get(probe->env, "SLURMD_NODENAME"), ""))
            : step->node;
    int64_t job = step->job, id = step->id;
    if (*folder != '/' || folder[strlen(folder) - 1] != '/' || !node)
        return false;
    if (!job) {
        job = env_number(probe->env, "SLURM_JOB_ID", job);
        id = env_number(probe->env, "SLURM_STEP_ID", id);
    }
    auto_names struct names sent = {0};
    auto_free char *path =
        text_format("%sslurm_bcast_%" PRId64 ".%" PRId64 "_%s", folder, job, id, node);
    forwarded_list(probe->env, FORWARDED_PROGRAM, &sent);
    if (sent.count && text_equal(sent.at[0], folder))
        return false; /* the user really named a folder */
    probe->program = text_copy(sent.count ? sent.at[0] : "the broadcast program");
    probe_touch(probe, folder);
    if (access(path, F_OK) == 0)
        program_check(probe, &(struct target){.name = probe->program, .path = path});
    else
        probe->unsure = true; /* another release of Slurm may name the copy otherwise */
    return true;
}

void step_check(struct probe *probe)
{
    const struct launch_step *step = &probe->request->step;
    probe->rank_count = step->task_count;
    if (step->node && !probe->request->after_failure && !probe->request->in_container)
        check_workdir(probe);
    if (!step->node && !step->task_count &&
        (!probe->request->after_failure || probe->request->in_container))
        command_check(probe, probe->request->argv, LOOKUP_SHELL);
    else if (!multiprog_check(probe) && !check_broadcast(probe))
        command_check(probe, probe->request->argv, LOOKUP_SLURM);
}
