/* Does an idle node stall for memory, or keep swapping? Any process can cause that, so this
 * check only warns. */
#include "base/io.h"
#include "health/check.h"
#include "procfs/procfile.h"

#define FILE_NAME "proc/pressure/memory"
#define STALLED_PERCENT 10
/* The kernel's 10-second average takes 23 s to fall from 100% to the threshold. */
#define SETTLE_TIME (30 * SECOND)
#define SWAP_WINDOW (30 * SECOND)
#define SWAP_PAGES_A_SECOND 256

/* The swap counters when last read, and the pages a second that went both ways before that. */
struct swapping {
    bool known;
    int64_t at, in, out, rate;
};

struct pressure {
    struct swapping swap;
    int64_t settled_at; /* when the latest job no longer shows in the kernel's averages */
};

static int64_t number_after(const char *text, const char *name)
{
    const char *at = text ? strstr(text, name) : NULL;
    int64_t number;
    at = at ? at + strlen(name) : NULL;
    return procfile_take_number(&at, &number) ? number : -1;
}

/* Only swapping in both directions counts. One direction is normal during and after a job. */
static void follow_swap(struct check_pass *pass, struct swapping *swap)
{
    int64_t elapsed = pass->now - swap->at;
    if (swap->known && elapsed < SWAP_WINDOW)
        return;
    auto_buf struct buf text = {0};
    file_read(pass->root, "proc/vmstat", MAX_KERNEL_FILE_BYTES, &text);
    int64_t in = number_after(buf_text(&text), "pswpin");
    int64_t out = number_after(buf_text(&text), "pswpout");
    *swap = (struct swapping){
        .known = in >= 0 && out >= 0,
        .at = pass->now,
        .in = in,
        .out = out,
        .rate =
            swap->known ? max64(min64(in - swap->in, out - swap->out), 0) * SECOND / elapsed : 0,
    };
}

static void run(struct check_pass *pass, struct check_result *result)
{
    struct pressure *history = check_data(pass);
    if (pass->job_running) {
        history->settled_at = pass->now + SETTLE_TIME;
        history->swap = (struct swapping){0};
    } else if (pass->state) {
        follow_swap(pass, &history->swap);
    }
    int64_t swap_rate = history->swap.rate;

    /* With psi=0 the file is there, and cannot be read. */
    auto_buf struct buf text = {0};
    file_cache_read(pass->root_files, pass->root, FILE_NAME, MAX_KERNEL_FILE_BYTES, &text);
    const char *full = strstr(buf_text(&text), "full ");
    int64_t stalled = min64(number_after(full, "avg10="), number_after(full, "avg60="));
    if (stalled >= 0) {
        check_describe(result, "stalled %lld%% of the time", (long long)stalled);
        check_measure(result, "memory_stalled_percent", NULL, stalled);
    } else if (history->swap.known) {
        check_describe(result, "swapping %lld pages a second", (long long)swap_rate);
    } else {
        check_set_unknown(result, FILE_NAME, -ENOENT);
    }

    bool stalls = stalled >= STALLED_PERCENT;
    if ((!stalls && swap_rate < SWAP_PAGES_A_SECOND) || check_yields_to_job(pass, result))
        return;
    if (pass->now < history->settled_at) {
        result->status = CHECK_BUSY;
        return;
    }
    struct finding *finding =
        findings_add(&result->findings, CODE_MEMORY_PRESSURE, SEVERITY_WARN, BLAME_UNKNOWN,
                     stalls ? "processes wait for memory %lld%% of the time with no job running"
                            : "%lld pages a second are swapped in and out with no job running",
                     (long long)(stalls ? stalled : swap_rate));
    finding_advise(finding, "Look for a process that has outgrown the node or its cgroup.");
    finding_set_number(finding, stalls ? "stalled_percent" : "pages_per_second",
                       stalls ? stalled : swap_rate);
}

const struct check pressure_check = {
    .name = "pressure",
    .codes = CHECK_CODES(CODE_MEMORY_PRESSURE),
    .run = run,
    .data_size = sizeof(struct pressure),
};
