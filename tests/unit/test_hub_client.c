/* A node's client against the hub's end of a link, on loopback and in simulated time. They use
 * auth/slurm, which needs only a key file. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/stat.h>

#include "fake_hub.h"
#include "hub/core/service.h"
#include "hub/http/connections.h"
#include "hub/http/dispatch.h"
#include "hub/http/link_server.h"
#include "node/hub_client/hub_request.h"
#include "support.h"

#define WAIT (10 * SECOND)

static struct rig {
    struct certificate certificate;
    struct pin vouched;
    struct hub_client client;
    struct hub_request heartbeat, report;
    int listener, connections, key_requests, answers, failures, late;
    bool frozen, resets;
    const char *why;
} rig;

static const char *not_root(void)
{
    return geteuid() ? "only root may log in" : NULL;
}

static void on_hello(struct credential_result *result, void *request)
{
    auto_free char *reply = auth_sealed_key(result->secret, &rig.vouched);
    request_send(request, "text/plain", reply, strlen(reply));
}

static void give_key(struct request *request)
{
    rig.key_requests++;
    request_run_credential_task(request, SLURM_DECODE,
                                text_after(request->authorization, AUTH_SLURM_SCHEME), on_hello);
}

static void hold(struct request *request)
{
    bool never = rig.frozen || json_object_object_length(request->body);
    if (!request_wait(request, TOPIC_OWN, never ? HOUR : WAIT))
        request_answer(request, json_object_new_object());
}

static const struct route test_routes[] = {{"GET", "/v1/key", FOR_ANYONE, give_key},
                                           {"POST", "/v1/report", FOR_NODES, hold},
                                           {"POST", "/v1/heartbeat", FOR_NODES, hold},
                                           {0}};

static void on_done(struct hub_request *request, int error)
{
    *(error ? &rig.failures : &rig.answers) += 1;
    if (error)
        rig.why = format("%s", request->why);
}

static void on_late(const char *why)
{
    rig.late++;
    rig.why = format("%s", why);
}

static void ignore(void *context)
{
    (void)context;
}

static void start_hub(void)
{
    assert_int_equal(certificate_open(&rig.certificate, hub_config()), 0);
    rig.vouched = rig.certificate.pin;
    requests_open(NULL, NULL);
    assert_int_equal(link_server_open(test_routes, &rig.certificate), 0);
}

static void stop_hub(void)
{
    requests_stop();
    link_server_close();
    requests_close();
    certificate_close(&rig.certificate);
}

static void open_rig(void)
{
    rig = (struct rig){.client = {ignore},
                       .heartbeat = {&rig.client, on_done},
                       .report = {&rig.client, on_done},
                       .listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0)};
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    assert_int_equal(bind(rig.listener, (void *)&address, sizeof address), 0);
    setsockopt(rig.listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    assert_int_equal(listen(rig.listener, 8), 0);
    getsockname(rig.listener, (void *)&address, &(socklen_t){sizeof address});
    fake_hub_open(format("hub = 127.0.0.1:%d\nmunge_socket = /nowhere", ntohs(address.sin_port)));
    setenv("SLURM_SACK_KEY", scratch("slurm.key"), 1);
    setenv("SLURM_SACK_JWKS", scratch("slurm.jwks"), 1);
    scratch_write("slurm.key", "0123456789abcdef0123456789abcdef");
    chmod(scratch("slurm.key"), 0600);
    connections_set_limit(1000);
    start_hub();
    hub_client_open(&rig.client, hub_service.base, hub_config());
}

/* The folder has a link for each thread, beyond its own two. */
static bool has_threads(void)
{
    struct stat tasks;
    return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink > 3;
}

/* The clock stands still while a credential is made or checked. */
static void settle(void)
{
    for (int turn = 0; turn < 12; turn++) {
        for (int fd; (fd = accept4(rig.listener, NULL, NULL, SOCK_NONBLOCK)) >= 0;) {
            rig.connections++;
            if (rig.resets)
                close(fd);
            else
                link_server_accept(fd);
        }
        event_base_loop(hub_service.base, EVLOOP_NONBLOCK);
        for (; has_threads(); turn = 0)
            poll(NULL, 0, 1);
    }
}

/* Sends one heartbeat after another, as the daemon does. */
static void run(int64_t duration)
{
    int64_t step = duration > MINUTE ? WAIT : SECOND;
    for (int64_t passed = 0; passed < duration; passed += step) {
        if (!rig.heartbeat.busy)
            hub_request_post(&rig.heartbeat, LINK_HEARTBEAT, "{}", WAIT + HUB_DEADLINE);
        settle();
        fake_hub_run(step, step);
        settle();
    }
}

