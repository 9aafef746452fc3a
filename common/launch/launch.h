/* The launch check: whether a command would start on this node. This folder needs libc alone.
 *
 * The check runs with the caller's rights, in the caller's working directory: call it as the user,
 * or with `become_user`. It runs the program's loader, and never the program.
 */
#pragma once

#include "ipc/message.h"

/* This node's share of a step. */
struct launch_step {
    int64_t node_count, task_count; /* of the whole step; 0 or 1 for a batch script */
    const char *node;               /* Slurm's name for this node */
    int64_t job, id;                /* as SPANK has them; with job 0 the environment's are used */
    int64_t rank_offset;            /* the tasks of earlier components of a heterogeneous step */
};

/* The command to check, and how. */
struct launch_request {
    char *const *argv;
    char *const *env;
    /* The command is about to be run, or has been, so its loader may be, wherever that lies.
     * Otherwise only a loader among the system's own libraries is asked. */
    bool about_to_run;
    /* The command has failed. Shell scripts are then read for the commands that they start. */
    bool after_failure;
    /* With `after_failure`: its exit code, if known. Unless that is 126 or 127, only faults inside
     * containers are reported. */
    int exit_code;
    /* With `after_failure`: the path of CONTAINER_CHECKER. This allows a container's runtime to be
     * run, which is code of the user's. */
    const char *checker;
    /* The caller sees a container's files. */
    bool in_container;
    /* Ask the loader only if the libraries cannot all be resolved without it. That is far cheaper,
     * but misses damage deep inside a file. */
    bool quick;
    /* Set when Slurm starts the command; zero when a shell would. `after_failure` implies Slurm,
     * unless `in_container` is set. */
    struct launch_step step;
    /* If set, the child calls this first, to become the user. False ends it without a result. */
    bool (*become_user)(const void *context);
    const void *context;
    /* If set, the child's working directory. */
    const char *folder;
    /* If set, what launch_file_identity gave for the command's file when it was started. There is
     * no result if the file has changed since. */
    uint64_t program;
    /* If set, the wall time at which the command was started. A library that has changed since may
     * not be the one that it loaded, and gets no `build`. */
    int64_t started;
};

/* Runs the check in a child, which is killed at `deadline` and has no result if it runs out of
 * memory. Appends the fields of a MESSAGE_LAUNCH:
 *
 *   findings     A `fail` may carry the evidence "certainty":
 *                  absent     it holds unless the environment is changed after the check
 *                  "guess"    it lies behind a script, so only status 126 or 127 confirms it
 *                  "certain"  it holds even if the tasks succeed
 *                  "confirmed"  it lies in a container, and matches `exit_code`
 *   clean        1 if the program and all its libraries were examined, and it should start
 *   path         the file of the user's program
 *   libraries    how many it loads
 *   program      the user's program, as written, if that is not argv[0]
 *   indirect     1 if a wrapper or a launcher starts it, so that a task's status is theirs
 *   build        "ID NAME" for each program and then each library, in steps on several nodes. ID is
 *                8 hex digits that differ between builds; NAME is the same on every node
 *   mpi          "Open MPI", "MPICH" or "MPI", if it calls MPI_Init or mpirun starts it
 *   fabric       1 if `mpi` is set, or it loads a library that drives a fabric
 *   proxy        1 if the command is the proxy that mpirun starts on each node
 *   in_container      1 if a container's files were checked
 *   ran_commands      1 if a script has run other programs before the one that is blamed
 *   starts_container  1 if a check with `checker` would start one
 *   own_loader   1 if a check with `about_to_run` would ask a loader that is not the system's
 *   local_ranks  with `proxy`: how many ranks will start here, or 1 for "some"; absent if unknown
 *   memlock      the limit on locked memory that the ranks will get, in bytes; absent if unlimited
 *
 * The plugin adds, of the task that made the check:
 *
 *   paths        launch_paths_digest of its environment, masked with MAX_NUMBER
 *   rank, node_index   counted across the components of a heterogeneous step
 *   deferred     1 if it has left the check for later; a MESSAGE_CHECKED may bring the result
 */
void launch_check(const struct launch_request *request, int64_t deadline, struct buf *fields);

/* A digest, never 0, that changes if the file is created, removed, replaced or altered. With ""
 * as `path` the file is `dir` itself, and no file server is asked. */
uint64_t launch_file_identity(int dir, const char *path);

/* Whether a shell or a loader exits with this when it cannot start a command. */
static inline bool launch_could_not_run(int exit_code)
{
    return exit_code == 126 || exit_code == 127;
}

/* Whether the environment of srun or sbatch, or a job's in slurm_spank_init, has one of pyxis's
 * options for a container. */
bool launch_has_pyxis_option(char *const *env);

/* Whether pyxis will run the step in a container. */
bool launch_uses_pyxis(char *const *env);

/* Whether this command is the proxy of an mpirun that starts its own node's ranks by itself. */
bool launch_proxy_spares_own_node(const char *command);

/* Equal for two environments in which programs and libraries are looked for in the same places. */
uint64_t launch_paths_digest(char *const *env);

/* The value of a variable in an environment, or NULL. */
const char *env_get(char *const *env, const char *name);

/* The same as a number, or `otherwise` if it is unset or not one. */
int64_t env_number(char *const *env, const char *name, int64_t otherwise);
