#include "binding/process_tree.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "base/text.h"
#include "ipc/message.h"
#include "procfs/stat.h"

#define MAX_DEPTH 32

/* The fields of a stat file that are used, numbered as in proc(5), and two of the flags. */
enum { STAT_PARENT = 4, STAT_SESSION = 6, STAT_FLAGS = 9, STAT_THREADS = 20 };

static int compare_relatives(const void *a, const void *b)
{
    const struct tree_process *first = a, *second = b;
    return first->parent != second->parent ? first->parent - second->parent
                                           : first->pid - second->pid;
}

static bool is_launcher(const char *name, size_t length)
{
    static const char *const launchers[] = {"srun",    "slurmstepd", "mpirun",
                                            "mpiexec", "orterun",    "orted",
                                            "prterun", "prted",      "hydra_pmi_proxy"};
    length = (size_t)min64((int64_t)length, (int64_t)strcspn(name, ".")); /* as in mpirun.openmpi */
    for (size_t i = 0; i < COUNT(launchers); i++)
        if (strlen(launchers[i]) == length && !strncmp(name, launchers[i], length))
            return true;
    return false;
}

bool process_tree_parse_stat(const char *stat, struct tree_process *process)
{
    const char *name = strchr(stat, '('), *end = strrchr(stat, ')'); /* a name may hold anything */
    int64_t fields[STAT_THREADS + 1];
    if (!name || !end || end < name || strlen(end) < 4)
        return false;
    char state = end[2];
    const char *at = end + 3;
    for (int field = STAT_PARENT; field <= STAT_THREADS; field++) {
        char *next;
        fields[field] = strtoll(at, &next, 10);
        if (next == at)
            return false;
        at = next;
    }
    size_t length = (size_t)(end - ++name);
    *process = (struct tree_process){.pid = (int)strtol(stat, NULL, 10),
                                     .parent = (int)fields[STAT_PARENT],
                                     .session = (int)fields[STAT_SESSION],
                                     .threads = (int)fields[STAT_THREADS],
                                     .program = text_hash(TEXT_HASH_START, name, length),
                                     .runnable = state == 'R',
                                     .forked = fields[STAT_FLAGS] & PF_FORKNOEXEC,
                                     .kernel = fields[STAT_FLAGS] & PF_KTHREAD,
                                     .launcher = is_launcher(name, length)};
    /* A process whose main thread has exited shows as a zombie while its other threads run. */
    return state != 'X' && (state != 'Z' || process->threads > 1);
}

bool process_tree_read_process(int folder, int pid, struct tree_process *process)
{
    char path[32], stat[1024];
    snprintf(path, sizeof path, "%d/stat", pid);
    auto_close int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, stat, sizeof stat - 1);
    stat[max64(length, 0)] = '\0';
    return process_tree_parse_stat(stat, process);
}

void process_tree_read(struct process_tree *family)
{
    auto_closedir DIR *all = dir_open(AT_FDCWD, "/proc");
    for (struct dirent *entry; all && (entry = dir_next(all));) {
        struct tree_process process;
        int pid = (int)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && process_tree_read_process(dirfd(all), pid, &process) && array_push(family))
            family->at[family->count - 1] = process;
    }
    array_sort(family, compare_relatives);
}

size_t process_tree_first_child(const struct process_tree *family, int pid)
{
    size_t low = 0;
    for (size_t high = family->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (family->at[middle].parent < pid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

#define each_child(i, family, of)                                                                  \
    for (size_t(i) = process_tree_first_child(family, of);                                         \
         (i) < (family)->count && (family)->at[i].parent == (of); (i)++)

void process_tree_descend(const struct process_tree *family, int pid, size_t most,
                          struct process_tree *out)
{
    size_t next = out->count;
    if (array_push(out))
        out->at[next].pid = pid;
    for (; next < out->count; next++)
        each_child(i, family, out->at[next].pid) if (out->count < most && array_push(out))
            out->at[out->count - 1] = family->at[i];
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
    /* srun sets PMI_RANK too, but only Hydra sets the second. */
    int64_t mpich = message_text(&variables, "MPI_LOCALRANKID")
                        ? message_number(&variables, "PMI_RANK", -1)
                        : -1;
    *rank = (struct mpi_rank){process.pid, process.parent, (uint32_t)max64(open_mpi, mpich),
                              open_mpi >= 0 ? BY_OPEN_MPI : BY_MPICH,
                              open_mpi >= 0 &&
                                  message_number(&variables, "OMPI_MCA_mpi_oversubscribe", 0) > 0};
    return max64(open_mpi, mpich) >= 0;
}

static void find_ranks(const struct process_tree *family, int pid, int depth, struct mpi_ranks *out)
{
    each_child(i, family, pid)
    {
        struct mpi_rank rank;
        if (family->at[i].forked || !read_rank(family->at[i], &rank)) {
            if (depth < MAX_DEPTH)
                find_ranks(family, family->at[i].pid, depth + 1, out);
        } else if (out->count < MAX_LOCAL_TASKS && array_push(out)) {
            out->at[out->count - 1] = rank;
        }
    }
}

void process_tree_find_ranks(const struct process_tree *family, int pid, struct mpi_ranks *out)
{
    find_ranks(family, pid, 0, out);
}
