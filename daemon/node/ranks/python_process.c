#include "node/ranks/python_process.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/io.h"
#include "base/text.h"
#include "node/ranks/process_state.h"
#include "procfs/procfile.h"
#include "procfs/stat.h"

#define MAX_SEARCHED 16     /* processes under one task */
#define MAX_DESCRIPTORS 256 /* a GPU is opened early, and so has a low one */

static char *read_thread_file(int pid, const char *name, struct buf *text)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", pid, pid, name);
    file_read(AT_FDCWD, path, MAX_KERNEL_FILE_BYTES, text);
    return (char *)buf_text(text);
}

static int search(int pid, int *budget)
{
    auto_buf struct buf text = {0};
    char link[32], program[PATH_MAX];
    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    program[max64(readlink(link, program, sizeof program - 1), 0)] = '\0';
    if (text_after(text_basename(program), "python") ||
        text_after(text_basename(program), "platform-python"))
        return pid;
    char *children = read_thread_file(pid, "children", &text);
    int found = 0;
    for (long child; !found && --*budget > 0 && (child = strtol(children, &children, 10)) > 0;)
        found = search((int)child, budget);
    return found;
}

int python_process_find(int pid)
{
    int budget = MAX_SEARCHED;
    return search(pid, &budget);
}

bool python_process_read(int pid, int64_t now, struct python_counters *counters)
{
    auto_buf struct buf status = {0}, io = {0};
    struct proc_stat stat;
    struct usage usage;
    int64_t read = 0, written = 0;
    if (!usage_read(&usage, pid) ||
        !proc_stat_read(&stat, AT_FDCWD, "/proc/%d/task/%d/stat", pid, pid))
        return false;
    procfile_number(read_thread_file(pid, "io", &io), "rchar", &read);
    procfile_number(buf_text(&io), "wchar", &written);
    *counters = (struct python_counters){.at = now,
                                         .cpu = stat.cpu,
                                         .io = read + written,
                                         .faults = stat.minor_faults,
                                         .all_cpu = usage.cpu,
                                         .all_io = usage.io,
                                         .running = stat.state == 'R',
                                         .paused = stat.state == 'T' || stat.state == 't'};
    procfile_number(read_thread_file(pid, "status", &status), "voluntary_ctxt_switches",
                    &counters->wakeups);
    return true;
}

bool python_process_has_gpu(int pid)
{
    char path[32], target[32];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    auto_closedir DIR *folder = dir_open(AT_FDCWD, path);
    int budget = MAX_DESCRIPTORS;
    for (struct dirent *entry; folder && budget-- > 0 && (entry = dir_next(folder));) {
        target[max64(readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1), 0)] = 0;
        if (text_equal(target, "/dev/nvidia-uvm") || text_equal(target, "/dev/kfd"))
            return true;
    }
    return false;
}
