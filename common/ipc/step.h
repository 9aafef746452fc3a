/* A step as slurmstepd knows it on one node. One table of its fields serves the local socket and
 * the reports to the hub. */
#pragma once

#include "base/text.h"
#include "ipc/message.h"

#define STEP_INTERACTIVE INT64_C(0xfffffffa)
#define STEP_BATCH INT64_C(0xfffffffb)
#define STEP_EXTERN INT64_C(0xfffffffc)

/* The `gpus` of a step that Slurm has given none of the node's GPUs. */
#define STEP_NO_GPUS "none"

/* The most bytes of a job's name that are kept. */
#define MAX_JOB_NAME 255

/* The default time that tasks may take to start. */
#define CHECK_IN (30 * SECOND)

struct step {
    /* From Slurm itself. */
    int64_t job, restart, id, uid;
    int64_t array_job, array_task; /* array_job is 0 outside an array */
    int64_t node_index, node_count, task_count, local_tasks;
    int64_t started;
    int64_t memory; /* granted on this node; 0 if Slurm does not count memory */
    /* From the job's options and environment, so untrusted. */
    int64_t strict, report, hang_cancel, hang_off;
    int64_t requeue;    /* an enum requeue_choice */
    int64_t check_in;   /* how long its tasks may take to start */
    int64_t unheard;    /* the mpirun that started it discards its output */
    int64_t het_job;    /* the first component's job, in a later component; otherwise 0 */
    int64_t het_step;   /* it has several components */
    int64_t multi_prog; /* srun was given --multi-prog */
    int64_t leads;      /* this node reports for all nodes with as many tasks */
    int64_t submitted;  /* when sbatch, salloc or srun created the job; 0 if unknown */
    char *program, *nodelist, *partition;
    char *job_name; /* only on the step's first node, and cut to MAX_JOB_NAME */
    /* Its GPUs here, such as "0,2"; STEP_NO_GPUS; or NULL if unknown. The plugin sends Slurm's
     * numbers, and rollcalld changes them to the driver's indexes. A "?" in front means that it
     * holds only some of them; see job/gpu_fault.h. */
    char *gpus;
    /* Set by the hub, and never sent: distinguishes the runs of a user's jobs that share an id. */
    int64_t generation;
};

/* The name and place of a member of struct step. */
struct step_field {
    const char *name;
    size_t offset;
    bool is_text;
};

/* The members that are sent. */
extern const struct step_field step_fields[];

/* The number of rows in step_fields. */
extern const size_t step_field_count;

/* The address of a numeric member. */
static inline int64_t *step_number(const struct step *step, const struct step_field *field)
{
    return (int64_t *)((char *)step + field->offset);
}

/* The address of a text member. */
static inline char **step_text(const struct step *step, const struct step_field *field)
{
    return (char **)((char *)step + field->offset);
}

/* Appends the step as message fields. */
void step_write(const struct step *step, struct buf *fields);

/* Reads those fields, sanitizing the texts. */
void step_read(struct step *step, const struct message *message);

/* Frees the texts. */
void step_free(struct step *step);

/* Whether srun launched it. The others hold a script, a shell or nothing: not ranks. */
static inline bool step_has_ranks(const struct step *step)
{
    return step->id < STEP_INTERACTIVE;
}

/* The id that its owner knows the job by. */
static inline int64_t step_job(const struct step *step)
{
    return step->het_job ? step->het_job : step->job;
}

/* Whether the step can belong to this user's job of this submit time, which is 0 if unknown. */
static inline bool step_matches_submission(const struct step *step, int64_t uid, int64_t submitted)
{
    return step->uid == uid && (!step->submitted || !submitted || step->submitted == submitted);
}

/* "0", "batch", "extern" or "interactive". */
struct label step_id_name(int64_t id);

/* The reverse of step_id_name. -EINVAL if the name is neither. */
int step_id_parse(const char *name, int64_t *id);
