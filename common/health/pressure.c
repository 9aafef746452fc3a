/* Does an idle node stall for memory, or keep swapping? Any process can cause it: it only warns. */
#include "base/io.h"
#include "health/check.h"
#include "procfs/procfile.h"

#define FILE_NAME "proc/pressure/memory"
#define STALLED_PERCENT 10
/* The kernel's 10-second average takes 23 s to fall from 100% to the threshold. */
#define SETTLE_TIME (30 * SECOND)
#define SWAP_WINDOW (30 * SECOND)
#define SWAP_PAGES_A_SECOND 256

static int64_t number_after(const char *text, const char *name)
{
    const char *at = text ? strstr(text, name) : NULL;
    int64_t number;
    at = at ? at + strlen(name) : NULL;
    return procfile_take_number(&at, &number) ? number : -1;
}

/* Pages that only go out are idle ones, and those that only come in follow a job that has gone. */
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

void pressure_check(struct check_pass *pass, struct check_result *result)
{
    struct check_state *memory = pass->memory;
    if (memory && pass->job_running) {
        memory->settled_at = pass->now + SETTLE_TIME;
        memory->swap = (struct swapping){0};
    } else if (memory) {
        follow_swap(pass, &memory->swap);
    }
    int64_t swap_rate = memory ? memory->swap.rate : 0;

    /* With psi=0 the file is there, and cannot be read. */
    auto_buf struct buf text = {0};
    file_read(pass->root, FILE_NAME, MAX_KERNEL_FILE_BYTES, &text);
    const char *full = strstr(buf_text(&text), "full ");
    int64_t stalled = min64(number_after(full, "avg10="), number_after(full, "avg60="));
    if (stalled >= 0) {
        check_describe(result, "stalled %lld%% of the time", (long long)stalled);
        check_measure(result, "memory_stalled_percent", stalled);
    } else if (memory && memory->swap.known) {
        check_describe(result, "swapping %lld pages a second", (long long)swap_rate);
    } else {
        check_set_unknown(result, FILE_NAME, -ENOENT);
    }

    bool stalls = stalled >= STALLED_PERCENT;
    if ((!stalls && swap_rate < SWAP_PAGES_A_SECOND) || check_yields_to_job(pass, result))
        return;
    if (memory && pass->now < memory->settled_at) {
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
