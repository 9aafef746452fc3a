#include "node/hub_client/hub_connection.h"

#include <gnutls/crypto.h>
#include <netinet/tcp.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "client/key_proof.h"
#include "lib/credential_queue.h"
#include "lib/service.h"
#include "lib/tls_stream.h"
#include "node/hub_client/hub_address.h"
#include "node/hub_client/hub_certificate.h"
#include "proto/login.h"

#define LOGIN_RETRY (2 * MINUTE)
#define NO_ANSWER "the hub at %s does not answer: %s"

enum state { CLOSED, OPENING, CONNECTING, HANDSHAKE, PROVING_KEY, LOGGING_IN, READY };

struct hub_connection {
    struct event_base *base;
    const struct config *config;
    const struct hub_connection_callbacks *callbacks;
    void *context;

    enum state state;
    struct tls_stream stream;
    struct event *socket_ready;
    struct event *timer; /* the state's deadline; when READY, the time to log in again */
    struct credential_job *credential_job;
    struct key_proof proof;
    struct pin key; /* the hub's, as the latest certificate has shown it */

    /* These last from one connection to the next. */
    uint64_t settings; /* a hash of those that say who the hub is */
    struct pin proved;
    gnutls_psk_client_credentials_t ticket; /* from the latest login, or NULL */
    int64_t renew_at;                       /* that login, on the steady clock */
    struct pin ticket_issuer;               /* the hub's key at that login */
    bool skip_ticket; /* in this attempt, since a handshake with it has just failed */
    bool by_slurm;    /* the key was proved by auth/slurm, so credentials are of that kind */
    size_t address, addresses_tried, address_count;
    bool unreached; /* the latest attempt did not log in */
};

static void on_socket_ready(evutil_socket_t fd, short what, void *context);

/* No handshake may be under way. */
static void drop_ticket(struct hub_connection *link)
{
    if (link->ticket)
        gnutls_psk_free_client_credentials(link->ticket);
    link->ticket = NULL;
}

static void keep_ticket(struct hub_connection *link, json_object *reply)
{
    CLEANUP(link_ticket_free) struct link_ticket ticket = {0};
    codec_decode(&link_ticket_schema, &ticket, reply, NULL);
    drop_ticket(link);
    if (!ticket.name || !ticket.key || gnutls_psk_allocate_client_credentials(&link->ticket) < 0)
        return;
    gnutls_datum_t key = {(unsigned char *)ticket.key, (unsigned)strlen(ticket.key)};
    if (gnutls_psk_set_client_credentials(link->ticket, ticket.name, &key, GNUTLS_PSK_KEY_RAW) < 0)
        drop_ticket(link);
}

static void disconnect(struct hub_connection *link)
{
    event_del(link->socket_ready);
    event_del(link->timer);
    credential_cancel(link->credential_job);
    link->credential_job = NULL;
    tls_stream_close(&link->stream);
    link->state = CLOSED;
}

void hub_connection_close(struct hub_connection *link, const char *why, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, why);
    text_set_formatted(line, why, arguments);
    va_end(arguments);
    link->unreached = link->state != READY;
    link->skip_ticket = false;
    disconnect(link);
    link->callbacks->on_closed(link->context, line);
}

static void watch_socket(struct hub_connection *link, short events)
{
    if (event_pending(link->socket_ready, EV_READ | EV_WRITE, NULL) == events)
        return;
    event_del(link->socket_ready);
    event_assign(link->socket_ready, link->base, link->stream.fd, (short)(events | EV_PERSIST),
                 on_socket_ready, link);
    event_add(link->socket_ready, NULL);
}

static void watch_stream(struct hub_connection *link)
{
    watch_socket(link, link->stream.wants_write ? EV_READ | EV_WRITE : EV_READ);
}

