/* GET /v1/key: the hash of the hub's TLS key, signed by auth/slurm if the caller offers a valid
 * credential of that kind, and otherwise by munge. */
#include "hub/api/routes.h"
#include "hub/http/request.h"
#include "hub/http/server.h"

static void send_text(struct request *request, const char *text)
{
    request_send(request, "text/plain", text, strlen(text));
}

static void on_key_signed(struct credential_result *result, void *context)
{
    struct request *request = context;
    const char *refusal = request->why_not_slurm;
    if (result->error) {
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "%s%s%s", result->why,
                       refusal ? "; " : "", text_or(refusal, ""));
        return;
    }
    auto_free char *reply =
        text_format("%s%s%s", result->text, refusal ? "\n" : "", text_or(refusal, ""));
    send_text(request, reply);
}

/* munged decodes a credential only once on each machine, so every caller needs its own. */
static void sign_with_munge(struct request *request)
{
    auto_free char *claim = auth_key_claim(&http_certificate()->pin);
    request_run_credential_task(request, MUNGE_ENCODE, claim, on_key_signed);
}

static void on_hello_decoded(struct credential_result *result, void *context)
{
    struct request *request = context;
    if (result->error) {
        request->why_not_slurm = xstrdup(result->why);
        sign_with_munge(request);
        return;
    }
    auto_free char *reply = auth_sealed_key(result->secret, &http_certificate()->pin);
    send_text(request, reply);
}

void serve_key(struct request *request)
{
    const char *hello = text_after(request->authorization, AUTH_SLURM_SCHEME);
    if (hello)
        request_run_credential_task(request, SLURM_DECODE, hello, on_hello_decoded);
    else
        sign_with_munge(request);
}
