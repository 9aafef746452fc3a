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

static json_object *describe(struct run *run, json_object *list)
{
    char program[64];
    json_object *item = json_append_object(list);
    stack_tree_settle(&run->tree);
    auto_free char *ranks = ranges_text(&run->tree.root.ranks);
    text_set(program, text_or(run->program, ""));
    array_sort(&run->steps, compare_names);
    json_set_text(item, "launcher", launcher_of(run));
    json_set_names(item, "steps", &run->steps);
    json_set_text(item, "program", program);
    json_set_text(item, "ranks", ranks);
    json_set_number(item, "count", (int64_t)run->tree.root.count);
    json_set_flag(item, "cut", run->tree.cut);
    json_set(item, "frames", stack_tree_rows(&run->tree));
    return item;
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
    json_object *list = json_set_list(answer, "runs");
    for (struct run *run = runs.at; run < runs.at + runs.count; run++) {
        char key[128];
        text_set(key, run->key);
        json_set_text(describe(run, list), "run", key);
    }
    array_each (rank, &ranks)
        codec_free(&stack_process_schema, rank);
    free(ranks.at);
}

static void set_nodes(json_object *item, const struct run *run)
{
    auto_ranges struct ranges ranks = {0};
    auto_names struct names nodes = {0};
    ranges_parse(&ranks, text_or(json_text(item, "ranks"), ""));
    array_each (node_ranks, &run->nodes) {
        bool has = false;
        array_each (range, &node_ranks->ranks)
            has =
                has || ranges_has(&ranks, range->first) ||
                (range->first != range->last && ranges_overlap(&ranks, &(struct ranges){range, 1}));
        if (has)
            names_add(&nodes, node_ranks->node);
    }
    json_set_hostlist(item, "nodes", &nodes);
}

static void add_node_run(struct runs *runs, const char *node, json_object *item)
{
    struct run *run = find_run(runs, json_text(item, "run"), json_text(item, "launcher"),
                               json_text(item, "program"));
    json_object *steps = json_list(item, "steps");
    if (!run)
        return;
    struct node_ranks *node_ranks = array_push(&run->nodes);
    node_ranks->node = node;
    ranges_parse(&node_ranks->ranks, text_or(json_text(item, "ranks"), ""));
    json_each (step, steps)
        add_step(run, json_item_text(step));
    stack_tree_merge(&run->tree, json_list(item, "frames"));
    stack_tree_merge(&run->outline, json_list(item, "frames"));
    run->tree.cut |= json_flag(item, "cut");
    runs->room = run->tree.room;
}

void stack_runs_join(json_object *answers, json_object *reply)
{
    CLEANUP(runs_free) struct runs runs = {.room = MAX_JOB_FRAMES};
    json_each (answer, answers) {
        json_object *items = json_list(answer, "runs");
        json_each (item, items)
            add_node_run(&runs, text_or(json_text(answer, "node"), "?"), item);
    }
    json_object *list = json_set_list(reply, "runs"), *odd = json_set_list(reply, "odd_stacks");
    for (struct run *run = runs.at; run < runs.at + runs.count; run++) {
        auto_json json_object *groups = json_object_new_array();
        set_nodes(describe(run, list), run);
        stack_tree_settle(&run->outline);
        stack_tree_find_odd(&run->outline, groups);
        json_each (group, groups) {
            json_set_text(group, "step", run->steps.count ? run->steps.at[0] : "");
            set_nodes(group, run);
            json_append(odd, json_object_get(group));
        }
    }
}
