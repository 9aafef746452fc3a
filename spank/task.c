/* In a task, just before exec. Only here are the user's rights, the job's mounts and the final
 * environment all in place. The node's first task does the check for all of them. */
#include <stdio.h>

#include "base/clock.h"
#include "launch/launch.h"
#include "plugin.h"
#include "relay.h"

/* In a container the host's files say nothing. */
static bool in_container(char *const *env)
{
    static const char *const signs[] = {
        "SLURM_CONTAINER", "PYXIS_CONTAINER_IMAGE", "PYXIS_CONTAINER_NAME",
        "_SLURM_SPANK_OPTION_pyxis_container_image", "_SLURM_SPANK_OPTION_pyxis_container_name"};
    for (size_t i = 0; i < COUNT(signs); i++)
        if (env_get(env, signs[i]))
            return true;
    return false;
}

void task_starts(spank_t spank)
{
    const struct step *step = remote_step();
    int local_id = -1, argc = 0;
    char **argv = NULL, **env = NULL;
    if (!step || spank_get_item(spank, S_TASK_ID, &local_id) != ESPANK_SUCCESS || local_id != 0)
        return;
    spank_get_item(spank, S_JOB_ARGV, &argc, &argv);
    spank_get_item(spank, S_JOB_ENV, &env);

    auto_buf struct buf fields = {0};
    bool is_user = getuid() == step->uid && geteuid() == step->uid;
    if (is_user && argc > 0 && argv[0] && *argv[0] && !in_container(env)) {
        struct launch_request request = {.argv = argv, .env = env, .about_to_run = true};
        launch_check(&request, clock_steady() + LAUNCH_DEADLINE, &fields);
    }
    if (!relay_launch(&fields))
        _exit(1);
}
