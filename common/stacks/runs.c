/* Groups stacks by the launcher that started their ranks, on a node and then on the hub. */
#include "stacks/runs.h"

#include "proto/stacks_helper.h"

#define MAX_RUNS 64

struct node_ranks {
    const char *node;
    struct ranges ranks;
};

struct run {
    const char *key, *launcher, *program; /* from the first item that named a program */
    struct stack_tree tree, outline;
    struct names steps;
    struct {
        struct node_ranks *at;
        size_t count;
    } nodes;
};

struct runs {
    struct run at[MAX_RUNS];
    size_t count, room; /* `room` is the frame budget that all the trees share */
};

static void runs_free(struct runs *runs)
{
    for (struct run *run = runs->at; run < runs->at + runs->count; run++) {
        stack_tree_free(&run->tree);
        stack_tree_free(&run->outline);
        names_free(&run->steps);
        array_each (node_ranks, &run->nodes)
            ranges_free(&node_ranks->ranks);
        free(run->nodes.at);
    }
}

static struct run *find_run(struct runs *runs, const char *key, const char *launcher,
                            const char *program)
{
    struct run *run = runs->at;
    while (run < runs->at + runs->count && !text_equal(run->key, key))
        run++;
    if (!key || run == runs->at + MAX_RUNS)
        return NULL;
    runs->count += run == runs->at + runs->count;
    run->key = key;
    if (!text_or(run->program, NULL)) {
        run->launcher = launcher;
        run->program = program;
    }
    run->tree.room = run->outline.room = runs->room;
    run->outline.without_lines = true;
    return run;
}

static void add_step(struct run *run, const char *step)
{
    char name[64];
    text_set(name, text_or(step, ""));
    if (*name && run->steps.count < MAX_STEPS_SHOWN && !names_has(&run->steps, name))
        names_add(&run->steps, name);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static const char *launcher_of(const struct run *run)
{
    static const char *const launchers[] = {"mpirun", "srun", "torchrun", "spawn", "a script"};
    int known = text_choose(text_or(run->launcher, ""), launchers, COUNT(launchers));
    return launchers[known < 0 ? 0 : known];
}

static void describe(struct run *run, struct stack_run *item)
{
    char program[64];
    stack_tree_settle(&run->tree);
    item->ranks = ranges_text(&run->tree.root.ranks);
    text_set(program, text_or(run->program, ""));
    array_sort(&run->steps, compare_names);
    text_replace(&item->launcher, launcher_of(run));
    array_each (step, &run->steps)
        names_add(&item->steps, *step);
    text_replace(&item->program, program);
    item->count = (int64_t)run->tree.root.count;
    item->cut = run->tree.cut;
    stack_tree_rows(&run->tree, &item->frames);
}

void stack_runs_from_lines(const char *lines, json_object *answer)
{
    CLEANUP(runs_free) struct runs runs = {.room = MAX_NODE_FRAMES};
    struct stack_process line = {0};
    struct {
        struct stack_process *at;
        size_t count;
    } ranks = {0};
    while (stack_process_next(&lines, &line)) {
        if (line.index == (int64_t)ranks.count && ranks.count < MAX_STACK_RANKS) {
            *array_push(&ranks) = line;
            line = (struct stack_process){0};
        } else if (line.index >= 0 && line.index < (int64_t)ranks.count) {
            json_drop(&ranks.at[line.index].frames);
            ranks.at[line.index].frames = json_object_get(line.frames);
        }
    }
    array_each (rank, &ranks) {
        struct run *run = rank->rank >= 0 && rank->rank <= UINT32_MAX
                              ? find_run(&runs, rank->run, rank->launcher, rank->program)
                              : NULL;
        if (!run)
            continue;
        add_step(run, rank->step);
        stack_tree_add(&run->tree, rank->frames, (uint32_t)rank->rank);
        runs.room = run->tree.room;
    }
    SCOPED(node_stacks, stacks);
    for (struct run *run = runs.at; run < runs.at + runs.count; run++) {
        char key[128];
        text_set(key, run->key);
        struct stack_run *item = array_push(&stacks.runs);
        describe(run, item);
        item->run = xstrdup(key);
    }
    codec_encode_into(&node_stacks_schema, &stacks, answer);
    array_each (rank, &ranks)
        codec_free(&stack_process_schema, rank);
    free(ranks.at);
}

/* The hostlist of the nodes that have any of these ranks. */
static char *nodes_of(const char *list, const struct run *run)
{
    auto_ranges struct ranges ranks = {0};
    auto_names struct names nodes = {0};
    ranges_parse(&ranks, list);
    array_each (node_ranks, &run->nodes) {
        bool has = false;
        array_each (range, &node_ranks->ranks)
            has =
                has || ranges_has(&ranks, range->first) ||
                (range->first != range->last && ranges_overlap(&ranks, &(struct ranges){range, 1}));
        if (has)
            names_add(&nodes, node_ranks->node);
    }
    return hostlist_fold(&nodes);
}

static void add_node_run(struct runs *runs, const char *node, const struct stack_run *item)
{
    struct run *run = find_run(runs, item->run, item->launcher, item->program);
    if (!run)
        return;
    struct node_ranks *node_ranks = array_push(&run->nodes);
    node_ranks->node = node;
    ranges_parse(&node_ranks->ranks, text_or(item->ranks, ""));
    array_each (step, &item->steps)
        add_step(run, *step);
    stack_tree_merge(&run->tree, &item->frames);
    stack_tree_merge(&run->outline, &item->frames);
    run->tree.cut |= item->cut;
    runs->room = run->tree.room;
}

void stack_runs_join(json_object *answers, struct stacks_reply *reply)
{
    CLEANUP(runs_free) struct runs runs = {.room = MAX_JOB_FRAMES};
    struct {
        struct node_stacks *at;
        size_t count;
    } nodes = {0}; /* the runs borrow their texts */
    json_each (answer, answers) {
        struct node_stacks *stacks = array_push(&nodes);
        codec_decode(&node_stacks_schema, stacks, answer, NULL);
        array_each (item, &stacks->runs)
            add_node_run(&runs, text_or(stacks->node, "?"), item);
    }
    for (struct run *run = runs.at; run < runs.at + runs.count; run++) {
        struct stack_run *item = array_push(&reply->runs);
        size_t first = reply->odd_stacks.count;
        describe(run, item);
        item->nodes = nodes_of(item->ranks, run);
        stack_tree_settle(&run->outline);
        stack_tree_find_odd(&run->outline, &reply->odd_stacks);
        for (size_t i = first; i < reply->odd_stacks.count; i++) {
            struct odd_stack *group = &reply->odd_stacks.at[i];
            group->step = xstrdup(run->steps.count ? run->steps.at[0] : "");
            group->nodes = nodes_of(group->ranks, run);
        }
    }
    array_each (stacks, &nodes)
        node_stacks_free(stacks);
    free(nodes.at);
}
