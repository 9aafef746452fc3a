/* rollcall sweep: options, the table of failure rates, and its plot and CSV file. */
#include "cli/hunt/sweep.h"
#include "base/clock.h"
#include "cli/commands/commands.h"
#include "cli/hunt/allocation.h"

#define MAX_RUNS 100000
#define MAX_AT_ONCE 64
#define PLOT_WIDTH 40

static const char *const kinds[OUTCOMES] = {"failed", "launcher_errors", "crashes", "hangs"};

static bool read_sizes(const char *text, struct sweep_sizes *sizes)
{
    auto_free char *copy = xstrdup(text);
    char *rest = copy, *first = strsep(&rest, ":"), *last = strsep(&rest, ":");
    return text_parse_number(first, &sizes->first) == 0 &&
           text_parse_number(last ? last : first, &sizes->last) == 0 &&
           text_parse_number(rest ? rest : "1", &sizes->step) == 0 && sizes->first > 0 &&
           sizes->first <= sizes->last && sizes->last <= MAX_HOSTS && sizes->step > 0 &&
           sizes->step <= MAX_HOSTS;
}

/* Runs consecutive trials that share no node together. If interrupted, drops those that did not
 * run. */
static void run_all(struct runner *runner, struct trials *trials)
{
    for (size_t done = 0, count = 0; done < trials->count; done += count) {
        auto_ranges struct ranges busy = {0};
        for (count = 0; done + count < trials->count && count < MAX_AT_ONCE &&
                        !ranges_overlap(&busy, &trials->at[done + count].nodes);
             count++)
            ranges_add_all(&busy, &trials->at[done + count].nodes);
        if (runner_run(runner, trials->at + done, count))
            continue;
        while (trials->count > done)
            ranges_free(&trials->at[--trials->count].nodes);
    }
}

static void describe_size(const struct trials *trials, int64_t size, json_object *row)
{
    size_t counts[OUTCOMES] = {0}, runs = 0;
    array_each (trial, trials) {
        if ((int64_t)ranges_size(&trial->nodes) != size)
            continue;
        runs++;
        counts[trial->outcome]++;
    }
    counts[OUTCOME_OK] = runs - counts[OUTCOME_OK]; /* the "failed" entry counts all kinds */
    json_set_number(row, "nodes", size);
    json_set_number(row, "runs", (int64_t)runs);
    for (int kind = 0; kind < OUTCOMES; kind++) {
        struct interval interval = sweep_interval(counts[kind], runs);
        json_object *rate = json_set(row, kinds[kind], json_object_new_object());
        json_set_number(rate, "count", (int64_t)counts[kind]);
        json_set(rate, "rate",
                 json_object_new_double(runs ? (double)counts[kind] / (double)runs : 0));
        json_set(rate, "low", json_object_new_double(interval.low));
        json_set(rate, "high", json_object_new_double(interval.high));
    }
}

static double figure(json_object *row, int kind, const char *name)
{
    return json_object_get_double(
        json_object_object_get(json_object_object_get(row, kinds[kind]), name));
}

static void write_csv(json_object *rows, FILE *file)
{
    fputs("nodes,runs", file);
    for (int kind = 0; kind < OUTCOMES; kind++)
        fprintf(file, ",%1$s,%1$s_rate,%1$s_low,%1$s_high", kinds[kind]);
    json_each (row, rows) {
        fprintf(file, "\n%lld,%lld", (long long)json_number(row, "nodes", 0),
                (long long)json_number(row, "runs", 0));
        for (int kind = 0; kind < OUTCOMES; kind++)
            fprintf(file, ",%.0f,%.4f,%.4f,%.4f", figure(row, kind, "count"),
                    figure(row, kind, "rate"), figure(row, kind, "low"), figure(row, kind, "high"));
    }
    fputc('\n', file);
}

