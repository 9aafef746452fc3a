#include "node/ranks/page_finder.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/io.h"
#include "binding/process_tree.h"
#include "node/context/context.h"
#include "node/placement/placement.h"
#include "node/ranks/page_kinds.h"
#include "procfs/pidfd.h"

#define MAX_DESCRIPTORS 1024 /* searched in each process */

void pages_publish_switch(void)
{
    const struct config *config = node_config();
    auto_free char *path = text_format("%s" TRACKER_SWITCH_SUFFIX, config->socket);
    auto_buf struct buf fields = {0};
    fields_put(&fields, "users", text_or(config->tracker_users, NULL));
    fields_put(&fields, "partitions", text_or(config->tracker_partitions, NULL));
    fields_put(&fields, "nccl", config->tracker_nccl);
    int error = 0;
    if (config->tracker)
        error = file_replace(path, buf_text(&fields), fields.length);
    else if (unlink(path) < 0 && errno != ENOENT)
        error = -errno;
    if (error)
        log_error("cannot switch the tracker %s: %s", config->tracker ? "on" : "off",
                  strerror(-error));
}

static bool links_to_page(int folder, const char *link)
{
    char target[64] = "";
    return readlinkat(folder, link, target, sizeof target - 1) > 0 &&
           text_equal(target, "/memfd:" PAGE_NAME " (deleted)");
}

/* A deleted file with a page's name, on a mount of the user's own, would be on another device. */
static bool is_memfd(int fd)
{
    static struct statx memory;
    struct statx found;
    if (!memory.stx_mask) {
        auto_close int own = memfd_create("", MFD_CLOEXEC);
        statx(own, "", AT_EMPTY_PATH, STATX_TYPE, &memory);
    }
    return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &found) == 0 &&
           found.stx_dev_major == memory.stx_dev_major &&
           found.stx_dev_minor == memory.stx_dev_minor;
}

static int open_page(int pid, int fd)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
    auto_close int pinned = open(path, O_PATH | O_CLOEXEC);
    snprintf(path, sizeof path, "/proc/self/fd/%d", pinned);
    if (!links_to_page(AT_FDCWD, path) || !is_memfd(pinned))
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static bool add_page(struct live_step *step, int pid, int64_t start_time, int page)
{
    const struct tracked_library *kind = page_read_kind(page);
    if (!kind || !ranks_add_page(step, kind, pid, start_time, page)) {
        log_debug("pid %d is not tracked: its page is invalid, or the rank table is full", pid);
        return false;
    }
    if (!step_has_ranks(&step->report.step))
        placement_expect_ranks(step);
    if (!step->report.tracked) {
        step->report.tracked = true;
        step_changed(step);
    }
    return true;
}

bool pages_add(int pid, int fd)
{
    int64_t start_time = process_start_time(pid);
    struct live_step *step = steps_find_by_process(pid);
    if (!step || step->report.step.hang_off)
        return false;
    auto_close int page = open_page(pid, fd);
    return add_page(step, pid, start_time, page);
}

/* A forked child inherits its parent's page, and may outlive it, but is searched after it. */
static bool is_known(int page)
{
    struct stat file;
    if (fstat(page, &file) < 0)
        return false;
    ranks_each (rank)
        if (rank->kind && rank->page_inode == file.st_ino)
            return true;
    return false;
}

static void search_process(struct live_step *step, const struct tree_process *process)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", process->pid);
    auto_closedir DIR *folder = dir_open(AT_FDCWD, path);
    /* If the pid is reused after this, the open folder is empty. */
    int64_t start_time = process_start_time(process->pid);
    struct dirent *entry;
    for (int left = MAX_DESCRIPTORS; folder && left && (entry = dir_next(folder)); left--) {
        if (!links_to_page(dirfd(folder), entry->d_name))
            continue;
        auto_close int page = open_page(process->pid, (int)strtol(entry->d_name, NULL, 10));
        if (!is_known(page))
            add_page(step, process->pid, start_time, page);
    }
}

void pages_search(struct live_step *step)
{
    struct process_tree tree = {0}, descendants = {0};
    process_tree_read(&tree);
    process_tree_descend(&tree, (int)step->stepd, MAX_RANKS, &descendants);
    array_each (process, &descendants)
        search_process(step, process);
    free(tree.at);
    free(descendants.at);
}
