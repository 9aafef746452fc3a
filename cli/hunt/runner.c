/* Starts each trial with srun or mpiexec, watches it for a hang, and reads its output. */
#include "cli/hunt/runner.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/spawn.h"

#define FIRST_TIMEOUT (5 * MINUTE)
#define MIN_TIMEOUT (20 * SECOND)
#define TIMEOUT_FACTOR 10
#define GRACE (10 * SECOND)
#define POLL_INTERVAL 20
#define MAX_QUOTED 2 /* runs */
#define QUOTED_LINES 10
#define TAIL_BYTES (4 * MB) /* of a run's output that is read */

struct run {
    pid_t pid;
    int output;
    int64_t began, terminated_at, size; /* `terminated_at` is when it was sent SIGTERM */
    bool hung;
    char *nodes;
};

static volatile sig_atomic_t interrupted;

static void on_interrupt(int number)
{
    interrupted = number;
}

void interrupt_catch(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT(numbers); i++)
        sigaction(numbers[i], &(struct sigaction){.sa_handler = on_interrupt}, NULL);
}

bool interrupt_pending(void)
{
    return interrupted;
}

pid_t spawn_detached(struct names *words, int input, int output, int errors)
{
    struct spawn setup = {.input = input,
                          .output = output,
                          .errors = errors,
                          .extra = -1,
                          .group = SPAWN_NEW_SESSION};
    array_push(words); /* the final NULL */
    pid_t pid = spawn_program(&setup, words->at[0], words->at, environ);
    if (pid < 0)
        fprintf(stderr, "rollcall: cannot run %s: %s\n", words->at[0], strerror(-pid));
    return pid;
}

static void start(const struct runner *runner, const struct trial *trial, struct run *run)
{
    auto_names struct names words = {0}, nodes = {0};
    auto_buf struct buf hosts = {0};
    *run = (struct run){.output = memfd_create("trial", MFD_CLOEXEC),
                        .began = clock_steady(),
                        .nodes = node_set_hostlist(&runner->node_set, &trial->nodes)};
    hostlist_expand(&nodes, run->nodes);
    array_each (word, &runner->launcher)
        names_add(&words, *word);
    array_each (node, &nodes) {
        buf_separate(&hosts, ",");
        buf_puts(&hosts, *node);
    }
    names_add(&words, runner->by_srun ? "--nodes" : "-n");
    names_printf(&words, "%zu", nodes.count);
    names_add(&words, runner->by_srun ? "--nodelist" : "-host");
    names_add(&words, runner->by_srun ? run->nodes : buf_text(&hosts));
    array_each (word, &runner->command)
        names_add(&words, *word);
    fcntl(run->output, F_SETFL, O_APPEND);
    run->pid = run->output < 0 ? -1 : spawn_detached(&words, -1, run->output, run->output);
}

/* Returns the tail of the output as text, and discards what precedes it to bound the memory used.
 */
static char *read_output(struct run *run)
{
    off_t from = (off_t)max64(run->size - TAIL_BYTES, 0);
    char *text = xcalloc((size_t)(run->size - from) + 1, 1);
    ssize_t length = pread(run->output, text, (size_t)(run->size - from), from);
    for (ssize_t i = 0; i < length; i++)
        if (!text[i])
            text[i] = ' ';
    if (from)
        fallocate(run->output, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, from);
    return text;
}

static bool contains_any(const char *output, const char *const *phrases)
{
    for (; *phrases; phrases++)
        if (strstr(output, *phrases))
            return true;
    return false;
}

/* Whether Rollcall's plugin has said in the run's output that the run is stuck. */
static bool reports_hang(const char *output)
{
    static const char *const stuck[] = {CODE_HANG_DEADLOCK, CODE_HANG_STALLED, CODE_HANG_BLOCKED_IO,
                                        CODE_HANG_STOPPED, CODE_LAUNCH_NO_CHECK_IN};
    for (size_t i = 0; i < COUNT(stuck); i++) {
        auto_free char *tag = text_format("[%s]", stuck[i]);
        if (strstr(output, tag))
            return true;
    }
    return false;
}

