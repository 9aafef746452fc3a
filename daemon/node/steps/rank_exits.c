#include "node/steps/rank_exits.h"

#include <fcntl.h>

#include "base/clock.h"
#include "job/crash.h"
#include "job/training_crash.h"
#include "node/context/context.h"
#include "node/hub_client/uplink.h"
#include "node/steps/task_exit.h"
#include "procfs/pidfd.h"
#include "procfs/stat.h"

#define MAX_PROCESSES 256 /* of one step; those that have exited are evicted first */
#define MAX_ANCESTORS 64
#define MAX_TEXT 400
/* How long a wrapper script or torchrun takes to end after its child. */
#define WRAPPER_DELAY (10 * SECOND)
#define TORCHRUN_DELAY MINUTE

/* A rank of torchrun, or another process that has imported PyTorch. */
struct watched {
    TAILQ_ENTRY(watched) link;
    struct live_step *step;
    struct task own;     /* its pid, global rank and end */
    struct rank_env env; /* `size` is 0 unless torchrun started it */
    int64_t start_time;
    int task_pid;             /* the task that it descends from */
    int agent;                /* the pid of its torchrun if that is watched, or else `task_pid` */
    bool has_raised;          /* only its first exception is taken */
    struct event *exit_event; /* on its pidfd */
};

/* Those that have exited are in order of exit. */
static TAILQ_HEAD(, watched) processes = TAILQ_HEAD_INITIALIZER(processes);

