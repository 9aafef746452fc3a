/* Reads the process tree from /proc, and finds mpirun's ranks in it. */
#include "binding/process_tree.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "base/text.h"

#define MAX_DEPTH 32
#define MAX_ARGUMENTS_BYTES (8 * MB)

static int compare_by_parent(const void *a, const void *b)
{
    const struct tree_process *first = a, *second = b;
    return first->parent != second->parent ? first->parent - second->parent
                                           : first->pid - second->pid;
}

static bool is_launcher(const char *name)
{
    static const char *const launchers[] = {"srun",    "slurmstepd", "mpirun",
                                            "mpiexec", "orterun",    "orted",
                                            "prterun", "prted",      "hydra_pmi_proxy"};
    size_t length = strcspn(name, "."); /* as in mpirun.openmpi */
    for (size_t i = 0; i < COUNT(launchers); i++)
        if (strlen(launchers[i]) == length && !strncmp(name, launchers[i], length))
            return true;
    return false;
}

bool process_tree_from_stat(const struct proc_stat *stat, struct tree_process *process)
{
    *process =
        (struct tree_process){.pid = stat->pid,
                              .parent = stat->parent,
                              .session = stat->session,
                              .threads = stat->threads,
                              .program = text_hash(TEXT_HASH_START, stat->name, strlen(stat->name)),
                              .runnable = stat->state == 'R',
                              .forked = stat->flags & PF_FORKNOEXEC,
                              .kernel = stat->flags & PF_KTHREAD,
                              .launcher = is_launcher(stat->name)};
    /* A process whose main thread has exited shows as a zombie while its other threads run. */
    return stat->state != 'X' && (stat->state != 'Z' || stat->threads > 1);
}

bool process_tree_read_process(int folder, int pid, struct tree_process *process)
{
    struct proc_stat stat;
    return proc_stat_read(&stat, folder, "%d/stat", pid) && process_tree_from_stat(&stat, process);
}

void process_tree_read(struct process_tree *tree)
{
    auto_closedir DIR *all = dir_open(AT_FDCWD, "/proc");
    for (struct dirent *entry; all && (entry = dir_next(all));) {
        struct tree_process process;
        int pid = (int)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && process_tree_read_process(dirfd(all), pid, &process))
            *array_push(tree) = process;
    }
    array_sort(tree, compare_by_parent);
}

size_t process_tree_first_child(const struct process_tree *tree, int pid)
{
    size_t low = 0;
    for (size_t high = tree->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (tree->at[middle].parent < pid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void process_tree_descend(const struct process_tree *tree, int pid, size_t most,
                          struct process_tree *out)
{
    size_t next = out->count;
    array_push(out)->pid = pid;
    for (; next < out->count; next++)
        process_tree_each_child (i, tree, out->at[next].pid)
            if (out->count < most)
                *array_push(out) = tree->at[i];
}

bool process_read_fields(int proc, int pid, const char *name, struct buf *text,
                         struct message *fields)
{
    char path[48];
    snprintf(path, sizeof path, "%d/%s", pid, name);
    bool whole = file_read(proc, path, MAX_ARGUMENTS_BYTES, text) == 0;
    *fields = (struct message){.fields = buf_text(text), .length = whole ? text->length : 0};
    return whole;
}

static bool read_rank(struct tree_process process, struct mpi_rank *rank)
{
    char path[32];
    auto_buf struct buf env = {0};
    snprintf(path, sizeof path, "/proc/%d/environ", process.pid);
    if (file_read(AT_FDCWD, path, MAX_KERNEL_FILE_BYTES, &env) < 0)
        return false;
    struct message variables = {.fields = env.data, .length = env.length};
    int64_t open_mpi = message_number(&variables, "OMPI_COMM_WORLD_RANK", -1);
    /* srun sets PMI_RANK too, but only Hydra sets MPI_LOCALRANKID. */
    int64_t mpich = message_text(&variables, "MPI_LOCALRANKID")
                        ? message_number(&variables, "PMI_RANK", -1)
                        : -1;
    *rank = (struct mpi_rank){process.pid, process.parent, (uint32_t)max64(open_mpi, mpich),
                              open_mpi >= 0 ? BY_OPEN_MPI : BY_MPICH,
                              open_mpi >= 0 &&
                                  message_number(&variables, "OMPI_MCA_mpi_oversubscribe", 0) > 0};
    return max64(open_mpi, mpich) >= 0;
}

static void find_ranks(const struct process_tree *tree, int pid, int depth, struct mpi_ranks *out)
{
    process_tree_each_child (i, tree, pid) {
        struct mpi_rank rank;
        if (tree->at[i].forked || !read_rank(tree->at[i], &rank)) {
            if (depth < MAX_DEPTH)
                find_ranks(tree, tree->at[i].pid, depth + 1, out);
        } else if (out->count < MAX_LOCAL_TASKS) {
            *array_push(out) = rank;
        }
    }
}

void process_tree_find_ranks(const struct process_tree *tree, int pid, struct mpi_ranks *out)
{
    find_ranks(tree, pid, 0, out);
}
