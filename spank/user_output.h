/* What one slurmstepd says to the user, and when. Only the relay's thread calls these.
 *
 * A suspicion of the launch check is spoken once it holds (doubt.h). The daemon then either passes
 * it to the hub, which says it once for all nodes, or hands it back; with no answer by the deadline
 * it is said here. Each code is said once.
 */
#pragma once

#include "base/hostlist.h"
#include "ipc/step.h"

#define NEVER INT64_MAX

/* How long a strict step's failure is left to the hub, which waits to hear from the other nodes. */
#define STRICT_GRACE (3 * SECOND)

/* Set the first four and zero the rest. */
struct voice {
    const struct step *step;
    void (*send)(enum message_type type, const struct buf *fields);
    void (*release)(bool may_run); /* the first task of a strict step */
    bool has_task_prolog;

    pid_t first_task; /* 0 until it is known */
    bool launched, checked, released, failed;
    bool doomed; /* a suspicion has held */
    bool hushed; /* the job's standard error is about to close */
    bool connected, indirect, ended;
    int asked, answered, settled;
    int64_t deadline, end_at;
    int64_t look_at, look_interval, paths; /* while mpirun's agent is watched */
    struct findings suspicions, unanswered;
    struct names told;
};

void voice_launched(struct voice *voice, const struct message *launch, int64_t now);
void voice_task_failed(struct voice *voice, int status, const struct message *checked_again,
                       bool tasks_over, int64_t now);
void voice_hear(struct voice *voice, const struct message *message, int64_t now);
void voice_found_daemon(struct voice *voice);
void voice_lost_daemon(struct voice *voice);

/* Does what is due, and returns when it must be called again. */
int64_t voice_tick(struct voice *voice, int64_t now, bool tasks_over);
