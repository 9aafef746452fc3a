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

void slurm_call_start(struct slurm_call *call, const struct slurm_request *request, int64_t timeout,
                      slurm_callback *done)
{
    static char *path;
    if (!path) /* once: an upgrade unlinks this program's file */
        path = install_path("/proc/self/exe", SBIN_DIR, LIBEXEC_DIR, "rollcall-slurm");
    auto_free char *input = codec_print(&slurm_request_schema, request);
    call->done = done;
    call->worker =
        worker_run(&hub_service, (char *[]){path, NULL}, input, timeout, on_helper_exit, call);
}
