/* The event loop goes on while munged hangs. A socket that never answers stands in for it. */
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/credential_queue.h"
#include "support.h"

#define CALLS 100 /* more than run at once */

static void count_timeout(struct credential_result *result, void *count)
{
    assert_int_equal(result->error, -EAGAIN);
    assert_contains(result->why, "does not answer");
    ++*(int *)count;
}

static void note_error(struct credential_result *result, void *error)
{
    *(int *)error = result->error;
}

static int timeouts_at_tick = -1;

static void on_tick(evutil_socket_t fd, short what, void *timeouts)
{
    (void)fd, (void)what;
    timeouts_at_tick = *(int *)timeouts;
}

TEST(test_calls_to_a_hung_munged_time_out_while_the_loop_runs)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", scratch("hung"));
    const char *path = address.sun_path;
    int hung = socket(AF_UNIX, SOCK_STREAM, 0), timeouts = 0, cancelled = 0;
    assert_int_equal(bind(hung, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(hung, CALLS), 0);
    struct event_base *base = event_base_new();

    credential_cancel(
        credential_submit(base, path, MUNGE_ENCODE, "running", count_timeout, &cancelled));
    for (int i = 0; i < CALLS; i++)
        assert_non_null(credential_submit(base, path, MUNGE_ENCODE, "x", count_timeout, &timeouts));
    credential_cancel(
        credential_submit(base, path, MUNGE_ENCODE, "queued", count_timeout, &cancelled));
    event_base_once(base, -1, EV_TIMEOUT, on_tick, &timeouts, NULL);
    event_base_loop(base, EVLOOP_ONCE);
    assert_int_equal(timeouts_at_tick, 0);
    while (timeouts < CALLS)
        event_base_loop(base, EVLOOP_ONCE);

    /* Now that calls are overdue, a new one fails in the loop's next pass. */
    credential_submit(base, path, MUNGE_ENCODE, "late", count_timeout, &timeouts);
    event_base_loop(base, EVLOOP_ONCE);
    assert_int_equal(timeouts, CALLS + 1);

    /* auth/slurm is not affected: this is refused as malformed, and does not time out. */
    int error = 0;
    credential_submit(base, NULL, SLURM_DECODE, "x", note_error, &error);
    while (!error)
        event_base_loop(base, EVLOOP_ONCE);
    assert_int_equal(error, -EACCES);

    unlink(path);
    close(hung);
    event_base_dispatch(base); /* until every thread has ended */
    assert_int_equal(cancelled, 0);
    event_base_free(base);
}
