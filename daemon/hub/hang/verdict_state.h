/* How the verdict on one world changes from snapshot to snapshot. It is a pure function of the
 * stored state and the new verdict. */
#pragma once

#include "hub/hang/judge.h"
#include "proto/step_report.h"

/* What the hub stores of one world of a step. Start it as {0}. */
struct verdict_state {
    char *world;             /* its name */
    struct findings verdict; /* none or one */
    int64_t progress;        /* a sum over its ranks when the verdict was made */
    bool cancelled;          /* Rollcall is ending the run */
    bool hit_time_limit;     /* Slurm ended the job for that */
    char *message_id;        /* under which the verdict is shown; NULL if only on request */
};

/* Owns its states. Start it as {0}. */
struct verdict_states {
    struct verdict_state *at;
    size_t count;
};

/* What an update did. */
enum verdict_change {
    VERDICT_KEPT,
    VERDICT_UPDATED, /* store it */
    VERDICT_NEW,     /* store it, and show it under a new message id */
};

/* What an update needs to know of the world's latest snapshot. */
struct world_outline {
    int64_t progress; /* grows with each call that any rank completes, and each rank that starts */
    bool paused;      /* see hang_is_paused */
    bool lacks_nodes; /* some are silent, or their snapshots are unusable */
    bool lacks_ranks; /* some are not in the snapshot, or have exited */
};

/* The outline of a finished world. */
struct world_outline world_outline_of(const struct world *world);

/* Takes a confirmed verdict, or NULL for none. `cancels` if the run is ended for it. */
enum verdict_change verdict_state_update(struct verdict_state *state, struct world_outline world,
                                         const struct finding *verdict, bool cancels);

/* Appends the verdict as it reads once its step has ended, with or without success. */
void verdict_state_conclude(const struct verdict_state *state, bool succeeded,
                            struct findings *out);

/* Appends the verdicts on the step's worlds to its notes, worded for whether it has ended. */
void verdict_states_to_notes(const struct step_reports *reports, const struct verdict_states *hangs,
                             struct findings *notes);

/* The state of this world, or NULL. */
struct verdict_state *verdict_states_find(const struct verdict_states *states, const char *world);

/* Frees what one state holds. */
void verdict_state_free(struct verdict_state *state);

/* Frees the states. */
void verdict_states_free(struct verdict_states *states);
