/* How the verdict on one world goes on from snapshot to snapshot: a pure function of the last
 * verdict, which is kept as a note of the world's step, and the new one. */
#pragma once

#include "hang/judge.h"

struct course {
    struct findings note; /* what is kept now: none or one */
    bool changed, tell;
};

/* `last` may be NULL. `verdict` is taken as confirmed. */
void course_follow(const struct finding *last, const struct world *world,
                   const struct finding *verdict, struct course *course);

/* Appends a note as it reads once its step has ended, well or not. */
void course_conclude(const struct finding *note, bool ended_well, struct findings *out);

static inline bool course_is_note(const struct finding *finding)
{
    return finding_evidence(finding, "world_size");
}
