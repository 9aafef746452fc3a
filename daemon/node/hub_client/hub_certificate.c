#include "node/hub_client/hub_certificate.h"

#include <gnutls/abstract.h>
#include <gnutls/crypto.h>

#include "base/alloc.h"
#include "node/hub_client/hub_address.h"

static gnutls_certificate_credentials_t new_credentials(void)
{
    gnutls_certificate_credentials_t credentials = NULL;
    return xalloc(gnutls_certificate_allocate_credentials(&credentials) ? NULL : credentials);
}

gnutls_certificate_credentials_t hub_certificate_credentials(void)
{
    static gnutls_certificate_credentials_t credentials;
    credentials = credentials ? credentials : new_credentials();
    return credentials;
}

static int read_pin(gnutls_session_t session, struct pin *pin)
{
    unsigned count = 0;
    const gnutls_datum_t *chain = gnutls_certificate_get_peers(session, &count);
    unsigned char sum[32];
    gnutls_datum_t der = {0}, text = {0};
    gnutls_pubkey_t key;
    int error = chain && count ? gnutls_pubkey_init(&key) : GNUTLS_E_NO_CERTIFICATE_FOUND;
    if (error)
        return error;
    error = gnutls_pubkey_import_x509_raw(key, chain, GNUTLS_X509_FMT_DER, 0);
    error = error ? error : gnutls_pubkey_export2(key, GNUTLS_X509_FMT_DER, &der);
    error = error ? error : gnutls_hash_fast(GNUTLS_DIG_SHA256, der.data, der.size, sum);
    error = error ? error : gnutls_base64_encode2(&(gnutls_datum_t){sum, sizeof sum}, &text);
    if (!error)
        *pin = (struct pin){0}, memcpy(pin->text, text.data, AUTH_PIN_LENGTH);
    gnutls_free(text.data);
    gnutls_free(der.data);
    gnutls_pubkey_deinit(key);
    return error;
}

/* The issuers are read each time: they may have been renewed, and the system's take megabytes. */
static int verify_issuer(gnutls_session_t session, const struct config *config)
{
    auto_free char *host = hub_host(config);
    gnutls_typed_vdata_st wanted[] = {
        {GNUTLS_DT_DNS_HOSTNAME, (unsigned char *)host},
        {GNUTLS_DT_KEY_PURPOSE_OID, (unsigned char *)GNUTLS_KP_TLS_WWW_SERVER}};
    gnutls_certificate_credentials_t issuers = new_credentials();
    unsigned faults = 0;
    int result = config->tls_ca ? gnutls_certificate_set_x509_trust_file(issuers, config->tls_ca,
                                                                         GNUTLS_X509_FMT_PEM)
                                : gnutls_certificate_set_x509_system_trust(issuers);
    if (result >= 0)
        result = gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, issuers);
    if (result >= 0)
        result = gnutls_certificate_verify_peers(session, wanted, COUNT(wanted), &faults);
    gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, hub_certificate_credentials());
    gnutls_certificate_free_credentials(issuers);
    return result < 0 ? result : faults ? GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR : 0;
}

bool hub_certificate_check(gnutls_session_t session, const struct config *config, struct pin *pin,
                           struct buf *error)
{
    int result = read_pin(session, pin);
    if (!result && config->tls_cert)
        result = verify_issuer(session, config);
    if (result)
        buf_printf(error,
                   "the certificate of the hub at %s cannot be verified: %s It must name that "
                   "host, and tls_ca its issuer",
                   config->hub, gnutls_strerror(result));
    return !result;
}
