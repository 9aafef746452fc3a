#include "node/ranks/process_state.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/io.h"
#include "base/text.h"
#include "health/adapter.h"
#include "procfs/pidns.h"
#include "procfs/procfile.h"
#include "procfs/stat.h"

#define MAX_INSPECTED 64 /* threads and processes under one task */
#define WORK_SHARE 50    /* a process computes if it uses more than 1/N of a CPU */
#define IO_RATE 4        /* bytes a millisecond */
#define POLLS_PER_MS 20  /* of CPU time; with fewer, it computes between polls */

PRINTF(2) static const char *read_proc(struct buf *text, const char *format, ...)
{
    char path[96];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    return file_read(AT_FDCWD, path, MAX_KERNEL_FILE_BYTES, text) < 0 ? "" : buf_text(text);
}

/* A thread that waits for FUSE counts as blocked, although it is in state S at first. */
static void inspect_thread(struct usage *usage, int pid, int tid, char state, bool own)
{
    auto_buf struct buf text = {0};
    usage->running |= state == 'R';
    if (usage->blocked ||
        !(state == 'D' ||
          (state == 'S' && text_after(read_proc(&text, "/proc/%d/task/%d/wchan", pid, tid),
                                      "request_wait_answer"))))
        return;
    usage->blocked = tid;
    usage->own = own;
    procfile_number(read_proc(&text, "/proc/%d/task/%d/status", pid, tid),
                    "voluntary_ctxt_switches", &usage->wakeups);
}

static bool inspect_process(struct usage *usage, int pid, int depth, int *budget)
{
    auto_buf struct buf text = {0};
    struct proc_stat stat;
    proc_stat_read(&stat, AT_FDCWD, "/proc/%d/stat", pid);
    char state = stat.state, path[32];
    int64_t bytes = 0;
    if (state == 'X' || state == 'Z')
        return false;
    usage->cpu += stat.cpu;
    read_proc(&text, "/proc/%d/io", pid);
    for (int i = 0; i < 2; i++)
        usage->io +=
            procfile_number(buf_text(&text), i ? "wchar" : "rchar", &bytes) == 0 ? bytes : 0;
    usage->traced |= state == 't';
    if (state == 'T' && !usage->stopped) {
        usage->stopped = pid;
        usage->own = !depth;
    }
    inspect_thread(usage, pid, pid, state, !depth);
    if (!usage->innermost || depth > usage->innermost_depth) {
        usage->innermost = pid;
        usage->innermost_depth = depth;
    }

    snprintf(path, sizeof path, "/proc/%d/task", pid);
    auto_closedir DIR *threads = state == 'S' ? dir_open(AT_FDCWD, path) : NULL;
    for (struct dirent *entry;
         threads && !usage->running && --*budget > 0 && (entry = dir_next(threads));) {
        int tid = (int)strtol(entry->d_name, NULL, 10);
        if (tid != pid && proc_stat_read(&stat, AT_FDCWD, "/proc/%d/task/%d/stat", pid, tid))
            inspect_thread(usage, pid, tid, stat.state, false);
        char *children = (char *)read_proc(&text, "/proc/%d/task/%d/children", pid, tid);
        for (long child; --*budget > 0 && (child = strtol(children, &children, 10)) > 0;)
            inspect_process(usage, (int)child, depth + 1, budget);
    }
    return true;
}

bool usage_read(struct usage *usage, int pid)
{
    int budget = MAX_INSPECTED;
    *usage = (struct usage){0};
    return inspect_process(usage, pid, 0, &budget);
}

void activity_update(struct activity *activity, const struct usage *usage, uint64_t polls,
                     int64_t now)
{
    const struct usage *before = activity->sampled_at ? &activity->usage : usage;
    int64_t elapsed = max64(now - activity->sampled_at, 1), cpu = usage->cpu - before->cpu;
    bool io = usage->io - before->io > IO_RATE * elapsed,
         works = io || cpu * WORK_SHARE > elapsed ||
                 (usage->running && cpu >= 0 && (cpu || before->running));
    enum process_state state = usage->traced                              ? PROCESS_TRACED
                               : usage->stopped && (usage->own || !works) ? PROCESS_STOPPED
                               : usage->blocked && (usage->own || !works) ? PROCESS_BLOCKED
                               : works                                    ? PROCESS_WORK
                                                                          : PROCESS_SLEEP;
    /* A thread that has woken meanwhile is making progress, however slowly. */
    bool woke = state == PROCESS_BLOCKED &&
                (usage->blocked != before->blocked || usage->wakeups != before->wakeups);
    uint64_t polled = activity->sampled_at ? polls - activity->polls : 0;
    *activity = (struct activity){
        state,
        activity->sampled_at && state == activity->state && !woke ? activity->since : now,
        now,
        io,
        polled && (state == PROCESS_SLEEP || polled >= (uint64_t)max64(cpu, 0) * POLLS_PER_MS),
        polls,
        *usage};
}

