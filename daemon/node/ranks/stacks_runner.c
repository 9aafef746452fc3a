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

struct worker *stacks_runner_start(const struct stack_request *request, work_callback *callback,
                                   void *context)
{
    auto_free char *input = codec_print(&stack_request_schema, request);
    return worker_run(node_service(), (char *[]){path, NULL}, input, STACKS_DEADLINE, callback,
                      context);
}
