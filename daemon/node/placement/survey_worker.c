#include "node/placement/survey_worker.h"

#include <fcntl.h>
#include <stdio.h>

#include "binding/framework_ranks.h"
#include "binding/gpu_survey.h"
#include "binding/layout.h"
#include "binding/survey.h"
#include "node/context/context.h"
#include "node/health/monitor.h"
#include "node/placement/gpu_watch.h"
#include "proto/job_name.h"

/* The step and launcher of a surveyed rank. The ranks of one step and one world are judged
 * together. */
struct owner {
    const struct live_step *step;
    struct mpi_rank started; /* all zero for a task */
    bool script;             /* it is a task that is not a rank */
    uint64_t run;            /* of a framework's rank; otherwise 0 */
    size_t ranks_per_task;   /* of that run, in this rank's task */
    struct gpu_rank on_gpus;
};

/* The node's ranks, and the owner of each at the same index. */
struct node_ranks {
    struct placement ranks;
    struct {
        struct owner *at;
        size_t count;
    } owners;
    struct gpu_topology topology;
};

static const char *script_name(const struct step *step)
{
    return step->id == STEP_BATCH         ? "the batch script"
           : step->id == STEP_INTERACTIVE ? "the interactive shell"
                                          : "the script around the ranks";
}

static void add_rank(struct node_ranks *all, struct owner owner, int64_t rank, int64_t pid,
                     const char *launched)
{
    struct placed_rank *placed = array_push(&all->ranks);
    *array_push(&all->owners) = owner;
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

static size_t count_ranks(const struct framework_ranks *found, int64_t task)
{
    size_t count = 0;
    array_each (rank, found)
        count += rank->task == task;
    return count;
}

static void add_framework_ranks(struct node_ranks *all, const struct live_step *step,
                                const struct framework_ranks *found)
{
    array_each (rank, found) {
        struct owner owner = {step, .run = rank->env.run | 1,
                              .ranks_per_task = count_ranks(found, rank->task)};
        array_each (task, &step->report.tasks)
            if (task->pid == rank->task)
                add_rank(all, owner, rank->env.rank, rank->pid, task->cpus);
    }
}

static bool is_listed(const struct framework_ranks *found, int64_t pid)
{
    array_each (rank, found)
        if (rank->pid == pid)
            return true;
    return false;
}

/* A torchrun that has yet to start its ranks is left out: it is busy only while it loads. */
static void add_tasks_and_frameworks(struct node_ranks *all, const struct process_tree *tree,
                                     const struct live_step *step)
{
    auto_close int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct framework_ranks found = {0};
    framework_ranks_of_step(proc, tree, &step->report, &found);
    add_framework_ranks(all, step, &found);
    for (int scripts = 0; scripts <= 1; scripts++) {
        array_each (task, &step->report.tasks) {
            bool has_ranks = count_ranks(&found, task->pid),
                 script = has_ranks || !step_tasks_are_ranks(step);
            if (!task->ended && script == scripts && !is_listed(&found, task->pid) &&
                (has_ranks || !framework_task_has_torchrun(proc, tree, (int)task->pid)))
                add_rank(all, (struct owner){step, .script = script}, task->rank, task->pid,
                         task->cpus);
        }
    }
    free(found.at);
}

/* A task that is not a rank represents the step's processes other than the ranks that it started.
 */
static void add_step(struct node_ranks *all, const struct process_tree *tree,
                     const struct live_step *step)
{
    struct mpi_ranks started = {0};
    array_each (task, &step->report.tasks)
        if (!task->ended)
            process_tree_find_ranks(tree, (int)task->pid, &started);
    array_sort(&started, compare_ranks);
    array_each (rank, &started)
        add_rank(all, (struct owner){step, *rank}, rank->rank, rank->pid, NULL);
    array_each (task, &step->report.tasks)
        if (started.count && !task->ended)
            add_rank(all, (struct owner){step, .script = true}, task->rank, task->pid, task->cpus);
    if (!started.count)
        add_tasks_and_frameworks(all, tree, step);
    free(started.at);
}

/* How `other` is described to the user of `own`. Another user's job is not named. */
static const char *describe_other(const struct owner *own, const struct owner *other)
{
    const struct step *step = &other->step->report.step;
    if (step->uid != own->step->report.step.uid)
        return "another user's job";
    if (step->job != own->step->report.step.job)
        return text_format("your job %lld", (long long)step->job);
    if (other->started.pid && own->script)
        return "mpirun's ranks";
    if (other->run && other->step == own->step)
        return own->script ? "its ranks" : "another run's ranks";
    return other->started.pid ? "another mpirun's ranks"
                              : text_format("step %s", step_name(step).text);
}

/* Judges the ranks from `first` to `end`, and appends where they run to `layout`. */
static void judge_world(const struct node_ranks *all, size_t first, size_t end, json_object *layout,
                        struct findings *out)
{
    const struct owner *own = &all->owners.at[first];
    const struct step_placement *state = own->step->placement;
    struct asked by_mpirun = {.overcommit = state->asked.overcommit || own->started.overcommit};
    struct placement world = {.allocated = own->started.pid ? state->job_cpus : state->cpus,
                              .job_cpus = state->job_cpus,
                              .threads_as_cores = state->threads_as_cores,
                              .asked = own->started.pid ? by_mpirun : state->asked,
                              .launcher = own->started.launcher,
                              .ranks_per_task = own->ranks_per_task,
                              .observed = true};
    bool busy = false;
    for (size_t i = first; i < end; i++) {
        const struct placed_rank *rank = &all->ranks.at[i];
        if (!rank->pid ||
            (rank->script && !rank->busy.count && !rank->incomplete && !rank->gpus.count))
            continue;
        *array_push(&world) = *rank;
        busy |= rank->busy.count > 0;
        placement_append(layout, rank);
    }
    /* A script that competes with its own job's ranks is reported once, as the script's fault. */
    for (size_t i = 0; busy && i < all->ranks.count; i++) {
        const struct owner *other = &all->owners.at[i];
        if ((i >= first && i < end) || !all->ranks.at[i].busy.count ||
            (other->script && !own->script &&
             other->step->report.step.job == own->step->report.step.job))
            continue;
        struct placed_rank *added = array_push(&world);
        *added = all->ranks.at[i];
        added->other_step = describe_other(own, other);
    }
    binding_judge(node_machine(), &world, out);
    free(world.at);
}

static bool has_gpus(const struct owner *owner)
{
    return owner->step->report.gpus.allocated && gpu_reading_is_usable(monitor_gpus());
}

/* Call it before the survey, which replaces each rank's pid with that of its busiest process. */
static void find_gpus(struct node_ranks *all, const struct process_tree *tree)
{
    bool needed = false;
    array_each (owner, &all->owners)
        needed |= has_gpus(owner);
    if (!needed)
        return;
    auto_close int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_close int root = node_open_root();
    struct members members = {0};
    members_find(proc, tree, &all->ranks, true, &members);
    gpu_topology_read(root, monitor_gpus(), &all->topology);
    for (size_t i = 0; i < all->owners.count; i++) {
        gpu_rank_find_gpus(&all->owners.at[i].on_gpus, monitor_gpus(), &members, i);
        ranges_add_all(&all->ranks.at[i].gpus, &all->owners.at[i].on_gpus.gpus);
    }
    free(members.at);
}

static void judge_gpus(const struct node_ranks *all, size_t first, size_t end, struct findings *out)
{
    const struct owner *own = &all->owners.at[first];
    const struct step_placement *state = own->step->placement;
    if (own->script || !has_gpus(own))
        return;
    auto_close int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CLEANUP(gpu_placement_free)
    struct gpu_placement world = {.launcher = own->started.launcher,
                                  .framework = own->run != 0,
                                  .several_nodes = own->step->report.step.node_count > 1};
    ranges_add_all(&world.allocated, own->started.pid ? &state->job_cpus : &state->cpus);
    gpu_watch_describe(own->step, &world);
    for (size_t i = first; i < end; i++) {
        const struct placed_rank *placed = &all->ranks.at[i];
        if (!placed->pid)
            continue;
        struct gpu_rank *rank = array_push(&world);
        *rank = all->owners.at[i].on_gpus;
        rank->rank = placed->rank;
        ranges_add_all(&rank->cpus, &placed->cpus);
        gpu_rank_read_process(rank, proc, placed->pid, world.framework);
    }
    gpu_binding_judge(&all->topology, &world, out);
}

static bool in_same_world(const struct owner *a, const struct owner *b)
{
    return a->step == b->step && a->started.parent == b->started.parent && a->run == b->run &&
           a->script == b->script;
}

void survey_worker_run(void *window)
{
    struct node_ranks all = {0};
    struct process_tree tree = {0};
    process_tree_read(&tree);
    steps_each (step)
        add_step(&all, &tree, step);
    find_gpus(&all, &tree);
    survey_ranks(node_machine(), &tree, *(const int64_t *)window, true, &all.ranks);
    json_object *result = json_object_new_object(), *worlds = json_set_list(result, "worlds");
    for (size_t first = 0, end = 0; first < all.owners.count; first = end) {
        const struct owner *own = &all.owners.at[first];
        auto_findings struct findings found = {0};
        while (end < all.owners.count && in_same_world(&all.owners.at[end], own))
            end++;
        json_object *world = json_append_object(worlds);
        struct step_address address = step_address_of(&own->step->report.step);
        codec_encode_into(&step_address_schema, &address, world);
        judge_world(&all, first, end, json_set_list(world, "seats"), &found);
        judge_gpus(&all, first, end, &found);
        json_set_findings(world, &found);
    }
    fputs(json_write(result), stdout);
}
