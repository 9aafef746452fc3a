/* What a worker's callback learns of its child. */
#include <signal.h>
#include <sys/wait.h>

#include "lib/worker.h"
#include "support.h"

static struct service service;

static struct result {
    const char *output, *errors, *failure;
    int status;
    bool succeeded;
} result;

static void on_done(void *context, const struct work_done *done)
{
    (void)context;
    result = (struct result){format("%s", buf_text(&done->output)), format("%s", done->errors),
                             done->failure, done->status, work_succeeded(done)};
    event_base_loopbreak(service.base);
}

__attribute__((constructor)) static void make_loop(void)
{
    service.base = event_base_new();
}

static void run(const char *program, const char *script, int64_t timeout)
{
    char *argv[] = {(char *)program, "-c", (char *)script, NULL};
    worker_run(&service, argv, "input", timeout, on_done, NULL);
    event_base_dispatch(service.base);
}

TEST(test_a_program_that_succeeds_gives_its_output)
{
    run("/bin/sh", "cat", MINUTE);
    assert_true(result.succeeded);
    assert_string_equal(result.output, "input");
}

TEST(test_a_program_that_fails_gives_its_status_and_last_error)
{
    run("/bin/sh", "echo first >&2; echo last >&2; exit 7", MINUTE);
    assert_false(result.succeeded);
    assert_null(result.failure);
    assert_int_equal(WEXITSTATUS(result.status), 7);
    assert_string_equal(result.errors, "last");
}

TEST(test_a_program_that_is_killed_has_not_succeeded)
{
    run("/bin/sh", "kill -TERM $$", MINUTE);
    assert_false(result.succeeded);
    assert_int_equal(WTERMSIG(result.status), SIGTERM);
}

TEST(test_a_timeout_and_a_missing_program_are_failures)
{
    run("/bin/sh", "exec sleep 60", 10);
    assert_false(result.succeeded);
    assert_string_equal(result.failure, "it does not answer");
    run(scratch("missing"), "", MINUTE);
    assert_false(result.succeeded);
    assert_string_equal(result.failure, "it cannot be started");
}

static void print(void *text)
{
    fputs(text, stdout);
}

TEST(test_a_function_gives_its_buffered_output)
{
    fflush(stdout);
    worker_call(&service, print, MINUTE, on_done, "no newline");
    event_base_dispatch(service.base);
    assert_true(result.succeeded);
    assert_string_equal(result.output, "no newline");
}
