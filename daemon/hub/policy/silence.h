/* Nodes that stop reporting together get one finding. Silence never drains a node. */
#pragma once

#include "config/config.h"
#include "hub/policy/cluster.h"

/* A longer gap between two ticks means that the hub itself was not listening. */
#define FROZEN_AFTER (3 * SECOND)
/* Anyone who reaches the port can keep a queue slow, so that excuses the nodes only for a while. */
#define LONGEST_BACKLOG (10 * MINUTE)

/* When the hub last ran, and last had no backlog. Start it as {0}. */
struct listening {
    int64_t ticked_at, caught_up_at;
};

/* Call it at each tick, with how long nodes have been kept waiting. True if the hub cannot know
 * which of them are silent, since it was frozen or is behind. */
bool silence_is_excused(struct listening *listening, int64_t backlog, int64_t now);

/* Appends a finding for each module that has fallen silent, or one for a hub that has lost
 * everyone. Sets `silence_explained` on the nodes that those name. */
void silence_assess(struct cluster *cluster, const struct config *config, struct findings *out);