/* The body may free or move the current process. */
#define processes_each(each)                                                                       \
    for (struct watched * (each) = TAILQ_FIRST(&processes), *each##_next;                          \
         (each) && (each##_next = TAILQ_NEXT(each, link), true); (each) = each##_next)

static void close_pidfd(struct watched *process)
{
    if (process->exit_event) {
        close(event_get_fd(process->exit_event));
        event_free(process->exit_event);
    }
    process->exit_event = NULL;
}

static void forget(struct watched *process)
{
    TAILQ_REMOVE(&processes, process, link);
    close_pidfd(process);
    codec_free(&task_schema, &process->own);
    free(process);
}

static bool in_run(const struct watched *process, const struct live_step *step, int agent)
{
    return process->step == step && process->env.size && process->agent == agent;
}

/* Puts the ranks of a run that have ended or raised in the report. Once a torchrun has given up,
 * the report keeps its run. */
static void report_run(struct live_step *step, int agent)
{
    struct torchrun *reported = &step->report.torchrun;
    bool urgent = torchrun_has_failed_rank(reported);
    enum torchrun_outcome outcome = reported->outcome;
    if (outcome && reported->agent != agent)
        return;
    codec_free(&torchrun_schema, reported);
    *reported = (struct torchrun){outcome, agent};
    processes_each (process) {
        if (!in_run(process, step, agent) || !(process->own.ended || process->own.exception.time))
            continue;
        struct task *rank = array_push(&reported->ranks);
        codec_copy(&task_schema, rank, &process->own);
        rank->pid = process->own.pid;
        reported->size = process->env.size;
    }
    array_each (rank, &reported->ranks)
        task_exit_judge_torchrun_rank(step, rank);
    step->unreported = true;
    uplink_flush(urgent || torchrun_has_failed_rank(reported));
}

static void record_exit(struct watched *process)
{
    int pidfd = process->exit_event ? event_get_fd(process->exit_event) : -1;
    int status = process_exit_status((int)process->own.pid, process->start_time, pidfd);
    process->own.ended = clock_wall();
    process->own.status = max64(status, 0);
    process->own.status_unknown = status < 0;
    close_pidfd(process);
    TAILQ_REMOVE(&processes, process, link);
    TAILQ_INSERT_TAIL(&processes, process, link);
    if (process->env.size)
        report_run(process->step, process->agent);
}

static void on_exit_event(evutil_socket_t fd, short what, void *process)
{
    (void)fd, (void)what;
    record_exit(process);
}

/* For exits whose events are still queued, and for kernels without pidfds. */
static void find_exits(const struct live_step *step)
{
    struct proc_stat stat;
    processes_each (process)
        if (process->step == step && !process->own.ended &&
            (!proc_stat_read(&stat, AT_FDCWD, "/proc/%d/stat", (int)process->own.pid) ||
             stat.started != process->start_time ||
             (proc_stat_has_exit_status(&stat) && stat.threads <= 1)))
            record_exit(process);
}

/* The latest process with this pid. */
static struct watched *find(int pid)
{
    struct watched *found = NULL;
    processes_each (process)
        if (process->own.pid == pid)
            found = process;
    return found;
}

/* Sets `task_pid` and `agent`. False if the process is a helper of another watched process, such as
 * a data loader. */
static bool find_ancestors(struct watched *process)
{
    struct proc_stat stat;
    int pid = (int)process->own.pid;
    for (int depth = 0; depth < MAX_ANCESTORS; depth++, pid = stat.parent) {
        if (!proc_stat_read(&stat, AT_FDCWD, "/proc/%d/stat", pid))
            break;
        if (stat.parent == process->step->stepd) {
            process->task_pid = pid;
            process->agent = process->agent ? process->agent : pid;
            return true;
        }
        const struct watched *parent = find(stat.parent);
        if (!parent || parent->own.ended)
            continue;
        if (parent->env.size || !process->env.size)
            break;
        process->agent = process->agent ? process->agent : stat.parent;
    }
    return false;
}

/* torchrun stops all its ranks before it starts them again. */
static void forget_earlier_attempt(struct live_step *step, int agent, const struct rank_env *env)
{
    bool restarted = false;
    find_exits(step);
    processes_each (old)
        restarted |= in_run(old, step, agent) && old->own.ended &&
                     (old->env.rank == env->rank || old->env.restart != env->restart);
    if (!restarted)
        return;
    processes_each (old)
        if (in_run(old, step, agent) && old->own.ended)
            forget(old);
    report_run(step, agent);
}

static bool make_room(const struct live_step *step)
{
    struct watched *oldest = NULL;
    size_t count = 0;
    processes_each (process) {
        count += process->step == step;
        oldest = !oldest && process->step == step && process->own.ended ? process : oldest;
    }
    bool full = count >= MAX_PROCESSES + step->report.tasks.count;
    if (full && oldest)
        forget(oldest);
    return !full || oldest;
}

static struct watched *add(struct live_step *step, int pid, int64_t start_time,
                           const struct rank_env *env)
{
    struct watched *process = find(pid);
    if (process && process->start_time == start_time)
        return process;
    struct watched added = {.step = step,
                            .own = {.rank = env->rank, .pid = pid},
                            .env = *env,
                            .start_time = start_time};
    if (!find_ancestors(&added) || !make_room(step))
        return NULL;
    if (env->size)
        forget_earlier_attempt(step, added.agent, env);
    process = xcalloc(1, sizeof *process);
    *process = added;
    TAILQ_INSERT_TAIL(&processes, process, link);
    int pidfd = process_open(pid, start_time);
    if (pidfd >= 0) {
        process->exit_event =
            xalloc(event_new(node_service()->base, pidfd, EV_READ, on_exit_event, process));
        event_add(process->exit_event, NULL);
    }
    return process;
}

void rank_exits_watch(struct live_step *step, int pid, int64_t start_time,
                      const struct rank_env *env)
{
    if (env->source == RANK_BY_TORCHRUN)
        add(step, pid, start_time, env);
}

/* NULL if the sender is not a process of one of its user's steps. It may have exited by now. */
static struct watched *find_sender(int pid, int64_t uid, const struct message *message)
{
    struct watched *known = find(pid);
    int64_t start_time = process_start_time(pid), rank = message_number(message, "rank", -1),
            size = message_number(message, "size", 0);
    if (known && (start_time < 0 || start_time == known->start_time))
        return known->step->report.step.uid == uid ? known : NULL;
    struct live_step *step = steps_find_by_process(pid);
    struct rank_env env = {0};
    if (rank >= 0 && rank < size && size <= INT32_MAX)
        env = (struct rank_env){RANK_BY_TORCHRUN, (int)rank, (int)size,
                                .restart = (int)message_number(message, "restart", 0)};
    return step && step->report.step.uid == uid ? add(step, pid, start_time, &env) : NULL;
}

/* The first line of a field, made safe to print. NULL if it is empty. */
static char *copy_line(const struct message *message, const char *name, size_t size)
{
    char clean[MAX_TEXT];
    const char *text = text_or(message_text(message, name), "");
    text += strspn(text, "\n");
    auto_free char *line = text_copy_prefix(text, strcspn(text, "\n"));
    text_clean(clean, size, line);
    return text_copy(text_or(clean, NULL));
}

static void read_exception(struct python_exception *exception, const struct message *message)
{
    enum peer_error error = training_peer_error(message_text(message, "message"));
    *exception = (struct python_exception){
        .time = clock_wall(),
        .type = copy_line(message, "type", MAX_TEXT / 4),
        .message = copy_line(message, "message", MAX_TEXT / 2),
        .file = copy_line(message, "file", MAX_TEXT),
        .line = message_number(message, "line", 0),
        .peer_error = error ? error : training_peer_error(message_text(message, "cause"))};
}

static void end_torchrun(struct live_step *step, int agent, bool signalled)
{
    struct torchrun *reported = &step->report.torchrun;
    find_exits(step);
    report_run(step, agent);
    if (reported->outcome || !(signalled || torchrun_has_failed_rank(reported)))
        return;
    reported->outcome = signalled ? TORCHRUN_SIGNALLED : TORCHRUN_FAILED;
    if (!signalled)
        task_exit_judge_node(step);
    step_changed(step);
}

static void give_to_task(struct watched *process, struct task *task)
{
    if (task->exception.time || !step_tasks_are_ranks(process->step))
        return;
    codec_copy(&python_exception_schema, &task->exception, &process->own.exception);
    step_changed(process->step);
}

/* Under plain srun, a wrapper script may give a task another RANK than Slurm's number. */
static void renumber_task(const struct watched *process, int64_t rank)
{
    struct live_step *step = process->step;
    if (rank < 0 || rank > INT32_MAX || !step_tasks_are_ranks(step))
        return;
    array_each (task, &step->report.tasks) {
        if (task->pid != process->task_pid || task->rank + task->rank_offset == rank)
            continue;
        task->rank_offset = rank - task->rank;
        step_changed(step);
    }
}

void rank_exits_handle_message(int pid, int64_t uid, const struct message *message)
{
    struct watched *process = find_sender(pid, uid, message);
    const char *type = message_text(message, "type");
    if (process)
        renumber_task(process, message_number(message, "wrapper_rank", -1));
    /* torch.multiprocessing.spawn passes on its children's failures, and names the child itself. */
    if (!process || message->type != MESSAGE_USER_EXCEPTION || process->has_raised ||
        text_in_list("ProcessRaisedException,ProcessExitedException", text_or(type, "?")))
        return;
    struct live_step *step = process->step;
    process->has_raised = true;
    if (message_number(message, "launcher", 0)) {
        end_torchrun(step, pid,
                     text_in_list("SignalException,KeyboardInterrupt", text_or(type, "?")));
        return;
    }
    read_exception(&process->own.exception, message);
    if (process->own.ended)
        process->own.exception.time = process->own.ended;
    if (process->env.size)
        report_run(step, process->agent);
    array_each (task, &step->report.tasks)
        if (task->pid == pid ||
            (task->pid == process->task_pid && task->status && !process->env.size))
            give_to_task(process, task);
}

void rank_exits_end_task(struct live_step *step, struct task *task)
{
    struct watched *last = NULL;
    find_exits(step);
    processes_each (process)
        if (process->step == step && process->task_pid == task->pid &&
            (!last || process->env.size || !last->env.size))
            last = process;
    if (!task->status || !last)
        return;
    int64_t delay = last->own.ended ? task->ended - last->own.ended : 0;
    if (last->env.size && delay < TORCHRUN_DELAY && !crash_signal(task->status))
        end_torchrun(step, last->agent, false);
    else if (!last->env.size && delay < WRAPPER_DELAY && last->own.exception.time)
        give_to_task(last, task);
}

void rank_exits_close_step(struct live_step *step)
{
    processes_each (process)
        if (process->step == step)
            forget(process);
}
