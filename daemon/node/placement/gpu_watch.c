#include "node/placement/gpu_watch.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "job/gpu_fault.h"
#include "node/context/context.h"
#include "node/health/monitor.h"
#include "node/placement/survey_worker.h"

#define POLL_INTERVAL (1 * SECOND)

static struct event *poll_timer;
static int64_t last_read_at;
static void (*notify)(struct live_step *step);

/* Faults name a GPU by the driver's index, so the step's report must too. */
static void translate_numbers(struct live_step *step, const struct gpu_facts *facts)
{
    struct step_placement *state = step->placement;
    char **gpus = &step->report.step.gpus;
    /* The driver may renumber the GPUs when one fails. */
    if (!*gpus || !state->gpus.numbers.count || !facts->count ||
        (state->gpus.translated && !gpu_reading_is_usable(facts)))
        return;
    state->gpus.translated = true;
    free(*gpus);
    *gpus = gpu_fault_list_gpus(facts, &state->gpus.numbers, &state->gpu_history.own);
}

static void observe(const struct gpu_facts *facts)
{
    static struct gpu_owners owners;
    for (size_t i = 0; i < facts->count; i++) {
        for (size_t j = 0; j < facts->at[i].processes.count; j++) {
            const struct live_step *step = steps_find_by_process(facts->at[i].processes.at[j].pid);
            owners.at[i][j] = step ? (int)step->stepd : 0;
        }
    }
    steps_each (step) {
        struct step_placement *state = step->placement;
        state->gpu_history.incomplete |= step->report.resumed != 0;
        if (state->gpus.numbers.count &&
            gpu_use_observe(&step->report.gpus, &state->gpu_history, &state->gpus, (int)step->stepd,
                            facts, &owners))
            notify(step);
        translate_numbers(step, facts);
    }
}

static void poll_reading(void)
{
    const struct gpu_facts *facts = monitor_gpus();
    bool needed = false;
    steps_each (step)
        needed |= step->placement->gpus.numbers.count > 0;
    if (!needed)
        return;
    if (facts->read_at != last_read_at)
        observe(facts);
    last_read_at = facts->read_at;
    timer_set(poll_timer, POLL_INTERVAL);
}

void gpu_watch_open_step(struct live_step *step, const struct message *open)
{
    struct gpu_allocation *gpus = &step->placement->gpus;
    if (ranges_parse(&gpus->numbers, text_or(step->report.step.gpus, "")) < 0)
        ranges_free(&gpus->numbers);
    if (message_number(open, "gpus_mig", 0)) /* Slurm numbers the instances, and not the GPUs */
        text_replace(&step->report.step.gpus, NULL);
    gpus->requested = max64(message_number(open, "gpus_requested", 0), 0);
    gpus->fractional = message_number(open, "gpus_fractional", 0);
    gpus->interactive = step->report.step.id == STEP_INTERACTIVE || message_number(open, "pty", 0);
    step->placement->gpu_history.read_at = clock_steady();
    translate_numbers(step, monitor_gpus());
    if (gpus->numbers.count)
        timer_hasten(poll_timer, POLL_INTERVAL);
}

void gpu_watch_close_step(struct live_step *step)
{
    ranges_free(&step->placement->gpus.numbers);
    ranges_free(&step->placement->gpu_history.own);
}

void gpu_watch_describe(const struct live_step *step, struct gpu_placement *placement)
{
    gpu_use_add(&placement->use, &step->report.gpus);
    gpu_history_busy(&step->placement->gpu_history, &placement->busy);
    steps_each (other)
        if (other->report.step.job == step->report.step.job &&
            ranges_overlap(&other->placement->gpus.numbers, &step->placement->gpus.numbers))
            ranges_add_all(&placement->use.used, &other->report.gpus.used);
}

void gpu_watch_open(void (*on_new_use)(struct live_step *step))
{
    notify = on_new_use;
    poll_timer = node_timer(poll_reading);
}

void gpu_watch_close(void)
{
    event_free(poll_timer);
}
