#include "node/steps/usage_poll.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"
#include "job/performance.h"
#include "node/context/context.h"
#include "procfs/tree_usage.h"
#include "proto/job_name.h"

/* The time between samples is a quarter of the step's age, within these limits. */
#define MIN_INTERVAL (2 * SECOND)
#define MAX_INTERVAL (30 * SECOND)
/* A report is sent each time the step's age doubles, and at least this often. */
#define MAX_REPORT_INTERVAL (10 * MINUTE)

static struct event *timer;

/* Slurm's count includes hardware threads, which a rank on each core rightly leaves unused. */
static int64_t allocated_cores(const struct message *open)
{
    auto_ranges struct ranges cores = {0};
    int64_t cpus = message_number(open, "cpu_count", 0);
    ranges_parse(&cores, message_text(open, "cores"));
    return cpus > 0 && cores.count ? min64(cpus, (int64_t)ranges_size(&cores)) : max64(cpus, 0);
}

static struct usage_sample read_sample(const struct live_step *step)
{
    auto_close int root = node_open_root();
    struct usage_sample sample = cgroup_read_usage(root, (int)step->stepd);
    if (sample.cpu >= 0 && sample.memory >= 0)
        return sample;
    auto_close int proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct usage_sample tree = tree_usage_read(proc, (int)step->stepd);
    return (struct usage_sample){sample.cpu >= 0 ? sample.cpu : tree.cpu,
                                 sample.memory >= 0 ? sample.memory : tree.memory};
}

static void record(struct step_usage *usage, struct usage_sample sample, int64_t age)
{
    if (sample.cpu < 0 || age < MIN_USAGE_TIME)
        return;
    usage->elapsed = age;
    usage->cpu = max64(usage->cpu, sample.cpu);
    usage->peak_memory = max64(usage->peak_memory, sample.memory);
}

static void sample_step(struct live_step *step, int64_t now)
{
    struct usage_schedule *schedule = &step->usage_schedule;
    int64_t age = max64(clock_wall() - step->report.step.started, MIN_USAGE_TIME);
    record(&step->report.usage, read_sample(step), age);
    schedule->sample_at = now + min64(max64(age / 4, MIN_INTERVAL), MAX_INTERVAL);
    if (now < schedule->report_at)
        return;
    schedule->report_at = now + min64(age, MAX_REPORT_INTERVAL);
    step_changed(step);
}

static void sample_due_steps(void)
{
    int64_t now = clock_steady();
    steps_each (step) {
        if (step->report.ended)
            continue;
        if (step->usage_schedule.sample_at <= now)
            sample_step(step, now);
        timer_hasten(timer, step->usage_schedule.sample_at - now);
    }
}

void usage_poll_open_step(struct live_step *step, const struct message *open)
{
    step->report.usage.cores = allocated_cores(open);
    step->usage_schedule.sample_at = clock_steady() + MIN_USAGE_TIME;
    timer_hasten(timer, MIN_USAGE_TIME);
    steps_each (other)
        other->job_has_steps |= other->report.step.job == step->report.step.job;
}

void usage_poll_report_script(struct live_step *step)
{
    struct step_report *report = &step->report;
    struct node_timings world = {&(struct node_timing){report->node, NULL, &report->timing}, 1};
    auto_buf struct buf text = {0}, fields = {0};
    record(&report->usage, read_sample(step), clock_wall() - report->step.started);
    if (report->step.report &&
        (report->timing.ranks.count || !(step->job_has_steps || report->resumed))) {
        CLEANUP(performance_free)
        struct performance summary =
            performance_summarize(&(struct step_reports){report, 1}, &world);
        performance_render(&summary, step_name(&report->step).text, &text);
    }
    if (text.length) {
        fields_put(&fields, "id", LAYOUT_REPORT_ID "#end");
        fields_put(&fields, "text", buf_text(&text));
    }
    connection_send(step->connection, MESSAGE_VERDICT, &fields);
}

void usage_poll_end_step(struct live_step *step, const struct message *close)
{
    struct usage_sample totals = {message_number(close, "cpu", -1),
                                  message_number(close, "largest_process", -1)};
    /* Exactly 0 is what a clone of slurmstepd reads, under contain_spank. */
    if (totals.cpu > 0)
        record(&step->report.usage, totals, step->report.ended - step->report.step.started);
}

void usage_poll_open(void)
{
    timer = node_timer(sample_due_steps);
}

void usage_poll_close(void)
{
    event_free(timer);
}
