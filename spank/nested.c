/* In srun: reports a step that waits for resources held by the steps that this srun runs in.
 *
 * SPANK has no hook while a step is pending, so an srun inside a step starts a thread, which ends
 * when the step is created. Any other srun only passes on two variables. The finding is stored with
 * the parent step, and the hub has that step print it: this srun's own output may be discarded.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "launch/blocked.h"
#include "launch/forwarded.h"
#include "launch/waiters.h"
#include "plugin.h"

/* To spare slurmctld, only an srun that has been pending for 5 s queries it, and only one for each
 * node, parent and request (see try_lock). It runs `scontrol show job` once, and `scontrol show
 * step` at doubling intervals: the last time after 11 hours. */
#define FIRST_QUERY (5 * SECOND)
#define MAX_QUERIES 14
#define QUERY_TIMEOUT (10 * SECOND)
#define MAX_QUERY_BYTES (64 * MB)
#define CONFIRM_INTERVAL (1 * SECOND)
#define PROCESS_POLL_INTERVAL (5 * SECOND)

/* Apart from the last member, this is not changed once the thread runs. */
static struct {
    int64_t job;
    pid_t srun, task;
    bool background;
    struct ancestors ancestors;
    struct step_request request;
    char *partition;
    struct names env; /* a copy, since srun goes on changing its own */
    pthread_t thread;
    int created; /* an eventfd that is readable once the step exists */
    atomic_bool reported;
} nested = {.created = -1};

/* A list of nodes. One with a slash is the name of a file that holds it. */
static char *nodes_option(const struct submit_options *options, const char *name)
{
    auto_buf struct buf file = {0}, list = {0};
    const char *value = submit_options_get(options, name);
    if (!value || !strchr(value, '/'))
        return value ? text_copy(value) : NULL;
    if (file_read(AT_FDCWD, value, MB, &file) < 0)
        return NULL;
    for (char *rest = file.data, *line; (line = strsep(&rest, "\n"));) {
        int length = (int)strcspn(line += strspn(line, " \t"), "#* \t\r");
        if (length) {
            buf_separate(&list, ",");
            buf_printf(&list, "%.*s", length, line);
        }
    }
    return list.length ? buf_take(&list) : NULL;
}

/* The number that an option's value starts with, and at least 1. */
static int64_t count_option(const struct submit_options *options, const char *name)
{
    const char *text = submit_options_get(options, name);
    return min64(max64(strtoll(text_or(text, ""), NULL, 10), 1), INT32_MAX);
}

/* The default unit is megabytes. */
static int64_t memory_option(const struct submit_options *options, const char *name)
{
    const char *text = submit_options_get(options, name);
    int64_t number = 0;
    if (text_parse_number(text, &number) == 0)
        return min64(number, INT32_MAX) * MB;
    return text && text_parse_size(text, &number) == 0 ? number : 0;
}

static bool any_given(const struct submit_options *options, const char *const *names)
{
    while (*names && !submit_options_get(options, *names))
        names++;
    return *names;
}

static int64_t requested_gpus(const struct submit_options *options)
{
    static const char *const per_node[] = {"gpus-per-node", "gpus-per-task"};
    const char *gres = submit_options_get(options, "gres");
    for (size_t i = 0; i < COUNT(per_node); i++) {
        const char *value = submit_options_get(options, per_node[i]);
        auto_free char *as_gres = value ? text_format("gpu:%s", value) : NULL;
        if (as_gres)
            return gres_count_gpus(as_gres);
    }
    if (gres || getenv("SLURM_STEP_GRES") ||
        any_given(options, (const char *[]){"gpus", "gpus-per-socket", "tres-per-task", NULL}))
        return gres_count_gpus(gres);
    return -1;
}

