#include "node/health/kernel_log.h"

#include <sys/inotify.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "klog/kmsg.h"
#include "node/context/context.h"

static struct kernel_log {
    kernel_line_callback *on_line;
    void (*on_change)(void);
    struct kmsg log;
    struct klog_summary summary;
    struct oom_kills kills;
    struct event *readable;
    struct event *read_more; /* continues a long read after other events have had the loop */
    bool changed;
} kernel;

static void take_line(void *context, const char *message, int64_t age)
{
    (void)context;
    struct log_class class;
    oom_kills_take(&kernel.kills, message, clock_wall() - age);
    if (!log_classify(node_config(), &kernel.summary.reader, message, &class))
        return;
    const struct klog_summary_entry *entry =
        klog_summary_take(&kernel.summary, &class, message, clock_steady() - age);
    kernel.changed |= entry && entry->count == max64(class.after, 1);
    if ((entry || class.blame == BLAME_JOB) && age < MINUTE)
        kernel.on_line(&class, message);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)what, (void)context;
    char changes[4096];
    if (!kernel.log.plain || read(fd, changes, sizeof changes) >= 0)
        kernel_log_read();
}

/* A regular file always polls as readable, so its folder is watched instead. */
static void watch(void)
{
    auto_free char *folder = text_format("%s/dev", node_config()->root);
    int fd = kernel.log.plain ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : kernel.log.fd;
    if (fd < 0)
        return;
    if (kernel.log.plain)
        inotify_add_watch(fd, folder, IN_MODIFY | IN_MOVED_TO);
    kernel.readable =
        xalloc(event_new(node_service()->base, fd, EV_READ | EV_PERSIST, on_readable, NULL));
    event_add(kernel.readable, NULL);
}

void kernel_log_read(void)
{
    auto_close int root = node_open_root();
    if (kernel.log.fd < 0 || kernel.log.plain)
        kernel.summary.readable = kmsg_open(&kernel.log, root) == 0;
    if (!kernel.summary.readable)
        return;
    if (!kernel.read_more) {
        kernel.read_more = node_timer(kernel_log_read);
        watch();
    }
    kernel.summary.reader.root = root;
    if (kmsg_read(&kernel.log, take_line, NULL))
        timer_set(kernel.read_more, 0);
    kernel.summary.reader.root = -1;
    if (kernel.changed) {
        kernel.changed = false;
        kernel.on_change();
    }
}

void kernel_log_clear(const char *code)
{
    klog_summary_clear(&kernel.summary, code);
    kernel.on_change();
}

const struct klog_summary *kernel_log_summary(void)
{
    return &kernel.summary;
}

const struct oom_kills *kernel_log_oom_kills(void)
{
    return &kernel.kills;
}

void kernel_log_save(json_object *saved)
{
    json_set_number(saved, "log_position", kernel.log.position);
    klog_summary_to_json(&kernel.summary, json_set_list(saved, "logbook"));
}

void kernel_log_restore(json_object *saved)
{
    kernel.log.position = json_number(saved, "log_position", 0);
    klog_summary_from_json(&kernel.summary, json_list(saved, "logbook"));
}

void kernel_log_open(kernel_line_callback *on_line, void (*on_change)(void))
{
    kernel = (struct kernel_log){on_line, on_change, .log = {.fd = -1}};
}

void kernel_log_close(void)
{
    if (kernel.readable) {
        if (event_get_fd(kernel.readable) != kernel.log.fd)
            close(event_get_fd(kernel.readable));
        event_free(kernel.readable);
    }
    if (kernel.read_more)
        event_free(kernel.read_more);
    kmsg_close(&kernel.log);
}
