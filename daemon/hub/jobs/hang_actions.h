/* Acts on a round's verdict on one world: stores it, has it shown, and ends the run if asked to. */
#pragma once

#include "hub/jobs/world_verdicts.h"

/* What else the round has found. */
struct hang_round {
    const struct world_verdicts *worlds;
    const struct names *silent; /* nodes */
    bool all_answered;          /* with snapshots that the hub can read */
};

/* What was done. A cancel is announced in one round, and sent in each later one. */
struct hang_actions {
    bool has_verdict; /* other than hang.recovered */
    enum { CANCEL_NONE, CANCEL_ANNOUNCED, CANCEL_SENT } cancel;
};

/* Whether the world's stored hang is to stay as it is, since another world's verdict covers it. */
bool hang_actions_is_superseded(const struct world_verdict *world);

/* Acts on a world of this step. With `proven`, two rounds have agreed on its proof. */
struct hang_actions hang_actions_take(const struct hang_round *round,
                                      const struct world_verdict *world, const struct step *step,
                                      bool proven);
