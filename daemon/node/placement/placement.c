#include "node/placement/placement.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "binding/layout.h"
#include "lib/worker.h"
#include "node/context/context.h"
#include "node/hub_client/uplink.h"
#include "node/placement/gpu_watch.h"

#define MIN_SURVEY_INTERVAL (2 * SECOND)
#define MAX_SURVEY_INTERVAL (5 * MINUTE)
#define FOLLOW_UP (1 * SECOND) /* between the surveys that confirm a finding */
#define GPU_FOLLOW_UP (5 * SECOND)
#define WINDOW (1 * SECOND)
#define WINDOW_ON_REQUEST (SECOND / 2)
#define SURVEY_TIMEOUT (30 * SECOND)

static struct event *survey_timer;
static struct worker *survey_worker;

void placement_open_step(struct live_step *step, const struct message *open)
{
    struct step_placement *state = step->placement = xcalloc(1, sizeof *state);
    const char *bind = message_text(open, "bind");
    ranges_parse(&state->allocation.cores, message_text(open, "cores"));
    ranges_parse(&state->allocation.job_cores, message_text(open, "job_cores"));
    state->allocation.cpu_count = message_number(open, "cpu_count", 0);
    state->asked = (struct asked){
        bind ? xstrdup(bind) : NULL, message_number(open, "cpus_per_task", 0),
        message_number(open, "one_thread_per_core", 0), message_number(open, "overcommit", 0)};
    gpu_watch_open_step(step, open);
}

void placement_close_step(struct live_step *step)
{
    struct step_placement *state = step->placement;
    gpu_watch_close_step(step);
    cpu_allocation_free(&state->allocation);
    ranges_free(&state->cpus);
    ranges_free(&state->job_cpus);
    free((char *)state->asked.bind);
    free(state);
}

/* Other steps of the job may have shown more of its CPUs than this one's masks do. */
static void resolve_allocation(struct live_step *step)
{
    struct step_placement *state = step->placement;
    auto_ranges struct ranges launched = {0};
    array_each (task, &step->report.tasks)
        ranges_parse(&launched, task->cpus);
    state->threads_as_cores = cpu_allocation_resolve(node_machine(), &state->allocation, &launched,
                                                     &state->cpus, &state->job_cpus);
    steps_each (other)
        if (other != step && other->report.step.job == step->report.step.job &&
            ranges_equal(&other->placement->allocation.job_cores, &state->allocation.job_cores))
            ranges_add_all(&state->job_cpus, &other->placement->job_cpus);
    if (ranges_equal(&state->allocation.cores, &state->allocation.job_cores))
        ranges_add_all(&state->cpus, &state->job_cpus);
}

void placement_judge_launch(struct live_step *step, struct findings *out)
{
    const struct step_placement *state = step->placement;
    resolve_allocation(step);
    if (!step_tasks_are_ranks(step))
        return;
    CLEANUP(placement_free)
    struct placement placement = {.threads_as_cores = state->threads_as_cores,
                                  .asked = state->asked};
    ranges_add_all(&placement.allocated, &state->cpus);
    ranges_add_all(&placement.job_cpus, &state->job_cpus);
    array_each (task, &step->report.tasks) {
        struct placed_rank *rank = array_push(&placement);
        rank->rank = (uint32_t)task->rank;
        if (!task->cpus || ranges_parse(&rank->cpus, task->cpus) < 0)
            return;
    }
    binding_judge(node_machine(), &placement, out);
}

static bool summaries_differ(const struct placement_summary *a, const struct placement_summary *b)
{
    return a->ranks != b->ranks || a->scripts != b->scripts || a->busy != b->busy ||
           a->on_gpus != b->on_gpus || a->inconclusive != b->inconclusive;
}

/* The kinds of finding that a survey has made, and that have yet to last. */
struct pending {
    bool crowded, gpu_shared;
};

/* Keeps the first finding of each code, since the user was shown that one. One that may be a burst
 * is attached to the world's first rank until it has lasted. */
static void take_findings(struct live_step *step, json_object *world, int64_t now,
                          struct pending *pending)
{
    auto_findings struct findings found = {0}, unconfirmed = {0};
    json_object *layout = json_list(world, "seats");
    json_findings(world, &found);
    array_each (finding, &found) {
        if (findings_find(&step->report.findings, finding->code))
            continue;
        bool on_gpu = text_equal(finding->code, CODE_BINDING_GPU_SHARED);
        int64_t since = on_gpu ? step->placement->gpu_shared_since : step->placement->crowded_since;
        bool confirmed = !binding_may_be_burst(finding) ||
                         binding_is_sustained(finding, since ? now - since : 0);
        *(on_gpu ? &pending->gpu_shared : &pending->crowded) |= !confirmed;
        findings_copy(confirmed ? &step->report.findings : &unconfirmed, finding);
    }
    if (unconfirmed.count && json_length(layout))
        json_set_findings(json_object_array_get_idx(layout, 0), &unconfirmed);
}