static struct step_request read_request(const struct submit_options *options)
{
    char host[MAX_HOST_NAME + 1] = "";
    gethostname(host, sizeof host - 1);
    host[strcspn(host, ".")] = '\0';
    struct step_request request = {
        .srun = text_format("%s:%d", host, (int)getpid()),
        .tasks = count_option(options, "ntasks"),
        .cpus_per_task = count_option(options, "cpus-per-task"),
        .nodes = count_option(options, "nodes"),
        .whole = !any_given(options,
                            (const char *[]){"exact", "exclusive", "cpus-per-task", "cpus-per-gpu",
                                             "threads-per-core", "tres-per-task", NULL}),
        .memory_per_node = memory_option(options, "mem"),
        .memory_per_cpu = memory_option(options, "mem-per-cpu"),
        .gpus_per_node = requested_gpus(options),
        .reserves_ports = submit_options_get(options, "resv-ports"),
        .nodelist = nodes_option(options, "nodelist"),
        .exclude = nodes_option(options, "exclude")};
    auto_names struct names named = {0};
    if (!submit_options_get(options, "nodes") && request.nodelist &&
        hostlist_expand(&named, request.nodelist) == 0)
        request.nodes = max64((int64_t)named.count, 1);
    if (!submit_options_get(options, "ntasks"))
        request.tasks = request.nodes * count_option(options, "ntasks-per-node");
    request.nodes = min64(request.nodes, request.tasks);
    if (submit_options_get(options, "ntasks-per-node"))
        request.tasks =
            min64(request.tasks, count_option(options, "ntasks-per-node") * request.nodes);
    if (submit_options_get(options, "overcommit")) {
        request.tasks = min64(request.tasks, request.nodes);
        request.cpus_per_task = 1;
    }
    return request;
}

/* Waits, and returns false as soon as the step has been created. */
static bool still_pending_after(int64_t delay)
{
    return fd_wait(nested.created, POLLIN, clock_steady() + delay) == -ETIMEDOUT;
}

/* Of the sruns on this node with the same parent and request, one holds this lock and does the
 * work for all. It is an abstract socket, which the kernel frees when its holder exits. */
static int try_lock(void)
{
    const struct step_request *request = &nested.request;
    const int64_t numbers[] = {getuid(),
                               nested.job,
                               nested.ancestors.at[0].id,
                               nested.background,
                               request->tasks,
                               request->nodes,
                               request->cpus_per_task,
                               request->gpus_per_node,
                               request->whole,
                               request->memory_per_node,
                               request->memory_per_cpu};
    const char *nodelist = text_or(request->nodelist, "");
    uint64_t hash =
        text_hash(text_hash(TEXT_HASH_START, numbers, sizeof numbers), nodelist, strlen(nodelist));
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "rollcall-nested-%llx",
             (unsigned long long)hash);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        close_pointer(&fd);
    return fd;
}

/* The output of `scontrol show`, or NULL. The caller frees it. */
static char *query(char *entity)
{
    char job[24];
    snprintf(job, sizeof job, "%lld", (long long)nested.job);
    char *argv[] = {"scontrol", "--details", "show", entity, job, NULL};
    struct child child = {.deadline = clock_steady() + QUERY_TIMEOUT, .limit = MAX_QUERY_BYTES};
    bool ran = child_run(&child, SLURM_BIN_DIR "/scontrol", argv, nested.env.at) == 0;
    char *output = ran && !child.status ? buf_take(&child.output) : NULL;
    buf_free(&child.output);
    return output;
}

static struct blockage judge(struct job_view *view, enum blocked_state before)
{
    auto_free char *job = view->name ? NULL : query("job");
    if (job)
        job_view_read_job(view, nested.job, job);
    auto_free char *steps = view->name ? query("step") : NULL;
    job_view_read_steps(view, text_or(steps, ""));
    return blocked_judge(view, &nested.ancestors, &nested.request, before);
}

static struct label step_label(int64_t id)
{
    struct label name;
    snprintf(name.text, sizeof name.text, "%lld.%lld", (long long)nested.job, (long long)id);
    return name;
}

/* `state` is "blocked", "waiting" or "started". */
static void report(const char *state, const struct blockage *blockage)
{
    struct label parent = step_label(nested.ancestors.at[0].id);
    struct label holder = step_label(blockage->holder);
    nested.reported = true;
    show_pending_messages((const char *[]){parent.text, "--nested", state, "--srun",
                                           nested.request.srun, "--holder", holder.text,
                                           "--resource", blockage->resource, "--partition",
                                           text_or(nested.partition, ""), NULL},
                          nested.env.at);
}

static bool parent_waits(void)
{
    struct waiters all = {0};
    waiters_read(&all, nested.task);
    bool waits = waiters_wait_for(&all, nested.task, nested.srun, nested.background);
    free(all.at);
    return waits;
}

