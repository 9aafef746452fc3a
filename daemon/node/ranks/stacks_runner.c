#include "node/ranks/stacks_runner.h"

#include "base/install.h"
#include "node/context/context.h"

static char *path;

void stacks_runner_open(void)
{
    path = install_path("/proc/self/exe", SBIN_DIR, LIBEXEC_DIR, "rollcall-stacks");
}

void stacks_runner_close(void)
{
    text_replace(&path, NULL);
}

struct worker *stacks_runner_start(json_object *request, work_callback *callback, void *context)
{
    return worker_run(node_service(), (char *[]){path, NULL}, json_write(request), STACKS_DEADLINE,
                      callback, context);
}
