/* Reads {uid, full, steps: [{name, job, has_ranks, proxy, tasks, spawned}]}, where the last two are
 * lists of {pid, rank}.
 *
 * Prints a line of JSON for each rank, with what is known of it without reading any file, and then
 * a second with its stack. A file that hangs or crashes this program thus loses only the stacks
 * that were still to come. Both lines have {index, frames}; the first also has {run, launcher,
 * step, program, rank}.
 *
 * With "python": true it stops no process, and prints one line for each rank. That has the members
 * of struct stack_process in place of "frames". "threads": true adds the threads besides the main
 * one, and "children": true adds a line, with "parent", for each descendant of a rank. In place of
 * "steps", "processes": [{pid, rank}] names exactly the processes to read.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/io.h"
#include "binding/framework_ranks.h"
#include "stacks.h"

#define MAX_RANK_CHILDREN 256

struct target {
    int pid;
    json_object *line;
};

struct targets {
    struct target *at;
    size_t count;
};

static void fail(const char *what)
{
    fprintf(stderr, "%s: %s\n", what, strerror(errno));
    exit(1);
}

static void out_of_memory(void)
{
    fputs("out of memory\n", stderr);
    abort();
}

static void read_process_file(int pid, const char *name, struct buf *out)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    file_read(AT_FDCWD, path, MAX_KERNEL_FILE_BYTES, out);
}

/* What one mpirun's ranks have in common on all its nodes. Open MPI spreads them over two steps.
 * Hydra has one step for itself, unless it stays on one node. */
static char *name_run(json_object *step, const struct mpi_rank *rank)
{
    auto_buf struct buf env = {0};
    if (rank->launcher == BY_OPEN_MPI)
        read_process_file(rank->pid, "environ", &env);
    struct message variables = {.fields = env.data, .length = env.length};
    const char *space = message_text(&variables, "PMIX_NAMESPACE");
    if (space)
        return text_format("%lld %llx", (long long)json_number(step, "job", 0),
                           (unsigned long long)text_hash(TEXT_HASH_START, space, strlen(space)));
    return text_format("%s %d", json_text(step, "name"),
                       json_flag(step, "proxy") ? 0 : rank->parent);
}

static void add_target(struct targets *targets, json_object *step, const char *run,
                       const char *launcher, int64_t pid, int64_t rank)
{
    if (targets->count >= MAX_STACK_RANKS) {
        fprintf(stderr, "only the first %d ranks were read\n", MAX_STACK_RANKS);
        return;
    }
    struct target *target = array_push(targets);
    *target = (struct target){(int)pid, json_object_new_object()};
    json_set_text(target->line, "run", run);
    json_set_text(target->line, "launcher", launcher);
    json_set_text(target->line, "step", json_text(step, "name"));
    json_set_number(target->line, "rank", rank);
}

/* Spawn's processes are numbered by their order, so the daemon's numbers survive an exit. */
static int64_t number_of(json_object *step, const struct framework_rank *rank)
{
    json_object *spawned = json_list(step, "spawned");
    json_each (known, spawned)
        if (json_number(known, "pid", -1) == rank->pid)
            return json_number(known, "rank", 0);
    return rank->env.rank;
}

/* Returns whether the step has any. */
static bool add_framework_targets(struct targets *targets, const struct process_tree *tree,
                                  json_object *step)
{
    static const char *const launchers[] = {[RANK_BY_VARIABLES] = "a script",
                                            [RANK_BY_TORCHRUN] = "torchrun",
                                            [RANK_BY_SPAWN] = "spawn"};
    auto_close int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    json_object *tasks = json_list(step, "tasks");
    auto_free int *pids = xcalloc(json_length(tasks), sizeof *pids);
    struct framework_ranks found = {0};
    size_t count = 0;
    json_each (task, tasks)
        pids[count++] = (int)json_number(task, "pid", -1);
    framework_ranks_find(proc, tree, pids, count, &found);
    array_each (rank, &found) {
        auto_free char *run = text_format("%lld %s", (long long)json_number(step, "job", 0),
                                          framework_rank_world(rank).text);
        add_target(targets, step, run, launchers[rank->env.source], rank->pid,
                   number_of(step, rank));
    }
    free(found.at);
    return found.count;
}

static void add_step_targets(struct targets *targets, const struct process_tree *tree,
                             json_object *step)
{
    struct mpi_ranks started = {0};
    json_object *tasks = json_list(step, "tasks");
    json_each (task, tasks)
        process_tree_find_ranks(tree, (int)json_number(task, "pid", -1), &started);
    array_each (rank, &started) {
        auto_free char *run = name_run(step, rank);
        add_target(targets, step, run, "mpirun", rank->pid, rank->rank);
    }
    if (!started.count && !add_framework_targets(targets, tree, step) &&
        json_flag(step, "has_ranks") && !json_flag(step, "proxy"))
        json_each (task, tasks)
            add_target(targets, step, json_text(step, "name"), "srun", json_number(task, "pid", -1),
                       json_number(task, "rank", 0));
    free(started.at);
}

static void print_line(json_object *line, size_t index)
{
    json_set_number(line, "index", (int64_t)index);
    puts(json_write(line));
    fflush(stdout);
    json_object_put(line);
}

