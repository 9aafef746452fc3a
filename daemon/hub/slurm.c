/* libslurm exits the process on a bad config, and blocks while the controller is away. So each
 * conversation is one run of rollcall-slurm, under a deadline. Its input and output are files in
 * memory, which cannot fill up and block either side. */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/install.h"
#include "base/io.h"
#include "hub.h"

static void read_back(int *fd, struct buf *text)
{
    if (*fd >= 0 && lseek(*fd, 0, SEEK_SET) == 0)
        fd_read_all(*fd, MAX_REPLY_BYTES, clock_steady() + SECOND, text);
    close_pointer(fd);
}

static void conclude(struct hub *hub, const char *otherwise)
{
    struct slurm_talk *talk = &hub->slurm;
    auto_buf struct buf output = {0}, errors = {0};
    read_back(&talk->output, &output);
    read_back(&talk->errors, &errors);
    talk->pid = 0;
    event_del(talk->deadline);

    while (errors.length && errors.data[errors.length - 1] == '\n')
        errors.data[--errors.length] = '\0';
    const char *last_line = strrchr(buf_text(&errors), '\n');
    auto_json json_object *reply = json_parse(buf_text(&output), output.length);
    talk->done(hub, reply, text_or(last_line ? last_line + 1 : errors.data, otherwise));
}

static void on_child(evutil_socket_t signal, short what, void *context)
{
    (void)signal, (void)what;
    struct hub *hub = context;
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
        if (pid == hub->slurm.pid)
            conclude(hub, "rollcall-slurm ended without an answer");
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct hub *hub = context;
    bool started = hub->slurm.pid > 0;
    if (started)
        kill(hub->slurm.pid, SIGKILL);
    conclude(hub, started ? "it does not answer" : "rollcall-slurm cannot be started");
}

void slurm_ask(struct hub *hub, json_object *question,
               void (*done)(struct hub *hub, json_object *reply, const char *error))
{
    static char *path;
    if (!path) /* once: an upgrade unlinks this program's file */
        path = install_path("/proc/self/exe", SBIN_DIR, LIBEXEC_DIR, "rollcall-slurm");
    struct slurm_talk *talk = &hub->slurm;
    const char *text = json_write(question);
    auto_close int input = memfd_create("question", MFD_CLOEXEC);
    talk->output = memfd_create("reply", MFD_CLOEXEC);
    talk->errors = memfd_create("errors", MFD_CLOEXEC);
    talk->done = done;

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    bool started =
        path && fd_write_all(input, text, strlen(text)) == 0 && lseek(input, 0, SEEK_SET) == 0 &&
        posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO) == 0 &&
        posix_spawn_file_actions_adddup2(&files, talk->output, STDOUT_FILENO) == 0 &&
        posix_spawn_file_actions_adddup2(&files, talk->errors, STDERR_FILENO) == 0 &&
        posix_spawn(&talk->pid, path, &files, NULL, (char *[]){path, NULL}, environ) == 0;
    posix_spawn_file_actions_destroy(&files);
    if (!started)
        talk->pid = -1;
    timer_set(talk->deadline, started ? SLURM_DEADLINE : 0);
}

void slurm_open(struct hub *hub)
{
    hub->slurm.deadline = timer_new(&hub->service, on_deadline, hub);
    hub->slurm.ended = evsignal_new(hub->service.base, SIGCHLD, on_child, hub);
    if (hub->slurm.ended)
        event_add(hub->slurm.ended, NULL);
}

void slurm_close(struct hub *hub)
{
    if (hub->slurm.pid > 0)
        kill(hub->slurm.pid, SIGKILL);
    event_free(hub->slurm.deadline);
    if (hub->slurm.ended)
        event_free(hub->slurm.ended);
}
