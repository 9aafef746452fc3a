/* rollcall.so, the SPANK plugin.
 *
 * A hook that fails in slurmstepd can drain the node, and then the next node, so no hook here can
 * fail: they all return void. No hook waits for the daemon past DAEMON_DEADLINE, except as
 * ipc/requeue.h says for a failed script, and none runs
 * anything of the user's as root. There is no job prolog or epilog hook, since merely exporting
 * one costs another slurmstepd on each node for each job.
 */
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <sys/types.h>

#include <slurm/spank.h>

#include "ipc/requeue.h"
#include "launch/launch.h"
#include "launch/submit_options.h"

enum mode { MODE_OFF, MODE_WARN, MODE_STRICT };

enum on_hang { HANG_REPORT, HANG_CANCEL, HANG_OFF };

/* A job's choices, from its options and its environment. */
struct options {
    enum mode mode;
    enum on_hang hang;
    bool report;
    int64_t check_in;
    enum requeue_choice requeue;
};

/* options.c: registers the options with Slurm. */
void options_register(spank_t spank);

/* On the submit side: validates the variables, and copies them to names that Slurm forwards. */
void options_forward(void);

/* The choices that apply in this environment. */
struct options options_in_force(char *const *env);

/* plugin_file.c: the path of `name` in an install folder, or NULL. The caller frees it. */
char *plugin_file_path(const char *dir, const char *name);

/* srun.c: from local_user_init. Arranges for a failed step to be explained when srun exits. */
void srun_step_starts(spank_t spank, const char *socket_path);

/* Runs `rollcall untold` with these arguments, up to a NULL, and shows the user its answer. */
void show_pending_messages(const char *const *arguments, char *const *env);

/* Starts a thread that takes none of its process's signals. 0 or a negative errno. */
int thread_start(pthread_t *thread, void *(*run)(void *));

/* Joins a thread. False if it still runs after `timeout`. */
bool thread_join(pthread_t thread, int64_t timeout);

/* launch_timeout.c: in srun, starts watching for nodes that do not answer the launch.
 * `step` is its name, and is kept. */
void launch_timeout_start(const char *step, size_t node_count, int64_t check_in);

/* As srun exits. True if it has failed with nodes that never answered, and has reported them. */
bool launch_timeout_finish(bool failed);

/* nested.c: from init_post_opt. If `enabled`, passes to the tasks which steps they run in, and
 * watches for this srun's step being blocked by those. Otherwise removes what an outer srun passed
 * on. */
void nested_begin(bool enabled, const struct submit_options *options);

/* From local_user_init: ends the watch, and withdraws what it has reported. */
void nested_step_created(void);

/* salloc.c: in salloc and sbatch. Arranges for known problems of the allocated nodes to be shown.
 */
void salloc_starts(void);

/* forward.c: in srun, salloc and sbatch, from init_post_opt. Sets the variables of forwarded.h. */
void forward_launch(const struct submit_options *options);

/* Once in each init_post_opt: reads the options of the component that it is called for. */
void forward_read_options(struct submit_options *options);

/* In a batch step's slurmstepd: sets the variables that depend on the script's #SBATCH lines. */
void forward_batch_script(spank_t spank);

/* Sets a variable for the nodes, or removes it if `value` is NULL, empty or too long. Once an
 * allocation has failed, any value may be incomplete, so it only removes. */
void forward_variable(const char *name, const char *value);

/* In local_user_init. Open MPI's mpirun starts the ranks of its own node without Slurm. True, with
 * that node's launch fields, if this srun is such an mpirun's and runs on a node of the job. */
bool forward_check_own_node(spank_t spank, struct buf *fields);

/* stepd.c: in slurmstepd, from init, while the job's environment still has other plugins' options.
 */
void stepd_starts(spank_t spank);

/* From init_post_opt. Starts the daemon client. */
void stepd_step_opens(spank_t spank, const char *socket_path);

/* Reports a task's start. */
void stepd_task_forked(spank_t spank);

/* Reports a task's exit. */
void stepd_task_ended(spank_t spank);

/* Reports the step's end, and stops the daemon client. */
void stepd_step_closes(spank_t spank);

/* NULL if Rollcall leaves this step alone. */
const struct step *stepd_step(void);

/* preload.c: adds the tracker to the step's LD_PRELOAD, or removes it if `step` is NULL. */
void preload_arrange(spank_t spank, const struct step *step, const char *socket_path);

/* task.c: in a task, as the user, just before exec. Runs the launch check. */
void task_starts(spank_t spank);
