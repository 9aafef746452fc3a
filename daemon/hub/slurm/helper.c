/* libslurm exits the process on a bad config, and blocks while the controller is away. So each
 * request is one run of rollcall-slurm, with a timeout. */
#include "hub/slurm/helper.h"

#include "base/install.h"
#include "hub/core/service.h"

static void on_helper_exit(void *context, const struct work_done *done)
{
    struct slurm_call *call = context;
    CLEANUP(slurm_reply_free) struct slurm_reply reply = {0};
    call->worker = NULL;
    if (codec_parse(&slurm_reply_schema, &reply, &done->output, NULL) == 0)
        call->done(&reply, NULL);
    else
        call->done(NULL, text_or(done->errors,
                                 text_or(done->failure, "rollcall-slurm ended without an answer")));
}

static char *helper_path(void)
{
    static char *path;
    if (!path) /* once: an upgrade unlinks this program's file */
        path = install_path("/proc/self/exe", SBIN_DIR, LIBEXEC_DIR, "rollcall-slurm");
    return path;
}

struct worker *slurm_send_retest_order(const struct retest_order *order, work_callback *done,
                                       void *context)
{
    auto_free char *input = codec_print(&retest_order_schema, order);
    return worker_run(&hub_service, (char *[]){helper_path(), "test", NULL}, input,
                      retest_order_deadline(order), done, context);
}

void slurm_call_start(struct slurm_call *call, const struct slurm_request *request, int64_t timeout,
                      slurm_callback *done)
{
    auto_free char *input = codec_print(&slurm_request_schema, request);
    call->done = done;
    call->worker = worker_run(&hub_service, (char *[]){helper_path(), NULL}, input, timeout,
                              on_helper_exit, call);
}
