/* The hub's end of a link, against a GnuTLS client on a socket pair. The client logs in by ticket.
 */
#include <sys/socket.h>

#include "base/clock.h"
#include "fake_hub.h"
#include "hub/core/service.h"
#include "hub/http/connections.h"
#include "hub/http/dispatch.h"
#include "hub/http/link_server.h"
#include "hub/http/ticket.h"
#include "lib/frame.h"
#include "lib/tls_stream.h"
#include "node/hub_client/hub_certificate.h"
#include "support.h"

#define CLOSED 0 /* in place of a status */

static struct certificate certificate;
static struct tls_stream client;
static gnutls_psk_client_credentials_t client_ticket;
static struct request *held;
static size_t served;

static void echo(struct request *request)
{
    served++;
    request_answer(request, json_object_get(request->body));
}

static void hold(struct request *request)
{
    request->long_poll = &held;
    if (request_wait(request, TOPIC_OWN, 2 * HOUR))
        held = request;
}

static void wait_and_answer(struct request *request)
{
    request_wait(request, TOPIC_STORE, SECOND);
    echo(request);
}

static const struct route test_routes[] = {{"POST", "/v1/report", FOR_NODES, echo},
                                           {"POST", "/v1/heartbeat", FOR_NODES, hold},
                                           {"POST", "/v1/answer", FOR_NODES, wait_and_answer},
                                           {0}};

static void open_hub(void)
{
    fake_hub_open("");
    served = 0;
    certificate = (struct certificate){0};
    client = (struct tls_stream){.fd = -1};
    assert_int_equal(certificate_open(&certificate, hub_config()), 0);
    connections_set_limit(1000);
    requests_open(NULL, NULL);
    assert_int_equal(link_server_open(test_routes, &certificate), 0);
}

static void hang_up(void)
{
    tls_stream_close(&client);
    if (client_ticket)
        gnutls_psk_free_client_credentials(client_ticket);
    client_ticket = NULL;
    fake_hub_run(2, 1);
}

static void close_hub(void)
{
    hang_up();
    link_server_close();
    requests_close();
    certificate_close(&certificate);
    fake_hub_close();
}

/* With a ticket, unless `name` is NULL. False if the handshake fails. */
static bool dial(const char *name, const char *key)
{
    int ends[2];
    hang_up();
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    link_server_accept(ends[0]);
    client.fd = ends[1];
    int error = tls_stream_start(&client, GNUTLS_CLIENT, hub_certificate_credentials());
    if (name) {
        gnutls_datum_t bytes = {(unsigned char *)key, (unsigned)strlen(key)};
        gnutls_psk_allocate_client_credentials(&client_ticket);
        gnutls_psk_set_client_credentials(client_ticket, name, &bytes, GNUTLS_PSK_KEY_RAW);
        gnutls_credentials_set(client.session, GNUTLS_CRD_PSK, client_ticket);
    }
    while (!error && !client.established) {
        error = tls_stream_handshake(&client);
        fake_hub_run(2, 1);
    }
    return !error;
}

static void dial_with_new_ticket(void)
{
    CLEANUP(link_ticket_free) struct link_ticket ticket = ticket_issue(&certificate, clock_wall());
    assert_true(dial(ticket.name, ticket.key) && tls_stream_used_ticket(&client));
}

static void post(uint16_t id, uint16_t code, const char *body)
{
    frame_write(&client.out, &(struct frame){id, code, body, strlen(body)});
}

/* Returns the next reply, or one with the code CLOSED. */
static struct frame await_reply(void)
{
    struct frame frame;
    size_t offset = 0;
    for (int turn = 0; frame_read(&client.in, &offset, MAX_REPLY_BYTES, &frame) < 0; turn++) {
        assert_true(turn < 5000);
        tls_stream_flush(&client);
        fake_hub_run(1, 1);
        if (tls_stream_receive(&client) < 0)
            return (struct frame){.code = CLOSED};
    }
    frame.body = kept(text_copy_prefix(frame.body, frame.length));
    tls_stream_consume(&client, offset);
    return frame;
}

static int ask(uint16_t code, const char *body)
{
    post(1, code, body);
    return await_reply().code;
}

