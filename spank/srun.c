/* In srun: when a step ends badly, asks the hub for findings that the user has not seen. With
 * --rollcall-report it also asks how the step performed.
 *
 * SPANK's own exit hook is not given the status, but an on_exit handler is. That is why the plugin
 * is linked so that it is never unloaded.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "failed_steps.h"
#include "launch/forwarded.h"
#include "plugin.h"

#define MAX_ARGUMENTS 16

static struct {
    pid_t srun;
    int64_t job; /* the one that has the batch script */
    char step[32];
    int64_t report_from; /* a step that ends after this has a report, on the steady clock */
} launched;

int thread_start(pthread_t *thread, void *(*run)(void *))
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -error;
}

bool thread_join(pthread_t thread, int64_t timeout)
{
    int64_t until = clock_wall() + timeout;
    struct timespec limit = {until / SECOND, until % SECOND * 1000000};
    return pthread_timedjoin_np(thread, NULL, &limit) == 0;
}

void show_pending_messages(const char *const *arguments, char *const *env)
{
    const char *argv[MAX_ARGUMENTS] = {"rollcall", "untold"};
    for (size_t i = 2; *arguments && i < MAX_ARGUMENTS - 1;)
        argv[i++] = *arguments++;
    auto_free char *command = plugin_file_path(BIN_DIR, "rollcall");
    struct child child = {.deadline = clock_steady() + EXPLAIN_DEADLINE, .limit = 64 * KB};
    /* With status 0 or 1 the output is findings. Anything else is an error of Rollcall's. */
    if (command && child_run(&child, command, (char *const *)argv, env) == 0 &&
        WIFEXITED(child.status) && WEXITSTATUS(child.status) <= 1)
        fd_write_all(STDERR_FILENO, child.output.data, child.output.length);
    buf_free(&child.output);
}

static void explain(int status, void *unused)
{
    (void)unused;
    bool report = clock_steady() >= launched.report_from;
    if (getpid() == launched.srun && status)
        failed_steps_signal(launched.job, status);
    if (getpid() == launched.srun && !getenv(FORWARDED_UNHEARD) &&
        !launch_timeout_finish(status != 0) && (status || report))
        show_pending_messages((const char *[]){launched.step, report ? "--report" : NULL, NULL},
                              environ);
}

static void report_own_node(spank_t spank, uint32_t job, uint32_t step, const char *socket_path)
{
    auto_buf struct buf fields = {0}, packet = {0};
    struct sockaddr_un address;
    uint32_t nodes = 0, tasks = 0;
    if (!forward_check_own_node(spank, &fields))
        return;
    spank_get_item(spank, S_JOB_NNODES, &nodes);
    spank_get_item(spank, S_JOB_TOTAL_TASK_COUNT, &tasks);
    fields_put_number(&fields, "job", job);
    fields_put_number(&fields, "id", step);
    fields_put_number(&fields, "node_count", nodes);
    fields_put_number(&fields, "task_count", tasks);
    message_write(&packet, MESSAGE_USER_LAUNCH, &fields);
    socket_address(&address, socket_path, USER_SOCKET_SUFFIX);
    auto_close int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (!packet.failed)
        sendto(fd, packet.data, packet.length, MSG_DONTWAIT | MSG_NOSIGNAL,
               (struct sockaddr *)&address, sizeof address);
}

void srun_step_starts(spank_t spank, const char *socket_path)
{
    uint32_t job, step, nodes = 0;
    struct options options = options_in_force(environ);
    if (launched.srun || options.mode == MODE_OFF ||
        spank_get_item(spank, S_JOB_ID, &job) != ESPANK_SUCCESS ||
        spank_get_item(spank, S_JOB_STEPID, &step) != ESPANK_SUCCESS || step >= STEP_INTERACTIVE)
        return;
    launched.srun = getpid();
    launched.job = env_number(environ, "SLURM_JOB_ID_HET_GROUP_0", job);
    launched.report_from = options.report ? clock_steady() + MIN_USAGE_TIME : INT64_MAX;
    snprintf(launched.step, sizeof launched.step, "%u.%u", job, step);
    report_own_node(spank, job, step, socket_path);
    spank_get_item(spank, S_JOB_NNODES, &nodes);
    launch_timeout_start(launched.step, nodes, options.check_in);
    on_exit(explain, NULL);
}
