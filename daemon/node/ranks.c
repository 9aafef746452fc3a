/* The ranks on this node: how their pages are got, and what is kept when they end.
 *
 * A rank names its page by the number of its descriptor, and the daemon opens that itself, only
 * once it has seen that it is a memfd. So no file of a user's is ever opened, and no read can
 * block.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/pidfd.h"
#include "binding/process_tree.h"
#include "node.h"
#include "node/ranks/page_reader.h"

#define MAX_ANCESTORS 64
#define MAX_WATCHED 16384
#define MAX_KEPT_BYTES (8 * MB) /* of what ranks that have gone were doing */
#define MAX_DESCRIPTORS 1024    /* searched for a page */
#define EXIT_CODE_FIELD 50      /* of stat, counted from the state */

void ranks_publish_switch(const struct daemon *daemon)
{
    const struct config *config = &daemon->service.config;
    auto_free char *path = text_format("%s" TRACKER_SWITCH_SUFFIX, config->socket);
    auto_buf struct buf fields = {0};
    fields_put(&fields, "users", text_or(config->tracker_users, NULL));
    fields_put(&fields, "partitions", text_or(config->tracker_partitions, NULL));
    int error = !path             ? -ENOMEM
                : config->tracker ? file_replace(path, buf_text(&fields), fields.length)
                : unlink(path) < 0 && errno != ENOENT ? -errno
                                                      : 0;
    if (error)
        log_error("cannot switch the tracker %s: %s", config->tracker ? "on" : "off",
                  strerror(-error));
}

