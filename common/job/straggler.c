/* A rank's gap is the median rank's share of waiting less its own, window by window.
 *
 * A rank is slow if its gap is large, lasts, and is beyond the sampling error. These are by design,
 * and are left out:
 *   a serial phase     windows in which the median rank hardly works
 *   a master           the root that most ranks wait for, or a rank that makes many more calls
 *   a pipeline         a world with a source and a sink, or a rank that makes far fewer calls
 *   a class of ranks   many slow ranks in many places
 *
 * A rank that is preempted inside MPI is sampled as waiting. Where a competitor was measured on it,
 * the competitor's share is taken from its waiting.
 */
#include "job/straggler.h"

#include "base/alloc.h"
#include "ipc/page.h"

#define MIN_GAP 0.10
#define MIN_WINDOW_GAP 0.05 /* in two thirds of the windows, and on average without the worst */
#define MIN_WINDOWS 3
#define MIN_WINDOW_SAMPLES 4
#define SERIAL_WAITING 0.9
#define NEIGHBOUR_SCORE 9 /* suffices on a node that has a slow rank */
#define CLASS_PLACES 4
#define CLASS_SHARE 64 /* one rank in this many */
#define LEVELS 128     /* of a histogram of shares */
#define MAX_WIDTH (10000 * DAY)
/* Nodes' series can begin and end one window apart. */
#define GRID (TIMING_WINDOWS + 2)

/* One series of all nodes, on common windows. */
struct grid {
    enum timing_series series;
    int64_t start, width;
    double median[GRID]; /* negative for a window that is not judged */
    int64_t duration;
    double least_waiting; /* of any rank, as sampled; 0 unless some node has a cause */
};

/* What each rank is compared with. */
struct baseline {
    size_t ranks;
    int64_t master;
    double call_rate, on_time, least_score;
    struct grid grids[SERIES_COUNT];
};

/* One rank's waiting in one window of a grid. */
struct cell {
    double samples, waiting;
};

/* One rank against the median. */
struct comparison {
    double gap, waiting;
    double score; /* the squared gap over its variance; 0 if the gap is small or does not last */
};

/* A straggler while ranks are added to it. */
struct group {
    struct straggler straggler;
    double gaps, waiting;
    size_t count;
};

/* The groups of one world. */
struct groups {
    struct group *at;
    size_t count;
};

static bool has_series(const struct step_timing *timing, enum timing_series series)
{
    const struct series_span *span = &timing->spans[series];
    return span->width > 0 && span->width < MAX_WIDTH && span->start <= timing->until &&
           timing->until <= MAX_NUMBER;
}

/* The competitor that preempts the rank, or NULL. If it holds the job back, every rank waits for
 * longer than it runs. Otherwise it may use only time that the rank has to spare. NCCL
 * waits on the GPU, whether or not the rank has its CPU. */
static const struct slow_cause *find_competitor(const struct grid *grid,
                                                const struct node_timing *node,
                                                const struct rank_timing *rank)
{
    if (!node->causes || node->timing->library != PAGE_MPI)
        return NULL;
    array_each (cause, node->causes)
        if (cause->kind == CAUSE_COMPETITOR && cause->outside && !cause->oversubscribed &&
            cause->percent > 0 &&
            grid->least_waiting >= (double)cause->percent / 100 + MIN_WINDOW_GAP &&
            text_equal(cause->world, node->timing->world) &&
            ranges_has(&cause->ranks, (uint32_t)rank->rank))
            return cause;
    return NULL;
}

static void read_cells(const struct grid *grid, const struct node_timing *node,
                       const struct rank_timing *rank, struct cell *cells)
{
    const struct step_timing *timing = node->timing;
    const struct slow_cause *competitor = find_competitor(grid, node, rank);
    const struct series_span *span = &timing->spans[grid->series];
    memset(cells, 0, GRID * sizeof *cells);
    for (size_t i = 0; i < TIMING_WINDOWS && has_series(timing, grid->series); i++) {
        int samples;
        double share = rank_timing_window(rank, grid->series, i, &samples);
        int64_t offset = span->start + (int64_t)i * span->width - grid->start;
        if (offset < 0 || offset / grid->width >= GRID)
            continue;
        int64_t middle = grid->start + offset + span->width / 2;
        if (competitor && middle >= competitor->since &&
            (!competitor->until || middle < competitor->until))
            share *= 1 - (double)competitor->percent / 100;
        cells[offset / grid->width].samples += samples;
        cells[offset / grid->width].waiting += samples * share;
    }
}

