/* Reads {uid, full, steps: [{name, job, has_ranks, proxy, tasks: [{pid, rank}]}]}.
 *
 * Prints a line of JSON for each rank, with what is known of it without reading any file, and then
 * a second with its stack. A file that hangs or crashes this program thus loses only the stacks
 * that were still to come. Both lines have {index, frames}; the first also has {run, launcher,
 * step, program, rank}.
 */
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/io.h"
#include "ipc/message.h"
#include "stacks.h"

#define MAX_GROUPS 1024
#define MAX_UNWOUND 4096
#define MAX_OUTPUT (32 * MB)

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
    if (!started.count && json_flag(step, "has_ranks") && !json_flag(step, "proxy"))
        json_each (task, tasks)
            add_target(targets, step, json_text(step, "name"), "srun", json_number(task, "pid", -1),
                       json_number(task, "rank", 0));
    free(started.at);
}

static size_t read_ids(const char *status, const char *name, gid_t *ids, size_t most)
{
    size_t count = 0;
    char *at = strstr(status, name);
    for (at = at ? at + strlen(name) : NULL; at && count < most; count++) {
        at += strspn(at, " \t");
        if (*at < '0' || *at > '9')
            break;
        ids[count] = (gid_t)strtoul(at, &at, 10);
    }
    return count;
}

/* Takes the groups from a rank, since a name service lookup may hang. False if that process has
 * gone, or is not the user's. */
static bool drop_privileges(uid_t uid, int pid)
{
    auto_buf struct buf status = {0};
    gid_t owner, gid, groups[MAX_GROUPS];
    pid_t parent = getppid();
    read_process_file(pid, "status", &status);
    if (!read_ids(buf_text(&status), "\nUid:", &owner, 1) || owner != uid ||
        !read_ids(buf_text(&status), "\nGid:", &gid, 1))
        return false;
    size_t count = read_ids(buf_text(&status), "\nGroups:", groups, COUNT(groups));
    if (setrlimit(RLIMIT_FSIZE, &(struct rlimit){MAX_OUTPUT, MAX_OUTPUT}) < 0 ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0 ||
        (geteuid() == 0 && (setgroups(count, groups) < 0 || setresgid(gid, gid, gid) < 0)) ||
        setresuid(uid, uid, uid) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0 ||
        prctl(PR_SET_DUMPABLE, 0L) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        getppid() != parent)
        fail("cannot drop root privileges");
    return true;
}

static void add_note(json_object *frames, const char *note)
{
    if (*note)
        json_set_text(json_append_object(frames), "function", note);
}

static bool is_mpi(struct place place)
{
    const char *name = place.object ? text_or(place.object->name, "") : "";
    return text_after(name, "libmpi") || text_after(name, "librollcall-mpi");
}

static const char *function_at(struct place place)
{
    json_object *rows = place_names(place);
    return json_length(rows) ? json_text(json_object_array_get_idx(rows, 0), "function") : "?";
}

/* The frame where the program enters MPI, or `count`. Frames inside MPI are hidden, since polling
 * ranks all differ there, unless MPI has called back into the program. */
static size_t find_mpi_call(const struct place *places, size_t count)
{
    size_t call = count;
    for (size_t i = count; call == count && i-- > 0;)
        if (is_mpi(places[i]) ? !text_equal(function_at(places[i]), "?")
                              : text_after(function_at(places[i]), "MPI_") != NULL)
            call = i;
    for (size_t i = 0; call + 1 < count && i < call; i++)
        if (!is_mpi(places[call + 1]) && places[i].object == places[call + 1].object &&
            places[i].object != places[call].object)
            return count;
    return call;
}

static void add_stack(const struct snapshot *snapshot, bool full, json_object *frames)
{
    static struct place places[MAX_UNWOUND];
    bool whole;
    size_t count = unwind(snapshot, places, COUNT(places), &whole);
    /* Before main come _start and two functions of libc's. */
    for (size_t i = count; !full && whole && i-- > 0 && i + 5 > count;)
        if (places[i].object == places[count - 1].object &&
            text_equal(function_at(places[i]), "main")) {
            count = i + 1;
            break;
        }
    size_t call = full ? count : find_mpi_call(places, count), last = call < count ? call : 0;
    if (!whole)
        add_note(frames, "(callers unknown)");
    for (size_t i = count; i-- > last;) {
        json_object *rows = place_names(places[i]);
        if (i == call) {
            json_set_text(json_append_object(frames), "function", function_at(places[i]));
        } else if (json_length(frames) > MAX_STACK_DEPTH / 2 && i > last + MAX_STACK_DEPTH / 8) {
            add_note(frames, "(more calls)");
            i = last + MAX_STACK_DEPTH / 8;
        } else {
            json_each (row, rows)
                json_append(frames, json_object_get(row));
        }
    }
    add_note(frames, snapshot->note);
}

static void print_line(json_object *line, size_t index)
{
    json_set_number(line, "index", (int64_t)index);
    puts(json_write(line));
    fflush(stdout);
    json_object_put(line);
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
    process_tree_read(&tree);
    json_each (step, steps)
        add_step_targets(&targets, &tree, step);
    if (!targets.count)
        return 0;

    struct snapshot *snapshots =
        mmap(NULL, targets.count * sizeof *snapshots, PROT_READ | PROT_WRITE,
             MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (snapshots == MAP_FAILED)
        fail("no room for the stacks");
    for (size_t i = 0; i < targets.count; i++)
        snapshots[i].pid = targets.at[i].pid;
    capture_all(snapshots, targets.count, &tree, (uid_t)uid);
    bool is_user = false;
    for (size_t i = 0; i < targets.count; i++) {
        json_object *line = targets.at[i].line;
        char program[sizeof snapshots->program * 4];
        text_set(program, snapshots[i].program);
        json_set_text(line, "program", program);
        add_note(json_set_list(line, "frames"), text_or(snapshots[i].note, "(not read in time)"));
        print_line(line, i);
        is_user = is_user || (snapshots[i].taken && drop_privileges((uid_t)uid, snapshots[i].pid));
    }
    for (size_t i = 0; is_user && i < targets.count; i++) {
        if (!snapshots[i].taken)
            continue;
        json_object *line = json_object_new_object();
        add_stack(&snapshots[i], json_flag(request, "full"), json_set_list(line, "frames"));
        print_line(line, i);
    }
    return 0;
}
