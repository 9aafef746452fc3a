/* libslurm exits the process on a bad config, and blocks while the controller is away. So each
 * conversation is one run of rollcall-slurm, under a deadline. */
#include <stdio.h>

#include "base/install.h"
#include "hub.h"

#define MAX_NOTICES 8 /* on their way at once */

static void conclude(void *context, const struct work_done *done)
{
    struct hub *hub = context;
    auto_json json_object *reply = json_parse(buf_text(&done->output), done->output.length);
    hub->slurm.worker = NULL;
    hub->slurm.done(
        hub, reply,
        text_or(done->errors, text_or(done->failure, "rollcall-slurm ended without an answer")));
}

struct worker *slurm_run(struct hub *hub, json_object *question, int64_t limit, work_callback *done)
{
    static char *path;
    if (!path) /* once: an upgrade unlinks this program's file */
        path = install_path("/proc/self/exe", SBIN_DIR, LIBEXEC_DIR, "rollcall-slurm");
    return worker_run(&hub->service, (char *[]){path, NULL}, json_write(question), limit, done,
                      hub);
}

void slurm_ask(struct hub *hub, json_object *question,
               void (*done)(struct hub *hub, json_object *reply, const char *error))
{
    hub->slurm.done = done;
    hub->slurm.worker = slurm_run(hub, question, SLURM_DEADLINE, conclude);
    if (!hub->slurm.worker)
        done(hub, NULL, strerror(ENOMEM));
}

static void on_notified(void *context, const struct work_done *done)
{
    (void)done;
    ((struct hub *)context)->slurm.notices--;
}

/* The library's call for this changes between releases, and the command does not. */
bool slurm_notify(struct hub *hub, int64_t job, const char *lines)
{
    char id[24];
    snprintf(id, sizeof id, "%lld", (long long)job);
    /* salloc puts its own name before the first line, and ends the last. */
    auto_free char *text = text_format("about job %s:\n%.*s", id,
                                       (int)min64((int64_t)strlen(lines) - 1, 64 * KB), lines);
    char scontrol[] = SLURM_BIN_DIR "/scontrol";
    char *argv[] = {scontrol, "notify", id, text, NULL};
    if (!text || hub->slurm.notices >= MAX_NOTICES ||
        !worker_run(&hub->service, argv, "", SLURM_DEADLINE, on_notified, hub))
        return false;
    hub->slurm.notices++;
    return true;
}

void slurm_close(struct hub *hub)
{
    worker_cancel(hub->slurm.worker);
}
