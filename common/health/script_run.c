/* Starts a site script, collects its output, and kills all that it started at the timeout. */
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
#include "base/spawn.h"
#include "config/expected.h"

#define POLL_INTERVAL 100

static volatile sig_atomic_t cancelled;

static void on_signal(int number)
{
    cancelled |= number != SIGCHLD;
}

static int check_permissions(const char *command)
{
    const char *start = command_program(command);
    auto_free char *program = xalloc(strndup(start, strcspn(start, " \t;|&<>")));
    struct stat file;
    if (stat(program, &file) < 0)
        return -errno;
    return (file.st_mode & S_IWOTH) || (file.st_uid && file.st_uid != geteuid()) ? -EPERM : 0;
}

static void exec_script(void *command)
{
    /* NHC drains and resumes nodes by itself unless MARK_OFFLINE is 0. */
    char *env[] = {"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C",
                   "MARK_OFFLINE=0", NULL};
    char *argv[] = {"sh", "-c", command, NULL};
    /* Scripts must not inherit the daemon's protection from the OOM killer. */
    fd_write_all(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC), "0", 1);
    if (chdir("/") == 0)
        execve("/bin/sh", argv, env);
    _exit(127);
}

/* Keeps the start of the output, and closes the pipe at its end. */
static void read_output(int *output, int timeout, char *kept, size_t size)
{
    char chunk[4096];
    struct pollfd watch = {.fd = *output, .events = POLLIN};
    if (poll(&watch, 1, timeout) <= 0)
        return;
    ssize_t got = read(*output, chunk, sizeof chunk);
    size_t used = strlen(kept);
    if (got > 0)
        snprintf(kept + used, size - used, "%.*s", (int)got, chunk);
    else
        close_pointer(output);
}

/* Processes that left the script's group, as NHC's do, are reparented to this subreaper. It waits
 * for all of them, so no second run starts while one is stuck. */
static void kill_descendants(pid_t script)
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

int script_run(int root, const char *command, int64_t timeout, void *data)
{
    (void)root;
    struct script_answer *answer = data;
    static const int handled[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP};
    int64_t deadline = clock_steady() + timeout;
    int ends[2], error = check_permissions(command);
    if (error)
        return error;
    for (size_t i = 0; i < COUNT(handled); i++)
        sigaction(handled[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    struct spawn setup = {SPAWN_DEFAULTS, .group = SPAWN_NEW_GROUP};
    setup.output = setup.errors = ends[1];
    pid_t script = spawn_call(&setup, exec_script, (void *)command);
    if (script < 0)
        return script;
    close(ends[1]);

    /* Wait for the script's exit, not for end of file: its children may keep the pipe open. */
    char text[2 * sizeof answer->line] = "";
    while (waitpid(script, &answer->status, WNOHANG) == 0) {
        if (cancelled || clock_steady() >= deadline) {
            kill_descendants(script);
            return cancelled ? -ECANCELED : -ETIME;
        }
        read_output(&ends[0], POLL_INTERVAL, text, sizeof text);
    }
    read_output(&ends[0], 0, text, sizeof text);
    char *line = text + strspn(text, " \t\r\n");
    size_t length = strcspn(line, "|\r\n"); /* Nagios performance data follows a bar */
    while (length && line[length - 1] == ' ')
        length--;
    line[length] = '\0';
    text_set(answer->line, line);
    return 0;
}
