/* GET /v1/key: the hash of the hub's TLS key, signed by munge. */
#include "hub/api/routes.h"
#include "hub/http/request.h"
#include "hub/http/server.h"

static void on_key_signed(struct munged_result *result, void *request)
{
    if (result->error)
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "%s", result->why);
    else
        request_send(request, "text/plain", result->text, strlen(result->text));
}

/* munged decodes a credential only once on each machine, so every caller needs its own. */
void serve_key(struct request *request)
{
    auto_free char *claim = auth_key_claim(&http_certificate()->pin);
    request_ask_munged(request, MUNGED_ENCODE, claim, on_key_signed);
}