static const char *body_of_size(size_t size)
{
    return format("{\"a\":\"%0*d\"}", (int)size - 8, (int)random_below(10));
}

TEST(test_frames_are_read_whole_however_their_bytes_are_split)
{
    for (int round = 0; round < 200; round++) {
        auto_buf struct buf all = {0}, in = {0}, again = {0};
        char bytes[300];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char)random_below(256);
        for (int i = 0; i < 20; i++)
            frame_write(
                &all, &(struct frame){(uint16_t)random_below(65536), (uint16_t)random_below(65536),
                                      bytes, random_below(4) ? random_below(sizeof bytes + 1) : 0});
        for (size_t sent = 0, part; sent < all.length; sent += part) {
            part = (size_t)min64(1 + random_below(40), (int64_t)(all.length - sent));
            buf_add(&in, all.data + sent, part);
            size_t offset = 0;
            for (struct frame frame; frame_read(&in, &offset, sizeof bytes, &frame) == 0;)
                frame_write(&again, &frame);
            buf_consume(&in, offset);
        }
        assert_int_equal(again.length, all.length);
        assert_memory_equal(again.data, all.data, all.length);
    }
}

TEST(test_a_record_that_is_altered_repeated_or_out_of_order_gives_nothing)
{
    const struct record_keys keys = {GNUTLS_CIPHER_AES_128_GCM, {1}, {2}, 255};
    for (int round = 0; round < 2000; round++) {
        struct record_keys sender = keys, receiver = keys;
        auto_buf struct buf records = {0}, out = {0};
        const char *text = body_of_size(10 + random_below(50));
        assert_int_equal(tls_record_encrypt(&sender, text, strlen(text), &records), 0);
        if (round % 4 == 1)
            ((uint8_t *)records.data)[random_below((uint32_t)records.length)] ^= 1U
                                                                                 << random_below(8);
        receiver.sequence += round % 4 == 2;
        receiver.sequence -= round % 4 == 3;
        tls_record_decrypt(&receiver, &records, &out);
        assert_string_equal(buf_text(&out), round % 4 ? "" : text);
    }
    struct record_keys worn = keys;
    auto_buf struct buf records = {0};
    worn.sequence = 1 << 24;
    assert_int_equal(tls_record_encrypt(&worn, "a", 1, &records), GNUTLS_E_RECORD_LIMIT_REACHED);
}

/* The hub's records are checked by GnuTLS's, and the other way round. */
TEST(test_requests_of_any_size_are_answered_while_a_heartbeat_is_held)
{
    open_hub();
    dial_with_new_ticket();
    post(0, LINK_HEARTBEAT, "{}");
    for (uint16_t id = 1; id <= 300; id++) {
        size_t near_boundary = (1 + random_below(3)) * TLS_PLAINTEXT_BYTES - random_below(16);
        const char *body = body_of_size(id == 1   ? MAX_REQUEST_BYTES
                                        : id % 10 ? 10 + random_below(2000)
                                                  : near_boundary);
        post(id, id % 2 ? LINK_REPORT : LINK_ANSWER, body);
        struct frame reply = await_reply();
        assert_true(reply.id == id && reply.code == 200 && text_equal(reply.body, body));
    }
    assert_int_equal(gnutls_record_send2(client.session, "\0\0\0\2\0\1\0\3{}", 10, 99, 0), 10);
    assert_int_equal(await_reply().code, 200); /* a padded record */
    assert_int_equal(ask(LINK_REPORT, "{"), 400);
    assert_int_equal(ask(999, "{}"), 404);
    assert_non_null(held);
    hang_up();
    assert_null(held);
    close_hub();
}

