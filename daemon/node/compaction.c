/* The opt-in compaction of an idle node's memory. It can take seconds, so a child asks for it. */
#include <fcntl.h>
#include <stdio.h>

#include "node.h"

#define COMPACTION_DEADLINE (2 * MINUTE)
#define COMPACTION_REST (10 * MINUTE)

static void compact(void *context)
{
    const struct daemon *daemon = context;
    auto_close int root = open(daemon->service.config.root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_close int fd = openat(root, "proc/sys/vm/compact_memory", O_WRONLY | O_CLOEXEC);
    dprintf(STDOUT_FILENO, "%s", fd >= 0 && write(fd, "1\n", 2) == 2 ? "done" : strerror(errno));
}

static void on_done(void *context, const struct work_done *done)
{
    struct daemon *daemon = context;
    const char *outcome = text_or(done->failure, buf_text(&done->output));
    daemon->monitor.compactor = NULL;
    daemon->monitor.memory.compacted = text_equal(outcome, "done") && LIST_EMPTY(&daemon->steps);
    log_info("compacting the memory: %s", outcome);
}

void compaction_consider(struct daemon *daemon, const struct check_result *result, int64_t now)
{
    struct monitor *monitor = &daemon->monitor;
    if (!daemon->service.config.compact || monitor->compactor || now < monitor->compact_at ||
        !findings_find(&result->findings, CODE_MEMORY_FRAGMENTED))
        return;
    monitor->compact_at = now + COMPACTION_REST;
    monitor->compactor =
        worker_call(&daemon->service, compact, COMPACTION_DEADLINE, on_done, daemon);
}
