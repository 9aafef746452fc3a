/* Checks that users can be identified on this machine, by auth/slurm or by munge. */
#include "base/text.h"
#include "cli/doctor/checks.h"
#include "client/credential.h"
#include "client/sack.h"

#define TEST_CLAIM "rollcall doctor"

static struct credential_result try_munge(const char *socket)
{
    struct credential_result result = credential_call(socket, MUNGE_ENCODE, TEST_CLAIM);
    auto_free char *credential = result.text;
    if (credential) {
        result = credential_call(socket, MUNGE_DECODE, credential);
        text_replace(&result.text, NULL);
    }
    return result;
}

static bool slurm_conf_has_auth_slurm(void)
{
    auto_free char *type = slurm_conf_value("AuthType");
    return type && strstr(type, "auth/slurm");
}

/* Root can sign with the key alone, but users need the socket, so that is what is tried. */
void examine_credentials(struct doctor *doctor)
{
    auto_buf struct buf token = {0};
    bool has_socket = sack_create_token(TEST_CLAIM, &token) == 0;
    struct credential_result munge = try_munge(doctor->config.munge_socket);
    struct credential_result slurm = credential_call(NULL, SLURM_ENCODE, TEST_CLAIM);
    auto_free char *slurm_credential = slurm.text;
    bool configured = slurm_conf_has_auth_slurm();
    doctor->uses_auth_slurm = has_socket || configured;
    doctor->can_sign = !munge.error || (doctor->uses_auth_slurm && slurm_credential);
    if (has_socket) {
        buf_puts(&doctor->detail, munge.error ? "not needed: auth/slurm signs"
                                              : "auth/slurm signs, and so does munged");
    } else if (configured) {
        finding_advise(
            findings_add(&doctor->findings, CODE_DOCTOR_AUTH_SLURM,
                         munge.error ? SEVERITY_FAIL : SEVERITY_WARN, BLAME_SITE,
                         "Slurm uses auth/slurm, but no daemon on %s gives users a token",
                         doctor->host),
            "Start sackd on a login node, slurmd on a compute node, or slurmctld.");
    } else if (!munge.error) {
        buf_puts(&doctor->detail, "munged signs and verifies");
    } else {
        struct finding *finding =
            findings_add(&doctor->findings, CODE_DOCTOR_MUNGE, SEVERITY_FAIL, BLAME_SITE,
                         "nothing can be signed on %s: %s", doctor->host, munge.why);
        finding_advise(finding, "Run: systemctl enable --now munge");
        finding_advise(finding,
                       "If munged has a socket of its own, set munge_socket in rollcall.conf.");
        finding_advise(finding, "If the cluster uses auth/slurm, start sackd or slurmd instead.");
    }
}
