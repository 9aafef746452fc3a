#include "lib/worker.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/spawn.h"

struct worker {
    LIST_ENTRY(worker) link;
    pid_t pid; /* negative if the child could not be started */
    int output, errors;
    struct event *deadline;
    void (*work)(void *context);
    work_callback *callback;
    void *context;
};

/* One list for the process, since it has one SIGCHLD. */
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

static void finish(struct worker *worker, int status, const char *failure)
{
    struct worker copy = *worker;
    struct work_done done = {.failure = failure, .status = status};
    auto_buf struct buf errors = {0};
    read_back(worker->output, &done.output);
    read_back(worker->errors, &errors);
    worker_free(worker);
    while (errors.length && errors.data[errors.length - 1] == '\n')
        errors.data[--errors.length] = '\0';
    const char *last_line = strrchr(buf_text(&errors), '\n');
    done.errors = last_line ? last_line + 1 : buf_text(&errors);
    if (copy.callback)
        copy.callback(copy.context, &done);
    buf_free(&done.output);
}

static struct worker *find(pid_t pid)
{
    struct worker *worker;
    LIST_FOREACH (worker, &workers, link)
        if (worker->pid == pid) /* NOLINT(clang-analyzer-unix.Malloc): freed ones are unlinked */
            return worker;
    return NULL;
}

static void on_child(evutil_socket_t signal, short what, void *context)
{
    (void)signal, (void)what, (void)context;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        if (find(pid))
            finish(find(pid), status, NULL);
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct worker *worker = context;
    if (worker->pid > 0)
        kill(worker->pid, SIGKILL);
    finish(worker, -1, worker->pid > 0 ? "it does not answer" : "it cannot be started");
}

static struct worker *worker_new(struct service *service, work_callback *callback, void *context)
{
    if (!service->children) {
        service->children = xalloc(evsignal_new(service->base, SIGCHLD, on_child, NULL));
        event_add(service->children, NULL);
    }
    struct worker *worker = xcalloc(1, sizeof *worker);
    *worker = (struct worker){.pid = -1,
                              .output = memfd_create("output", MFD_CLOEXEC),
                              .errors = memfd_create("errors", MFD_CLOEXEC),
                              .deadline = timer_new(service, on_deadline, worker),
                              .callback = callback,
                              .context = context};
    LIST_INSERT_HEAD(&workers, worker, link);
    return worker;
}

struct worker *worker_run(struct service *service, char *const argv[], const char *input,
                          int64_t timeout, work_callback *callback, void *context)
{
    struct worker *worker = worker_new(service, callback, context);
    auto_close int file = memfd_create("input", MFD_CLOEXEC);
    struct spawn setup = {file, worker->output, worker->errors, .extra = -1};
    if (setup.output >= 0 && setup.errors >= 0 && fd_write_all(file, input, strlen(input)) == 0 &&
        lseek(file, 0, SEEK_SET) == 0)
        worker->pid = spawn_program(&setup, argv[0], argv, environ);
    timer_set(worker->deadline, worker->pid > 0 ? timeout : 0);
    return worker;
}

static void run_work(void *context)
{
    const struct worker *worker = context;
    signal(SIGPIPE, SIG_IGN); /* as in the daemon, whose code this is */
    worker->work(worker->context);
    fflush(stdout);
}

struct worker *worker_call(struct service *service, void (*work)(void *context), int64_t timeout,
                           work_callback *callback, void *context)
{
    struct worker *worker = worker_new(service, callback, context);
    struct spawn setup = {.input = -1,
                          .output = worker->output,
                          .errors = worker->errors,
                          .extra = -1,
                          .crash_signal = SIGKILL,
                          .name = "rollcall-worker"};
    worker->work = work;
    if (setup.output >= 0 && setup.errors >= 0)
        worker->pid = spawn_call(&setup, run_work, worker);
    timer_set(worker->deadline, worker->pid > 0 ? timeout : 0);
    return worker;
}

void worker_cancel(struct worker *worker)
{
    if (worker && worker->pid > 0)
        kill(worker->pid, SIGKILL);
    if (worker)
        worker_free(worker);
}
