/* rollcall-check: the launch check of its arguments, for use inside a container. It is linked
 * statically, so that it runs in any image. See launch/container.h. */
#include "base/clock.h"
#include "base/io.h"
#include "launch/launch.h"

int main(int argc, char *argv[])
{
    auto_buf struct buf fields = {0}, output = {0};
    struct launch_request request = {.argv = argv + (argc > 0),
                                     .env = environ,
                                     .about_to_run = true,
                                     .after_failure = true,
                                     .in_container = true};
    launch_check(&request, clock_steady() + LAUNCH_DEADLINE, &fields);
    buf_add(&output, "", 1);
    message_write(&output, MESSAGE_LAUNCH, &fields);
    return output.failed || fd_write_all(STDOUT_FILENO, output.data, output.length) < 0;
}