/* The upper median, so that half of the ranks can be slow. */
static double histogram_median(const size_t *levels, size_t count)
{
    size_t level = 0;
    for (size_t below = levels[0]; below <= count / 2; below += levels[level])
        level++;
    return (double)level / (LEVELS - 1);
}

/* No share is corrected yet, since the grid's `least_waiting` is still 0. */
static double find_least_waiting(const struct node_timings *world, const struct grid *grid)
{
    double least = 1;
    array_each (node, world) {
        array_each (rank, &node->timing->ranks) {
            struct cell cells[GRID], all = {0};
            read_cells(grid, node, rank, cells);
            for (size_t i = 0; i < GRID; i++) {
                all.samples += cells[i].samples;
                all.waiting += cells[i].waiting;
            }
            if (all.waiting < least * all.samples)
                least = all.waiting / all.samples;
        }
    }
    return least;
}

static void make_grid(const struct node_timings *world, size_t ranks, struct grid *grid)
{
    size_t levels[GRID][LEVELS] = {0}, counts[GRID] = {0};
    int64_t since = INT64_MAX, until = 0;
    bool has_cause = false;
    grid->width = 1;
    array_each (node, world) {
        has_cause |= node->causes && node->causes->count;
        if (!has_series(node->timing, grid->series))
            continue;
        grid->width = max64(grid->width, node->timing->spans[grid->series].width);
        since = min64(since, max64(node->timing->since, node->timing->spans[grid->series].start));
        until = max64(until, node->timing->until);
    }
    grid->start = (until / grid->width - GRID + 1) * grid->width;
    grid->duration = until - min64(until, max64(since, grid->start));
    grid->least_waiting = has_cause ? find_least_waiting(world, grid) : 0;
    array_each (node, world) {
        array_each (rank, &node->timing->ranks) {
            struct cell cells[GRID];
            read_cells(grid, node, rank, cells);
            for (size_t i = 0; i < GRID; i++) {
                if (cells[i].samples < MIN_WINDOW_SAMPLES)
                    continue;
                levels[i][(size_t)(cells[i].waiting / cells[i].samples * (LEVELS - 1) + 0.25)]++;
                counts[i]++;
            }
        }
    }
    for (size_t i = 0; i < GRID; i++) {
        double median = counts[i] > ranks / 2 ? histogram_median(levels[i], counts[i]) : -1;
        grid->median[i] = median < SERIAL_WAITING ? median : -1;
    }
}

static double call_rate(const struct step_timing *timing, const struct rank_timing *rank)
{
    return (double)rank->calls * SECOND / (double)max64(timing->until - timing->since, 1);
}

/* Bisection takes a fixed number of passes. */
static double median_call_rate(const struct node_timings *world, size_t ranks)
{
    auto_free double *rates = xcalloc(ranks, sizeof *rates);
    double low = 0, high = 1e9;
    size_t count = 0;
    array_each (node, world)
        array_each (rank, &node->timing->ranks)
            rates[count++] = call_rate(node->timing, rank);
    for (int pass = 0; pass < 44; pass++) {
        double middle = (low + high) / 2;
        size_t below = 0;
        for (size_t i = 0; i < count; i++)
            below += rates[i] < middle;
        *(below > count / 2 ? &high : &low) = middle;
    }
    return low;
}

/* The root that at least half of the ranks wait for, or -1. */
static int64_t find_master(const struct node_timings *world, size_t ranks)
{
    int64_t master = -1;
    size_t lead = 0, votes = 0;
    array_each (node, world) {
        array_each (rank, &node->timing->ranks) {
            if (rank->root < 0)
                continue;
            master = lead ? master : rank->root;
            lead = rank->root == master ? lead + 1 : lead - 1;
        }
    }
    array_each (node, world)
        array_each (rank, &node->timing->ranks)
            votes += rank->root == master;
    return 2 * votes >= ranks ? master : -1;
}