/* A field of a process's stat; the state is the first. -1 if it has gone. */
static int64_t stat_field(int pid, int number, char *state)
{
    char path[32], line[1024];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    const char *at =
        file_read_line(AT_FDCWD, path, line, sizeof line) == 0 ? strrchr(line, ')') : NULL;
    *state = *text_or(text_after(at, ") "), "X");
    for (int field = 0; at && field < number; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoll(at, NULL, 10) : -1;
}

struct live_step *steps_above(struct daemon *daemon, int pid)
{
    struct live_step *step;
    char state;
    for (int depth = 0; pid > 1 && depth < MAX_ANCESTORS; depth++) {
        pid = (int)stat_field(pid, 2, &state);
        LIST_FOREACH (step, &daemon->steps, link)
            if (step->opened && step->stepd == pid)
                return step;
    }
    return NULL;
}

static bool names_a_page(int folder, const char *link)
{
    char target[64] = "";
    return readlinkat(folder, link, target, sizeof target - 1) > 0 &&
           text_equal(target, "/memfd:" PAGE_NAME " (deleted)");
}

static int open_page(int pid, int fd)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
    auto_close int place = open(path, O_PATH | O_CLOEXEC);
    snprintf(path, sizeof path, "/proc/self/fd/%d", place);
    /* A deleted file of that name, on a mount of the user's own, would be on another device. */
    static struct statx memory;
    struct statx found;
    if (!memory.stx_mask) {
        auto_close int own = memfd_create("", MFD_CLOEXEC);
        statx(own, "", AT_EMPTY_PATH, STATX_TYPE, &memory);
    }
    if (!names_a_page(AT_FDCWD, path) ||
        statx(place, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &found) < 0 ||
        found.stx_dev_major != memory.stx_dev_major || found.stx_dev_minor != memory.stx_dev_minor)
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

/* The dead must not keep the living from being watched. The list has the newest first. */
static void forget_oldest_gone(struct daemon *daemon)
{
    struct rank *rank, *oldest = NULL;
    LIST_FOREACH (rank, &daemon->ranks, link)
        oldest = rank->gone_at ? rank : oldest;
    if (oldest)
        rank_free(oldest);
}

static struct rank *rank_new(struct live_step *step, int pid)
{
    if (step->daemon->rank_count >= MAX_WATCHED)
        forget_oldest_gone(step->daemon);
    const struct step *own = &step->report.step;
    struct rank *rank = step->daemon->rank_count < MAX_WATCHED ? malloc(sizeof *rank) : NULL;
    if (!rank)
        return NULL;
    *rank = (struct rank){.daemon = step->daemon,
                          .step = step,
                          .job = step_job(own),
                          .restart = own->restart,
                          .step_id = own->id,
                          .pid = pid,
                          .page = -1,
                          .moved_at = clock_steady()};
    text_set(rank->world, step_report_world(&step->report).text);
    LIST_INSERT_HEAD(&step->daemon->ranks, rank, link);
    step->daemon->rank_count++;
    return rank;
}

static void let_go(struct rank *rank)
{
    close_pointer(&rank->page);
    if (rank->ended) {
        close(event_get_fd(rank->ended));
        event_free(rank->ended);
    }
    rank->ended = NULL;
}

void rank_free(struct rank *rank)
{
    LIST_REMOVE(rank, link);
    rank->daemon->rank_count--;
    let_go(rank);
    buf_free(&rank->last);
    free(rank);
}

static void notice_mismatch(struct rank *rank, const struct page_head *head)
{
    struct step_report *report = &rank->step->report;
    snprintf(rank->world, sizeof rank->world, "alone-%.60s-%d", rank->daemon->name, rank->pid);
    if (head->launched_size < 2 || findings_find(&report->findings, CODE_LAUNCH_MPI_MISMATCH))
        return;
    struct finding *finding = findings_add(
        &report->findings, CODE_LAUNCH_MPI_MISMATCH, SEVERITY_FAIL, BLAME_JOB,
        "%d tasks were started, but MPI gives each a world of its own, as rank 0 of 1,",
        head->launched_size);
    finding_advise(finding, "Start it with its own MPI's mpirun, or with srun --mpi=pmi2 (MPICH) "
                            "or --mpi=pmix (Open MPI).");
    step_changed(rank->step);
}

bool rank_read_head(struct rank *rank, int64_t now)
{
    struct page_head head;
    if (pread(rank->page, &head, sizeof head, 0) != sizeof head || !head_is_sound(&head)) {
        rank->waits = false;
        return false;
    }
    struct tally tally = head_tally(&head);
    if (tally.progress != rank->progress || (tally.call->state == INSIDE) != rank->waits) {
        rank->moved_at = now;
        rank->activity = (struct activity){0};
        rank->alarm_at = 0;
    }
    if (rank->in_init && head.phase != PHASE_INIT && head.size == 1 && rank->step)
        notice_mismatch(rank, &head);
    if (rank->in_init) {
        rank->number = head.rank;
        rank->size = head.size;
    }
    rank->progress = tally.progress;
    rank->polls = tally.polls;
    rank->waits = tally.call->state == INSIDE;
    rank->in_init &= head.phase == PHASE_INIT;
    rank->finished = head.phase == PHASE_FINALIZE || head.phase == PHASE_DONE;
    return true;
}

void rank_append(struct rank *rank, int64_t now, struct world *world)
{
    static struct page page;
    const struct activity *activity = &rank->activity;
    struct rank_state known = {
        .progress = rank->progress,
        .rank = rank->number,
        .still = (uint32_t)min64(now - rank->moved_at, UINT32_MAX),
        .state_for = activity->looked_at ? (uint32_t)min64(now - activity->since, UINT32_MAX) : 0,
        .state = rank->gone_at ? PROCESS_GONE : activity->state,
        .flags = (activity->polls_in_vain ? RANK_POLLING : 0) |
                 (activity->reads_or_writes ? RANK_IO : 0) |
                 (rank->daemon->has_traffic ? RANK_TRAFFIC : 0)};
    world->size = max64(world->size, rank->size);
    if (rank->last.length) {
        world_unpack(world, rank->last.data, rank->last.length);
    } else if (pread(rank->page, &page, sizeof page, 0) == sizeof page) {
        if (page.head.threaded && !rank->gone_at &&
            usage_count_threads(rank->pid, page.helpers, PAGE_HELPERS) != 1)
            known.flags |= RANK_INEXACT;
        page_append_rank(world, &page, known);
    } else {
        known.flags |= RANK_UNTRACKED |
                       (rank->tracked || (rank->step && step_has_ranks(&rank->step->report.step) &&
                                          !rank->step->report.proxy)
                            ? 0
                            : RANK_NAMELESS);
        world_add(world, known);
    }
}

/* A zombie still shows its status, and Linux 6.15 keeps it for whoever holds a pidfd. Otherwise the
 * page tells an exit from a signal, but not which signal. */
static int64_t find_status(const struct rank *rank)
{
    struct exit_info {
        uint64_t mask, cgroup;
        uint32_t ids[11];
        int32_t status;
    } info = {.mask = 1 << 3};
    struct page_head head = {0};
    char state;
    int64_t status = stat_field(rank->pid, EXIT_CODE_FIELD, &state);
    if (state == 'Z' && status >= 0)
        return status;
    if (rank->ended &&
        ioctl(event_get_fd(rank->ended), _IOWR(0xff, 11, struct exit_info), &info) == 0 &&
        info.mask & 1 << 3)
        return info.status;
    if (pread(rank->page, &head, sizeof head, 0) < 0 || rank->finished)
        return 0;
    return head.phase == PHASE_ABORT ? (head.abort_status & 0xff) << 8
           : head.exited             ? 1 << 8
                                     : SIGKILL;
}

/* slurmstepd reports its own tasks. */
static void note_loss(const struct rank *rank)
{
    struct step_report *report = &rank->step->report;
    int64_t status = step_has_ranks(&report->step) && !report->proxy ? 0 : find_status(rank);
    int64_t world = (int64_t)(text_hash(TEXT_HASH_START, rank->world, strlen(rank->world)) &
                              MAX_NUMBER),
            here = 0;
    const struct rank *other;
    if (!status)
        return;
    if (world != report->lost_world) {
        LIST_FOREACH (other, &rank->daemon->ranks, link)
            here += other->step == rank->step && text_equal(other->world, rank->world);
        report->lost.count = 0;
        report->lost_world = world;
        report->lost_among = rank->size;
        report->lost_spread = here < rank->size;
    }
    if (report->lost.count < MAX_LOCAL_TASKS && array_push(&report->lost))
        report->lost.at[report->lost.count - 1] =
            (struct task){.rank = rank->number, .status = status, .ended = clock_wall()};
    step_changed(rank->step);
}

/* A job can lose any number of ranks with full pages. Beyond the newest, only how each ended is
 * kept. */
static void trim_records(struct daemon *daemon)
{
    struct rank *rank;
    size_t kept = 0;
    LIST_FOREACH (rank, &daemon->ranks, link) {
        if ((kept += rank->last.room) <= MAX_KEPT_BYTES || rank->last.length <= KB)
            continue;
        CLEANUP(world_free) struct world last = {0};
        world_unpack(&last, rank->last.data, rank->last.length);
        array_each (seen, &last.ranks)
            seen->waits = seen->comms = 0;
        buf_free(&rank->last);
        world_pack(&last, false, &rank->last);
    }
}

void rank_end(struct rank *rank)
{
    CLEANUP(world_free) struct world last = {0};
    rank_read_head(rank, clock_steady());
    rank->gone_at = rank->moved_at = clock_steady();
    rank->alarm_at = 0;
    if (rank->step)
        note_loss(rank);
    rank_append(rank, rank->gone_at, &last);
    world_pack(&last, true, &rank->last);
    trim_records(rank->daemon);
    let_go(rank);
}

static void on_ended(evutil_socket_t fd, short what, void *rank)
{
    (void)fd, (void)what;
    rank_end(rank);
}

/* Under srun, and under a Hydra that Slurm started, the world is the step. */
static void name_world(struct rank *rank)
{
    char name[sizeof((struct page *)0)->world + 1] = "";
    if (pread(rank->page, name, sizeof name - 1, offsetof(struct page, world)) < 0 || !*name)
        return;
    if (!text_after(name, "hydra-"))
        text_set(rank->world, name);
    else if (!rank->step->report.proxy)
        snprintf(rank->world, sizeof rank->world, "hydra-%.60s-%ld", rank->daemon->name,
                 strtol(name + strlen("hydra-"), NULL, 10));
}

static void adopt(struct live_step *step, int pid, int64_t start_time, int fd)
{
    struct rank *rank = rank_new(step, pid), *other, *next;
    if (!rank)
        return;
    rank->start_time = start_time;
    rank->page = open_page(pid, fd);
    rank->tracked = rank->in_init = true;
    name_world(rank);
    if (!rank_read_head(rank, clock_steady())) {
        rank_free(rank);
        return;
    }
    for (other = LIST_NEXT(rank, link); other; other = next) {
        next = LIST_NEXT(other, link);
        bool replaced = other->gone_at && other->number == rank->number &&
                        other->job == rank->job && text_equal(other->world, rank->world);
        if (replaced || (other->step == step && !other->tracked) ||
            (other->pid == pid && other->tracked && !other->gone_at))
            rank_free(other);
    }
    int pidfd = process_open(pid, start_time);
    rank->ended =
        pidfd < 0 ? NULL : event_new(step->daemon->service.base, pidfd, EV_READ, on_ended, rank);
    if (rank->ended)
        event_add(rank->ended, NULL);
    else
        close_pointer(&pidfd);
    if (!step_has_ranks(&step->report.step))
        seats_expect(step);
    if (!step->report.tracked) {
        step->report.tracked = true;
        step_changed(step);
    }
    pulse_start(step->daemon, SECOND);
}

void ranks_greet(struct daemon *daemon, int pid, int fd)
{
    int64_t start_time = process_start_time(pid);
    struct live_step *step = steps_above(daemon, pid);
    if (step && !step->report.step.hang_off)
        adopt(step, pid, start_time, fd);
}

/* A child of fork has its parent's page too, but is listed after it. */
void ranks_find_pages(struct live_step *step)
{
    struct process_tree family = {0}, below = {0};
    process_tree_read(&family);
    process_tree_descend(&family, (int)step->stepd, MAX_WATCHED, &below);
    array_each (process, &below) {
        char path[32];
        snprintf(path, sizeof path, "/proc/%d/fd", process->pid);
        auto_closedir DIR *folder = dir_open(AT_FDCWD, path);
        struct dirent *entry = NULL;
        const struct rank *rank;
        bool inherited = false;
        LIST_FOREACH (rank, &step->daemon->ranks, link)
            inherited |= rank->tracked && !rank->gone_at &&
                         (rank->pid == process->parent || rank->pid == process->pid);
        for (int left = MAX_DESCRIPTORS; folder && left && (entry = dir_next(folder)) &&
                                         !names_a_page(dirfd(folder), entry->d_name);)
            entry = --left ? entry : NULL;
        if (!entry || inherited)
            continue;
        int64_t start_time = process_start_time(process->pid);
        /* The open folder is empty if the pid has been reused meanwhile. */
        if (names_a_page(dirfd(folder), entry->d_name))
            adopt(step, process->pid, start_time, (int)strtol(entry->d_name, NULL, 10));
    }
    free(family.at);
    free(below.at);
}

void ranks_add_step(struct live_step *step)
{
    const struct step_report *report = &step->report;
    if (report->step.hang_off)
        return;
    if (report->resumed || report->step.started < step->daemon->started)
        ranks_find_pages(step);
    array_each (task, &report->tasks) {
        struct rank *rank = report->tracked ? NULL : rank_new(step, (int)task->pid);
        if (rank) {
            rank->number = (int)task->rank;
            rank->size = (int)report->step.task_count;
        }
    }
    pulse_start(step->daemon, DAY);
}

void ranks_drop_step(struct live_step *step)
{
    for (struct rank *rank = LIST_FIRST(&step->daemon->ranks), *next; rank; rank = next) {
        next = LIST_NEXT(rank, link);
        if (rank->step != step)
            continue;
        if (rank->tracked && !rank->gone_at && step->opened)
            rank_end(rank);
        rank->step = NULL;
        if (!rank->tracked || rank->finished || !step->opened)
            rank_free(rank);
    }
}

void ranks_cancel(struct daemon *daemon, json_object *order)
{
    const struct rank *rank;
    LIST_FOREACH (rank, &daemon->ranks, link) {
        if (rank->tracked && !rank->gone_at && rank->step &&
            rank->job == json_number(order, "job", 0) &&
            rank->step->report.step.uid == json_number(order, "uid", -1) &&
            text_equal(rank->world, json_text(order, "world")))
            process_signal(rank->pid, rank->start_time, SIGKILL);
    }
}
