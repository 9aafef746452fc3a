#include "base/child.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"

static int collect(struct child *child, pid_t pid, pid_t victims, int fd)
{
    int error = fd_read_all(fd, child->limit, child->deadline, &child->output);
    if (!error) {
        TEMP_FAILURE_RETRY(waitpid(pid, &child->status, 0));
        return 0;
    }
    /* A child in state D outlives SIGKILL, so it is given a moment and then left. */
    kill(victims, SIGKILL);
    for (int tries = 0; tries < 20 && waitpid(pid, &child->status, WNOHANG) == 0; tries++)
        usleep(1000);
    return error;
}

int child_call(struct child *child, void (*work)(void *context, int fd), void *context)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    auto_close int reader = ends[0], writer = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return -errno;
    if (pid == 0) {
        /* A stuck child must not hold the job's output, or anything else, open. */
        setpgid(0, 0);
        int null = open("/dev/null", O_RDWR | O_CLOEXEC), kept = STDERR_FILENO + 1;
        for (int fd = 0; fd < kept; fd++)
            dup2(null, fd);
        dup3(writer, kept, O_CLOEXEC);
        syscall(SYS_close_range, kept + 1, ~0U, 0);
        work(context, kept);
        _exit(0);
    }
    setpgid(pid, pid);
    close_pointer(&writer);
    return collect(child, pid, -pid, reader);
}

int child_run(struct child *child, const char *path, char *const argv[], char *const env[])
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    auto_close int reader = ends[0], writer = ends[1];
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, writer, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, writer, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    pid_t pid;
    int error = posix_spawn(&pid, path, &files, NULL, argv, env);
    posix_spawn_file_actions_destroy(&files);
    close_pointer(&writer);
    return error ? -error : collect(child, pid, pid, reader);
}