/* False if the world cannot be judged. */
static bool make_baseline(const struct node_timings *world, struct baseline *baseline)
{
    bool source = false, sink = false;
    double samples = 0, late = 0;
    int64_t size = 0;
    array_each (node, world) {
        baseline->ranks += node->timing->ranks.count;
        size = max64(size, node->timing->size);
        samples += (double)node->timing->samples;
        late += (double)node->timing->late;
        array_each (rank, &node->timing->ranks) {
            source |= rank->flow == FLOW_SOURCE;
            sink |= rank->flow == FLOW_SINK;
        }
    }
    if (baseline->ranks < 2 || (int64_t)baseline->ranks <= size / 2 || samples < 1 ||
        (source && sink))
        return false;
    baseline->on_time = samples / (samples + late);
    /* Twice the logarithm of the ranks keeps the chance of a false alarm the same at any size. */
    baseline->least_score = 7;
    for (size_t left = baseline->ranks; left > 1; left /= 2)
        baseline->least_score += 1.386;
    baseline->master = find_master(world, baseline->ranks);
    baseline->call_rate = median_call_rate(world, baseline->ranks);
    for (enum timing_series series = 0; series < SERIES_COUNT; series++) {
        baseline->grids[series].series = series;
        make_grid(world, baseline->ranks, &baseline->grids[series]);
    }
    return true;
}

/* MPI ranks at the edge of a mesh have fewer neighbours; NCCL ranks of one role call alike. */
static bool has_usual_role(const struct baseline *baseline, const struct step_timing *timing,
                           const struct rank_timing *rank)
{
    double rate = call_rate(timing, rank), factor = timing->library == PAGE_NCCL ? 1.1 : 1.6;
    return rank->rank != baseline->master && rate * factor >= baseline->call_rate &&
           rate <= baseline->call_rate * factor;
}

static struct comparison compare(const struct baseline *baseline, const struct grid *grid,
                                 const struct node_timing *node, const struct rank_timing *rank)
{
    struct cell cells[GRID];
    double samples = 0, waiting = 0, gaps = 0, worst = 0, worst_samples = 0;
    int windows = 0, behind = 0;
    read_cells(grid, node, rank, cells);
    for (size_t i = 0; i < GRID; i++) {
        if (grid->median[i] < 0 || cells[i].samples < MIN_WINDOW_SAMPLES)
            continue;
        double gap = grid->median[i] * cells[i].samples - cells[i].waiting;
        windows++;
        behind += gap >= MIN_WINDOW_GAP * cells[i].samples;
        samples += cells[i].samples;
        waiting += cells[i].waiting;
        gaps += gap;
        worst_samples = gap > worst ? cells[i].samples : worst_samples;
        worst = gap > worst ? gap : worst;
    }
    /* At worst, no rank was waiting when the late samples were due. */
    if (windows < MIN_WINDOWS || 3 * behind < 2 * windows || gaps < MIN_GAP * samples ||
        gaps * baseline->on_time < MIN_WINDOW_GAP * samples ||
        gaps - worst < MIN_WINDOW_GAP * (samples - worst_samples))
        return (struct comparison){0};
    double gap = gaps / samples, middle = waiting / samples + gap / 2;
    double variance = middle * (1 - middle) / samples * (1 + 1 / (double)(baseline->ranks - 1));
    return (struct comparison){gap, waiting / samples, gap * gap / variance};
}

/* Adds the node's ranks that reach the score. */
static void add_slow_ranks(const struct baseline *baseline, const struct grid *grid,
                           const struct node_timing *node, double score, struct group *group)
{
    array_each (rank, &node->timing->ranks) {
        struct comparison own = compare(baseline, grid, node, rank);
        if (own.score < score || !has_usual_role(baseline, node->timing, rank))
            continue;
        ranges_add(&group->straggler.ranks, (uint32_t)rank->rank, (uint32_t)rank->rank);
        group->gaps += own.gap;
        group->waiting += own.waiting;
        group->count++;
    }
}

static void straggler_free(struct straggler *straggler)
{
    ranges_free(&straggler->ranks);
    names_free(&straggler->nodes);
}

/* The group is empty if the node has no slow rank. */
static struct group judge_node(const struct baseline *baseline, const struct grid *grid,
                               const struct node_timing *node)
{
    struct group group = {.straggler = {.module = node->module,
                                        .duration = grid->duration,
                                        .recent = grid->series == SERIES_RECENT}};
    struct group wider = group;
    add_slow_ranks(baseline, grid, node, baseline->least_score, &group);
    if (!group.count)
        return group;
    /* Where the whole node is slow, chance keeps some of its ranks below the usual score. */
    add_slow_ranks(baseline, grid, node, NEIGHBOUR_SCORE, &wider);
    bool whole_node = wider.count > group.count && 2 * wider.count > node->timing->ranks.count;
    straggler_free(whole_node ? &group.straggler : &wider.straggler);
    return whole_node ? wider : group;
}

