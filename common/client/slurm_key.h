/* The cluster's key for auth/slurm, from slurm.jwks or slurm.key. Only root and SlurmUser can read
 * those. They are read for each use, so a new key needs no restart. */
#pragma once

#include "base/buf.h"

/* Start it as {0}. */
struct slurm_key {
    struct buf bytes;
    char *id; /* its "kid"; NULL for slurm.key */
};

/* Loads the key with this id, or the default key for NULL. `now` is on the wall clock. -ENOENT if
 * there is no key file. After any error, `why` has the reason. */
int slurm_key_load(struct slurm_key *key, const char *id, int64_t now, struct buf *why);

/* Erases and frees the key. */
void slurm_key_free(struct slurm_key *key);