static struct live_step *step_of_world(json_object *world)
{
    struct step_address address;
    codec_decode(&step_address_schema, &address, world, NULL);
    return steps_find(&address);
}

/* Takes the step's worlds, which start at `*next`, and moves that past them. */
static void take_worlds(struct live_step *step, json_object *worlds, size_t *next)
{
    struct step_placement *state = step->placement;
    auto_json json_object *latest = json_object_new_array();
    struct placement_summary before = {0}, after = {0};
    size_t known = step->report.findings.count;
    int64_t now = clock_steady();
    struct pending pending = {0};
    for (json_object *world;
         *next < json_length(worlds) &&
         step_of_world(world = json_object_array_get_idx(worlds, *next)) == step;
         ++*next) {
        json_object *layout = json_list(world, "seats");
        take_findings(step, world, now, &pending);
        json_each (rank, layout)
            json_append(latest, json_object_get(rank));
    }
    if (!pending.crowded || !state->crowded_since)
        state->crowded_since = pending.crowded ? now : 0;
    if (!pending.gpu_shared || !state->gpu_shared_since)
        state->gpu_shared_since = pending.gpu_shared ? now : 0;
    if (pending.crowded || pending.gpu_shared)
        state->survey_at =
            min64(state->survey_at, now + (pending.crowded ? FOLLOW_UP : GPU_FOLLOW_UP));
    placement_summarize(step->report.placement, &before);
    json_object *merged = placement_merge(step->report.placement, latest);
    json_drop(&step->report.placement);
    step->report.placement = merged;
    placement_summarize(merged, &after);
    if (step->report.findings.count > known || summaries_differ(&before, &after))
        step_changed(step);
}

static void schedule(void)
{
    steps_each (step)
        if (step->placement->survey_at && !survey_worker)
            timer_hasten(survey_timer, step->placement->survey_at - clock_steady());
}

static void on_surveyed(void *context, const struct work_done *done)
{
    (void)context;
    auto_json json_object *result = json_parse(buf_text(&done->output), done->output.length);
    json_object *worlds = json_list(result, "worlds");
    survey_worker = NULL;
    if (!worlds)
        log_debug("the survey of the ranks failed: %s", text_or(done->failure, done->errors));
    for (size_t next = 0; next < json_length(worlds);) {
        struct live_step *step = step_of_world(json_object_array_get_idx(worlds, next));
        if (step)
            take_worlds(step, worlds, &next);
        else
            next++;
    }
    steps_each (step) {
        if (worlds && step->placement->request_begun != step->report.surveyed) {
            step->report.surveyed = step->placement->request_begun;
            step->unreported = true;
            uplink_flush(true);
        }
    }
    schedule();
}

static void start_due_survey(void)
{
    int64_t now = clock_steady(), window = WINDOW;
    bool due = false;
    steps_each (step) {
        struct step_placement *state = step->placement;
        if (!state->survey_at || state->survey_at > now + SECOND / 20)
            continue;
        due = true;
        if (state->request_begun != state->request)
            window = WINDOW_ON_REQUEST;
        state->request_begun = state->request;
        state->survey_at = now + min64(max64(2 * (now - state->ranks_since), MIN_SURVEY_INTERVAL),
                                       MAX_SURVEY_INTERVAL);
    }
    if (due && node_machine()->cores.count)
        survey_worker =
            worker_call(node_service(), survey_worker_run, SURVEY_TIMEOUT, on_surveyed, &window);
    schedule();
}

void placement_expect_ranks(struct live_step *step)
{
    step->placement->ranks_since = clock_steady();
    step->placement->survey_at = step->placement->ranks_since + MIN_SURVEY_INTERVAL;
    schedule();
}

void placement_survey_now(struct live_step *step, int64_t request)
{
    step->placement->request = request;
    step->placement->survey_at = clock_steady();
    schedule();
}

static void on_new_gpu_use(struct live_step *step)
{
    struct step_placement *state = step->placement;
    step_changed(step);
    if (step->report.gpus.used.count)
        state->survey_at = min64(state->survey_at, clock_steady() + GPU_FOLLOW_UP);
    schedule();
}

void placement_open(void)
{
    gpu_watch_open(on_new_gpu_use);
    survey_worker = NULL;
    survey_timer = node_timer(start_due_survey);
}

void placement_close(void)
{
    worker_cancel(survey_worker);
    event_free(survey_timer);
    gpu_watch_close();
}
