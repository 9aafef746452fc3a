/* Chooses one process for each rank, among all those that have inherited its variables. */
#include "binding/framework_ranks.h"

#include <stdio.h>

#include "binding/spawned_ranks.h"

#define MAX_DEPTH 32
#define MAX_VISITED 16384 /* processes of one step */

/* A process that may represent its rank. */
struct candidate {
    struct framework_rank rank;
    int weight; /* the highest represents the rank */
    size_t order;
};

struct search {
    int proc, task, budget;
    const struct process_tree *tree;
    struct {
        struct candidate *at;
        size_t count;
    } candidates;
};

/* What a process passes on to its children. */
struct inherited {
    bool has_rank;
    bool in_program; /* it is or descends from its rank's Python process */
    struct rank_env env;
    int parent;
};

bool process_is_python(int proc, int pid)
{
    char path[32], target[4096] = "";
    snprintf(path, sizeof path, "%d/exe", pid);
    if (readlinkat(proc, path, target, sizeof target - 1) <= 0)
        return false;
    const char *name = text_basename(target);
    return text_after(name, "python") || text_after(name, "platform-python");
}

/* Only the first word after the interpreter's options names the program. */
static bool process_is_torchrun(int proc, int pid)
{
    auto_buf struct buf text = {0};
    struct message words;
    bool is_value = true;
    if (!process_is_python(proc, pid) || !process_read_fields(proc, pid, "cmdline", &text, &words))
        return false;
    message_each (word, &words) {
        const char *name = text_or(text_after(word, "-m"), word);
        if (!is_value && *name != '-')
            return text_equal(text_basename(name), "torchrun") ||
                   text_equal(name, "torch.distributed.run") ||
                   text_equal(name, "torch.distributed.launch");
        is_value = text_equal(word, "-W") || text_equal(word, "-X");
    }
    return false;
}

bool framework_task_has_torchrun(int proc, const struct process_tree *tree, int task)
{
    struct process_tree below = {0};
    bool found = false;
    process_tree_descend(tree, task, MAX_VISITED, &below);
    array_each (process, &below)
        found = found || (!process->forked && process_is_torchrun(proc, process->pid));
    free(below.at);
    return found;
}

static const char *look_up(const void *variables, const char *name)
{
    return message_text(variables, name);
}

/* A WORLD_SIZE of 1 from a script says nothing that Slurm's numbers do not. */
static bool read_env(int proc, int pid, struct rank_env *env)
{
    auto_buf struct buf text = {0};
    struct message variables;
    return process_read_fields(proc, pid, "environ", &text, &variables) &&
           rank_env_read(env, look_up, &variables) &&
           (env->size > 1 || env->source == RANK_BY_TORCHRUN);
}

static bool is_same_rank(const struct rank_env *a, const struct rank_env *b)
{
    return a->run == b->run && a->rank == b->rank;
}

static void add_candidate(struct search *search, struct framework_rank rank, int weight)
{
    struct proc_stat stat;
    size_t order = search->candidates.count;
    if (!proc_stat_read(&stat, search->proc, "%d/stat", rank.pid))
        return;
    rank.start_time = stat.started;
    rank.task = search->task;
    *array_push(&search->candidates) = (struct candidate){rank, weight, order};
}

static bool add_spawned(struct search *search, int pid, const struct rank_env *env)
{
    struct framework_ranks spawned = {0};
    spawned_ranks_find(search->proc, search->tree, pid, env, &spawned);
    array_each (rank, &spawned)
        add_candidate(search, *rank, 1);
    free(spawned.at);
    return spawned.count;
}

/* Scripts often export RANK as a node's number, for a launcher that starts the real ranks. */
static bool has_launched(const struct search *search, size_t first, const struct rank_env *env)
{
    for (size_t i = first; i < search->candidates.count; i++)
        if (search->candidates.at[i].rank.env.run != env->run)
            return true;
    return false;
}

/* Python is preferred to its wrapper, and a training with its threads to a script beside it. Only
 * torchrun's word is taken for a program that is not Python. */
