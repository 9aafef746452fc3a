/* SPANK's entry points. Each passes the call to the file for its context. */
#include "plugin.h"

SPANK_PLUGIN(rollcall, 1)

int slurm_spank_init(spank_t spank, int argc, char *argv[])
{
    (void)argc, (void)argv;
    spank_context_t context = spank_context();
    if (context == S_CTX_LOCAL || context == S_CTX_ALLOCATOR || context == S_CTX_REMOTE)
        options_register(spank);
    if (context == S_CTX_REMOTE)
        stepd_starts(spank);
    return 0;
}

static const char *socket_path(int argc, char *argv[])
{
    const char *path = LOCAL_SOCKET;
    for (int i = 0; i < argc; i++)
        path = text_or(field_value(argv[i], "socket"), path);
    return path;
}

int slurm_spank_init_post_opt(spank_t spank, int argc, char *argv[])
{
    spank_context_t context = spank_context();
    if (context == S_CTX_REMOTE)
        stepd_step_opens(spank, socket_path(argc, argv));
    if (context != S_CTX_LOCAL && context != S_CTX_ALLOCATOR)
        return 0;
    options_forward();
    bool enabled = options_in_force(environ).mode != MODE_OFF;
    auto_submit_options struct submit_options given = {0};
    if (enabled) {
        forward_read_options(&given);
        forward_launch(&given);
    }
    nested_begin(enabled && context == S_CTX_LOCAL, &given);
    if (enabled && context == S_CTX_ALLOCATOR)
        salloc_starts();
    return 0;
}

int slurm_spank_local_user_init(spank_t spank, int argc, char *argv[])
{
    nested_step_created();
    srun_step_starts(spank, socket_path(argc, argv));
    return 0;
}

int slurm_spank_task_post_fork(spank_t spank, int argc, char *argv[])
{
    (void)argc, (void)argv;
    stepd_task_forked(spank);
    return 0;
}

int slurm_spank_task_init(spank_t spank, int argc, char *argv[])
{
    (void)argc, (void)argv;
    task_starts(spank);
    return 0;
}

int slurm_spank_task_exit(spank_t spank, int argc, char *argv[])
{
    (void)argc, (void)argv;
    stepd_task_ended(spank);
    return 0;
}

int slurm_spank_exit(spank_t spank, int argc, char *argv[])
{
    (void)argc, (void)argv;
    stepd_step_closes(spank);
    return 0;
}
