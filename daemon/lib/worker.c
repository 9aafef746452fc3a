#include "lib/worker.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"

struct worker {
    LIST_ENTRY(worker) link;
    pid_t pid; /* -1 if it could not be started */
    int output, errors;
    struct event *deadline;
    work_callback *callback;
    void *context;
};

/* A process has one SIGCHLD. */
static LIST_HEAD(, worker) workers;

static void worker_free(struct worker *worker)
{
    LIST_REMOVE(worker, link);
    close_pointer(&worker->output);
    close_pointer(&worker->errors);
    event_free(worker->deadline);
    free(worker);
}

static void read_back(int fd, struct buf *text)
{
    if (fd >= 0 && lseek(fd, 0, SEEK_SET) == 0)
        fd_read_all(fd, MAX_REPLY_BYTES, clock_steady() + SECOND, text);
}

static void conclude(struct worker *worker, const char *failure)
{
    struct worker was = *worker;
    struct work_done done = {.failure = failure};
    auto_buf struct buf errors = {0};
    read_back(worker->output, &done.output);
    read_back(worker->errors, &errors);
    worker_free(worker);
    while (errors.length && errors.data[errors.length - 1] == '\n')
        errors.data[--errors.length] = '\0';
    const char *last_line = strrchr(buf_text(&errors), '\n');
    done.errors = last_line ? last_line + 1 : buf_text(&errors);
    if (was.callback)
        was.callback(was.context, &done);
    buf_free(&done.output);
}

static struct worker *find(pid_t pid)
{
    struct worker *worker;
    LIST_FOREACH (worker, &workers, link)
        if (worker->pid == pid) /* NOLINT(clang-analyzer-unix.Malloc): LIST_REMOVE has unlinked
                                   those that are freed */
            return worker;
    return NULL;
}

static void on_child(evutil_socket_t signal, short what, void *context)
{
    (void)signal, (void)what, (void)context;
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
        if (find(pid))
            conclude(find(pid), NULL);
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct worker *worker = context;
    if (worker->pid > 0)
        kill(worker->pid, SIGKILL);
    conclude(worker, worker->pid > 0 ? "it does not answer" : "it cannot be started");
}

static struct worker *worker_new(struct service *service, work_callback *callback, void *context)
{
    if (!service->children &&
        (service->children = evsignal_new(service->base, SIGCHLD, on_child, NULL)))
        event_add(service->children, NULL);
    struct worker *worker = service->children ? calloc(1, sizeof *worker) : NULL;
    struct event *deadline = worker ? evtimer_new(service->base, on_deadline, worker) : NULL;
    if (!deadline) {
        free(worker);
        return NULL;
    }
    *worker = (struct worker){.pid = -1,
                              .output = memfd_create("output", MFD_CLOEXEC),
                              .errors = memfd_create("errors", MFD_CLOEXEC),
                              .deadline = deadline,
                              .callback = callback,
                              .context = context};
    LIST_INSERT_HEAD(&workers, worker, link);
    return worker;
}

struct worker *worker_run(struct service *service, char *const argv[], const char *input,
                          int64_t limit, work_callback *callback, void *context)
{
    struct worker *worker = worker_new(service, callback, context);
    if (!worker)
        return NULL;
    auto_close int file = memfd_create("input", MFD_CLOEXEC);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    bool started = argv[0] && fd_write_all(file, input, strlen(input)) == 0 &&
                   lseek(file, 0, SEEK_SET) == 0 &&
                   posix_spawn_file_actions_adddup2(&files, file, STDIN_FILENO) == 0 &&
                   posix_spawn_file_actions_adddup2(&files, worker->output, STDOUT_FILENO) == 0 &&
                   posix_spawn_file_actions_adddup2(&files, worker->errors, STDERR_FILENO) == 0 &&
                   posix_spawn(&worker->pid, argv[0], &files, NULL, argv, environ) == 0;
    posix_spawn_file_actions_destroy(&files);
    if (!started)
        worker->pid = -1;
    timer_set(worker->deadline, started ? limit : 0);
    return worker;
}

struct worker *worker_call(struct service *service, void (*work)(void *context), int64_t limit,
                           work_callback *callback, void *context)
{
    static const int caught[] = {SIGTERM, SIGINT, SIGHUP, SIGCHLD};
    struct worker *worker = worker_new(service, callback, context);
    if (!worker)
        return NULL;
    worker->pid = worker->output < 0 || worker->errors < 0 ? -1 : fork();
    if (worker->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_NAME, "rollcall-worker");
        for (size_t i = 0; i < COUNT(caught); i++)
            signal(caught[i], SIG_DFL);
        dup2(worker->output, STDOUT_FILENO);
        dup2(worker->errors, STDERR_FILENO);
        if (syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0) < 0)
            for (int fd = STDERR_FILENO + 1; fd < getdtablesize() && fd < MAX_LOCAL_TASKS; fd++)
                close(fd);
        work(context);
        fflush(stdout);
        _exit(0);
    }
    timer_set(worker->deadline, worker->pid > 0 ? limit : 0);
    return worker;
}

void worker_cancel(struct worker *worker)
{
    if (worker && worker->pid > 0)
        kill(worker->pid, SIGKILL);
    if (worker)
        worker_free(worker);
}
