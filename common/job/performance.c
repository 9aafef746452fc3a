#include "job/performance.h"

#include "base/alloc.h"
#include "binding/gpu_use.h"
#include "job/waiting_map.h"
#include "proto/library.h"

#define MAX_SLOWEST 3
#define MAX_WORLD_SIZE (4 * MB)
/* A rank is named if it waits this much less than the median, in thousandths of its time. */
#define MIN_GAP 100
/* The gap must also be four standard errors of a sampled share: this over the root of the count. */
#define NOISE 2000

PRINTF(2) static void add_line(struct performance *summary, const char *format, ...)
{
    auto_buf struct buf line = {0};
    va_list arguments;
    va_start(arguments, format);
    buf_vprintf(&line, format, arguments);
    va_end(arguments);
    names_add(&summary->lines, buf_text(&line));
}

static long long percent(int64_t thousandths)
{
    return (thousandths + 5) / 10;
}

/* The distribution of the ranks' waiting, in thousandths. */
struct waiting {
    int64_t ranks, size, duration, mean, median;
};

static struct waiting measure_waiting(const struct node_timings *world)
{
    struct waiting waiting = {0};
    int64_t counts[1001] = {0}, total = 0;
    array_each (node, world) {
        waiting.size = max64(waiting.size, node->timing->size);
        waiting.duration = max64(waiting.duration, node->timing->until - node->timing->since);
        array_each (rank, &node->timing->ranks) {
            int64_t share = min64(max64(rank->waiting, 0), 1000);
            counts[share]++;
            total += share;
            waiting.ranks++;
        }
    }
    if (!waiting.ranks)
        return waiting;
    waiting.mean = total / waiting.ranks;
    for (int64_t below = counts[0]; below <= waiting.ranks / 2;)
        below += counts[++waiting.median];
    return waiting;
}

static void describe_slowest(const struct node_timings *world, int64_t median,
                             struct performance *summary)
{
    struct slow_rank {
        const struct rank_timing *rank;
        const char *node;
    } slowest[MAX_SLOWEST + 1];
    size_t count = 0;
    int64_t total = 0;
    array_each (node, world) {
        array_each (rank, &node->timing->ranks) {
            int64_t gap = median - rank->waiting;
            if (gap < MIN_GAP || node->timing->samples < (int64_t)NOISE * NOISE / (gap * gap))
                continue;
            size_t at = count;
            for (; at && slowest[at - 1].rank->waiting > rank->waiting; at--)
                slowest[at] = slowest[at - 1];
            slowest[at] = (struct slow_rank){rank, node->node};
            count += count < MAX_SLOWEST;
            total++;
        }
    }
    auto_buf struct buf text = {0};
    for (size_t i = 0; i < count; i++) {
        struct slowest_rank *item = array_push(&summary->waiting.slowest);
        item->rank = slowest[i].rank->rank;
        text_replace(&item->node, slowest[i].node);
        item->percent = percent(slowest[i].rank->waiting);
        buf_printf(&text, "%srank %lld on %s %s%lld%%", i ? ", " : "",
                   (long long)slowest[i].rank->rank, slowest[i].node, i ? "" : "waited ",
                   percent(slowest[i].rank->waiting));
    }
    if (total > (int64_t)count)
        buf_printf(&text, ", and %lld more", (long long)(total - (int64_t)count));
    if (count)
        add_line(summary, "slowest: %s; the median rank waited %lld%%", buf_text(&text),
                 percent(median));
}

static void describe_map(const struct node_timings *world, struct waiting_use *use)
{
    auto_free char *cells = waiting_map_make(world, false, MAX_WORLD_SIZE);
    char folded[MAX_WAITING_CELLS + 1] = "";
    size_t count = strlen(text_or(cells, "")), each = 1;
    while (count > each * MAX_WAITING_CELLS)
        each *= 2;
    for (size_t rank = 0; rank < count; rank += each)
        folded[rank / each] =
            waiting_map_fold(cells + rank, (size_t)min64((int64_t)each, (int64_t)(count - rank)));
    text_replace(&use->map, folded);
    use->ranks_per_cell = (int64_t)each;
}

static void describe_waiting(const struct node_timings *world, struct performance *summary)
{
    struct waiting waiting = measure_waiting(world);
    if (!waiting.ranks || waiting.size < 2 || waiting.duration < TIMING_MIN_DURATION)
        return;
    const char *library = library_of(world->at[0].timing->library)->name;
    struct waiting_use *use = &summary->waiting;
    text_replace(&use->library, library);
    use->duration = waiting.duration;
    use->size = waiting.size;
    use->sampled_ranks = waiting.ranks;
    use->percent = percent(waiting.mean);
    use->median_percent = percent(waiting.median);
    auto_free char *part =
        waiting.ranks < waiting.size ? text_format("%lld of ", (long long)waiting.ranks) : NULL;
    add_line(summary, "waiting: %sthe %lld ranks spent %lld%% of %s waiting in %s",
             text_or(part, ""), (long long)waiting.size, percent(waiting.mean),
             text_duration(waiting.duration).text, library);
    describe_slowest(world, waiting.median, summary);
    describe_map(world, use);
}

