/* How a client learns the hub's TLS key. It offers an auth/slurm credential if it can make one. If
 * the hub accepts that, both use auth/slurm; otherwise the key comes in a munge credential. */
#pragma once

#include "client/credential.h"
#include "config/config.h"

/* One request for the key: the offered credential's secret, or why auth/slurm is not used. */
struct key_proof {
    bool offered_slurm;
    unsigned char secret[AUTH_KEY_BYTES];
    char why_not_slurm[256];
};

/* Starts one. `hello` is the result of SLURM_ENCODE for AUTH_HELLO_CLAIM, and may be an error. */
void key_proof_start(struct key_proof *proof, const struct credential_result *hello);

/* Describes the hub's refusal to give its key. `reason` may be NULL. */
void key_proof_explain_refusal(const struct key_proof *proof, const struct config *config,
                               long status, const char *reason, struct buf *error);

/* Sets `pin` if the hub's reply proves its key by auth/slurm. If not, `reply` is left as the munge
 * credential to decode. */
bool key_proof_accept_slurm(struct key_proof *proof, struct buf *reply, struct pin *pin);

/* Sets `pin` if the decoded credential names a key, and root or hub_user made it. */
int key_proof_accept_munge(const struct key_proof *proof, const struct config *config,
                           const struct credential_result *decoded, struct pin *pin,
                           struct buf *error);
