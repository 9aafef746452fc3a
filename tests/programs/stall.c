/* stall FOLDER: mounts a filesystem in which no name is ever looked up, like a server that has
 * stopped answering. It stays in the foreground, and any signal ends it. */
#define FUSE_USE_VERSION 31

#include <fuse3/fuse_lowlevel.h>
#include <stddef.h>

static void never_answer(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    (void)request, (void)parent, (void)name;
}

int main(int argc, char **argv)
{
    static const struct fuse_lowlevel_ops operations = {.lookup = never_answer};
    char *options[] = {argv[0], "-oallow_other,fsname=stall"};
    struct fuse_args arguments = FUSE_ARGS_INIT(2, options);
    struct fuse_session *session =
        argc == 2 ? fuse_session_new(&arguments, &operations, sizeof operations, NULL) : NULL;
    if (!session || fuse_set_signal_handlers(session) || fuse_session_mount(session, argv[1]))
        return 1;
    fuse_session_loop(session);
    fuse_session_unmount(session);
    return 0;
}