/* The ancestors keep their resources until they end, so slurmctld is not asked again. */
static void follow_blocked(const struct blockage *blockage)
{
    bool deadlock = false;
    do {
        deadlock = parent_waits() && still_pending_after(CONFIRM_INTERVAL) && parent_waits();
        if ((deadlock || !nested.reported) && still_pending_after(0))
            report(deadlock ? "blocked" : "waiting", blockage);
    } while (!deadlock && still_pending_after(PROCESS_POLL_INTERVAL));
    while (still_pending_after(DAY))
        continue;
    if (nested.reported)
        report("started", blockage);
}

static void *watch(void *unused)
{
    CLEANUP(job_view_free) struct job_view view = {0};
    auto_close int lock = -1;
    struct blockage blockage = {BLOCKED_NO};
    while (lock < 0) {
        if (!still_pending_after(FIRST_QUERY))
            return unused;
        lock = try_lock();
    }
    for (int count = 0; count < MAX_QUERIES; count++) {
        blockage = judge(&view, blockage.state);
        if (blockage.state == BLOCKED_YES) {
            follow_blocked(&blockage);
            break;
        }
        if (!still_pending_after(blockage.state == BLOCKED_LIKELY ? FIRST_QUERY
                                                                  : FIRST_QUERY << count))
            break;
    }
    return unused;
}

static bool ignores(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

/* Writes the list of this srun's ancestors, if it runs in a step of the job that it is for. */
static void list_ancestors(const struct submit_options *options, struct buf *list)
{
    const char *flags = getenv(FORWARDED_STEP_FLAGS);
    int64_t parent = env_number(environ, "SLURM_STEP_ID", -1);
    if (!flags || parent < 0 || parent >= STEP_INTERACTIVE)
        return;
    const char *job = submit_options_get(options, "jobid");
    if (job && text_equal(job, getenv("SLURM_JOB_ID")))
        buf_printf(list, "%lld%s,%s", (long long)parent, flags,
                   text_or(getenv(FORWARDED_ANCESTORS), ""));
}

static void start_watching(const struct submit_options *options, const char *ancestors,
                           bool background)
{
    ancestors_parse(&nested.ancestors, ancestors);
    if (!nested.ancestors.count)
        return;
    nested.job = env_number(environ, "SLURM_JOB_ID", -1);
    nested.srun = getpid();
    nested.task = (pid_t)env_number(environ, "SLURM_TASK_PID", -1);
    nested.background = background;
    nested.request = read_request(options);
    text_replace(&nested.partition, getenv("SLURM_JOB_PARTITION"));
    for (char **entry = environ; *entry; entry++)
        names_add(&nested.env, *entry);
    /* After a failed allocation, the request may lack an option. */
    if (!array_push(&nested.env) || alloc_failures())
        return;
    nested.created = eventfd(0, EFD_CLOEXEC);
    if (nested.created >= 0 && thread_start(&nested.thread, watch) < 0)
        close_pointer(&nested.created);
}

void nested_begin(bool enabled, const struct submit_options *options)
{
    static bool begun; /* the hook runs for each component of a heterogeneous step */
    auto_buf struct buf ancestors = {0}, flags = {0};
    if (begun)
        return;
    begun = true;
    if (!enabled) {
        forward_variable(FORWARDED_STEP_FLAGS, NULL);
        forward_variable(FORWARDED_ANCESTORS, NULL);
        return;
    }
    struct ancestor own = {
        .overlaps = any_given(options, (const char *[]){"overlap", "external-launcher", NULL}),
        .holds_memory = memory_option(options, "mem") || memory_option(options, "mem-per-cpu"),
        .background = ignores(SIGINT) && ignores(SIGQUIT)};
    list_ancestors(options, &ancestors);
    ancestor_write_flags(&own, &flags);
    forward_variable(FORWARDED_ANCESTORS, buf_text(&ancestors));
    forward_variable(FORWARDED_STEP_FLAGS, buf_text(&flags));
    if (ancestors.length && !own.overlaps)
        start_watching(options, buf_text(&ancestors), own.background);
}

/* A short step can end before the thread has withdrawn its report. */
static void finish_withdrawal(void)
{
    if (nested.reported && getpid() == nested.srun)
        thread_join(nested.thread, 2 * EXPLAIN_DEADLINE);
}

void nested_step_created(void)
{
    static bool done;
    if (done || nested.created < 0)
        return;
    done = true;
    eventfd_write(nested.created, 1);
    atexit(finish_withdrawal);
}
