#include "hub/http/certificate.h"

#include <fcntl.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/sha.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>

#include "base/io.h"
#include "lib/log.h"

#define KEY_FILE "hub.key"
#define VALID_DAYS 3650 /* only browsers look at it */

/* Sets the pin and the fingerprint. False unless the texts hold a certificate and its key. */
static bool inspect(struct certificate *certificate)
{
    BIO *chain_text = BIO_new_mem_buf(buf_text(&certificate->chain), -1);
    BIO *key_text = BIO_new_mem_buf(buf_text(&certificate->key), -1);
    X509 *x509 = chain_text ? PEM_read_bio_X509(chain_text, NULL, NULL, "") : NULL;
    EVP_PKEY *key = key_text ? PEM_read_bio_PrivateKey(key_text, NULL, NULL, "") : NULL;
    unsigned char *public_key = NULL, sum[SHA256_DIGEST_LENGTH];
    int length = x509 && key && X509_check_private_key(x509, key)
                     ? i2d_X509_PUBKEY(X509_get_X509_PUBKEY(x509), &public_key)
                     : 0;
    bool usable = length > 0 && SHA256(public_key, (size_t)length, sum) &&
                  EVP_EncodeBlock((unsigned char *)certificate->pin.text, sum, sizeof sum) &&
                  X509_digest(x509, EVP_sha256(), sum, NULL) &&
                  OPENSSL_buf2hexstr_ex(certificate->fingerprint, sizeof certificate->fingerprint,
                                        NULL, sum, sizeof sum, ':');
    OPENSSL_free(public_key);
    EVP_PKEY_free(key);
    X509_free(x509);
    BIO_free(key_text);
    BIO_free(chain_text);
    return usable;
}

/* Browsers refuse two certificates with the same issuer and serial number, so that is random. */
static bool fill_in_and_sign(X509 *x509, EVP_PKEY *key)
{
    BIGNUM *serial = BN_new();
    X509_NAME *name = X509_get_subject_name(x509);
    bool done = serial && BN_rand(serial, 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
                BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(x509)) &&
                X509_set_version(x509, X509_VERSION_3) &&
                X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                                           (const unsigned char *)"rollcall-hub", -1, -1, 0) &&
                X509_set_issuer_name(x509, name) &&
                X509_time_adj_ex(X509_getm_notBefore(x509), -1, 0, NULL) &&
                X509_time_adj_ex(X509_getm_notAfter(x509), VALID_DAYS, 0, NULL) &&
                X509_set_pubkey(x509, key) && X509_sign(x509, key, EVP_sha256());
    BN_free(serial);
    return done;
}

/* Appends a new key and its self-signed certificate, in PEM. */
static void generate(struct buf *pem)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *x509 = X509_new();
    BIO *out = BIO_new(BIO_s_mem());
    if (key && x509 && out && fill_in_and_sign(x509, key) &&
        PEM_write_bio_PrivateKey(out, key, NULL, NULL, 0, NULL, NULL) &&
        PEM_write_bio_X509(out, x509)) {
        char *bytes = NULL;
        long length = BIO_get_mem_data(out, &bytes);
        buf_add(pem, bytes, (size_t)length);
    }
    BIO_free(out);
    X509_free(x509);
    EVP_PKEY_free(key);
}

/* A file that a crash leaves incomplete is replaced at the next start. */
static int save(const char *path, const struct buf *pem)
{
    unlink(path);
    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : fd_write_all(fd, pem->data, pem->length);
}

/* The hub's own file holds both the key and the certificate. */
static bool inspect_own(struct certificate *certificate)
{
    static const unsigned char purpose[] = "rollcall tickets";
    const struct buf *key = &certificate->key;
    buf_puts(&certificate->chain, buf_text(key));
    return inspect(certificate) && HMAC(EVP_sha256(), key->data, (int)key->length, purpose,
                                        sizeof purpose, certificate->ticket_secret, NULL);
}

/* Clients fetch a new key by themselves, so an unusable or exposed one is just replaced. */
static int open_own(struct certificate *certificate, const char *state_dir)
{
    auto_free char *path = text_format("%s/" KEY_FILE, state_dir);
    struct stat file;
    if (stat(path, &file) == 0) {
        bool private = !(file.st_mode & (S_IRWXG | S_IRWXO)) && file.st_uid == geteuid();
        if (private && file_read(AT_FDCWD, path, MAX_CONFIG_BYTES, &certificate->key) >= 0 &&
            inspect_own(certificate))
            return 0;
        log_warning("%s %s, and is replaced", path,
                    private ? "is damaged" : "can be read by another user");
        certificate_close(certificate);
    }
    generate(&certificate->key);
    if (!inspect_own(certificate)) {
        log_error("cannot make a TLS key");
        return -EIO;
    }
    int error = save(path, &certificate->key);
    if (error)
        log_warning("cannot write %s, so the next start makes another key: %s", path,
                    strerror(-error));
    return 0;
}

static int read_site_file(const char *setting, const char *path, struct buf *text)
{
    int error = file_read(AT_FDCWD, path, MAX_CONFIG_BYTES, text);
    if (error)
        log_error("cannot read %s, %s: %s", setting, path, strerror(-error));
    return error;
}

int certificate_open(struct certificate *certificate, const struct config *config)
{
    int error = open_own(certificate, config->state_dir);
    if (error || !config->tls_cert)
        return error;
    certificate_close(
        certificate); /* other services may share a site's key, so tickets do not use it */
    certificate->from_site = true;
    if (read_site_file("tls_cert", config->tls_cert, &certificate->chain) < 0 ||
        read_site_file("tls_key", text_or(config->tls_key, config->tls_cert), &certificate->key) <
            0)
        return -EIO;
    if (inspect(certificate))
        return 0;
    log_error("tls_cert and tls_key must be a certificate and its key, in PEM, with no "
              "passphrase");
    return -EINVAL;
}

void certificate_close(struct certificate *certificate)
{
    buf_free(&certificate->chain);
    buf_free(&certificate->key);
}
