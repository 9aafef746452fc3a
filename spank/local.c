/* In srun: when a step ends badly, ask the hub what the user has not been told yet.
 *
 * SPANK's own exit hook is not given the status, but an on_exit handler is. That is why the plugin
 * is linked so that it is never unloaded.
 */
#include <dlfcn.h>
#include <stdio.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/install.h"
#include "base/io.h"
#include "plugin.h"

static struct {
    pid_t srun;
    char step[32];
} launched;

static void explain(int status, void *unused)
{
    (void)unused;
    Dl_info plugin;
    if (status == 0 || getpid() != launched.srun || !dladdr(&launched, &plugin))
        return;
    auto_free char *command = install_path(plugin.dli_fname, PLUGIN_DIR, BIN_DIR, "rollcall");
    char *argv[] = {"rollcall", "why", "--untold", launched.step, NULL};
    struct child child = {.deadline = clock_steady() + EXPLAIN_DEADLINE, .limit = 64 * KB};
    /* With status 0 or 1 the output is findings. Anything else is Rollcall's trouble, not the
     * job's. */
    if (command && child_run(&child, command, argv, environ) == 0 && WIFEXITED(child.status) &&
        WEXITSTATUS(child.status) <= 1)
        fd_write_all(STDERR_FILENO, child.output.data, child.output.length);
    buf_free(&child.output);
}

void local_step_starts(spank_t spank)
{
    uint32_t job, step;
    if (launched.srun || options_in_force(environ).mode == MODE_OFF ||
        spank_get_item(spank, S_JOB_ID, &job) != ESPANK_SUCCESS ||
        spank_get_item(spank, S_JOB_STEPID, &step) != ESPANK_SUCCESS || step >= STEP_INTERACTIVE)
        return;
    launched.srun = getpid();
    snprintf(launched.step, sizeof launched.step, "%u.%u", job, step);
    on_exit(explain, NULL);
}
