/* Credentials for clusters that use auth/slurm. docs/api.md has their format.
 *
 * A Slurm token is a JWT, signed with the cluster's key. Its signature is never sent. Only the
 * token's owner and the holders of the key can know it, so it serves as a secret that they share,
 * and each side proves that it knows it. These calls block: use them through client/credential.h.
 */
#pragma once

#include "client/credential.h"

/* How far a credential's time may be from the hub's clock, either way. */
#define SLURM_CREDENTIAL_LIFETIME (5 * MINUTE)

/* Makes a credential for this process's uid. It uses the key if it can read that, so that a node
 * still reports while slurmd is down, and otherwise Slurm's socket. `now` is on the wall clock. */
struct credential_result slurm_credential_encode(const char *claim, int64_t now);

/* Verifies a credential with the key. It does not detect a replay. */
struct credential_result slurm_credential_decode(const char *credential, int64_t now);