/* A socket that cannot be written to is also readable, and fails then. */
void hub_connection_send(struct hub_connection *link, const struct frame *frame)
{
    frame_write(&link->stream.out, frame);
    tls_stream_flush(&link->stream);
    watch_stream(link);
}

static void send_credential(struct hub_connection *link, enum link_request request, bool by_slurm,
                            const char *credential)
{
    auto_buf struct buf header = {0};
    if (credential)
        buf_printf(&header, "%s%s", by_slurm ? AUTH_SLURM_SCHEME : AUTH_MUNGE_SCHEME, credential);
    hub_connection_send(link,
                        &(struct frame){LINK_OWN_ID, request, buf_text(&header), header.length});
}

static void run_credential_task(struct hub_connection *link, enum credential_task task,
                                const char *text, credential_callback *done)
{
    link->credential_job =
        credential_submit(link->base, link->config->munge_socket, task, text, done, link);
}

/* The key is proved again next time, which also chooses between auth/slurm and munge anew. A link
 * that is ready stays so, until the hub ends it. */
static void fail_login(struct hub_connection *link, const char *why)
{
    link->proved = (struct pin){0};
    if (link->state != READY)
        hub_connection_close(link, "%s", why);
}

static void on_login_signed(struct credential_result *result, void *context)
{
    struct hub_connection *link = context;
    link->credential_job = NULL;
    if (result->error)
        fail_login(link, result->why);
    else
        send_credential(link, LINK_LOGIN, link->by_slurm, result->text);
}

static void log_in(struct hub_connection *link)
{
    auto_free char *claim = auth_link_claim(&link->key);
    link->state = link->state == READY ? READY : LOGGING_IN;
    run_credential_task(link, link->by_slurm ? SLURM_ENCODE : MUNGE_ENCODE, claim, on_login_signed);
}

/* Between `least` and one and a half times that, or nodes that came back together would all log in
 * again together. */
static int64_t spread(int64_t least)
{
    uint32_t random = 0;
    gnutls_rnd(GNUTLS_RND_NONCE, &random, sizeof random);
    return least + random % (least / 2);
}

static void become_ready(struct hub_connection *link)
{
    timer_set(link->timer, max64(link->renew_at - clock_steady(), spread(LOGIN_RETRY)));
    if (link->state == READY)
        return;
    link->state = READY;
    link->callbacks->on_ready(link->context);
}

static void finish_login(struct hub_connection *link, json_object *reply)
{
    link->renew_at = clock_steady() + spread(AUTH_TOKEN_LIFETIME / 2);
    link->proved = link->ticket_issuer = link->key;
    link->skip_ticket = false;
    keep_ticket(link, reply);
    become_ready(link);
}

static void take_proved_key(struct hub_connection *link, const struct pin *pin, bool by_slurm)
{
    link->by_slurm = by_slurm;
    if (text_equal(pin->text, link->key.text))
        log_in(link);
    else
        hub_connection_close(link, "the server at %s does not have the key that was vouched for",
                             link->config->hub);
}

static void on_key_decoded(struct credential_result *result, void *context)
{
    struct hub_connection *link = context;
    auto_buf struct buf why = {0};
    struct pin pin = {0};
    link->credential_job = NULL;
    if (key_proof_accept_munge(&link->proof, link->config, result, &pin, &why) < 0)
        hub_connection_close(link, "%s", buf_text(&why));
    else
        take_proved_key(link, &pin, false);
}

static void on_hello_signed(struct credential_result *result, void *context)
{
    struct hub_connection *link = context;
    link->credential_job = NULL;
    key_proof_start(&link->proof, result);
    send_credential(link, LINK_KEY, true, result->text);
}

