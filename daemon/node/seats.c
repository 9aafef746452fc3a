/* Judges where each step's ranks run: from their masks at launch, and later from their threads.
 *
 * A survey takes seconds and reads files that can block, so a worker does it. It covers all of the
 * node's steps at once, since a rank may be crowded by another step's.
 */
#include <stdio.h>

#include "base/clock.h"
#include "binding/layout.h"
#include "binding/survey.h"
#include "node.h"
#include "proto/job_name.h"

#define FIRST_SURVEY (2 * SECOND)
#define RAREST_SURVEY (5 * MINUTE)
#define FOLLOW_UP (1 * SECOND) /* between the surveys that confirm a finding */
#define WINDOW (1 * SECOND)
#define WINDOW_ON_REQUEST (SECOND / 2)
#define SURVEY_DEADLINE (30 * SECOND)

/* Whose a surveyed rank is. The ranks of one step and one world are judged together. */
struct owner {
    const struct live_step *step;
    struct mpi_rank started; /* all zero for a task */
    bool script;             /* it is a task that is no rank */
};

struct census {
    struct placement ranks;
    struct {
        struct owner *at;
        size_t count;
    } owners;
};

void seats_prepare(struct live_step *step, const struct message *open)
{
    const char *bind = message_text(open, "bind");
    ranges_parse(&step->allocation.cores, message_text(open, "cores"));
    ranges_parse(&step->allocation.job_cores, message_text(open, "job_cores"));
    step->allocation.cpu_count = message_number(open, "cpu_count", 0);
    step->asked = (struct asked){
        bind ? strdup(bind) : NULL, message_number(open, "cpus_per_task", 0),
        message_number(open, "one_thread_per_core", 0), message_number(open, "overcommit", 0)};
}

static bool tasks_are_ranks(const struct live_step *step)
{
    return step_has_ranks(&step->report.step) && !step->report.proxy;
}

/* Other steps of the job may have shown more of its CPUs than this one's masks do. */
static void resolve_allocation(struct live_step *step)
{
    auto_ranges struct ranges launched = {0};
    const struct live_step *other;
    array_each (task, &step->report.tasks)
        ranges_parse(&launched, task->cpus);
    step->threads_as_cores = cpu_allocation_resolve(&step->daemon->machine, &step->allocation,
                                                    &launched, &step->cpus, &step->job_cpus);
    LIST_FOREACH (other, &step->daemon->steps, link)
        if (other != step && other->report.step.job == step->report.step.job &&
            ranges_equal(&other->allocation.job_cores, &step->allocation.job_cores))
            ranges_add_all(&step->job_cpus, &other->job_cpus);
    if (ranges_equal(&step->allocation.cores, &step->allocation.job_cores))
        ranges_add_all(&step->cpus, &step->job_cpus);
}

void seats_judge_launch(struct live_step *step, struct findings *out)
{
    resolve_allocation(step);
    CLEANUP(placement_free)
    struct placement placement = {.threads_as_cores = step->threads_as_cores, .asked = step->asked};
    int error = tasks_are_ranks(step) ? ranges_add_all(&placement.allocated, &step->cpus) : -ENOENT;
    ranges_add_all(&placement.job_cpus, &step->job_cpus);
    array_each (task, &step->report.tasks) {
        struct placed_rank *rank = error || !task->cpus ? NULL : array_push(&placement);
        error = rank ? ranges_parse(&rank->cpus, task->cpus) : -ENOENT;
        if (rank)
            rank->rank = (uint32_t)task->rank;
    }
    if (!error)
        binding_judge(&step->daemon->machine, &placement, out);
}

static const char *script_name(const struct step *step)
{
    return step->id == STEP_BATCH         ? "the batch script"
           : step->id == STEP_INTERACTIVE ? "the interactive shell"
                                          : "the script around mpirun";
}

static void enlist(struct census *census, struct owner owner, int64_t rank, int64_t pid,
                   const char *launched)
{
    struct placed_rank *placed = array_push(&census->owners) ? array_push(&census->ranks) : NULL;
    if (!placed)
        _exit(1);
    census->owners.at[census->owners.count - 1] = owner;
    *placed =
        (struct placed_rank){.rank = (uint32_t)rank,
                             .pid = (int)pid,
                             .script = owner.script ? script_name(&owner.step->report.step) : NULL};
    ranges_parse(&placed->launched, launched);
}

static int compare_ranks(const void *a, const void *b)
{
    const struct mpi_rank *first = a, *second = b;
    return first->parent != second->parent
               ? first->parent - second->parent
               : (first->rank > second->rank) - (first->rank < second->rank);
}