static void sweep(struct invocation *call, struct runner *runner, struct sweep_sizes sizes,
                  int64_t repeat)
{
    CLEANUP(trials_free) struct trials trials = {0};
    auto_findings struct findings found = {0};
    json_object *rows = json_set_list(call->result, "sizes");
    sweep_plan(&runner->node_set, sizes, repeat, (uint64_t)clock_wall(), &trials);
    run_all(runner, &trials);
    for (int64_t size = sizes.first; size <= sizes.last; size += sizes.step)
        describe_size(&trials, size, json_append_object(rows));
    if (trials.count)
        sweep_conclude(&runner->node_set, &trials, &found);
    json_set_findings(call->result, &found);
    if (runner->interrupted)
        call->status = STATUS_UNKNOWN;
}

static void run(struct invocation *call)
{
    const char *path = option_value(call, "csv");
    struct sweep_sizes sizes = {1, 1, 1};
    CLEANUP(runner_free) struct runner runner = {0};
    int64_t repeat = 0;
    if (!read_sizes(text_or(option_value(call, "nodes"), ""), &sizes))
        cli_fail(call, STATUS_USAGE, "--nodes takes FIRST:LAST:STEP, such as 5:145:5");
    else if (text_parse_number(text_or(option_value(call, "repeat"), "10"), &repeat) < 0 ||
             !repeat || repeat > MAX_RUNS / ((sizes.last - sizes.first) / sizes.step + 1))
        cli_fail(call, STATUS_USAGE,
                 "--repeat takes a number from 1 up, for at most %d runs in all", MAX_RUNS);
    if (call->status)
        return;
    FILE *csv = path ? fopen(path, "we") : NULL;
    if (path && !csv) {
        cli_fail(call, STATUS_USAGE, "cannot write %s: %s", path, strerror(errno));
        return;
    }
    int64_t largest = sizes.last - (sizes.last - sizes.first) % sizes.step;
    struct allocation *allocation = allocation_open(call, largest, &runner);
    if (!call->status)
        sweep(call, &runner, sizes, repeat);
    allocation_close(allocation);
    if (csv)
        write_csv(json_list(call->result, "sizes"), csv);
    if (csv && fclose(csv) != 0)
        fprintf(stderr, "rollcall: cannot write %s: %s\n", path, strerror(errno));
}

static void show(const struct invocation *call)
{
    json_object *rows = json_list(call->result, "sizes");
    printf("nodes  runs  launch  crash  hang  failed  0%%%*s  (95%% interval)\n", PLOT_WIDTH - 1,
           "100%");
    json_each (row, rows) {
        char plot[PLOT_WIDTH + 2] = "";
        for (int at = 0; at <= PLOT_WIDTH; at++)
            plot[at] = at >= (int)(figure(row, 0, "low") * PLOT_WIDTH + 0.5) &&
                               at <= (int)(figure(row, 0, "high") * PLOT_WIDTH + 0.5)
                           ? '-'
                           : ' ';
        plot[(int)(figure(row, 0, "rate") * PLOT_WIDTH + 0.5)] = '#';
        printf("%5lld %5lld %7.0f %6.0f %5.0f %6.0f%%  %s  %.0f-%.0f%%\n",
               (long long)json_number(row, "nodes", 0), (long long)json_number(row, "runs", 0),
               figure(row, OUTCOME_LAUNCHER, "count"), figure(row, OUTCOME_CRASH, "count"),
               figure(row, OUTCOME_HANG, "count"), 100 * figure(row, 0, "rate"), plot,
               100 * figure(row, 0, "low"), 100 * figure(row, 0, "high"));
    }
}

const struct command sweep_command = {
    "sweep",
    "--nodes FIRST:LAST:STEP [OPTION]... [-- PROGRAM [ARGUMENT]...]",
    "How does a program's failure rate grow with its size, and why?",
    "Give it more nodes than the largest size, so that it can tell a bad node from a bad size.\n"
    "\n"
    "  --nodes A:B:STEP       the sizes\n"
    "  --repeat N             runs of each size (default 10)\n"
    "  --csv FILE             also write the rates there\n" ALLOCATION_HELP "\n"
    "Example:\n"
    "  rollcall sweep --nodes 5:145:5 --repeat 10 -w 'n[1-160]' -- ./osu_allreduce\n",
    .options = {ALLOCATION_OPTIONS,
                {"nodes", required_argument},
                {"repeat", required_argument},
                {"csv", required_argument}},
    .most = ANY_NUMBER,
    .run = run,
    .show = show,
    .takes_command = true,
};
