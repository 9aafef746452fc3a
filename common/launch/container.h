/* The launch check of a command that Apptainer or Charliecloud runs.
 *
 * Only the runtime knows what its container holds, after binds, overlays and the image's own
 * scripts. So once the task has failed, the runtime is started again with the same options, and
 * with a statically linked checker in place of the user's command.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The checker, which is installed beside the plugin. It takes the command as its arguments, and
 * prints a NUL and a MESSAGE_LAUNCH. */
#define CONTAINER_CHECKER "rollcall-check"

/* For the whole check, which may have to mount an image. */
#define CONTAINER_DEADLINE (12 * SECOND)

/* Whether a task that exits with this, `age` after its step began, may have failed to start its
 * command, in a container or outside. */
bool container_may_explain(int exit_code, bool is_script, int64_t age);
