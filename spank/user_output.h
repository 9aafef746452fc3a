/* slurmstepd's end of delivery/protocol.h: what it prints to the user, and when. Only the daemon
 * client's thread calls these.
 *
 * A failure that the launch check found goes to the daemon once it is confirmed (launch_confirm.h).
 * The daemon either leaves it to the hub or returns it. With no answer by the deadline it is
 * printed here. Each message id is printed once, and acknowledged.
 */
#pragma once

#include "base/hostlist.h"
#include "ipc/requeue.h"

/* A time that never comes. */
#define NEVER INT64_MAX

/* How long a strict step's failure is left to the hub, which waits for the other nodes' reports. */
#define STRICT_GRACE (3 * SECOND)

/* A deferred launch check runs once the step has lasted this long. */
#define CHECK_DELAY (SECOND / 10)

/* Set the members above the blank line, and zero the rest. */
struct user_output {
    const struct step *step;
    void (*send)(enum message_type type, const struct buf *fields);
    void (*release)(bool may_run); /* the first task of a strict step */
    void (*start_check)(void);     /* the deferred one; output_checked takes its result */
    bool has_task_prolog;

    pid_t first_task; /* 0 until it is known */
    bool launched, checked, released, failed;
    bool confirmed_failure, sent_script_end;
    bool deferred;       /* the launch check has no result yet */
    bool check_needed;   /* the daemon has asked for that, so the step's end waits for it */
    int64_t check_at;    /* when it starts; 0 once it has, or never will */
    int64_t checked_at;  /* when it ended, or 0 */
    int64_t check_grace; /* until then the step's end waits for a check that has started */
    bool stderr_closed;  /* or about to close */
    bool connected, indirect, ended;
    int asked;    /* questions sent to the daemon */
    int answered; /* by the daemon that runs now */
    int settled;  /* by any daemon, or by the deadline */
    int64_t deadline, end_at;
    int64_t poll_at, poll_interval, paths; /* while mpirun's agent is polled */
    bool may_hold;                         /* the daemon says that the job can be requeued */
    bool script_failed;                    /* by itself, or one of its sruns has */
    bool mpirun_failed;                    /* the daemon says so of the script's last one */
    bool held;          /* the script's end waits for the hub; see ipc/requeue.h */
    int64_t held_until; /* 0 until that wait begins */
    struct findings unconfirmed, unanswered;
    struct names shown; /* message ids */
};

/* Takes the first task's launch check, and asks the daemon for a verdict. */
void output_launched(struct user_output *output, const struct message *launch, int64_t now);

/* Takes the result of the deferred check, and asks again. */
void output_checked(struct user_output *output, const struct message *result, int64_t now);

/* Starts the deferred check, if it has yet to start. */
void output_hasten_check(struct user_output *output, int64_t now);

/* Takes the status of the first task to fail, and the launch check that was repeated for it. */
void output_task_failed(struct user_output *output, int status, const struct message *checked_again,
                        bool tasks_over, int64_t now);

/* Handles a message from the daemon. */
void output_receive(struct user_output *output, const struct message *message, int64_t now);

/* Notes that the daemon has connected or gone. A new connection is asked everything again. */
void output_set_connected(struct user_output *output, bool connected);

/* Does what is due, and returns when it must be called again. */
int64_t output_tick(struct user_output *output, int64_t now, bool tasks_over);
