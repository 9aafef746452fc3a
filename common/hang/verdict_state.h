/* How the verdict on one world goes on from snapshot to snapshot: a pure function of the last
 * verdict, which is kept as a note of the world's step, and the new one. */
#pragma once

#include "hang/judge.h"

struct verdict_state {
    struct findings note; /* what is kept now: none or one */
    bool changed, tell;
};

/* `last` may be NULL. `verdict` is taken as confirmed. */
void verdict_state_follow(const struct finding *last, const struct world *world,
                          const struct finding *verdict, struct verdict_state *course);

/* Appends a note as it reads once its step has ended, well or not. */
void verdict_state_conclude(const struct finding *note, bool ended_well, struct findings *out);

static inline bool verdict_state_is_note(const struct finding *finding)
{
    return finding_evidence(finding, "world_size");
}