TEST(test_without_a_login_nothing_is_served_and_little_is_read)
{
    open_hub();
    assert_true(dial(NULL, NULL) && !tls_stream_used_ticket(&client));
    auto_buf struct buf why = {0};
    struct pin pin;
    assert_true(hub_certificate_check(client.session, &config, &pin, &why));
    assert_string_equal(pin.text, certificate.pin.text);
    assert_int_equal(ask(LINK_REPORT, "{}"), 401);
    assert_int_equal(ask(LINK_LOGIN, "Bearer x"), 401);
    assert_int_equal(ask(LINK_REPORT, "{}"), CLOSED);

    assert_true(dial(NULL, NULL));
    assert_int_equal(ask(LINK_LOGIN, body_of_size(9 * KB)), CLOSED);
    assert_true(dial(NULL, NULL));
    int64_t room = link_server_room();
    fake_hub_run(SECOND, 100);
    assert_int_equal(link_server_room(), room + 1);
    fake_hub_run(12 * SECOND, SECOND);
    assert_int_equal(ask(LINK_REPORT, "{}"), CLOSED);
    assert_int_equal(served, 0);
    close_hub();
}

TEST(test_a_ticket_needs_its_key_and_this_hub_and_ends_with_its_login)
{
    open_hub();
    CLEANUP(link_ticket_free) struct link_ticket ticket = ticket_issue(&certificate, clock_wall());
    CLEANUP(link_ticket_free)
    struct link_ticket later = ticket_issue(&certificate, clock_wall() + DAY);
    assert_false(dial(ticket.name, later.key));
    assert_false(dial(later.name, later.key));
    certificate.pin.text[0] ^= 1;
    assert_false(dial(ticket.name, ticket.key));

    certificate_close(&certificate);
    assert_int_equal(certificate_open(&certificate, hub_config()), 0); /* as after a restart */
    fake_hub_run(AUTH_TOKEN_LIFETIME - MINUTE, MINUTE);
    assert_true(dial(ticket.name, ticket.key));
    post(0, LINK_HEARTBEAT, "{}");
    assert_int_equal(ask(LINK_REPORT, "{}"), 200);
    fake_hub_run(MINUTE + 5 * SECOND, SECOND);
    assert_int_equal(ask(LINK_REPORT, "{}"), CLOSED);
    assert_false(dial(ticket.name, ticket.key));
    close_hub();
}

TEST(test_a_link_that_asks_too_much_or_falls_silent_is_closed)
{
    open_hub();
    dial_with_new_ticket();
    assert_int_equal(ask(LINK_REPORT, body_of_size(MAX_REQUEST_BYTES + 1)), CLOSED);
    dial_with_new_ticket();
    for (int i = 0; i < LINK_MAX_REQUESTS; i++)
        post(0, LINK_HEARTBEAT, "{}");
    assert_int_equal(ask(LINK_REPORT, "{}"), CLOSED);
    dial_with_new_ticket();
    fake_hub_run(MINUTE, SECOND);
    assert_int_equal(ask(LINK_REPORT, "{}"), CLOSED);
    assert_int_equal(served, 0);
    close_hub();
}

TEST(test_a_node_that_does_not_read_is_not_read_from_and_loses_nothing)
{
    open_hub();
    dial_with_new_ticket();
    const char *body = body_of_size(100 * KB);
    for (uint16_t id = 0; id < 50; id++)
        post(id, LINK_REPORT, body);
    for (int turn = 0; turn < 1000; turn++) {
        assert_int_equal(tls_stream_flush(&client), 0);
        fake_hub_run(1, 1);
    }
    assert_in_range(served, 1, 25);
    for (uint16_t id = 0; id < 50; id++) {
        struct frame reply = await_reply();
        assert_true(reply.id == id && text_equal(reply.body, body));
    }
    close_hub();
}

TEST(test_the_hub_knows_for_how_long_it_has_been_behind_on_its_links)
{
    int ends[100][2];
    open_hub();
    for (size_t i = 0; i < COUNT(ends); i++) {
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends[i]), 0);
        link_server_accept(ends[i][0]);
    }
    assert_int_equal(link_server_delay(), 0);
    for (size_t i = 0; i < COUNT(ends); i++)
        close(ends[i][1]);
    event_base_loopexit(hub_service.base, NULL);
    event_base_loop(hub_service.base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    fake_hub_freeze(2 * SECOND);
    assert_int_equal(link_server_delay(), 2 * SECOND);
    fake_hub_run(10, 1);
    assert_int_equal(link_server_delay(), 0);
    close_hub();
}
