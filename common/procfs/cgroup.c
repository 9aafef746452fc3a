#include "procfs/cgroup.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/hostlist.h"
#include "base/io.h"

#define MOUNT "sys/fs/cgroup"
#define MAX_FILE_BYTES (64 * KB)
/* Version 1 writes "no limit" as a number near the largest. */
#define NO_LIMIT (INT64_C(1) << 60)

/* Takes "job_12", or a SLUID: an "s" and 13 digits of Crockford's base 32. */
static bool take_job(const char *name, struct cgroup_owner *owner)
{
    const char *number = text_after(name, "job_");
    if (number && *number && !number[strspn(number, "0123456789")])
        owner->job = strtoll(number, NULL, 10);
    else if (*name == 's' && strlen(name) == sizeof owner->sluid - 1 &&
             !name[1 + strspn(name + 1, "0123456789ABCDEFGHJKMNPQRSTVWXYZ")])
        memcpy(owner->sluid, name, sizeof owner->sluid);
    return owner->job || *owner->sluid;
}

/* Returns the length of the path up to the end of the step's name, or 0 if it has no step. */
static size_t parse_path(const char *path, size_t length, struct cgroup_owner *owner)
{
    bool in_job = false;
    *owner = (struct cgroup_owner){0};
    for (size_t start = 0, end; start < length; start = end + 1) {
        char name[sizeof owner->step];
        const char *slash = memchr(path + start, '/', length - start);
        end = slash ? (size_t)(slash - path) : length;
        snprintf(name, sizeof name, "%.*s", (int)(end - start), path + start);
        if (in_job && text_after(name, "step_")) {
            text_set(owner->step, text_after(name, "step_"));
            return end;
        }
        *owner = (struct cgroup_owner){0};
        in_job = take_job(name, owner);
    }
    return 0;
}

struct cgroup_owner cgroup_owner_of_path(const char *path, size_t length)
{
    struct cgroup_owner owner;
    parse_path(path, length, &owner);
    return owner;
}

/* In version 1 the controllers can differ: slurmstepd's freezer is its job's, and not its step's.
 */
struct cgroup_owner cgroup_owner_of_list(const char *list)
{
    struct cgroup_owner best = {0};
    for (const char *line = list; *line && !*best.step; line += *line == '\n') {
        size_t length = strcspn(line, "\n");
        struct cgroup_owner owner = cgroup_owner_of_path(line, length);
        if (owner.job || *owner.sluid)
            best = owner;
        line += length;
    }
    return best;
}

struct cgroup_owner cgroup_owner_of_process(int proc, int pid)
{
    auto_buf struct buf list = {0};
    char path[32];
    snprintf(path, sizeof path, "%d/cgroup", pid);
    return cgroup_owner_of_list(file_read(proc, path, MAX_FILE_BYTES, &list) < 0 ? ""
                                                                                 : buf_text(&list));
}

bool cgroup_same_job(const struct cgroup_owner *a, const struct cgroup_owner *b)
{
    return a->job ? a->job == b->job : *a->sluid && text_equal(a->sluid, b->sluid);
}

bool cgroup_same_step(const struct cgroup_owner *a, const struct cgroup_owner *b)
{
    return cgroup_same_job(a, b) && *a->step && text_equal(a->step, b->step);
}

void cgroup_join_files(const char *of_task, const char *of_process, struct names *files)
{
    auto_free char *lines = text_copy(of_task), *own = text_format("\n%s", of_process);
    for (char *rest = lines, *line; own && (line = strsep(&rest, "\n"));) {
        auto_free char *whole = text_format("\n%s\n", line);
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && whole && !strstr(own, whole))
            names_printf(files, "/" MOUNT "%s%s%s/cgroup.procs", *controllers ? "/" : "",
                         text_or(text_after(controllers, "name="), controllers), line);
    }
}

/* The number in a file, or after `name` at the start of one of its lines; -1 if there is none. */
static int64_t find_counter(int folder, const char *file, const char *name)
{
    auto_buf struct buf text = {0};
    if (file_read(folder, file, MAX_FILE_BYTES, &text) < 0)
        return -1;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
        if (text_after(line, name))
            return max64(strtoll(line + strlen(name), NULL, 10), 0);
    return -1;
}

/* The same, but 0 if there is none. */
static int64_t counter(int folder, const char *file, const char *name)
{
    return max64(find_counter(folder, file, name), 0);
}

