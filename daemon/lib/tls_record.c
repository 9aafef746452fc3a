#include "lib/tls_record.h"

#include <endian.h>
#include <gnutls/crypto.h>

#define HEADER_BYTES 5
#define TAG_BYTES 16
#define APPLICATION_DATA 23
#define MAX_RECORDS (1 << 24) /* for one AES-GCM key: see section 5.5 */

bool tls_record_take_keys(struct record_keys *keys, gnutls_session_t session, bool for_reading)
{
    gnutls_datum_t iv, key;
    uint64_t sequence;
    keys->cipher = gnutls_cipher_get(session);
    if (gnutls_protocol_get_version(session) != GNUTLS_TLS1_3 ||
        (keys->cipher != GNUTLS_CIPHER_AES_128_GCM && keys->cipher != GNUTLS_CIPHER_AES_256_GCM) ||
        gnutls_record_get_state(session, for_reading, NULL, &iv, &key, (void *)&sequence) < 0 ||
        iv.size != sizeof keys->iv || key.size != gnutls_cipher_get_key_size(keys->cipher))
        return false;
    memcpy(keys->key, key.data, key.size);
    memcpy(keys->iv, iv.data, iv.size);
    keys->sequence = be64toh(sequence);
    return true;
}

/* Encrypts or decrypts one record's content, and uses up its sequence number. */
static int apply_cipher(struct record_keys *keys, __typeof__(gnutls_aead_cipher_encrypt) *apply,
                        const unsigned char *header, const unsigned char *in, size_t in_length,
                        unsigned char *out, size_t *out_length)
{
    if (keys->sequence >= MAX_RECORDS)
        return GNUTLS_E_RECORD_LIMIT_REACHED;
    unsigned char nonce[sizeof keys->iv];
    memcpy(nonce, keys->iv, sizeof nonce);
    for (size_t i = 0; i < sizeof keys->sequence; i++)
        nonce[sizeof nonce - 1 - i] ^= (unsigned char)(keys->sequence >> 8 * i);
    keys->sequence++;

    gnutls_aead_cipher_hd_t cipher;
    gnutls_datum_t key = {keys->key, (unsigned)gnutls_cipher_get_key_size(keys->cipher)};
    int error = gnutls_aead_cipher_init(&cipher, keys->cipher, &key);
    if (error)
        return error;
    error = apply(cipher, nonce, sizeof nonce, header, HEADER_BYTES, TAG_BYTES, in, in_length, out,
                  out_length);
    gnutls_aead_cipher_deinit(cipher);
    return error;
}

int tls_record_encrypt(struct record_keys *keys, const char *bytes, size_t length, struct buf *out)
{
    unsigned char inner[TLS_PLAINTEXT_BYTES + 1], encrypted[sizeof inner + TAG_BYTES];
    for (size_t done = 0, part; done < length; done += part) {
        part = (size_t)min64((int64_t)(length - done), TLS_PLAINTEXT_BYTES);
        memcpy(inner, bytes + done, part);
        inner[part] = APPLICATION_DATA;
        size_t size = part + 1 + TAG_BYTES;
        unsigned char header[] = {APPLICATION_DATA, 3, 3, (unsigned char)(size >> 8), size & 0xff};
        int error = apply_cipher(keys, gnutls_aead_cipher_encrypt, header, inner, part + 1,
                                 encrypted, &size);
        if (error)
            return error;
        buf_add(out, header, sizeof header);
        buf_add(out, encrypted, size);
    }
    return 0;
}

/* The content is followed by its type, and then by any number of zeros. */
static int decrypt_record(struct record_keys *keys, const unsigned char *header, size_t size,
                          struct buf *out)
{
    unsigned char inner[TLS_PLAINTEXT_BYTES + 1 + TAG_BYTES];
    size_t length = sizeof inner;
    int error = apply_cipher(keys, gnutls_aead_cipher_decrypt, header, header + HEADER_BYTES, size,
                             inner, &length);
    if (error)
        return error;
    while (length && !inner[length - 1])
        length--;
    if (!length || inner[length - 1] != APPLICATION_DATA)
        return GNUTLS_E_UNEXPECTED_PACKET;
    buf_add(out, inner, length - 1);
    return 0;
}

int tls_record_decrypt(struct record_keys *keys, struct buf *records, struct buf *out)
{
    size_t done = 0;
    while (records->length - done >= HEADER_BYTES) {
        const unsigned char *header = (unsigned char *)records->data + done;
        size_t size = (size_t)header[3] << 8 | header[4];
        if (header[0] != APPLICATION_DATA)
            return GNUTLS_E_UNEXPECTED_PACKET;
        if (size <= TAG_BYTES || size > TLS_PLAINTEXT_BYTES + 1 + TAG_BYTES)
            return GNUTLS_E_UNEXPECTED_PACKET_LENGTH;
        if (records->length - done - HEADER_BYTES < size)
            break;
        int error = decrypt_record(keys, header, size, out);
        if (error)
            return error;
        done += HEADER_BYTES + size;
    }
    if (done == records->length)
        buf_free(records);
    else if (done)
        buf_consume(records, done);
    return 0;
}
