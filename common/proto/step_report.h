/* One node's report of one step, which the hub stores. Its name on the wire and in SQL is "part".
 *
 * Each report is complete, and replaces the one before. Reports are keyed by a run of a job (see
 * hub/db/identity.h), world and node. A world is a set of ranks that can communicate. Under srun
 * that is the step; mpirun spreads one world over two steps, and one step can hold several.
 */
#pragma once

#include "proto/codec.h"
#include "proto/slow_cause.h"
#include "proto/timing.h"

/* The result of the launch check on one node. */
enum launch_state {
    LAUNCH_PENDING,     /* its tasks have not started */
    LAUNCH_UNCONFIRMED, /* the check found a fault, and no task has confirmed it by failing */
    LAUNCH_UNCHECKED,   /* a container, or a file that could not be examined */
    LAUNCH_CLEAN,
    LAUNCH_FAILED,
};

/* Whether an exception was caused by another rank. The numbers are part of the format. */
enum peer_error { PEER_NONE, PEER_LOST, PEER_TIMEOUT };

/* The uncaught exception of a Python process. `time` is 0 if there was none. */
struct python_exception {
    int64_t time;
    char *type, *message;
    char *file; /* of the innermost frame in the user's own code */
    int64_t line;
    enum peer_error peer_error;
};

/* One task on the node. Its pid is not sent. */
struct task {
    int64_t rank, pid;
    char *cpus;
    int64_t status; /* as from waitpid */
    int64_t ended;
    bool status_unknown; /* of a rank that was reaped before the daemon could look; `status` is 0 */
    struct python_exception exception;
    int64_t rank_offset; /* its PyTorch process's RANK, less `rank` */
};

/* A list of tasks. */
struct tasks {
    struct task *at;
    size_t count;
};

/* How a torchrun has ended. The numbers are part of the format. */
enum torchrun_outcome {
    TORCHRUN_NOT_FAILED, /* it runs, and may yet restart its ranks; or it has succeeded */
    TORCHRUN_FAILED,
    TORCHRUN_SIGNALLED,
};

/* The latest attempt of a torchrun on the node. */
struct torchrun {
    enum torchrun_outcome outcome;
    int agent;                /* identifies it on its node; not sent */
    int64_t size;             /* of its world */
    struct tasks ranks;       /* those that have raised or exited; the latter in order of exit */
    struct findings findings; /* on these ranks; they count only if a torchrun fails */
};

/* A wait in PyTorch's rendezvous, as a step's first node sees it. `since` is 0 if there is none. */
struct peer_wait {
    int64_t since;
    bool overdue;         /* it has lasted for the step's check-in time */
    bool by_torchrun;     /* torchrun waits for nodes; otherwise a rank waits for ranks */
    bool serves_store;    /* the peers are to connect to this process */
    bool has_launcher;    /* srun, ssh or the like runs in the step, and may start them */
    int64_t expected;     /* its least number of nodes, or its WORLD_SIZE; 0 if unknown */
    int64_t processes;    /* the step's torchruns here, or its processes that may be ranks */
    int64_t remote_hosts; /* the other hosts that it is connected to */
    char *place;          /* "train.py:12", or NULL */
};

/* A step's use of its GPUs on one node; see binding/gpu_use.h. The sets hold the indexes that the
 * vendor's tool shows. All zero until the GPUs have been read. */
struct gpu_use {
    int64_t allocated;
    int64_t wanted;        /* of those, how many whole GPUs it is known to have asked for */
    struct ranges devices; /* the allocated ones; empty if it is not certain which they are */
    struct ranges used;    /* at any time */
    int64_t peak_memory;   /* the most that its processes have had on one GPU, in bytes */
    bool settled;          /* it has had time to reach all its GPUs */
    bool exempt;           /* it is a shell, or was not watched throughout */
};

/* A step's use of one node's CPUs and memory. All but `cores` is 0 until it has been measured. */
struct step_usage {
    int64_t cores;       /* allocated; 0 if unknown */
    int64_t elapsed;     /* from the step's start to the latest sample */
    int64_t cpu;         /* user and system time until then */
    int64_t peak_memory; /* the highest sample, in bytes */
};