static void take_own_reply(struct hub_connection *link, const struct frame *frame)
{
    auto_buf struct buf text = {0}, why = {0};
    auto_json json_object *reply = json_parse(frame->body, frame->length);
    const char *refusal = json_text(reply, "error");
    struct pin pin = {0};
    buf_add(&text, frame->body, frame->length);
    if (link->state != PROVING_KEY && frame->code == 200) {
        finish_login(link, reply);
    } else if (link->state != PROVING_KEY) {
        fail_login(link, text_or(refusal, "the hub's reply is not valid"));
    } else if (frame->code != 200) {
        key_proof_explain_refusal(&link->proof, link->config, frame->code, refusal, &why);
        hub_connection_close(link, "%s", buf_text(&why));
    } else if (key_proof_accept_slurm(&link->proof, &text, &pin)) {
        take_proved_key(link, &pin, true);
    } else {
        run_credential_task(link, MUNGE_DECODE, buf_text(&text), on_key_decoded);
    }
}

/* Until the hub has proved its key, only the reply that is due is taken from it. */
static void take_frames(struct hub_connection *link)
{
    size_t offset = 0;
    for (struct frame frame; link->state >= PROVING_KEY;) {
        bool ready = link->state == READY;
        int error =
            frame_read(&link->stream.in, &offset, ready ? MAX_REPLY_BYTES : 16 * KB, &frame);
        if (error == -EAGAIN) {
            tls_stream_consume(&link->stream, offset);
            return;
        }
        if (!error && frame.id == LINK_OWN_ID && !link->credential_job)
            take_own_reply(link, &frame);
        else if (!error && frame.id != LINK_OWN_ID && ready)
            link->callbacks->on_frame(link->context, &frame);
        else
            hub_connection_close(link, "the hub's reply is not valid");
    }
}

static void finish_handshake(struct hub_connection *link)
{
    auto_buf struct buf why = {0};
    if (tls_stream_used_ticket(&link->stream)) {
        link->key = link->ticket_issuer; /* another server may have answered meanwhile */
        become_ready(link);
    } else if (!hub_certificate_check(link->stream.session, link->config, &link->key, &why)) {
        hub_connection_close(link, "%s", buf_text(&why));
    } else if (text_equal(link->key.text, link->proved.text)) {
        log_in(link);
    } else {
        link->state = PROVING_KEY;
        link->proof = (struct key_proof){0};
        run_credential_task(link, SLURM_ENCODE, AUTH_HELLO_CLAIM, on_hello_signed);
    }
}

static void reopen(struct hub_connection *link)
{
    disconnect(link);
    link->state = OPENING;
    timer_set(link->timer, 0);
}

static void continue_handshake(struct hub_connection *link, int error)
{
    const char *hub = link->config->hub;
    error = error ? error : tls_stream_handshake(&link->stream);
    if (error && link->ticket && !link->skip_ticket) {
        /* It may have expired, or the hub may have a new key. It is kept, since a hub that stops
         * in a handshake looks the same. */
        reopen(link);
        link->skip_ticket = true;
    } else if (error == GNUTLS_E_NO_APPLICATION_PROTOCOL) {
        hub_connection_close(link,
                             "the server at %s does not speak " LINK_PROTOCOL
                             "; it must be a hub of "
                             "this release, and a proxy must pass TLS through",
                             hub);
    } else if (error) {
        hub_connection_close(link,
                             "the hub at %s does not complete a TLS handshake: %s If it is of "
                             "release 0.1, upgrade it",
                             hub, gnutls_strerror(error));
    } else {
        watch_stream(link);
        if (link->stream.established)
            finish_handshake(link);
    }
}

static void retry_connect(struct hub_connection *link, int error)
{
    link->address++;
    if (++link->addresses_tried < link->address_count)
        reopen(link);
    else
        hub_connection_close(link, NO_ANSWER, link->config->hub, strerror(error));
}

