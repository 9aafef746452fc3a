/* libslurm exits the process on a bad config, and blocks while the controller is away. So each
 * conversation is one run of rollcall-slurm, under a deadline. */
#include "hub/slurm/helper.h"

#include "base/install.h"
#include "hub/core/service.h"

static struct {
    struct worker *worker;
    void (*done)(json_object *reply, const char *error);
} helper;

static void conclude(void *context, const struct work_done *done)
{
    (void)context;
    auto_json json_object *reply = json_parse(buf_text(&done->output), done->output.length);
    helper.worker = NULL;
    helper.done(reply, text_or(done->errors,
                               text_or(done->failure, "rollcall-slurm ended without an answer")));
}

struct worker *slurm_run(json_object *question, int64_t limit, work_callback *done)
{
    static char *path;
    if (!path) /* once: an upgrade unlinks this program's file */
        path = install_path("/proc/self/exe", SBIN_DIR, LIBEXEC_DIR, "rollcall-slurm");
    return worker_run(&hub_service, (char *[]){path, NULL}, json_write(question), limit, done,
                      NULL);
}

void slurm_ask(json_object *question, void (*done)(json_object *reply, const char *error))
{
    helper.done = done;
    helper.worker = slurm_run(question, SLURM_DEADLINE, conclude);
    if (!helper.worker)
        done(NULL, strerror(ENOMEM));
}

bool slurm_is_busy(void)
{
    return helper.worker;
}

void slurm_close(void)
{
    worker_cancel(helper.worker);
    helper.worker = NULL;
}