/* All that one node knows of one step. */
struct step_report {
    char node[MAX_HOST_NAME + 1]; /* set by the hub */
    struct step step;
    enum launch_state launch;
    int64_t ended;

    /* From the launch check. */
    int64_t libraries;
    int64_t mpi;      /* the program is an MPI one */
    int64_t proxy;    /* the task is mpirun's agent, and the ranks are its children */
    int64_t external; /* it is for ranks that mpirun started outside the step, and has no tasks */
    struct names builds; /* "ID NAME" */

    /* From the daemon. */
    int64_t memory_available, overcommit; /* as the step opened; -1 if unknown */
    struct findings faults;               /* the node's own, when a task failed */
    int64_t alive_at;                     /* a time at which some task still ran */
    json_object *placement; /* where its ranks last ran (binding/layout.h); NULL until surveyed */
    int64_t surveyed;       /* the `request` of the latest COMMAND_SURVEY that is done */
    int64_t holding;     /* while its slurmstepd waits for the hub's message, an id of that wait */
    int64_t script_held; /* the batch script has exited, and waits for a decision on requeueing */
    int64_t mpirun;      /* of a script that may be requeued: enum mpirun_state */
    int64_t resumed;     /* the step began before this daemon, which has missed some findings */

    struct tasks tasks;
    struct step_usage usage;
    struct gpu_use gpus;
    struct torchrun torchrun;
    struct peer_wait peer_wait;

    /* From the tracker. */
    int64_t tracked;
    int64_t unwatched;   /* enum unwatched: why a process that loaded an MPI has no page */
    struct tasks lost;   /* the ranks here of the latest mpirun to lose any, that ended badly */
    int64_t lost_world;  /* a digest of that mpirun's name */
    int64_t lost_among;  /* how many ranks it had */
    int64_t lost_spread; /* it had ranks on other nodes too */
    struct step_timing timing;
    struct slow_causes slow_causes;

    struct findings findings;
    struct names shown; /* the ids of the messages that this node has shown the user */
};

/* The reports of one step's nodes. */
struct step_reports {
    struct step_report *at;
    size_t count;
    bool borrowed; /* it owns neither the array nor the reports */
};

/* The table of a step report, without its world. */
extern const struct schema step_report_schema;

/* The table of a Python exception. */
extern const struct schema python_exception_schema;

/* The table of a step's use of GPUs. */
extern const struct schema gpu_use_schema;

/* The table of a task. */
extern const struct schema task_schema;

/* The table of a torchrun's attempt. */
extern const struct schema torchrun_schema;

/* The table of a wait for peers. */
extern const struct schema peer_wait_schema;

/* Where the exception was raised, such as "train.py:31". */
struct label python_exception_place(const struct python_exception *exception);

/* Whether a rank of the attempt has raised an exception, or is not known to have ended well. */
bool torchrun_has_failed_rank(const struct torchrun *torchrun);

/* The name of the step's own world. */
struct label step_report_world(const struct step_report *report);

/* Fills a zeroed report from an object, as far as that is valid. */
void step_report_from_json(struct step_report *report, json_object *object);

/* Frees a report, and zeroes it. */
void step_report_free(struct step_report *report);

/* Frees a list of reports, and empties it. */
void step_reports_free(struct step_reports *reports);

/* The step's nodes. Not every report has the list. */
const char *step_reports_nodelist(const struct step_reports *reports);

/* Adds the ranks of its tasks. */
void step_report_ranks(const struct step_report *report, struct ranges *ranks);

/* Whether a task has ended with a nonzero status. */
bool step_report_has_failed_task(const struct step_report *report);

/* Where its ranks were last seen, or else launched. The caller drops it. */
json_object *step_report_placement(const struct step_report *report);

/* The latest end that any node has reported, or 0. */
int64_t step_reports_ended(const struct step_reports *reports);

/* Whether a task still runs or is held, so that this node can reach the job's standard error. */
bool step_report_can_show(const struct step_report *report);

/* A code is shown once in this scope: a failure once a step, a warning once a job, and
 * either once an array. */
struct label message_scope(const struct step *step, enum severity severity);