/* Takes over `added`. Only the latest groups are searched, which keeps the time linear. */
static void merge_group(struct groups *groups, struct group *added, const char *node)
{
    for (size_t i = groups->count; i > 0 && groups->count - i < CLASS_SHARE; i--) {
        struct group *group = &groups->at[i - 1];
        const char *module = added->straggler.module;
        bool known = text_equal(group->straggler.nodes.at[group->straggler.nodes.count - 1], node);
        if (!known && !(module && text_equal(module, group->straggler.module)))
            continue;
        if (!known)
            names_add(&group->straggler.nodes, node);
        ranges_add_all(&group->straggler.ranks, &added->straggler.ranks);
        group->gaps += added->gaps;
        group->waiting += added->waiting;
        group->count += added->count;
        straggler_free(&added->straggler);
        return;
    }
    *(char **)xalloc(array_push(&added->straggler.nodes)) = xstrdup(node);
    *(struct group *)xalloc(array_push(groups)) = *added;
}

static void take_costliest(struct groups *groups, struct stragglers *out)
{
    struct group *best = groups->at;
    array_each (group, groups)
        if (group->gaps / (double)group->count > best->gaps / (double)best->count)
            best = group;
    struct straggler *straggler = xalloc(array_push(out));
    *straggler = best->straggler;
    straggler->lost = (int64_t)(100 * best->gaps / (double)best->count + 0.5);
    straggler->waiting = (int64_t)(100 * best->waiting / (double)best->count + 0.5);
    if (straggler->nodes.count == 1)
        straggler->module = NULL;
    *best = groups->at[--groups->count];
}

void stragglers_find(const struct node_timings *world, struct stragglers *out)
{
    struct baseline baseline = {0};
    struct groups groups = {0};
    size_t slow = 0;
    if (!make_baseline(world, &baseline))
        return;
    array_each (node, world) {
        struct group group = judge_node(&baseline, &baseline.grids[SERIES_WHOLE], node);
        if (!group.count && world->running)
            group = judge_node(&baseline, &baseline.grids[SERIES_RECENT], node);
        slow += group.count;
        if (group.count)
            merge_group(&groups, &group, node->node);
    }
    bool is_class = groups.count >= CLASS_PLACES && slow > baseline.ranks / CLASS_SHARE;
    while (!is_class && groups.count && out->count < MAX_STRAGGLERS)
        take_costliest(&groups, out);
    array_each (group, &groups)
        straggler_free(&group->straggler);
    free(groups.at);
}

struct finding *straggler_describe(const struct straggler *straggler,
                                   const struct node_timings *world, struct findings *out)
{
    auto_names struct names names = {0};
    auto_buf struct buf place = {0};
    array_each (name, &straggler->nodes)
        names_add(&names, *name);
    auto_free char *nodes = xalloc(hostlist_fold(&names));
    bool one = ranges_size(&straggler->ranks) == 1;
    buf_puts(&place, nodes);
    if (straggler->module)
        buf_printf(&place, " (module %s)", straggler->module);
    struct finding *finding = findings_add(
        out, CODE_SLOW_STRAGGLER, SEVERITY_INFO, BLAME_JOB,
        "%s %s on %s %s slower than the rest, which lost %lld%% of %s%s waiting for %s in %s",
        one ? "rank" : "ranks", ranges_label(&straggler->ranks).text, buf_text(&place),
        one ? "is" : "are", (long long)straggler->lost, straggler->recent ? "the last " : "",
        text_duration(straggler->duration / SECOND * SECOND).text, one ? "it" : "them",
        world->at[0].timing->library == PAGE_NCCL ? "NCCL" : "MPI");
    finding_advise(finding,
                   "No cause was seen outside the job, so its work is probably imbalanced.");
    finding_set_subject(finding, straggler->module ? straggler->module : nodes);
    finding_set_nodes(finding, nodes);
    finding_set_ranks(finding, &straggler->ranks);
    finding_set_number(finding, "lost_percent", straggler->lost);
    finding_set_number(finding, "waiting_percent", straggler->waiting);
    finding_set_number(finding, "sampled", straggler->duration);
    return finding;
}

void stragglers_free(struct stragglers *list)
{
    array_each (straggler, list)
        straggler_free(straggler);
    free(list->at);
    *list = (struct stragglers){0};
}
