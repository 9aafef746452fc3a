/* Reads a struct stack_request, and prints lines of struct stack_process.
 *
 * Each rank gets a line with what is known of it without reading any file, and then a second with
 * its stack. A file that hangs or crashes this program thus loses only the stacks that were still
 * to come. In Python mode each process gets one line.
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
    struct stack_process line;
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
static char *name_run(const struct stack_step *step, const struct mpi_rank *rank)
{
    auto_buf struct buf env = {0};
    if (rank->launcher == BY_OPEN_MPI)
        read_process_file(rank->pid, "environ", &env);
    struct message variables = {.fields = env.data, .length = env.length};
    const char *space = message_text(&variables, "PMIX_NAMESPACE");
    if (space)
        return text_format("%lld %llx", (long long)step->job,
                           (unsigned long long)text_hash(TEXT_HASH_START, space, strlen(space)));
    return text_format("%s %d", step->name, step->proxy ? 0 : rank->parent);
}

static void add_target(struct targets *targets, const char *step, const char *run,
                       const char *launcher, int pid, int64_t rank)
{
    if (targets->count >= MAX_STACK_RANKS) {
        fprintf(stderr, "only the first %d ranks were read\n", MAX_STACK_RANKS);
        return;
    }
    *array_push(targets) = (struct target){pid,
                                           {.run = text_copy(run),
                                            .launcher = text_copy(launcher),
                                            .step = text_copy(step),
                                            .rank = rank}};
}

/* Spawn's processes are numbered by their order, so the daemon's numbers survive an exit. */
static int64_t number_of(const struct stack_step *step, const struct framework_rank *rank)
{
    array_each (known, &step->spawned)
        if (known->pid == rank->pid)
            return known->rank;
    return rank->env.rank;
}

/* Returns whether the step has any. */
static bool add_framework_targets(struct targets *targets, const struct process_tree *tree,
                                  const struct stack_step *step)
{
    static const char *const launchers[] = {[RANK_BY_VARIABLES] = "a script",
                                            [RANK_BY_TORCHRUN] = "torchrun",
                                            [RANK_BY_SPAWN] = "spawn"};
    auto_close int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_free int *pids = xcalloc(step->tasks.count, sizeof *pids);
    struct framework_ranks found = {0};
    size_t count = 0;
    array_each (task, &step->tasks)
        pids[count++] = task->pid;
    framework_ranks_find(proc, tree, pids, count, &found);
    array_each (rank, &found) {
        auto_free char *run =
            text_format("%lld %s", (long long)step->job, framework_rank_world(rank).text);
        add_target(targets, step->name, run, launchers[rank->env.source], rank->pid,
                   number_of(step, rank));
    }
    free(found.at);
    return found.count;
}

static void add_step_targets(struct targets *targets, const struct process_tree *tree,
                             const struct stack_step *step)
{
    struct mpi_ranks started = {0};
    array_each (task, &step->tasks)
        process_tree_find_ranks(tree, task->pid, &started);
    array_each (rank, &started) {
        auto_free char *run = name_run(step, rank);
        add_target(targets, step->name, run, "mpirun", rank->pid, rank->rank);
    }
    if (!started.count && !add_framework_targets(targets, tree, step) && step->has_ranks &&
        !step->proxy)
        array_each (task, &step->tasks)
            add_target(targets, step->name, step->name, "srun", task->pid, task->rank);
    free(started.at);
}

/* Frees the line. */
static void print_line(struct stack_process *line, size_t index)
{
    line->index = (int64_t)index;
    auto_free char *text = codec_print(&stack_process_schema, line);
    puts(text);
    fflush(stdout);
    codec_free(&stack_process_schema, line);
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
        text_replace(&targets->at[i].line.program, program);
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
        struct stack_process *line = &targets->at[i].line;
        line->frames = xalloc(json_object_new_array());
        stack_rows_add_note(line->frames, text_or(snapshots[i].note, "(not read in time)"));
        print_line(line, i);
    }
    for (size_t i = 0; is_user && i < targets->count; i++) {
        if (!has_stack(&snapshots[i]))
            continue;
        struct stack_process line = {.rank = -1, .frames = xalloc(json_object_new_array())};
        stack_rows_add(&snapshots[i], full, line.frames);
        print_line(&line, i);
    }
}

/* Appends the descendants of a rank's process, each with a copy of the rank's line. */
static void add_children(struct targets *children, const struct process_tree *tree, int pid,
                         const struct stack_process *line)
{
    struct process_tree below = {0};
    process_tree_descend(tree, pid, MAX_RANK_CHILDREN, &below);
    for (size_t i = 1; i < below.count && children->count < MAX_STACK_RANKS; i++) {
        struct target *child = array_push(children);
        child->pid = below.at[i].pid;
        codec_copy(&stack_process_schema, &child->line, line);
        child->line.parent = below.at[i].parent;
    }
    free(below.at);
}

/* With a `tree`, the ranks' descendants follow the ranks. */
static void print_python(const struct targets *ranks, const struct snapshot *snapshots,
                         const struct process_tree *tree, const struct capture_options *options)
{
    struct targets children = {0};
    for (size_t i = 0; tree && i < ranks->count; i++)
        add_children(&children, tree, snapshots[i].pid, &ranks->at[i].line);
    const struct snapshot *below =
        children.count ? capture_targets(&children, NULL, options) : NULL;
    if (!become_user(snapshots, ranks->count, options->uid))
        become_user(below, children.count, options->uid);
    for (size_t i = 0; i < ranks->count + children.count; i++) {
        bool is_rank = i < ranks->count;
        struct stack_process *line =
            is_rank ? &ranks->at[i].line : &children.at[i - ranks->count].line;
        python_describe(is_rank ? &snapshots[i] : &below[i - ranks->count], line);
        print_line(line, i);
    }
    free(children.at);
}

int main(void)
{
    auto_buf struct buf input = {0};
    struct process_tree tree = {0};
    struct targets targets = {0};
    CLEANUP(stack_request_free) struct stack_request request = {0};
    alloc_set_handler(out_of_memory);
    clearenv(); /* without DEBUGINFOD_URLS, libdw asks no server */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* Do not inherit the daemon's protection from the OOM killer. */
    auto_close int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    fd_write_all(score, "1000", 4);
    close_pointer(&score);
    fd_read_all(STDIN_FILENO, MAX_LOCAL_MESSAGE_BYTES, clock_steady() + SECOND, &input);
    codec_parse(&stack_request_schema, &request, &input, NULL);
    if (request.uid < 0 || request.uid >= UINT32_MAX) {
        fputs("rollcalld runs this program; use rollcall stacks\n", stderr);
        return 2;
    }
    if (request.steps.count || request.children)
        process_tree_read(&tree);
    array_each (process, &request.processes)
        add_target(&targets, NULL, NULL, NULL, process->pid, process->rank);
    array_each (step, &request.steps)
        add_step_targets(&targets, &tree, step);
    if (!targets.count)
        return 0;

    struct capture_options options = {
        .uid = (uid_t)request.uid, .python_only = request.python, .all_threads = request.threads};
    struct snapshot *snapshots =
        capture_targets(&targets, request.steps.count ? &tree : NULL, &options);
    if (options.python_only)
        print_python(&targets, snapshots, request.children ? &tree : NULL, &options);
    else
        print_stacks(&targets, snapshots, options.uid, request.full);
    return 0;
}
