#include "base/child.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"

#define STACK_BYTES (1 * MB)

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

struct errand {
    void (*work)(void *context, int fd);
    void *context;
    int writer;
};

static int run_errand(void *context)
{
    const struct errand errand = *(const struct errand *)context;
    /* A stuck child must not hold the job's output, or anything else, open. */
    setpgid(0, 0);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC), kept = STDERR_FILENO + 1;
    for (int fd = 0; fd < kept; fd++)
        dup2(null, fd);
    dup3(errand.writer, kept, O_CLOEXEC);
    syscall(SYS_close_range, kept + 1, ~0U, 0);
    errand.work(errand.context, kept);
    _exit(0);
}

int child_call(struct child *child, void (*work)(void *context, int fd), void *context)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    auto_close int reader = ends[0], writer = ends[1];
    struct errand errand = {work, context, writer};
    char *stack = child->shares_memory
                      ? mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0)
                      : MAP_FAILED;
    /* The stack is left for exec to unmap, since a child that is stuck may still be on it. */
    pid_t pid = stack == MAP_FAILED || mprotect(stack, 64 * KB, PROT_NONE) < 0
                    ? fork()
                    : clone(run_errand, stack + STACK_BYTES, CLONE_VM | SIGCHLD, &errand);
    if (pid < 0)
        return -errno;
    if (pid == 0)
        run_errand(&errand);
    setpgid(pid, pid);
    close_pointer(&writer);
    fd_wait(reader, POLLIN, child->deadline); /* until then the heap is the child's */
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
