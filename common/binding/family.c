#include "binding/family.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "base/text.h"
#include "local/message.h"

#define MAX_DEPTH 32

static int compare_relatives(const void *a, const void *b)
{
    const struct relative *first = a, *second = b;
    return first->parent != second->parent ? first->parent - second->parent
                                           : first->pid - second->pid;
}

void family_read(struct family *family)
{
    auto_closedir DIR *all = dir_open(AT_FDCWD, "/proc");
    auto_buf struct buf stat = {0};
    for (struct dirent *entry; all && (entry = dir_next(all));) {
        char path[32];
        snprintf(path, sizeof path, "%.10s/stat", entry->d_name);
        if (!isdigit((unsigned char)*path) || file_read(dirfd(all), path, 4 * KB, &stat) < 0)
            continue;
        const char *end = strrchr(buf_text(&stat), ')'); /* the name may hold anything */
        struct relative *relative =
            end && strlen(end) > 4 && end[2] != 'Z' ? array_push(family) : NULL;
        if (relative)
            *relative =
                (struct relative){(int)strtol(path, NULL, 10), (int)strtol(end + 4, NULL, 10)};
    }
    array_sort(family, compare_relatives);
}

static size_t first_child(const struct family *family, int pid)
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
    for (size_t(i) = first_child(family, of);                                                      \
         (i) < (family)->count && (family)->at[i].parent == (of); (i)++)

void family_descend(const struct family *family, int pid, size_t most, struct family *out)
{
    size_t next = out->count;
    if (array_push(out))
        out->at[next].pid = pid;
    for (; next < out->count; next++)
        each_child(i, family, out->at[next].pid) if (out->count < most && array_push(out))
            out->at[out->count - 1] = family->at[i];
}

static bool read_rank(struct relative process, struct mpi_rank *rank)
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

static void find_ranks(const struct family *family, int pid, int depth, struct mpi_ranks *out)
{
    each_child(i, family, pid)
    {
        struct mpi_rank rank;
        if (!read_rank(family->at[i], &rank)) {
            if (depth < MAX_DEPTH)
                find_ranks(family, family->at[i].pid, depth + 1, out);
        } else if (out->count < MAX_LOCAL_TASKS && array_push(out)) {
            out->at[out->count - 1] = rank;
        }
    }
}

void family_find_ranks(const struct family *family, int pid, struct mpi_ranks *out)
{
    find_ranks(family, pid, 0, out);
}