/* Starts with the address that worked last. */
static void start_connect(struct hub_connection *link)
{
    union hub_address addresses[MAX_HUB_ADDRESSES];
    link->address_count = hub_addresses(link->config, link->unreached, addresses);
    if (!link->address_count) {
        auto_free char *host = hub_host(link->config);
        hub_connection_close(link, "cannot resolve the hub's host name %s", host);
        return;
    }
    const union hub_address *address = &addresses[link->address % link->address_count];
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    link->stream.fd = fd;
    if (fd < 0 || (connect(fd, &address->any, sizeof *address) < 0 && errno != EINPROGRESS)) {
        retry_connect(link, errno);
        return;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    link->state = CONNECTING;
    watch_socket(link, EV_WRITE);
    timer_set(link->timer, link->address_count > 1 ? HUB_DEADLINE / 3 : HUB_DEADLINE);
}

static void finish_connect(struct hub_connection *link)
{
    int error = 0;
    getsockopt(link->stream.fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error) {
        retry_connect(link, error);
        return;
    }
    link->state = HANDSHAKE;
    timer_set(link->timer, LINK_SETUP_DEADLINE);
    error = tls_stream_start(&link->stream, GNUTLS_CLIENT, hub_certificate_credentials());
    if (!error && link->ticket && !link->skip_ticket)
        error = gnutls_credentials_set(link->stream.session, GNUTLS_CRD_PSK, link->ticket);
    continue_handshake(link, error);
}

static void exchange(struct hub_connection *link, short what)
{
    int error = what & EV_WRITE ? tls_stream_flush(&link->stream) : 0;
    if (!error && what & EV_READ)
        error = tls_stream_receive(&link->stream);
    if (error) {
        hub_connection_close(link, NO_ANSWER, link->config->hub, "the connection has ended");
        return;
    }
    watch_stream(link);
    take_frames(link);
}

static void on_socket_ready(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    struct hub_connection *link = context;
    if (link->state == CONNECTING)
        finish_connect(link);
    else if (link->state == HANDSHAKE)
        continue_handshake(link, 0);
    else
        exchange(link, what);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct hub_connection *link = context;
    if (link->state == OPENING) {
        start_connect(link);
    } else if (link->state == CONNECTING) {
        retry_connect(link, ETIMEDOUT);
    } else if (link->state == READY) {
        timer_set(link->timer, spread(LOGIN_RETRY)); /* in case it fails */
        log_in(link);
    } else {
        hub_connection_close(link, NO_ANSWER, link->config->hub, strerror(ETIMEDOUT));
    }
}

static uint64_t hash_settings(const struct config *config)
{
    const char *settings[] = {config->hub, config->hub_user, config->tls_cert, config->tls_ca};
    uint64_t hash = 0;
    for (size_t i = 0; i < COUNT(settings); i++)
        hash = text_hash(hash, text_or(settings[i], ""), strlen(text_or(settings[i], "")) + 1);
    return hash;
}

bool hub_connection_ensure(struct hub_connection *link)
{
    uint64_t settings = hash_settings(link->config);
    if (settings != link->settings) {
        link->settings = settings;
        link->proved = (struct pin){0};
        if (link->state != CLOSED)
            hub_connection_close(link, "the hub's settings have changed");
        drop_ticket(link);
    }
    if (link->state == CLOSED) {
        link->addresses_tried = 0;
        reopen(link);
    }
    return link->state == READY;
}

struct hub_connection *hub_connection_new(struct event_base *base, const struct config *config,
                                          const struct hub_connection_callbacks *callbacks,
                                          void *context)
{
    struct hub_connection *link = xcalloc(1, sizeof *link);
    *link = (struct hub_connection){base,
                                    config,
                                    callbacks,
                                    context,
                                    .stream = {.fd = -1},
                                    .socket_ready =
                                        xalloc(event_new(base, -1, 0, on_socket_ready, link)),
                                    .timer = xalloc(evtimer_new(base, on_timer, link))};
    return link;
}

void hub_connection_free(struct hub_connection *link)
{
    disconnect(link);
    drop_ticket(link);
    event_free(link->socket_ready);
    event_free(link->timer);
    free(link);
}