static struct snapshot *capture_targets(const struct targets *targets,
                                        const struct process_tree *tree,
                                        const struct capture_options *options)
{
    struct snapshot *snapshots =
        mmap(NULL, targets->count * sizeof *snapshots, PROT_READ | PROT_WRITE,
             MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (snapshots == MAP_FAILED)
        fail("no room for the stacks");
    for (size_t i = 0; i < targets->count; i++)
        snapshots[i].pid = targets->at[i].pid;
    capture_all(snapshots, targets->count, tree, options);
    for (size_t i = 0; i < targets->count; i++) {
        char program[sizeof snapshots->program * 4];
        text_set(program, snapshots[i].program);
        json_set_text(targets->at[i].line, "program", program);
    }
    return snapshots;
}

static bool has_stack(const struct snapshot *snapshot)
{
    return snapshot->taken || (snapshot->python_done && snapshot->python.thread_count);
}

static bool become_user(const struct snapshot *snapshots, size_t count, uid_t uid)
{
    for (size_t i = 0; i < count; i++)
        if (has_stack(&snapshots[i]) && drop_privileges(uid, snapshots[i].pid))
            return true;
    return false;
}

static void print_stacks(const struct targets *targets, const struct snapshot *snapshots, uid_t uid,
                         bool full)
{
    bool is_user = become_user(snapshots, targets->count, uid);
    for (size_t i = 0; i < targets->count; i++) {
        json_object *line = targets->at[i].line;
        stack_rows_add_note(json_set_list(line, "frames"),
                            text_or(snapshots[i].note, "(not read in time)"));
        print_line(line, i);
    }
    for (size_t i = 0; is_user && i < targets->count; i++) {
        if (!has_stack(&snapshots[i]))
            continue;
        json_object *line = json_object_new_object();
        stack_rows_add(&snapshots[i], full, json_set_list(line, "frames"));
        print_line(line, i);
    }
}

/* Appends the descendants of a rank's process, each with a copy of the rank's line. */
static void add_children(struct targets *children, const struct process_tree *tree, int pid,
                         json_object *line)
{
    struct process_tree below = {0};
    process_tree_descend(tree, pid, MAX_RANK_CHILDREN, &below);
    for (size_t i = 1; i < below.count && children->count < MAX_STACK_RANKS; i++) {
        struct target *child = array_push(children);
        child->pid = below.at[i].pid;
        json_object_deep_copy(line, &child->line, NULL);
        json_set_number(child->line, "parent", below.at[i].parent);
    }
    free(below.at);
}

/* With a `tree`, the ranks' descendants follow the ranks. */
static void print_python(const struct targets *ranks, const struct snapshot *snapshots,
                         const struct process_tree *tree, const struct capture_options *options)
{
    struct targets children = {0};
    for (size_t i = 0; tree && i < ranks->count; i++)
        add_children(&children, tree, snapshots[i].pid, ranks->at[i].line);
    const struct snapshot *below =
        children.count ? capture_targets(&children, NULL, options) : NULL;
    if (!become_user(snapshots, ranks->count, options->uid))
        become_user(below, children.count, options->uid);
    for (size_t i = 0; i < ranks->count + children.count; i++) {
        bool is_rank = i < ranks->count;
        json_object *line = is_rank ? ranks->at[i].line : children.at[i - ranks->count].line;
        struct stack_process process = {0};
        codec_decode(&stack_process_schema, &process, line, NULL);
        python_describe(is_rank ? &snapshots[i] : &below[i - ranks->count], &process);
        codec_encode_into(&stack_process_schema, &process, line);
        codec_free(&stack_process_schema, &process);
        print_line(line, i);
    }
    free(children.at);
}

int main(void)
{
    auto_buf struct buf input = {0};
    struct process_tree tree = {0};
    struct targets targets = {0};
    alloc_set_handler(out_of_memory);
    clearenv(); /* without DEBUGINFOD_URLS, libdw asks no server */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* Do not inherit the daemon's protection from the OOM killer. */
    auto_close int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    fd_write_all(score, "1000", 4);
    close_pointer(&score);
    fd_read_all(STDIN_FILENO, MAX_LOCAL_MESSAGE_BYTES, clock_steady() + SECOND, &input);
    json_object *request = json_parse(buf_text(&input), input.length);
    json_object *steps = json_list(request, "steps");
    int64_t uid = json_number(request, "uid", -1);
    if (uid < 0 || uid >= UINT32_MAX) {
        fputs("rollcalld runs this program; use rollcall stacks\n", stderr);
        return 2;
    }
    if (steps || json_flag(request, "children"))
        process_tree_read(&tree);
    json_object *processes = json_list(request, "processes");
    json_each (process, processes)
        add_target(&targets, NULL, NULL, NULL, json_number(process, "pid", -1),
                   json_number(process, "rank", 0));
    json_each (step, steps)
        add_step_targets(&targets, &tree, step);
    if (!targets.count)
        return 0;

    struct capture_options options = {.uid = (uid_t)uid,
                                      .python_only = json_flag(request, "python"),
                                      .all_threads = json_flag(request, "threads")};
    struct snapshot *snapshots = capture_targets(&targets, steps ? &tree : NULL, &options);
    if (options.python_only)
        print_python(&targets, snapshots, json_flag(request, "children") ? &tree : NULL, &options);
    else
        print_stacks(&targets, snapshots, options.uid, json_flag(request, "full"));
    return 0;
}