static void find_file(int tid, char *file, size_t size)
{
    static const long by_descriptor[] = {
        SYS_read,      SYS_write,     SYS_pread64, SYS_pwrite64,  SYS_readv, SYS_writev,
        SYS_preadv,    SYS_pwritev,   SYS_fsync,   SYS_fdatasync, SYS_fstat, SYS_getdents64,
        SYS_ftruncate, SYS_fallocate, SYS_flock,   SYS_fcntl,     SYS_lseek};
    static const long by_name[] = {SYS_openat,   SYS_newfstatat, SYS_statx,     SYS_faccessat,
                                   SYS_unlinkat, SYS_mkdirat,    SYS_readlinkat};
    auto_buf struct buf text = {0};
    char link[64], name[PATH_MAX] = "", *rest;
    long number = strtol(text_or(read_proc(&text, "/proc/%d/syscall", tid), "-1"), &rest, 10);
    int fd = (int)strtoull(rest, &rest, 16);
    bool known = false;
    for (size_t i = 0; i < COUNT(by_descriptor); i++)
        known |= number == by_descriptor[i] && rest != text.data;
    for (size_t i = 0; i < COUNT(by_name); i++) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in that process */
        struct iovec remote = {(void *)strtoull(rest, NULL, 16), sizeof name - 1};
        known |=
            number == by_name[i] &&
            process_vm_readv(tid, &(struct iovec){name, sizeof name - 1}, 1, &remote, 1, 0) > 0;
    }
    snprintf(link, sizeof link, fd == AT_FDCWD ? "/proc/%d/cwd" : "/proc/%d/fd/%d", tid, fd);
    size_t length = known && *name != '/' ? (size_t)max64(readlink(link, file, size - 1), 0) : 0;
    snprintf(file + length, size - length, "%s%s", length && *name ? "/" : "", name);
}

char *usage_blocked_on(int tid)
{
    auto_buf struct buf text = {0};
    char file[PATH_MAX], mount[300] = "";
    size_t longest = 0;
    find_file(tid, file, sizeof file);
    if (!*file)
        return text_format("the kernel's %s",
                           text_or(read_proc(&text, "/proc/%d/wchan", tid), "unknown wait"));
    read_proc(&text, "/proc/%d/mounts", tid);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, " ");
        const char *point = strsep(&line, " "), *type = strsep(&line, " "),
                   *below = type ? text_after(file, point) : NULL;
        if (below && (*below == '/' || !*below || !point[1]) && strlen(point) >= longest) {
            longest = strlen(point);
            snprintf(mount, sizeof mount, " (%.40s mount %.200s)", type, point);
        }
    }
    return text_format("%.300s%s", file, mount);
}

struct label usage_waits_in(int pid)
{
    /* Parts of the names of kernel functions, which vary between releases. */
    static const char *const waits[][2] = {{"futex", "for a lock or another thread"},
                                           {"nanosleep", "in a timed sleep"},
                                           {"syscall", "in a timed sleep or poll"}, /* restarted */
                                           {"pipe_w", "to write to a pipe"},
                                           {"pipe", "to read from a pipe"},
                                           {"fifo", "to open a named pipe"},
                                           {"wait_for_partner", "to open a named pipe"},
                                           {"poll", "in poll, for a socket or a pipe"},
                                           {"select", "in poll, for a socket or a pipe"},
                                           {"do_wait", "for a child process"},
                                           {"accept", "for a connection"},
                                           {"wait_woken", "for a socket or a terminal"},
                                           {"unix_stream", "for a local socket"},
                                           {"sk_", "for a socket"},
                                           {"lock", "for a file lock"},
                                           {"sig", "for a signal"},
                                           {"pause", "for a signal"}};
    auto_buf struct buf text = {0};
    struct label label = {""};
    char name[20], function[32];
    snprintf(name, sizeof name, "%s", read_proc(&text, "/proc/%d/comm", pid));
    name[strcspn(name, "\n")] = '\0';
    snprintf(function, sizeof function, "%s", read_proc(&text, "/proc/%d/wchan", pid));
    for (size_t i = 0; i < COUNT(waits) && !*label.text; i++)
        if (strstr(function, waits[i][0]))
            snprintf(label.text, sizeof label.text, "%s waits %s", name, waits[i][1]);
    if (!*label.text && *function && *function != '0')
        snprintf(label.text, sizeof label.text, "%s waits in the kernel's %s", name, function);
    return label;
}

int64_t usage_count_threads(int pid, const int32_t *except, size_t count)
{
    char path[32];
    int64_t threads = 0;
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    auto_closedir DIR *folder = dir_open(AT_FDCWD, path);
    bool nested = folder && pidns_depth(dirfd(folder), pid) > 0;
    for (struct dirent *entry; folder && (entry = dir_next(folder));) {
        int tid = (int)strtol(entry->d_name, NULL, 10);
        tid = nested ? pidns_own_pid(dirfd(folder), tid) : tid;
        bool counts = true;
        for (size_t i = 0; i < count; i++)
            counts &= except[i] != tid;
        threads += counts;
    }
    return threads;
}

int64_t usage_traffic(struct check_pass *pass)
{
    auto_buf struct buf text = {0};
    glob_t counters = {0};
    int64_t bytes = 0;
    read_proc(&text, "/proc/net/dev");
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
        bytes += strchr(line, ':') && !text_after(line + strspn(line, " "), "lo:")
                     ? strtoll(strchr(line, ':') + 1, NULL, 10)
                     : 0;
    glob("/sys/class/infiniband/*/ports/*/counters/port_rcv_data", 0, NULL, &counters);
    for (size_t i = 0; i < counters.gl_pathc; i++) {
        char words[32]; /* of four bytes */
        adapter_read(pass, words, sizeof words, "%s", counters.gl_pathv[i]);
        bytes += strtoll(words, NULL, 10) % (INT64_MAX / 1024) * 4;
    }
    globfree(&counters);
    return bytes;
}
