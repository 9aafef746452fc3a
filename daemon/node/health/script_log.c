#include "node/health/script_log.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/clock.h"
#include "lib/worker.h"
#include "node/context/context.h"
#include "node/health/slurmd_log.h"
#include "node/hub_client/uplink.h"

#define SEARCH_DEADLINE (8 * SECOND)
#define MAX_LOG_BYTES (256 * MB) /* from the end of each file */

static struct search {
    struct worker *worker; /* NULL when there is none */
    struct node_command command;
} search;

static int search_file(const char *path, int64_t since, struct script_failure *failure)
{
    FILE *log = fopen(path, "re");
    if (!log)
        return -errno;
    struct stat status;
    int error = fstat(fileno(log), &status) == 0 && S_ISREG(status.st_mode) ? 0 : -EINVAL;
    if (!error && fseeko(log, max64(status.st_size - MAX_LOG_BYTES, 0), SEEK_SET) == 0)
        slurmd_log_search(log, since, clock_wall(), failure);
    fclose(log);
    return error;
}

/* Without a SlurmdLogFile, slurmd logs to syslog or standard error, and systemd collects both.
 * A journal with no line of slurmd's since the time cannot be its log: jobs have ended there. */
static int search_journal(int64_t since, struct script_failure *failure)
{
    auto_free char *from = text_format("--since=@%lld", (long long)(since / SECOND));
    char *argv[] = {"journalctl", "--quiet", "--output=short-unix", from, "_COMM=slurmd", NULL};
    struct child child = {.deadline = clock_steady() + SEARCH_DEADLINE - SECOND,
                          .limit = MAX_LOG_BYTES};
    int error = child_run(&child, "/bin/journalctl", argv, environ);
    FILE *log = !error && !child.status && child.output.length
                    ? fmemopen(child.output.data, child.output.length, "r")
                    : NULL;
    if (log) {
        slurmd_log_search(log, since, clock_wall(), failure);
        fclose(log);
    }
    buf_free(&child.output);
    return log ? 0 : -ENODATA;
}

static void run_search(void *context)
{
    const struct script_log_query *query = context;
    struct script_failure failure = {0};
    int64_t since = clock_wall() - query->within;
    const char *pattern = text_or(query->log, NULL);
    const char *node = text_or(query->name, "");
    auto_free char *problem = NULL;
    if (pattern) {
        auto_free char *path = slurmd_log_path(pattern, node, text_or(query->host, node));
        auto_free char *rotated = text_format("%s.1", path);
        search_file(rotated, since, &failure);
        int error = search_file(path, since, &failure);
        if (error)
            problem = text_format("%s: %s", path, strerror(-error));
    }
    if ((!pattern || problem) && search_journal(since, &failure) == 0)
        text_replace(&problem, NULL);
    else if (!pattern)
        problem = xstrdup("there is no SlurmdLogFile, and the journal has nothing from slurmd");
    if (!problem && failure.undated)
        problem = xstrdup("slurmd's log has a failure, but with this LogTimeFormat no date");

    struct node_answer answer = {.failure = failure.found ? failure.summary : NULL,
                                 .error = failure.found ? NULL : problem};
    auto_free char *text = codec_print(&node_answer_schema, &answer);
    fputs(text, stdout);
}

/* A search that timed out gets no answer, so that the hub asks again. */
static void on_searched(void *context, const struct work_done *done)
{
    (void)context;
    CLEANUP(node_answer_free) struct node_answer answer = {0};
    if (codec_parse(&node_answer_schema, &answer, &done->output, NULL) == 0)
        uplink_answer(search.command.request, &answer);
    search.worker = NULL;
    node_command_free(&search.command);
}

void script_log_handle_command(const struct node_command *command)
{
    script_log_close(); /* the newer search replaces the older */
    codec_copy(&node_command_schema, &search.command, command);
    search.worker = worker_call(node_service(), run_search, SEARCH_DEADLINE, on_searched,
                                &search.command.script_log);
}

void script_log_close(void)
{
    worker_cancel(search.worker);
    search.worker = NULL;
    node_command_free(&search.command);
}
