/* Runs trials as steps, side by side, and tells how each ended. */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "allocation.h"
#include "base/clock.h"
#include "base/io.h"

#define FIRST_TIMEOUT (5 * MINUTE)
#define LEAST_TIMEOUT (20 * SECOND)
#define TIMEOUT_FACTOR 10
#define GRACE (10 * SECOND)
#define LOOK_INTERVAL 20
#define MAX_QUOTED 2 /* runs */
#define QUOTED_LINES 10
#define TAIL_BYTES (4 * MB) /* of a run's output that is read */

struct run {
    pid_t pid;
    int output;
    int64_t began, ended_at, size; /* `ended_at` is when it was told to end */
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

bool interrupt_has_come(void)
{
    return interrupted;
}

pid_t spawn_apart(struct names *words, int input, int output, int errors)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    pid_t pid = -1;
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, errors, STDERR_FILENO);
    int error = array_push(words)
                    ? posix_spawnp(&pid, words->at[0], &files, &attributes, words->at, environ)
                    : ENOMEM;
    if (error)
        fprintf(stderr, "rollcall: cannot run %s: %s\n", words->at[0], strerror(error));
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return error ? -1 : pid;
}

static void start(const struct allocation *allocation, const struct trial *trial, struct run *run)
{
    auto_names struct names words = {0}, nodes = {0};
    auto_buf struct buf hosts = {0};
    auto_close int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    *run = (struct run){.output = memfd_create("trial", MFD_CLOEXEC),
                        .began = clock_steady(),
                        .nodes = node_set_hostlist(&allocation->field, &trial->nodes)};
    hostlist_expand(&nodes, text_or(run->nodes, ""));
    array_each (word, &allocation->launcher)
        names_add(&words, *word);
    array_each (node, &nodes) {
        buf_separate(&hosts, ",");
        buf_puts(&hosts, *node);
    }
    names_add(&words, allocation->by_srun ? "--nodes" : "-n");
    names_printf(&words, "%zu", nodes.count);
    names_add(&words, allocation->by_srun ? "--nodelist" : "-host");
    names_add(&words, allocation->by_srun ? text_or(run->nodes, "") : buf_text(&hosts));
    array_each (word, &allocation->command)
        names_add(&words, *word);
    fcntl(run->output, F_SETFL, O_APPEND);
    run->pid = spawn_apart(&words, nothing, run->output, run->output);
}

/* The last of it, as text. What lies before that is dropped, so that a talkative run cannot fill
 * memory. */
static char *read_output(struct run *run)
{
    off_t from = (off_t)max64(run->size - TAIL_BYTES, 0);
    char *text = calloc((size_t)(run->size - from) + 1, 1);
    ssize_t length = text ? pread(run->output, text, (size_t)(run->size - from), from) : 0;
    for (ssize_t i = 0; i < length; i++)
        if (!text[i])
            text[i] = ' ';
    if (from)
        fallocate(run->output, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, from);
    return text;
}

static bool says_any(const char *output, const char *const *phrases)
{
    for (; output && *phrases; phrases++)
        if (strstr(output, *phrases))
            return true;
    return false;
}

static void look_for_hang(const struct allocation *allocation, struct run *run, int64_t now)
{
    static const char *const verdicts[] = {"[hang.deadlock]",      "[hang.stalled]",
                                           "[hang.blocked-io]",    "[hang.stopped]",
                                           "[launch.no-check-in]", NULL};
    struct stat file;
    int64_t timeout = allocation->timeout ? allocation->timeout
                      : allocation->longest_pass
                          ? max64(TIMEOUT_FACTOR * allocation->longest_pass, LEAST_TIMEOUT)
                          : FIRST_TIMEOUT;
    if (fstat(run->output, &file) == 0 && file.st_size != run->size) {
        run->size = file.st_size;
        auto_free char *output = read_output(run);
        run->hung |= says_any(output, verdicts);
    }
    run->hung |= now - run->began > timeout;
}

/* A program that fails for a reason of its own should be seen to, before a long search. */
static void quote_end(char *output)
{
    auto_names struct names lines = {0};
    for (char *line; output && (line = strsep(&output, "\n"));)
        if (*line)
            names_add(&lines, line);
    for (size_t i = lines.count > QUOTED_LINES ? lines.count - QUOTED_LINES : 0; i < lines.count;
         i++) {
        char line[200];
        text_set(line, lines.at[i]);
        fprintf(stderr, "  | %s\n", line);
    }
}

static void conclude(struct allocation *allocation, struct trial *trial, struct run *run,
                     int status)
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
    trial->outcome = status == 0 && !run->ended_at       ? OUTCOME_OK
                     : run->hung                         ? OUTCOME_HANG
                     : says_any(output, launcher_errors) ? OUTCOME_LAUNCHER
                                                         : OUTCOME_CRASH;
    if (trial->outcome == OUTCOME_OK)
        allocation->longest_pass = max64(allocation->longest_pass, took + 1);
    if (allocation->probe && trial->outcome == OUTCOME_OK)
        bandwidths_read(&allocation->paces, output);
    /* With the allocation gone every run fails, which says nothing of the nodes. */
    allocation->interrupted |= says_any(output, (const char *[]){"Unable to confirm allocation",
                                                                 "Job/step already completing",
                                                                 "DUE TO TIME LIMIT", NULL}) &&
                               status;
    if (!allocation->interrupted)
        fprintf(stderr, "run %zu: %s in %s on %.200s\n", ++allocation->runs, words[trial->outcome],
                text_duration(took).text, run->nodes);
    if (!allocation->interrupted && trial->outcome != OUTCOME_OK &&
        allocation->quoted++ < MAX_QUOTED)
        quote_end(output);
}

/* True while it goes on. */
static bool follow(struct allocation *allocation, struct trial *trial, struct run *run)
{
    int64_t now = clock_steady();
    int status = 0;
    pid_t ended = run->pid > 0 ? waitpid(run->pid, &status, WNOHANG) : -1;
    allocation->interrupted |= interrupt_has_come() || (ended < 0 && errno != EINTR);
    look_for_hang(allocation, run, now);
    if (ended > 0)
        conclude(allocation, trial, run, status);
    else if (!ended && !run->ended_at && (run->hung || allocation->interrupted) &&
             kill(run->pid, SIGTERM) == 0)
        run->ended_at = now;
    else if (!ended && run->ended_at && now > run->ended_at + GRACE)
        kill(-run->pid, SIGKILL);
    return !ended;
}

bool allocation_run(void *context, struct trial *trials, size_t count)
{
    struct allocation *allocation = context;
    auto_free struct run *runs = calloc(count + 1, sizeof *runs);
    if (!runs || (allocation->interrupted |= interrupt_has_come()))
        return false;
    for (size_t i = 0; i < count; i++)
        start(allocation, &trials[i], &runs[i]);
    for (size_t left = count; left; fd_wait(-1, 0, clock_steady() + LOOK_INTERVAL)) {
        for (size_t i = 0; i < count; i++) {
            if (!runs[i].pid || follow(allocation, &trials[i], &runs[i]))
                continue;
            close(runs[i].output);
            free(runs[i].nodes);
            runs[i] = (struct run){0};
            left--;
        }
    }
    return !allocation->interrupted;
}
