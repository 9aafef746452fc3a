#include "node/ranks/framework_entries.h"

#include <stdio.h>

/* Ranks on other nodes may wait for those of a run that has ended here. */
#define KEEP_ENDED_RUN (10 * SECOND)

/* What the worker prints. It is a fork of this program, so the struct is written as it is. */
struct record {
    const struct live_step *step;
    bool is_launcher; /* only `rank.task` is set: that task runs torchrun */
    struct framework_rank rank;
};

void framework_entries_print(int proc, const struct process_tree *tree,
                             const struct live_step *step)
{
    struct framework_ranks found = {0};
    framework_ranks_of_step(proc, tree, &step->report, &found);
    array_each (rank, &found)
        fwrite(&(struct record){step, false, *rank}, sizeof(struct record), 1, stdout);
    array_each (task, &step->report.tasks) {
        struct record launcher = {step, true, {.task = (int)task->pid}};
        if (!task->ended && task->pid > 0 &&
            framework_task_has_torchrun(proc, tree, launcher.rank.task))
            fwrite(&launcher, sizeof launcher, 1, stdout);
    }
    fflush(stdout); /* a later step's processes may block this worker */
    free(found.at);
}

/* A process group of spawn's that has shrunk keeps its numbers. MPI's numbers take precedence. */
static bool is_known(const struct rank *old, const struct framework_rank *found)
{
    if (old->pid != found->pid || old->start_time != found->start_time)
        return false;
    if (!old->framework)
        return rank_has_mpi_page(old);
    if (old->env.source == RANK_BY_SPAWN && found->env.source == RANK_BY_SPAWN)
        return old->size >= found->env.size;
    return old->env.run == found->env.run && old->number == found->env.rank;
}

/* Whether `old` is the task or launcher of the new rank, an earlier entry for it, or from before a
 * restart. */
static bool is_replaced(const struct rank *old, const struct framework_rank *found)
{
    if (!old->framework)
        return !old->kind && old->pid == found->task;
    bool same_run = old->env.run == found->env.run;
    return old->pid == found->pid || (old->pid == found->parent && !same_run) ||
           (same_run && old->number == found->env.rank) ||
           (old->progress.exited_at && old->parent == found->parent &&
            (!same_run || old->env.restart != found->env.restart));
}

static bool take_rank(struct live_step *step, const struct framework_rank *found)
{
    ranks_each (old)
        if (old->step == step && is_known(old, found))
            return false;
    size_t kept = 0;
    ranks_each (old) {
        if (old->step == step && is_replaced(old, found))
            rank_free(old);
        else
            kept += old->step == step && old->framework;
    }
    return kept < MAX_FRAMEWORK_RANKS && ranks_add_framework_rank(step, found);
}

bool framework_entries_take(struct live_step *step, const struct buf *output)
{
    bool added = false;
    struct record record;
    for (size_t at = 0; at + sizeof record <= output->length; at += sizeof record) {
        memcpy(&record, output->data + at, sizeof record);
        if (record.step != step)
            continue;
        if (!record.is_launcher) {
            added |= take_rank(step, &record.rank);
            continue;
        }
        ranks_each (task)
            if (task->step == step && !task->kind && !task->framework)
                task->is_launcher |= task->pid == record.rank.task;
    }
    return added;
}

static bool run_has_ended(const struct rank *rank, int64_t now)
{
    ranks_each (other)
        if (other->framework && other->step == rank->step && other->env.run == rank->env.run &&
            (!other->progress.exited_at || now - other->progress.exited_at < KEEP_ENDED_RUN))
            return false;
    return true;
}

/* The task is a launcher or a script now, so its number is no rank. */
static void restore_task(struct live_step *step, int pid)
{
    ranks_each (other)
        if (other->step == step && other->framework && other->task == pid)
            return;
    array_each (task, &step->report.tasks) {
        bool wanted = task->pid == pid && !task->ended && ranks_need_tasks(step);
        struct rank *restored = wanted ? ranks_add_task(step, task) : NULL;
        if (restored)
            restored->is_launcher = true;
    }
}

void framework_entries_expire(int64_t now)
{
    ranks_each (rank) {
        if (!rank->framework || !rank->progress.exited_at || !run_has_ended(rank, now))
            continue;
        struct live_step *step = rank->step;
        int task = rank->task;
        rank_free(rank);
        restore_task(step, task);
    }
}
