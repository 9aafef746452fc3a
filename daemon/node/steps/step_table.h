/* The job steps that run on this node, and their reports to the hub. */
#pragma once

#include <sys/queue.h>

#include "delivery/receiver.h"
#include "procfs/pidns.h"

struct bufferevent;

/* When usage_poll.c next samples a step and sends its report, on the steady clock. */
struct usage_schedule {
    int64_t sample_at, report_at;
};

/* A step, for as long as its slurmstepd is connected. */
struct live_step {
    LIST_ENTRY(live_step) link;
    struct step_report report;
    struct bufferevent *connection;   /* to its slurmstepd; borrowed */
    int64_t stepd;                    /* the pid of its slurmstepd */
    int pid_depth;                    /* of its slurmstepd's PID namespace; see procfs/pidns.h */
    struct pidns_children children;   /* of its slurmstepd, if that is not 0 */
    bool unreported;                  /* the report has changed since it was last spooled */
    bool failure_sent;                /* the report that was last spooled has a failed launch */
    bool tracker_in_container;        /* a tracker has been loaded in one of its containers */
    struct receiver receiver;         /* of messages for its user */
    struct findings unannounced;      /* found as a task ended, and not yet in the report */
    struct findings findings_at_open; /* the node's faults as the step began */
    struct usage_schedule usage_schedule;
    bool job_has_steps;    /* of a script: srun has started a step of its job on this node */
    int64_t retried_world; /* of a script with MPIRUN_RETRIED: that of the latest MPI run */

    /* Each of these is private to one module, which makes and frees it. */
    struct step_launch *launch;
    struct step_placement *placement;
    struct step_rendezvous *rendezvous;
    struct stall_limiter *stalls;
    struct step_discovery *discovery;
    struct step_waits *waits;
    struct step_causes *causes;
};

/* The steps, newest first. sockets/step_events.c adds and removes them. */
extern LIST_HEAD(live_steps, live_step) live_steps;

/* Loops over the steps. */
#define steps_each(step)                                                                           \
    for (struct live_step * (step) = LIST_FIRST(&live_steps); (step);                              \
         (step) = LIST_NEXT(step, link))

/* Whether any step is here. */
bool steps_running(void);

/* The step that a command of the hub's names, or NULL. */
struct live_step *steps_find(const struct step_address *address);

/* The step whose slurmstepd is an ancestor of this process, or whose cgroup it is in, or NULL. */
struct live_step *steps_find_by_process(int pid);

/* Spools the reports that have changed. */
void steps_send_reports(void);

/* Spools one step's report. */
void step_send_report(struct live_step *step);

/* Whether the report has something that the hub must learn at once. */
bool step_is_urgent(const struct live_step *step);

/* Marks the report as changed, and schedules a flush: at once if it is urgent. */
void step_changed(struct live_step *step);

/* Whether the step's tasks are the job's ranks, and not a script or mpirun's agents. */
bool step_tasks_are_ranks(const struct live_step *step);

/* Sends a message on a connection of the local socket. It is dropped if the peer is not reading. */
void connection_send(struct bufferevent *connection, enum message_type type,
                     const struct buf *fields);