static int open_folder(int parent, const char *path)
{
    return openat(parent, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static struct cgroup_memory read_limit(int folder)
{
    int64_t limit =
        max64(counter(folder, "memory.max", ""), counter(folder, "memory.limit_in_bytes", ""));
    /* memory.events includes the cgroups below, so a job's counts its other steps' limits. */
    const char *events = faccessat(folder, "memory.events.local", F_OK, 0) == 0
                             ? "memory.events.local"
                             : "memory.events";
    return (struct cgroup_memory){
        .limit = limit < NO_LIMIT ? limit : 0,
        .peak = max64(counter(folder, "memory.peak", ""),
                      counter(folder, "memory.max_usage_in_bytes", "")),
        /* Version 1's failcnt also counts page cache reaching the limit: weaker evidence. */
        .met_limit = counter(folder, events, "oom ") || counter(folder, "memory.failcnt", "") ||
                     counter(folder, "memory.memsw.failcnt", "")};
}

/* Version 1 counts a kill only in the victim's own cgroup, which may be a task's. */
static int64_t count_kills(int step)
{
    int64_t kills = counter(step, "memory.oom_control", "oom_kill ");
    auto_closedir DIR *tasks = dir_open(step, ".");
    for (struct dirent *entry; tasks && (entry = dir_next(tasks));) {
        auto_close int task =
            text_after(entry->d_name, "task_") ? open_folder(step, entry->d_name) : -1;
        if (task >= 0)
            kills += min64(counter(task, "memory.oom_control", "oom_kill "), INT32_MAX);
    }
    return max64(kills, counter(step, "memory.events", "oom_kill "));
}

/* slurmstepd's own cgroup is the step's, or lies just under it. */
static int open_through_stepd(int root, int stepd, const char *controller,
                              struct cgroup_owner *owner)
{
    auto_buf struct buf list = {0};
    char name[48];
    snprintf(name, sizeof name, "proc/%d/cgroup", stepd);
    if (file_read(root, name, MAX_FILE_BYTES, &list) < 0)
        return -1;
    *owner = cgroup_owner_of_list(buf_text(&list));
    for (char *rest = list.data, *path; (path = strsep(&rest, "\n"));) {
        struct cgroup_owner unused;
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        size_t length = path ? parse_path(path, strlen(path), &unused) : 0;
        if (!length || (*controllers && !text_in_list(controllers, controller)))
            continue;
        auto_free char *folder =
            text_format(MOUNT "/%s%.*s", *controllers ? controller : "", (int)length, path);
        return folder ? open_folder(root, folder) : -1;
    }
    return -1;
}

static int open_by_default(int root, long long uid, long long job, const char *step)
{
    char path[200];
    snprintf(path, sizeof path, MOUNT "/system.slice/slurmstepd.scope/job_%lld/step_%s", job, step);
    int folder = open_folder(root, path);
    snprintf(path, sizeof path, MOUNT "/memory/slurm/uid_%lld/job_%lld/step_%s", uid, job, step);
    return folder >= 0 ? folder : open_folder(root, path);
}

struct cgroup_memory cgroup_read_memory(int root, int stepd, int64_t uid, int64_t job,
                                        const char *step)
{
    struct cgroup_owner owner = {0};
    auto_close int step_folder = open_through_stepd(root, stepd, "memory", &owner);
    if (step_folder < 0)
        step_folder = open_by_default(root, uid, job, step);
    if (step_folder < 0)
        return (struct cgroup_memory){.owner = owner};
    auto_close int user = open_folder(step_folder, "user");
    auto_close int job_folder = open_folder(step_folder, "..");
    int limited = user >= 0 ? user : step_folder;
    struct cgroup_memory memory = read_limit(limited), whole = read_limit(job_folder);
    if ((whole.met_limit && !memory.met_limit) || !memory.limit) {
        whole.peak = whole.peak ? whole.peak : memory.peak;
        whole.met_limit |= memory.met_limit;
        memory = whole;
    }
    memory.owner = owner;
    memory.kills = count_kills(limited);
    return memory;
}

static int64_t read_cpu(int step)
{
    int64_t microseconds = find_counter(step, "user/cpu.stat", "usage_usec ");
    if (microseconds >= 0)
        return microseconds / 1000;
    int64_t nanoseconds = find_counter(step, "cpuacct.usage", "");
    return nanoseconds >= 0 ? nanoseconds / 1000000 : -1;
}

static int64_t read_resident(int step, const char *file, const char *anonymous, const char *shared)
{
    int64_t bytes = min64(find_counter(step, file, anonymous), NO_LIMIT);
    return bytes < 0 ? -1 : bytes + min64(counter(step, file, shared), NO_LIMIT);
}

struct usage_sample cgroup_read_usage(int root, int stepd)
{
    struct cgroup_owner owner;
    auto_close int cpu = open_through_stepd(root, stepd, "cpuacct", &owner);
    auto_close int memory = open_through_stepd(root, stepd, "memory", &owner);
    int64_t bytes = read_resident(memory, "user/memory.stat", "anon ", "shmem ");
    if (bytes < 0)
        bytes = read_resident(memory, "memory.stat", "total_rss ", "total_shmem ");
    return (struct usage_sample){read_cpu(cpu), bytes};
}
