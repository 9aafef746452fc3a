#include "lib/tls_stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/io.h"
#include "lib/frame.h"

#define PRIORITIES                                                                                 \
    "NORMAL:-VERS-ALL:+VERS-TLS1.3:-GROUP-ALL:+GROUP-X25519:+GROUP-SECP256R1:-CIPHER-ALL:"         \
    "+AES-128-GCM:+AES-256-GCM:+ECDHE-PSK"

static bool must_wait(ssize_t result)
{
    return result == GNUTLS_E_AGAIN || result == GNUTLS_E_INTERRUPTED;
}

int tls_stream_start(struct tls_stream *stream, unsigned side,
                     gnutls_certificate_credentials_t credentials)
{
    static gnutls_priority_t priorities;
    gnutls_datum_t protocol = {(unsigned char *)LINK_PROTOCOL, sizeof LINK_PROTOCOL - 1};
    unsigned flags = GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL | GNUTLS_NO_TICKETS | GNUTLS_KEY_SHARE_TOP;
    int error = priorities ? 0 : gnutls_priority_init(&priorities, PRIORITIES, NULL);
    error = error ? error : gnutls_init(&stream->session, side | flags);
    if (error)
        return error;
    gnutls_transport_set_int(stream->session, stream->fd);
    gnutls_handshake_set_timeout(stream->session, 0); /* the owner has a deadline */
    error = gnutls_priority_set(stream->session, priorities);
    error = error ? error : gnutls_alpn_set_protocols(stream->session, &protocol, 1, 0);
    return error ? error
                 : gnutls_credentials_set(stream->session, GNUTLS_CRD_CERTIFICATE, credentials);
}

int tls_stream_handshake(struct tls_stream *stream)
{
    int error = gnutls_handshake(stream->session);
    stream->wants_write = must_wait(error) && gnutls_record_get_direction(stream->session);
    if (error)
        return must_wait(error) ? 0 : error;
    gnutls_datum_t protocol;
    stream->established = gnutls_alpn_get_selected_protocol(stream->session, &protocol) == 0;
    return stream->established ? 0 : GNUTLS_E_NO_APPLICATION_PROTOCOL;
}

bool tls_stream_used_ticket(const struct tls_stream *stream)
{
    return gnutls_auth_get_type(stream->session) == GNUTLS_CRD_PSK;
}

/* A system's GnuTLS may be set to hand its connections to kernel TLS. */
static bool kernel_encrypts(int fd)
{
    char protocol[16] = "";
    getsockopt(fd, IPPROTO_TCP, TCP_ULP, protocol, &(socklen_t){sizeof protocol});
    return *protocol;
}

void tls_stream_release_session(struct tls_stream *stream)
{
    if (kernel_encrypts(stream->fd) || gnutls_record_check_pending(stream->session) ||
        gnutls_record_get_max_size(stream->session) != TLS_PLAINTEXT_BYTES ||
        !tls_record_take_keys(&stream->read_keys, stream->session, true) ||
        !tls_record_take_keys(&stream->write_keys, stream->session, false))
        return;
    gnutls_deinit(stream->session);
    stream->session = NULL;
}

static int receive_records(struct tls_stream *stream)
{
    char bytes[TLS_PLAINTEXT_BYTES];
    ssize_t length = recv(stream->fd, bytes, sizeof bytes, 0);
    if (length <= 0)
        return length && errno == EAGAIN ? 0 : GNUTLS_E_PREMATURE_TERMINATION;
    buf_add(&stream->records_in, bytes, (size_t)length);
    return tls_record_decrypt(&stream->read_keys, &stream->records_in, &stream->in);
}

/* GnuTLS reads no further than the record that it returns, so the socket shows if there is more. */
int tls_stream_receive(struct tls_stream *stream)
{
    if (!stream->session)
        return receive_records(stream);
    char bytes[TLS_PLAINTEXT_BYTES];
    ssize_t length = gnutls_record_recv(stream->session, bytes, sizeof bytes);
    if (length <= 0)
        return must_wait(length) ? 0 : length ? (int)length : GNUTLS_E_PREMATURE_TERMINATION;
    buf_add(&stream->in, bytes, (size_t)length);
    return 0;
}

void tls_stream_consume(struct tls_stream *stream, size_t length)
{
    if (length == stream->in.length)
        buf_free(&stream->in);
    else if (length)
        buf_consume(&stream->in, length);
}

static ssize_t send_some(struct tls_stream *stream, const char *bytes, size_t length)
{
    if (stream->session)
        return gnutls_record_send(stream->session, bytes, length);
    ssize_t sent = send(stream->fd, bytes, length, MSG_NOSIGNAL);
    return sent >= 0 ? sent : errno == EAGAIN ? GNUTLS_E_AGAIN : GNUTLS_E_PUSH_ERROR;
}

int tls_stream_flush(struct tls_stream *stream)
{
    struct buf *out = &stream->out;
    if (!stream->session) {
        int error =
            tls_record_encrypt(&stream->write_keys, out->data, out->length, &stream->records_out);
        buf_free(out);
        if (error)
            return error;
        out = &stream->records_out;
    }
    while (stream->sent < out->length) {
        ssize_t length = send_some(stream, out->data + stream->sent, out->length - stream->sent);
        stream->wants_write = must_wait(length);
        if (length < 0)
            return stream->wants_write ? 0 : (int)length;
        stream->sent += (size_t)length;
    }
    buf_free(out);
    stream->sent = 0;
    return 0;
}

void tls_stream_close(struct tls_stream *stream)
{
    if (stream->session)
        gnutls_deinit(stream->session);
    close_pointer(&stream->fd);
    buf_free(&stream->in);
    buf_free(&stream->out);
    buf_free(&stream->records_in);
    buf_free(&stream->records_out);
    explicit_bzero(stream, sizeof *stream);
    stream->fd = -1;
}