static void visit(struct search *search, const struct tree_process *process, struct inherited above,
                  int depth)
{
    struct inherited own = above;
    bool python = false, is_candidate = false;
    if (depth > MAX_DEPTH || --search->budget < 0)
        return;
    if (!process->forked) {
        python = process_is_python(search->proc, process->pid);
        own.has_rank = !(python && process_is_torchrun(search->proc, process->pid)) &&
                       read_env(search->proc, process->pid, &own.env);
        if (!own.has_rank || !above.has_rank || !is_same_rank(&own.env, &above.env))
            own = (struct inherited){own.has_rank, false, own.env, process->parent};
        bool by_torchrun = own.has_rank && own.env.source == RANK_BY_TORCHRUN;
        if (python && !by_torchrun && !own.in_program &&
            add_spawned(search, process->pid, own.has_rank ? &own.env : NULL))
            return;
        is_candidate = own.has_rank && !own.in_program && (python || by_torchrun);
        own.in_program |= own.has_rank && python;
    }
    size_t first = search->candidates.count;
    process_tree_each_child (i, search->tree, process->pid)
        visit(search, &search->tree->at[i], own, depth + 1);
    if (is_candidate &&
        !(own.env.source == RANK_BY_VARIABLES && has_launched(search, first, &own.env)))
        add_candidate(
            search,
            (struct framework_rank){.pid = process->pid, .parent = own.parent, .env = own.env},
            python ? process->threads : -depth);
}

static int compare_candidates(const void *a, const void *b)
{
    const struct candidate *first = a, *second = b;
    if (first->rank.env.run != second->rank.env.run)
        return first->rank.env.run < second->rank.env.run ? -1 : 1;
    if (first->rank.env.rank != second->rank.env.rank)
        return first->rank.env.rank - second->rank.env.rank;
    if (first->weight != second->weight)
        return second->weight - first->weight;
    return (first->order > second->order) - (first->order < second->order);
}

/* Tasks that claim one number have inherited it from their batch script, and keep Slurm's. */
static void add_run(const struct candidate *first, const struct candidate *end,
                    struct framework_ranks *out)
{
    for (const struct candidate *each = first + 1; each < end; each++)
        if (each->rank.env.rank == each[-1].rank.env.rank && each->rank.task != each[-1].rank.task)
            return;
    for (const struct candidate *each = first; each < end && out->count < MAX_FRAMEWORK_RANKS;
         each++)
        if (each == first || each->rank.env.rank != each[-1].rank.env.rank)
            *array_push(out) = each->rank;
}

void framework_ranks_find(int proc, const struct process_tree *tree, const int *tasks, size_t count,
                          struct framework_ranks *out)
{
    struct search search = {.proc = proc, .budget = MAX_VISITED, .tree = tree};
    for (size_t i = 0; i < count; i++) {
        struct tree_process task;
        search.task = tasks[i];
        if (process_tree_read_process(proc, tasks[i], &task))
            visit(&search, &task, (struct inherited){0}, 0);
    }
    array_sort(&search.candidates, compare_candidates);
    const struct candidate *all = search.candidates.at;
    for (size_t first = 0, end = 0; first < search.candidates.count; first = end) {
        while (end < search.candidates.count && all[end].rank.env.run == all[first].rank.env.run)
            end++;
        add_run(all + first, all + end, out);
    }
    free(search.candidates.at);
}

void framework_ranks_of_step(int proc, const struct process_tree *tree,
                             const struct step_report *report, struct framework_ranks *out)
{
    auto_free int *tasks = xcalloc(report->tasks.count, sizeof *tasks);
    size_t count = 0;
    array_each (task, &report->tasks)
        if (!task->ended && task->pid > 0)
            tasks[count++] = (int)task->pid;
    framework_ranks_find(proc, tree, tasks, count, out);
}

struct label framework_rank_world(const struct framework_rank *rank)
{
    struct label world;
    snprintf(world.text, sizeof world.text, "%s%012llx",
             rank->env.source == RANK_BY_SPAWN ? SPAWN_WORLD_PREFIX : TORCH_WORLD_PREFIX,
             (unsigned long long)(rank->env.run & 0xffffffffffff));
    return world;
}
