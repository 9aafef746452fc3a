#include "client/key_proof.h"

#include "base/user.h"

void key_proof_start(struct key_proof *proof, const struct credential_result *hello)
{
    proof->offered_slurm = !hello->error;
    memcpy(proof->secret, hello->secret, sizeof proof->secret);
    text_set(proof->why_not_slurm, hello->why);
}

/* Completes an error of munge's. The client cannot tell which of the two the cluster relies on. */
static void add_why_not_slurm(const struct key_proof *proof, struct buf *error)
{
    if (*proof->why_not_slurm)
        buf_printf(error, "; %s", proof->why_not_slurm);
}

void key_proof_explain_refusal(const struct key_proof *proof, const struct config *config,
                               long status, const char *reason, struct buf *error)
{
    char shown[512];
    text_set(shown, reason);
    buf_printf(error, "the hub at %s does not give its key: ", config->hub);
    if (status == 401)
        buf_puts(error, "it is too old to encrypt, and must be upgraded");
    else
        buf_printf(error, "status %ld%s%s", status, *shown ? ", " : "", shown);
    if (text_after(shown, MUNGE_ERROR_PREFIX))
        add_why_not_slurm(proof, error);
}

bool key_proof_accept_slurm(struct key_proof *proof, struct buf *reply, struct pin *pin)
{
    if (!proof->offered_slurm)
        return false;
    if (auth_parse_sealed_key(proof->secret, buf_text(reply), pin))
        return true;
    char *refusal = strstr(buf_text(reply), "\n" SLURM_ERROR_PREFIX);
    if (refusal) {
        text_set(proof->why_not_slurm, refusal + 1);
        *refusal = '\0';
    }
    return false;
}

int key_proof_accept_munge(const struct key_proof *proof, const struct config *config,
                           const struct credential_result *decoded, struct pin *pin,
                           struct buf *error)
{
    if (decoded->error == -EAGAIN) {
        buf_puts(error, decoded->why);
        add_why_not_slurm(proof, error);
        return -EAGAIN;
    }
    bool from_hub =
        !decoded->error && (!decoded->uid || user_in_list(config->hub_user, decoded->uid));
    if (from_hub && auth_parse_key_claim(decoded->text, pin))
        return 0;
    buf_printf(error, "the reply from %s is not to be trusted: ", config->hub);
    if (decoded->error)
        buf_puts(error, decoded->why);
    else if (!from_hub)
        buf_printf(error, "it comes from uid %u, who is not hub_user", decoded->uid);
    else
        buf_puts(error, "its credential names no key");
    if (decoded->error)
        add_why_not_slurm(proof, error);
    return -EPERM;
}
