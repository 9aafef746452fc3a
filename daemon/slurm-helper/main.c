/* rollcall-slurm: the one program that calls Slurm's API. The hub runs it for each request; see
 * proto/slurm.h and proto/retest.h. */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/io.h"
#include "slurm-helper/query.h"
#include "slurm-helper/requeue.h"
#include "slurm-helper/retest.h"
#include "slurm-helper/update.h"

static void on_out_of_memory(void)
{
    fputs("rollcall-slurm is out of memory\n", stderr);
    abort();
}

static int refuse(void)
{
    fputs("rollcall-slurm is a part of rollcall-hub, and is not run by hand\n", stderr);
    return 2;
}

static int serve_test(const struct buf *text)
{
    struct retest_order order = {0};
    struct retest_outcome outcome = {0};
    bool valid = codec_parse(&retest_order_schema, &order, text, NULL) == 0;
    if (valid) {
        alarm((unsigned)(retest_order_deadline(&order) / SECOND + 1));
        signal(SIGPIPE, SIG_IGN);
        slurm_init(NULL);
        retest_carry_out(&order, &outcome);
    }
    auto_free char *output = codec_print(&retest_outcome_schema, &outcome);
    codec_free(&retest_order_schema, &order);
    codec_free(&retest_outcome_schema, &outcome);
    return valid ? fputs(output, stdout) < 0 || fflush(stdout) != 0 : refuse();
}

int main(int argc, char **argv)
{
    alloc_set_handler(on_out_of_memory);
    /* Stop acting for a hub that has died, or that is frozen and cannot enforce its deadline. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(SLURM_DEADLINE / SECOND + 1);
    auto_buf struct buf text = {0};
    if (!isatty(STDIN_FILENO))
        fd_read_all(STDIN_FILENO, MAX_REPLY_BYTES, clock_steady() + SECOND, &text);
    if (argc > 1 && text_equal(argv[1], "test"))
        return serve_test(&text);
    struct slurm_request request = {0};
    if (codec_parse(&slurm_request_schema, &request, &text, NULL) < 0)
        return refuse();
    slurm_init(NULL);
    CLEANUP(slurm_reply_free) struct slurm_reply reply = {0};
    array_each (job, &request.jobs)
        query_job((uint32_t)job->job, &reply.jobs);
    array_each (job, &request.requeue)
        requeue_job(job, array_push(&reply.results));
    if (!request.jobs.count && !request.requeue.count) {
        update_nodes(&request, &reply);
        query_view(&request, &reply);
    }
    codec_free(&slurm_request_schema, &request);
    auto_free char *output = codec_print(&slurm_reply_schema, &reply);
    return fputs(output, stdout) < 0 || fflush(stdout) != 0;
}
