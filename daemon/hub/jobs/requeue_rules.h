/* Decides whether a run of a batch job is requeued. These are pure functions. */
#pragma once

#include "hub/jobs/job_query.h"
#include "ipc/requeue.h"
#include "proto/slurm.h"

/* How long after a crash a sampled check may still find the fault that caused it. */
#define REQUEUE_BLAME_WAIT (10 * SECOND)
/* How long a script's end is delayed for the drain. */
#define REQUEUE_DRAIN_WAIT (20 * SECOND)
/* How long a script that still runs has to start another step after a crash. */
#define REQUEUE_RETRY_WAIT (3 * SECOND)
/* How long after a script's end the reports of its last step may still arrive. */
#define REQUEUE_REPORT_WAIT (2 * SECOND)

/* What a run's steps show. */
struct run_summary {
    enum { SCRIPT_RUNS, SCRIPT_HELD, SCRIPT_OVER } script;
    enum { CAUSE_NONE, CAUSE_CRASH, CAUSE_HANG } cause; /* of those that a node is blamed for */
    bool went_on;       /* the job has carried on, or succeeded, in spite of that */
    bool own_error;     /* a step has failed in a way that no later fault could explain */
    int64_t failed_ago; /* from the latest failure to the script's end */
    /* Of the cause. They point into the query. */
    const struct finding *failure, *fault;
};

/* Whether the faulty nodes take no more jobs. */
enum drain_effect { DRAIN_AWAITED, DRAIN_EFFECTIVE, DRAIN_SIMULATED, DRAIN_DISABLED };

/* All that the decision rests on. */
struct requeue_facts {
    struct run_summary run;
    enum drain_effect drain;
    int64_t held_for, cause_age;        /* since the hub saw the script's end, and the cause */
    int64_t uid, started;               /* of the batch step, on slurmctld's clock */
    int64_t requeues;                   /* by Rollcall, of earlier runs */
    const struct slurm_job_record *job; /* NULL until Slurm is asked; uid is -1 for no such job */
};

/* The decision. */
enum requeue_verdict {
    REQUEUE_IDLE, /* nothing to do until another report comes */
    REQUEUE_WAIT,
    REQUEUE_ASK_SLURM,
    REQUEUE_NOW,
    /* The rest are refusals. The first two need no explanation. */
    REQUEUE_NO_CAUSE,
    REQUEUE_NOT_RUNNING,
    REQUEUE_WENT_ON,
    REQUEUE_NOT_DRAINED,
    REQUEUE_FORBIDDEN,
    REQUEUE_LIMIT,
    REQUEUE_DRY_RUN,
};

/* Summarizes the judged steps of one run, whose batch step is `script`. */
struct run_summary requeue_summarize(const struct job_query *run, const struct step_report *script);

/* Decides what to do now. */
enum requeue_verdict requeue_decide(const struct requeue_facts *facts);

/* Why the job is not requeued, for its owner; or NULL if nothing is to be said. */
const char *requeue_refusal(enum requeue_verdict verdict);