/* A task that is no rank stands for the step's processes outside mpirun's ranks. */
static void enlist_step(struct census *census, const struct process_tree *family,
                        const struct live_step *step)
{
    struct mpi_ranks started = {0};
    array_each (task, &step->report.tasks)
        if (!task->ended)
            process_tree_find_ranks(family, (int)task->pid, &started);
    array_sort(&started, compare_ranks);
    array_each (rank, &started)
        enlist(census, (struct owner){step, *rank}, rank->rank, rank->pid, NULL);
    array_each (task, &step->report.tasks)
        if (!task->ended)
            enlist(census, (struct owner){step, .script = started.count || !tasks_are_ranks(step)},
                   task->rank, task->pid, task->cpus);
    free(started.at);
}

/* Another user's job is not named. */
static const char *stranger_name(const struct owner *own, const struct owner *other)
{
    const struct step *step = &other->step->report.step;
    if (step->uid != own->step->report.step.uid)
        return "another user's job";
    if (step->job != own->step->report.step.job)
        return text_format("your job %lld", (long long)step->job);
    if (other->started.pid && own->script)
        return "mpirun's ranks";
    return other->started.pid ? "another mpirun's ranks"
                              : text_format("step %s", step_name(step).text);
}

/* This is the worker: what it borrows and allocates is never freed. */
static void judge_world(const struct census *census, size_t first, size_t end, json_object *seats,
                        struct findings *out)
{
    const struct owner *own = &census->owners.at[first];
    const struct live_step *step = own->step;
    struct placement world = {.allocated = own->started.pid ? step->job_cpus : step->cpus,
                              .job_cpus = step->job_cpus,
                              .threads_as_cores = step->threads_as_cores,
                              .asked = own->started.pid
                                           ? (struct asked){.overcommit = step->asked.overcommit ||
                                                                          own->started.overcommit}
                                           : step->asked,
                              .launcher = own->started.launcher,
                              .observed = true};
    bool busy = false;
    for (size_t i = first; i < end; i++) {
        const struct placed_rank *rank = &census->ranks.at[i];
        if (!rank->pid || (rank->script && !rank->busy.count && !rank->incomplete) ||
            !array_push(&world))
            continue;
        world.at[world.count - 1] = census->ranks.at[i];
        busy |= census->ranks.at[i].busy.count > 0;
        placement_append(seats, &census->ranks.at[i]);
    }
    /* A script that competes with its own job's ranks is reported once, as the script's fault. */
    for (size_t i = 0; busy && i < census->ranks.count; i++) {
        const struct owner *other = &census->owners.at[i];
        if ((i >= first && i < end) || !census->ranks.at[i].busy.count ||
            (other->script && !own->script &&
             other->step->report.step.job == step->report.step.job) ||
            !array_push(&world))
            continue;
        world.at[world.count - 1] = census->ranks.at[i];
        world.at[world.count - 1].stranger = text_or(stranger_name(own, other), "another step");
    }
    binding_judge(&step->daemon->machine, &world, out);
    free(world.at);
}

/* Prints {"worlds": [{job, restart, step, seats, findings}]}. */
static void survey(void *context)
{
    struct daemon *daemon = context;
    struct census census = {0};
    struct process_tree family = {0};
    struct live_step *step;
    process_tree_read(&family);
    LIST_FOREACH (step, &daemon->steps, link)
        enlist_step(&census, &family, step);
    survey_ranks(&daemon->machine, &family, daemon->survey_window, true, &census.ranks);
    json_object *result = json_object_new_object(), *worlds = json_set_list(result, "worlds");
    for (size_t first = 0, end = 0; first < census.owners.count; first = end) {
        const struct owner *own = &census.owners.at[first];
        auto_findings struct findings found = {0};
        while (end < census.owners.count && census.owners.at[end].step == own->step &&
               census.owners.at[end].started.parent == own->started.parent)
            end++;
        json_object *world = json_append_object(worlds);
        json_set_number(world, "job", own->step->report.step.job);
        json_set_number(world, "restart", own->step->report.step.restart);
        json_set_number(world, "step", own->step->report.step.id);
        judge_world(&census, first, end, json_set_list(world, "seats"), &found);
        json_set_findings(world, &found);
    }
    fputs(json_write(result), stdout);
}

static bool summaries_differ(const struct placement_summary *a, const struct placement_summary *b)
{
    return a->ranks != b->ranks || a->scripts != b->scripts || a->busy != b->busy ||
           a->inconclusive != b->inconclusive;
}

/* Keeps the first finding of each code: it is what the user was told. One that may be a burst goes
 * on the world's first seat until it has lasted. Returns whether there is such a one. */
