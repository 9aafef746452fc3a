/* A part is one node's share of one step: what its daemon reports, and the hub stores.
 *
 * Each report holds the whole part, and replaces the one before. Parts are keyed by a run of a
 * job (see the hub's identity.h), world and node. A world is a set of ranks that can talk to each
 * other. Under srun that is the step; it has a name of its own because mpirun spreads one world
 * over two steps, and one step can hold several.
 */
#pragma once

#include "proto/codec.h"

enum launch_state {
    LAUNCH_PENDING,     /* its tasks have not started */
    LAUNCH_UNCONFIRMED, /* the check found a fault, and no task has borne it out */
    LAUNCH_UNCHECKED,   /* a container, or a file that could not be examined */
    LAUNCH_CLEAN,
    LAUNCH_FAILED,
};

struct task {
    int64_t rank, pid;
    char *cpus;
    int64_t status; /* as from waitpid */
    int64_t ended;
};

struct tasks {
    struct task *at;
    size_t count;
};

struct step_report {
    char node[MAX_HOST_NAME + 1]; /* set by the hub */
    struct step step;
    enum launch_state launch;
    int64_t ended;

    /* From the launch check. */
    int64_t libraries;
    int64_t mpi;   /* the program is an MPI one */
    int64_t proxy; /* the task is mpirun's agent, and the ranks are its children */
    int64_t guest; /* it stands for ranks that mpirun started beside the step, and has no tasks */
    struct names builds; /* "ID NAME" */

    /* From the daemon. */
    int64_t memory_available, overcommit; /* as the step opened; -1 if unknown */
    struct findings faults;               /* the node's own, when a task failed */
    int64_t alive_at;                     /* a time at which some task still ran */
    json_object *seats; /* where its ranks were last seen to run (layout.h); NULL before that */
    int64_t surveyed;   /* names the hub's latest request for that, once it is met */
    int64_t holding; /* nonzero while its slurmstepd waits for the hub to speak; names that wait */
    int64_t resumed; /* the step began before this daemon, which has missed some findings */

    struct tasks tasks;

    /* From the tracker. */
    int64_t tracked;
    int64_t unwatched;   /* enum unwatched: why a process that loaded an MPI has no page */
    struct tasks lost;   /* the ranks here of the latest mpirun to lose any, that ended badly */
    int64_t lost_world;  /* a digest of that mpirun's name */
    int64_t lost_among;  /* how many ranks it had */
    int64_t lost_spread; /* it had ranks on other nodes too */

    struct findings findings;
    struct names told; /* the ids of the messages that this node has shown the user */
};

struct step_reports {
    struct step_report *at;
    size_t count;
    bool lent; /* the array is its own, but what the parts hold is not */
};

/* The table of a step report, without its world. */
extern const struct schema step_report_schema;

struct label step_report_world(const struct step_report *report);
void step_report_to_json(const struct step_report *report, json_object *object);
void step_report_from_json(struct step_report *report, json_object *object);
void step_report_free(struct step_report *report);
void step_reports_free(struct step_reports *reports);

/* The step's nodes. Not every part carries the list. */
const char *step_reports_nodelist(const struct step_reports *reports);

void step_report_ranks(const struct step_report *report, struct ranges *ranks);
bool step_report_has_failed_task(const struct step_report *report);

/* Where its ranks were last seen, or else launched. The caller drops it. */
json_object *step_report_placement(const struct step_report *report);

/* When the last of the step's nodes was heard to end it. */
int64_t step_reports_ended(const struct step_reports *reports);

/* Whether a task still runs or is held, so that this node can reach the job's standard error. */
bool step_report_can_speak(const struct step_report *report);

/* The user hears of a code once in this scope: a failure once a step, a warning once a job, and
 * either once an array. */
struct label told_scope(const struct step *step, enum severity severity);