static void close_rig(void)
{
    hub_request_free(&rig.heartbeat);
    hub_request_free(&rig.report);
    hub_client_close(&rig.client);
    stop_hub();
    close(rig.listener);
    fake_hub_close();
}

TEST_UNLESS(not_root, test_a_login_is_renewed_on_the_same_link_and_ends_if_it_cannot_be)
{
    open_rig();
    run(2 * HOUR);
    assert_true(rig.answers > 300 && !rig.failures && rig.connections == 1);
    scratch_remove("slurm.key");
    run(14 * MINUTE);
    assert_int_equal(rig.failures, 0);
    run(47 * MINUTE);
    rig.answers = 0;
    run(MINUTE);
    assert_int_equal(rig.answers, 0);
    close_rig();
}

TEST_UNLESS(not_root, test_a_restart_needs_no_credential_unless_the_hub_has_a_new_key)
{
    open_rig();
    run(MINUTE);
    stop_hub();
    start_hub();
    assert_int_equal(rename(scratch("slurm.key"), scratch("away")), 0);
    rig.answers = 0;
    run(MINUTE);
    assert_true(rig.answers && rig.connections == 2 && rig.key_requests == 1);

    assert_int_equal(rename(scratch("away"), scratch("slurm.key")), 0);
    stop_hub();
    scratch_remove("state/hub.key");
    start_hub();
    rig.answers = rig.failures = 0;
    run(MINUTE);
    assert_true(rig.answers && rig.failures == 1 && rig.key_requests == 2);
    close_rig();
}

TEST_UNLESS(not_root, test_a_server_without_the_key_that_was_vouched_for_is_sent_nothing)
{
    open_rig();
    rig.vouched.text[0] = rig.vouched.text[0] == 'A' ? 'B' : 'A';
    run(MINUTE);
    assert_true(!rig.answers && !requests_waiting(TOPIC_OWN));
    assert_contains(rig.why, "does not have the key that was vouched for");
    close_rig();
}

TEST_UNLESS(not_root, test_a_slow_hub_keeps_its_link_and_a_silent_one_does_not)
{
    open_rig();
    run(SECOND);
    hub_request_post(&rig.report, LINK_REPORT, "{}", HUB_DEADLINE);
    run(MINUTE);
    assert_true(rig.failures == 1 && rig.connections == 1);
    assert_contains(rig.why, "does not answer");

    rig.frozen = true;
    run(WAIT + HUB_DEADLINE);
    assert_true(rig.failures == 2 && rig.connections == 1);
    run(WAIT + HUB_DEADLINE + 2 * SECOND);
    assert_int_equal(rig.connections, 2);
    close_rig();
}

TEST_UNLESS(not_root, test_a_late_reply_to_a_report_counts_for_five_minutes)
{
    open_rig();
    run(SECOND);
    rig.report.late = on_late;
    hub_request_post(&rig.report, LINK_REPORT, "{}", HUB_DEADLINE);
    run(HUB_DEADLINE + SECOND);
    assert_true(rig.late == 1 && rig.report.busy);
    assert_contains(rig.why, "does not answer");
    run(WAIT);
    assert_true(!rig.report.busy && rig.report.status == 200 && !rig.failures);

    hub_request_post(&rig.report, LINK_REPORT, "{\"never\": 1}", HUB_DEADLINE);
    for (int minute = 0; minute < 5; minute++) {
        assert_true(rig.report.busy);
        run(MINUTE);
    }
    run(WAIT);
    assert_true(!rig.report.busy && rig.failures == 1 && rig.connections == 1);
    close_rig();
}

TEST_UNLESS(not_root, test_a_ticket_outlasts_a_hub_that_stops_in_a_handshake)
{
    open_rig();
    run(SECOND);
    scratch_remove("slurm.key");
    stop_hub();
    start_hub();
    rig.resets = true;
    run(WAIT);
    assert_true(rig.connections > 2 && !rig.answers);
    rig.resets = false;
    run(MINUTE);
    assert_true(rig.answers && rig.key_requests == 1);
    close_rig();
}

TEST_UNLESS(not_root, test_a_report_over_the_limit_is_refused_as_the_hub_would)
{
    open_rig();
    hub_request_post(&rig.report, LINK_REPORT, format("%*s", (int)MAX_REQUEST_BYTES + 1, ""),
                     HUB_DEADLINE);
    assert_true(!rig.report.busy && rig.report.status == 413);
    close_rig();
}
