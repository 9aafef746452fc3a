/* The auth/slurm credentials that the hub has accepted. Unlike munged, Slurm keeps no such list. */
#pragma once

#include "client/credential.h"

/* The most that are kept of root's, and of all other users'. The oldest are evicted first. */
#define REPLAY_CACHE_ENTRIES 100000

/* Records a verified credential. False if it was recorded before. `now` is on the wall clock. */
bool replay_cache_add(const struct credential_result *decoded, int64_t now);
