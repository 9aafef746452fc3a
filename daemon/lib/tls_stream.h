/* One end of a link's TLS 1.3 connection, on a socket that does not block. It has no buffers while
 * it is idle. The owner watches the socket, level-triggered.
 *
 * Functions return 0 or a GnuTLS error, for gnutls_strerror(). */
#pragma once

#include "lib/tls_record.h"

/* Start it with `fd`, and zero the rest. */
struct tls_stream {
    int fd;
    bool established; /* the handshake is complete */
    bool wants_write; /* call again when the socket is writable */
    gnutls_session_t session;
    struct buf in, out;
    size_t sent; /* of `out`, or without a session of `records_out` */

    /* Once the session has been released. */
    struct record_keys read_keys, write_keys;
    struct buf records_in, records_out;
};

/* Makes the session, for GNUTLS_CLIENT or GNUTLS_SERVER. The credentials must outlive it. */
int tls_stream_start(struct tls_stream *stream, unsigned side,
                     gnutls_certificate_credentials_t credentials);

/* Takes the handshake as far as it can go now. It fails unless both ends have LINK_PROTOCOL. */
int tls_stream_handshake(struct tls_stream *stream);

/* Whether the finished handshake used a pre-shared key, and so no certificate. */
bool tls_stream_used_ticket(const struct tls_stream *stream);

/* Frees the session, if it can, and goes on with tls_record.h. Call it as the handshake ends. */
void tls_stream_release_session(struct tls_stream *stream);

/* Appends some of what has arrived to `in`. The peer's close is an error. */
int tls_stream_receive(struct tls_stream *stream);

/* Drops the first bytes of `in`. */
void tls_stream_consume(struct tls_stream *stream, size_t length);

/* Sends as much of `out` as the socket takes. */
int tls_stream_flush(struct tls_stream *stream);

/* Closes the socket, frees all, and sets `fd` to -1. */
void tls_stream_close(struct tls_stream *stream);
