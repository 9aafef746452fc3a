#include "node/health/compaction.h"

#include <fcntl.h>
#include <stdio.h>

#include "lib/worker.h"
#include "node/context/context.h"

#define COMPACTION_TIMEOUT (2 * MINUTE)
#define COMPACTION_INTERVAL (10 * MINUTE)

static struct compaction {
    struct worker *worker;
    int64_t next_at;
    void (*done)(bool ok);
} compaction;

static void compact(void *context)
{
    (void)context;
    auto_close int root = node_open_root();
    auto_close int fd = openat(root, "proc/sys/vm/compact_memory", O_WRONLY | O_CLOEXEC);
    fputs(fd >= 0 && write(fd, "1\n", 2) == 2 ? "done" : strerror(errno), stdout);
}

static void on_done(void *context, const struct work_done *done)
{
    (void)context;
    const char *outcome = text_or(done->failure, buf_text(&done->output));
    compaction.worker = NULL;
    compaction.done(text_equal(outcome, "done"));
    log_info("compacting the memory: %s", outcome);
}

void compaction_consider(const struct check_result *result, int64_t now, void (*done)(bool ok))
{
    if (!node_config()->compact || compaction.worker || now < compaction.next_at ||
        !findings_find(&result->findings, CODE_MEMORY_FRAGMENTED))
        return;
    compaction.next_at = now + COMPACTION_INTERVAL;
    compaction.done = done;
    compaction.worker = worker_call(node_service(), compact, COMPACTION_TIMEOUT, on_done, NULL);
}

void compaction_close(void)
{
    worker_cancel(compaction.worker);
    compaction = (struct compaction){0};
}
