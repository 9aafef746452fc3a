/* How Slurm lays out its cgroups. No other module knows these names.
 *
 *   v1   CONTROLLER/slurm[_NODE]/uid_U/job_J/step_S[/task_T]
 *   v2   SLICE/[NODE_]slurmstepd.scope/job_J/step_S/{slurm,user/task_T}
 *
 * From Slurm 26.05, version 2 has the job's SLUID in place of job_J. A step's limits are on step_S
 * in version 1, and on step_S/user in version 2. A hybrid host has its controllers in version 1.
 */
#pragma once

#include "base/text.h"

struct names;

/* The job and step that a cgroup belongs to. All is 0 or empty for one that is not Slurm's. */
struct cgroup_owner {
    int64_t job;    /* 0 if the job is named by its SLUID */
    char sluid[15]; /* empty if it is named by its id */
    char step[32];  /* "0", "batch"; empty for the job's own cgroup */
};

/* A step's memory cgroup and its job's. Sizes are 0 where unknown. */
struct cgroup_memory {
    struct cgroup_owner owner;
    int64_t kills;
    bool met_limit;
    int64_t limit, peak; /* of the cgroup that met its limit, or else of the nearest with one */
};

/* What a step has used. Each is -1 if unknown. */
struct usage_sample {
    int64_t cpu;    /* milliseconds of user and system time so far */
    int64_t memory; /* bytes at this moment */
};

/* The owner of the cgroup whose path is the first `length` bytes. */
struct cgroup_owner cgroup_owner_of_path(const char *path, size_t length);

/* The owner of a process, from the text of its /proc/PID/cgroup. */
struct cgroup_owner cgroup_owner_of_list(const char *list);

/* The owner of a process. `proc` is an open /proc. */
struct cgroup_owner cgroup_owner_of_process(int proc, int pid);

/* Whether both name a job, and the same one. */
bool cgroup_same_job(const struct cgroup_owner *a, const struct cgroup_owner *b);

/* Whether both name a step, and the same one. */
bool cgroup_same_step(const struct cgroup_owner *a, const struct cgroup_owner *b);

/* Appends the cgroup.procs files that move a process to a task's cgroups. The texts are those of
 * /proc/PID/cgroup, for the task and for that process. */
void cgroup_join_files(const char *of_task, const char *of_process, struct names *files);

/* Reads a step's memory cgroup, found through its slurmstepd or else at Slurm's default paths.
 * `root` is a folder that holds proc/ and sys/. */
struct cgroup_memory cgroup_read_memory(int root, int stepd, int64_t uid, int64_t job,
                                        const char *step);

/* Reads the use of the step that this slurmstepd runs. Memory is anonymous and shared memory; the
 * cgroup's own peak is not used, since it includes the page cache. */
struct usage_sample cgroup_read_usage(int root, int stepd);