static bool take_findings(struct live_step *step, json_object *world, int64_t now)
{
    auto_findings struct findings found = {0}, unconfirmed = {0};
    json_object *seats = json_list(world, "seats");
    int64_t lasted = step->crowded_since ? now - step->crowded_since : 0;
    json_findings(world, &found);
    array_each (finding, &found) {
        if (findings_find(&step->report.findings, finding->code))
            continue;
        bool confirmed = !binding_may_be_burst(finding) || binding_is_sustained(finding, lasted);
        findings_copy(confirmed ? &step->report.findings : &unconfirmed, finding);
    }
    if (unconfirmed.count && json_length(seats))
        json_set_findings(json_object_array_get_idx(seats, 0), &unconfirmed);
    return unconfirmed.count;
}

/* Takes the step's worlds, which start at `*next`, and moves that past them. */
static void take_worlds(struct live_step *step, json_object *worlds, size_t *next)
{
    auto_json json_object *latest = json_object_new_array();
    struct placement_summary before = {0}, after = {0};
    size_t known = step->report.findings.count;
    int64_t now = clock_steady();
    bool crowded = false;
    for (json_object *world;
         *next < json_length(worlds) &&
         steps_find(step->daemon, world = json_object_array_get_idx(worlds, *next)) == step;
         ++*next) {
        json_object *seats = json_list(world, "seats");
        crowded |= take_findings(step, world, now);
        json_each (seat, seats)
            json_append(latest, json_object_get(seat));
    }
    if (!crowded || !step->crowded_since)
        step->crowded_since = crowded ? now : 0;
    if (crowded)
        step->survey_at = min64(step->survey_at, now + FOLLOW_UP);
    placement_summarize(step->report.seats, &before);
    json_object *merged = placement_merge(step->report.seats, latest);
    json_drop(&step->report.seats);
    step->report.seats = merged;
    placement_summarize(merged, &after);
    if (step->report.findings.count > known || summaries_differ(&before, &after))
        step_changed(step);
}

static void schedule(struct daemon *daemon)
{
    struct live_step *step;
    LIST_FOREACH (step, &daemon->steps, link)
        if (step->survey_at && !daemon->surveyor)
            timer_hasten(daemon->survey_timer, step->survey_at - clock_steady());
}

static void on_surveyed(void *context, const struct work_done *done)
{
    struct daemon *daemon = context;
    struct live_step *step;
    auto_json json_object *result = json_parse(buf_text(&done->output), done->output.length);
    json_object *worlds = json_list(result, "worlds");
    daemon->surveyor = NULL;
    for (size_t next = 0; next < json_length(worlds);) {
        if ((step = steps_find(daemon, json_object_array_get_idx(worlds, next))))
            take_worlds(step, worlds, &next);
        else
            next++;
    }
    LIST_FOREACH (step, &daemon->steps, link) {
        if (worlds && step->survey_begun != step->report.surveyed) {
            step->report.surveyed = step->survey_begun;
            step->unreported = true;
            uplink_flush(daemon, true);
        }
    }
    schedule(daemon);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct daemon *daemon = context;
    struct live_step *step;
    int64_t now = clock_steady();
    bool due = false;
    daemon->survey_window = WINDOW;
    LIST_FOREACH (step, &daemon->steps, link) {
        if (!step->survey_at || step->survey_at > now + SECOND / 20)
            continue;
        due = true;
        if (step->survey_begun != step->survey_wanted)
            daemon->survey_window = WINDOW_ON_REQUEST;
        step->survey_begun = step->survey_wanted;
        step->survey_at =
            now + min64(max64(2 * (now - step->surveys_since), FIRST_SURVEY), RAREST_SURVEY);
    }
    if (due && daemon->machine.cores.count)
        daemon->surveyor =
            worker_call(&daemon->service, survey, SURVEY_DEADLINE, on_surveyed, daemon);
    schedule(daemon);
}

void seats_expect(struct live_step *step)
{
    step->surveys_since = clock_steady();
    step->survey_at = step->surveys_since + FIRST_SURVEY;
    schedule(step->daemon);
}

void seats_look(struct live_step *step, int64_t request)
{
    step->survey_wanted = request;
    step->survey_at = clock_steady();
    schedule(step->daemon);
}

void seats_open(struct daemon *daemon)
{
    daemon->survey_timer = timer_new(&daemon->service, on_timer, daemon);
}

void seats_close(struct daemon *daemon)
{
    worker_cancel(daemon->surveyor);
    event_free(daemon->survey_timer);
}