static void detect_hang(const struct runner *runner, struct run *run, int64_t now)
{

    struct stat file;
    int64_t timeout = runner->timeout ? runner->timeout
                      : runner->longest_pass
                          ? max64(TIMEOUT_FACTOR * runner->longest_pass, MIN_TIMEOUT)
                          : FIRST_TIMEOUT;
    if (fstat(run->output, &file) == 0 && file.st_size != run->size) {
        run->size = file.st_size;
        auto_free char *output = read_output(run);
        run->hung |= reports_hang(output);
    }
    run->hung |= now - run->began > timeout;
}

/* Shows the end of a failed run's output, so that the user can spot the program's own error early.
 */
static void print_tail(char *output)
{
    auto_names struct names lines = {0};
    for (char *line; (line = strsep(&output, "\n"));)
        if (*line)
            names_add(&lines, line);
    for (size_t i = lines.count > QUOTED_LINES ? lines.count - QUOTED_LINES : 0; i < lines.count;
         i++) {
        char line[200];
        text_set(line, lines.at[i]);
        fprintf(stderr, "  | %s\n", line);
    }
}

static void conclude(struct runner *runner, struct trial *trial, struct run *run, int status)
{
    static const char *const launcher_errors[] = {"Task launch for",
                                                  "Unable to create step",
                                                  "Application launch failed",
                                                  "[launch.",
                                                  "unable to reliably start",
                                                  "execvp error",
                                                  NULL};
    static const char *const words[OUTCOMES] = {"passed", "did not launch", "failed", "hung"};
    auto_free char *output = read_output(run);
    int64_t took = clock_steady() - run->began;
    trial->outcome = status == 0 && !run->terminated_at      ? OUTCOME_OK
                     : run->hung                             ? OUTCOME_HANG
                     : contains_any(output, launcher_errors) ? OUTCOME_LAUNCHER
                                                             : OUTCOME_CRASH;
    if (trial->outcome == OUTCOME_OK)
        runner->longest_pass = max64(runner->longest_pass, took + 1);
    if (runner->is_probe && trial->outcome == OUTCOME_OK)
        bandwidths_read(&runner->bandwidths, output);
    /* Once the job has ended every run fails, whatever the state of the nodes. */
    runner->interrupted |= contains_any(output, (const char *[]){"Unable to confirm allocation",
                                                                 "Job/step already completing",
                                                                 "DUE TO TIME LIMIT", NULL}) &&
                           status;
    if (!runner->interrupted)
        fprintf(stderr, "run %zu: %s in %s on %.200s\n", ++runner->runs, words[trial->outcome],
                text_duration(took).text, run->nodes);
    if (!runner->interrupted && trial->outcome != OUTCOME_OK && runner->quoted++ < MAX_QUOTED)
        print_tail(output);
}

/* True while the run has not ended. */
static bool poll_run(struct runner *runner, struct trial *trial, struct run *run)
{
    int64_t now = clock_steady();
    int status = 0;
    pid_t ended = run->pid > 0 ? waitpid(run->pid, &status, WNOHANG) : -1;
    runner->interrupted |= interrupt_pending() || run->pid < 0 || (ended < 0 && errno != EINTR);
    detect_hang(runner, run, now);
    if (ended > 0)
        conclude(runner, trial, run, status);
    else if (!ended && !run->terminated_at && (run->hung || runner->interrupted) &&
             kill(run->pid, SIGTERM) == 0)
        run->terminated_at = now;
    else if (!ended && run->terminated_at && now > run->terminated_at + GRACE)
        kill(-run->pid, SIGKILL);
    return !ended;
}

bool runner_run(void *context, struct trial *trials, size_t count)
{
    struct runner *runner = context;
    auto_free struct run *runs = xcalloc(count, sizeof *runs);
    runner->interrupted |= interrupt_pending();
    if (runner->interrupted)
        return false;
    for (size_t i = 0; i < count; i++)
        start(runner, &trials[i], &runs[i]);
    for (size_t left = count; left; fd_wait(-1, 0, clock_steady() + POLL_INTERVAL)) {
        for (size_t i = 0; i < count; i++) {
            if (!runs[i].pid || poll_run(runner, &trials[i], &runs[i]))
                continue;
            close(runs[i].output);
            free(runs[i].nodes);
            runs[i] = (struct run){0};
            left--;
        }
    }
    return !runner->interrupted;
}

void runner_free(struct runner *runner)
{
    free(runner->node_set.at);
    free(runner->bandwidths.at);
    names_free(&runner->launcher);
    names_free(&runner->command);
}
