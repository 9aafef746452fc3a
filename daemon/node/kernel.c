/* Streams the kernel's log into the node's logbook, and joins its lines to the steps that run. */
#include <fcntl.h>
#include <sys/inotify.h>

#include "base/clock.h"
#include "finding/codes.h"
#include "node.h"

/* A GPU's fault may name its process. Otherwise it is a job's only if no other is here. */
static bool is_of_step(const struct live_step *step, const char *message)
{
    const struct live_step *other;
    const char *pid = text_after(strstr(message, ", pid="), ", pid=");
    const struct live_step *above =
        pid ? steps_above(step->daemon, (int)strtol(pid, NULL, 10)) : NULL;
    bool alone = true;
    LIST_FOREACH (other, &step->daemon->steps, link)
        alone &= !other->opened || other->report.step.job == step->report.step.job;
    return above ? above == step : alone;
}

static void tell_steps(struct daemon *daemon, const struct log_class *class, const char *message)
{
    struct live_step *step;
    LIST_FOREACH (step, &daemon->steps, link) {
        if (!step->opened || findings_find(&step->report.findings, class->code) ||
            text_equal(class->code, CODE_KERNEL_JOB_OOM) ||
            (class->blame == BLAME_JOB && !is_of_step(step, message)))
            continue;
        if (class->names_process)
            findings_add(&step->report.findings, class->code, SEVERITY_INFO, class->blame,
                         "the kernel logged that %s", code_find(class->code)->meaning);
        else
            findings_add(&step->report.findings, class->code, SEVERITY_INFO, class->blame,
                         "the kernel logged \"%.200s\" while it ran", message);
        step_changed(step);
    }
}

static void hear(void *context, const char *message, int64_t age)
{
    struct daemon *daemon = context;
    struct kernel *kernel = &daemon->kernel;
    struct log_class class;
    oom_kills_take(&kernel->kills, message, clock_wall() - age);
    if (!log_classify(&daemon->service.config, &kernel->book.reader, message, &class))
        return;
    const struct klog_summary_entry *entry =
        klog_summary_take(&kernel->book, &class, message, clock_steady() - age);
    kernel->news |= entry && entry->count == max64(class.after, 1);
    if ((entry || class.blame == BLAME_JOB) && age < MINUTE)
        tell_steps(daemon, &class, message);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct daemon *daemon = context;
    char changes[4096];
    if (what & EV_READ && daemon->kernel.log.plain && read(fd, changes, sizeof changes) < 0)
        return;
    kernel_read(daemon);
}

static void unwatch(struct kernel *kernel)
{
    if (kernel->readable && event_get_fd(kernel->readable) != kernel->log.fd)
        close(event_get_fd(kernel->readable));
    if (kernel->readable)
        event_free(kernel->readable);
    kernel->readable = NULL;
}

/* A plain file is always readable, so its folder is watched instead. */
static void watch(struct daemon *daemon)
{
    struct kernel *kernel = &daemon->kernel;
    auto_free char *folder = text_format("%s/dev", daemon->service.config.root);
    int fd = kernel->log.plain ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : kernel->log.fd;
    if (fd < 0)
        return;
    if (kernel->log.plain && folder)
        inotify_add_watch(fd, folder, IN_MODIFY | IN_MOVED_TO);
    kernel->readable =
        event_new(daemon->service.base, fd, EV_READ | EV_PERSIST, on_readable, daemon);
    if (kernel->readable)
        event_add(kernel->readable, NULL);
}

void kernel_read(struct daemon *daemon)
{
    struct kernel *kernel = &daemon->kernel;
    auto_close int root = open(daemon->service.config.root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (kernel->log.fd < 0 || kernel->log.plain)
        kernel->book.readable = kmsg_open(&kernel->log, root) == 0;
    if (!kernel->book.readable)
        return;
    if (!kernel->more) {
        kernel->more = timer_new(&daemon->service, on_readable, daemon);
        watch(daemon);
    }
    kernel->book.reader.root = root;
    if (kmsg_read(&kernel->log, hear, daemon))
        timer_set(kernel->more, 0);
    kernel->book.reader.root = -1;
    if (kernel->news) {
        kernel->news = false;
        monitor_take_events(daemon);
    }
}

void kernel_clear(struct daemon *daemon, const char *code)
{
    klog_summary_clear(&daemon->kernel.book, code);
    monitor_take_events(daemon);
}

void kernel_close(struct daemon *daemon)
{
    unwatch(&daemon->kernel);
    if (daemon->kernel.more)
        event_free(daemon->kernel.more);
    kmsg_close(&daemon->kernel.log);
}
