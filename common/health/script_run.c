#include "health/script_run.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "config/expected.h"

#define LOOK_INTERVAL 100

static volatile sig_atomic_t dismissed;

static void on_signal(int number)
{
    dismissed |= number != SIGCHLD;
}

static int vet(const char *command)
{
    const char *start = command_program(command);
    auto_free char *program = strndup(start, strcspn(start, " \t;|&<>"));
    struct stat file;
    if (!program || stat(program, &file) < 0)
        return -errno;
    return (file.st_mode & S_IWOTH) || (file.st_uid && file.st_uid != geteuid()) ? -EPERM : 0;
}

static void become(const char *command, int output)
{
    /* NHC drains and resumes nodes by itself unless it is told not to. */
    char *env[] = {"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C",
                   "MARK_OFFLINE=0", NULL};
    char *argv[] = {"sh", "-c", (char *)command, NULL};
    setpgid(0, 0);
    /* The daemon's shelter from the OOM killer is not for scripts. */
    fd_write_all(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC), "0", 1);
    if (dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0 && chdir("/") == 0)
        execve("/bin/sh", argv, env);
    _exit(127);
}

/* Keeps the start of the output, and closes the pipe at its end. */
static void listen_to(int *output, int patience, char *kept, size_t size)
{
    char chunk[4096];
    struct pollfd watch = {.fd = *output, .events = POLLIN};
    if (poll(&watch, 1, patience) <= 0)
        return;
    ssize_t got = read(*output, chunk, sizeof chunk);
    size_t used = strlen(kept);
    if (got > 0)
        snprintf(kept + used, size - used, "%.*s", (int)got, chunk);
    else
        close_pointer(output);
}

/* What has left the script's process group, as NHC does, comes here as an orphan. While any of it
 * is stuck, so is this, and no second run starts. */
static void end_all(pid_t script)
{
    auto_buf struct buf children = {0};
    kill(-script, SIGKILL);
    do {
        file_read(AT_FDCWD, "/proc/thread-self/children", MAX_KERNEL_FILE_BYTES, &children);
        char *at = children.data;
        for (pid_t child; at && (child = (pid_t)strtol(at, &at, 10)) > 1;)
            if (kill(-child, SIGKILL) < 0)
                kill(child, SIGKILL);
    } while (wait(NULL) > 0 || errno == EINTR);
}

void script_run(int root, const char *command, int64_t timeout, struct probe_answer *answer)
{
    (void)root;
    static const int heeded[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP};
    int64_t deadline = clock_steady() + timeout;
    int ends[2];
    if ((answer->error = vet(command)))
        return;
    for (size_t i = 0; i < COUNT(heeded); i++)
        sigaction(heeded[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t script = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (script < 0) {
        answer->error = -errno;
        return;
    }
    if (script == 0)
        become(command, ends[1]);
    setpgid(script, script);
    close(ends[1]);

    /* Its exit ends the run, and not the end of its output, which what it started may hold open. */
    char text[2 * sizeof answer->script.line] = "";
    while (waitpid(script, &answer->script.status, WNOHANG) == 0) {
        if (dismissed || clock_steady() >= deadline) {
            answer->error = dismissed ? -ECANCELED : -ETIME;
            end_all(script);
            return;
        }
        listen_to(&ends[0], LOOK_INTERVAL, text, sizeof text);
    }
    listen_to(&ends[0], 0, text, sizeof text);
    char *line = text + strspn(text, " \t\r\n");
    size_t length = strcspn(line, "|\r\n"); /* a Nagios plugin's figures follow a bar */
    while (length && line[length - 1] == ' ')
        length--;
    line[length] = '\0';
    text_set(answer->script.line, line);
}
