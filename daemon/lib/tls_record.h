/* TLS 1.3's protection of application data (RFC 8446, sections 5.2 and 5.3), with the keys of a
 * finished GnuTLS handshake and GnuTLS's ciphers.
 *
 * A GnuTLS session takes 10 kB, and these keys take 120 bytes, so the hub frees each link's session
 * as it would for kernel TLS. The nodes keep theirs. Any other kind of record, such as an alert or
 * a key update, is an error that ends the connection. Errors are GnuTLS's. */
#pragma once

#include <gnutls/gnutls.h>

#include "base/buf.h"

/* The most plaintext in a record. */
#define TLS_PLAINTEXT_BYTES (16 * KB)

/* The state of one direction. */
struct record_keys {
    gnutls_cipher_algorithm_t cipher;
    unsigned char key[32], iv[12];
    uint64_t sequence;
};

/* Copies one direction's state from a session that has nothing buffered. False unless it uses
 * TLS 1.3 with AES-GCM. The session must not be used for that direction again. */
bool tls_record_take_keys(struct record_keys *keys, gnutls_session_t session, bool for_reading);

/* Appends records that hold the bytes. */
int tls_record_encrypt(struct record_keys *keys, const char *bytes, size_t length, struct buf *out);

/* Moves the data of the complete records at the start of `records` to the end of `out`. */
int tls_record_decrypt(struct record_keys *keys, struct buf *records, struct buf *out);
