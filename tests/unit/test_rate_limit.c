/* Each user's share of the hub, and the bound on connections. */
#include <poll.h>
#include <sys/socket.h>

#include "hub/http/connections.h"
#include "hub/http/rate_limit.h"
#include "support.h"

#define ANN 1000
#define BOB 1001

/* Runs a request that costs this much CPU time. False if it is refused. */
static bool serve(uid_t uid, int64_t cpu, int64_t now)
{
    struct quota_use use = {0};
    bool admitted = rate_limit_enter(&use, uid, now);
    rate_limit_charge(&use, cpu, 0, now);
    rate_limit_leave(&use);
    return admitted;
}

TEST(test_a_user_with_too_many_open_requests_is_refused_and_others_are_not)
{
    static struct quota_use open[QUOTA_REQUESTS];
    for (size_t i = 0; i < COUNT(open); i++)
        assert_true(rate_limit_enter(&open[i], ANN, 0));
    assert_false(serve(ANN, 0, HOUR));
    assert_true(serve(BOB, 0, HOUR));
    rate_limit_leave(&open[0]);
    assert_true(serve(ANN, 0, HOUR));
    for (size_t i = 0; i < COUNT(open); i++)
        rate_limit_leave(&open[i]);
    rate_limit_close();
}

TEST(test_buffered_bytes_count_until_their_request_ends)
{
    struct quota_use large = {0};
    assert_true(rate_limit_enter(&large, ANN, 0));
    rate_limit_charge(&large, 0, QUOTA_BYTES - 1, 0);
    assert_true(serve(ANN, 0, 0));
    rate_limit_charge(&large, 0, 1, 0);
    assert_false(serve(ANN, 0, 0));
    rate_limit_leave(&large);
    assert_true(serve(ANN, 0, 0));
    rate_limit_close();
}

TEST(test_a_user_who_never_stops_gets_a_quarter_of_the_time_after_a_burst)
{
    int64_t used = 0, cost = 50;
    for (int64_t now = 0; now < HOUR; now += cost) {
        used += serve(ANN, cost, now) ? cost : 0;
        assert_true(serve(BOB, 1, now));
    }
    assert_in_range(used, HOUR / 4, HOUR / 4 + QUOTA_CPU_BURST + cost);
    assert_true(serve(ANN, cost, HOUR + SECOND));
    rate_limit_close();
}

static bool is_shut_down(int peer)
{
    return poll(&(struct pollfd){peer, POLLIN}, 1, 0) == 1;
}

TEST(test_a_new_connection_evicts_the_longest_idle_one_and_never_a_busy_one)
{
    struct connection *all[4];
    int pairs[COUNT(all)][2];
    connections_set_limit(COUNT(all) - 1);
    for (size_t i = 0; i < COUNT(all); i++) {
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pairs[i]), 0);
        all[i] = connection_open(pairs[i][0]);
        connection_set_idle(all[0], false);
    }
    assert_int_equal(connections_room(), 0);
    for (size_t i = 0; i < COUNT(all); i++) {
        assert_int_equal(is_shut_down(pairs[i][1]), i == 1);
        connection_close(all[i]);
        close(pairs[i][0]);
        close(pairs[i][1]);
    }
    assert_int_equal(connections_room(), COUNT(all) - 1);
    assert_false(connections_any_new());
}
