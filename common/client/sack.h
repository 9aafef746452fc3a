/* Gets a token from the auth/slurm socket ("sack") of slurmd, sackd, slurmctld or slurmdbd. */
#pragma once

#include "base/buf.h"

/* Appends a JWT that names the caller's uid and holds `payload`, and that no Slurm daemon accepts.
 * It blocks for a limited time. -ENOENT if nothing listens. */
int sack_create_token(const char *payload, struct buf *token);