static bool was_measured(const struct step_report *report)
{
    return report->usage.elapsed >= MIN_USAGE_TIME;
}

static void describe_cpus(const struct step_reports *reports, struct performance *summary)
{
    int64_t cores = 0, nodes = 0, duration = 0;
    double busy = 0;
    array_each (report, reports) {
        if (!was_measured(report) || report->usage.cores <= 0)
            continue;
        nodes++;
        cores += report->usage.cores;
        busy += (double)report->usage.cpu / (double)report->usage.elapsed;
        duration = max64(duration, report->usage.elapsed);
    }
    if (!nodes)
        return;
    /* A core that is a quarter busy still counts as idle, and a tenth of the cores is overhead. */
    int64_t idle = max64((int64_t)((double)cores - busy + 0.25), 0);
    idle = idle * 10 > cores ? idle : 0;
    struct cpus_use *use = &summary->cpus;
    use->duration = duration;
    use->nodes = nodes;
    use->cores = cores;
    use->percent = (int64_t)(100 * busy / (double)cores + 0.5);
    use->idle_cores = idle;
    auto_buf struct buf more = {0};
    const struct step *step = &reports->at[0].step;
    if (!step_has_ranks(step))
        buf_printf(&more, " on %s", reports->at[0].node);
    else if (nodes < step->node_count)
        buf_printf(&more, " on %lld of %lld nodes", (long long)nodes, (long long)step->node_count);
    buf_printf(&more, ", averaged over %s", text_duration(duration).text);
    if (idle)
        buf_printf(&more, "; %lld %s idle", (long long)idle,
                   text_plural((uint64_t)idle, "was", "were"));
    add_line(summary, "CPUs: %.1f busy of %lld allocated %s%s", busy, (long long)cores,
             text_plural((uint64_t)cores, "core", "cores"), buf_text(&more));
}

static void describe_gpus(const struct step_reports *reports, struct performance *summary)
{
    int64_t wanted = 0, idle = 0;
    auto_names struct names nodes = {0};
    array_each (report, reports) {
        auto_ranges struct ranges named = {0};
        if (!report->gpus.settled || report->gpus.exempt)
            continue;
        int64_t unused = min64(gpu_use_idle(&report->gpus, &named), MAX_GPUS);
        wanted += min64(report->gpus.wanted, MAX_GPUS);
        idle += unused;
        if (unused)
            names_add(&nodes, report->node);
    }
    if (!wanted)
        return;
    struct gpus_use *use = &summary->gpus;
    use->requested = wanted;
    use->idle = idle;
    use->idle_nodes = hostlist_fold(&nodes);
    auto_free char *where =
        idle ? text_format("; %lld %s idle on %.60s", (long long)idle,
                           text_plural((uint64_t)idle, "was", "were"), use->idle_nodes)
             : NULL;
    add_line(summary, "GPUs: %lld used of %lld requested%s", (long long)(wanted - idle),
             (long long)wanted, text_or(where, ""));
}

/* Slurm's memory requests are for each node, so the fullest node is the one that matters. */
static void describe_memory(const struct step_reports *reports, struct performance *summary)
{
    const struct step_report *fullest = NULL;
    array_each (report, reports)
        if (was_measured(report) &&
            report->usage.peak_memory > (fullest ? fullest->usage.peak_memory : 0))
            fullest = report;
    if (!fullest)
        return;
    int64_t peak = fullest->usage.peak_memory, requested = fullest->step.memory;
    struct memory_use *use = &summary->memory;
    text_replace(&use->node, fullest->node);
    use->peak_bytes = peak;
    if (requested <= 0) {
        add_line(summary, "memory: peak of %s on %s", text_size(peak).text, fullest->node);
        return;
    }
    use->requested_bytes = requested;
    add_line(summary, "memory: peak of %s on %s, %.0f%% of the %s allocated there",
             text_size(peak).text, fullest->node, 100 * (double)peak / (double)requested,
             text_size(requested).text);
}

struct performance performance_summarize(const struct step_reports *reports,
                                         const struct node_timings *world)
{
    struct performance summary = {0};
    describe_waiting(world, &summary);
    describe_cpus(reports, &summary);
    describe_gpus(reports, &summary);
    describe_memory(reports, &summary);
    return summary;
}

void performance_add_timings(const struct step_reports *reports, const char *name,
                             struct node_timings *world)
{
    array_each (report, reports)
        if (report->timing.ranks.count && text_equal(report->timing.world, name))
            *(struct node_timing *)xalloc(array_push(world)) =
                (struct node_timing){report->node, NULL, &report->timing};
}

const char *performance_world(const struct step_reports *reports)
{
    const struct step_timing *latest = NULL;
    array_each (report, reports)
        if (report->timing.ranks.count && (!latest || report->timing.until > latest->until))
            latest = &report->timing;
    return latest ? latest->world : NULL;
}

void performance_render(const struct performance *summary, const char *step, struct buf *out)
{
    if (summary->lines.count)
        buf_printf(out, "rollcall: step %s has ended\n", step);
    array_each (item, &summary->lines) {
        char line[512];
        text_set(line, *item);
        buf_printf(out, "rollcall:   %s\n", line);
    }
}
