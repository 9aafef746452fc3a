/* The nodes, the allocation and the command lines of a hunt or a sweep. */
#include "cli/hunt/allocation.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <wordexp.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/install.h"
#include "base/io.h"
#include "cli/lib/hub.h"
#include "config/modules.h"
#include "launch/launch.h"

#define TOOL_DEADLINE MINUTE
#define GRANTED "rollcall-granted"

struct allocation {
    struct invocation *call;
    struct runner *runner;
    pid_t salloc;
    int keepalive; /* salloc holds the allocation while this pipe is open */
    char *probe;   /* the path of the probe, if it was built */
};

static void add_words(struct names *words, const char *const *more)
{
    for (; *more; more++)
        names_add(words, *more);
}

static void add_options(struct invocation *call, const char *name, struct names *words)
{
    wordexp_t split;
    if (!text_or(option_value(call, name), NULL))
        return;
    if (wordexp(option_value(call, name), &split, WRDE_NOCMD) != 0) {
        cli_fail(call, STATUS_USAGE, "--%s has an open quote, or a shell's ; | & < >", name);
        return;
    }
    add_words(words, (const char *const *)split.we_wordv);
    wordfree(&split);
}

/* Runs a program from PATH. Returns its output, which the caller frees, or NULL if it failed. */
static char *run_tool(const char *const *words)
{
    auto_names struct names argv = {0};
    struct child child = {.deadline = clock_steady() + TOOL_DEADLINE, .limit = MAX_REPLY_BYTES};
    names_add(&argv, "env");
    add_words(&argv, words);
    array_push(&argv); /* the final NULL */
    bool ran = child_run(&child, "/usr/bin/env", argv.at, environ) == 0 && child.status == 0;
    char *output = ran ? xstrdup(buf_text(&child.output)) : NULL;
    if (!ran)
        fputs(buf_text(&child.output), stderr);
    buf_free(&child.output);
    return output;
}

/* An allocation with a node that takes no jobs would wait for ever. */
static void drop_unavailable(struct names *nodes)
{
    auto_names struct names unavailable = {0}, dropped = {0};
    auto_free char *listed = run_tool((const char *[]){
        "sinfo", "--noheader", "--all", "--states=drain,down,fail", "--format=%N", NULL});
    for (char *rest = listed, *line; (line = strsep(&rest, "\n"));)
        hostlist_expand(&unavailable, line);
    for (size_t i = nodes->count; i-- > 0;) {
        if (!names_has(&unavailable, nodes->at[i]))
            continue;
        names_add(&dropped, nodes->at[i]);
        free(nodes->at[i]);
        nodes->at[i] = nodes->at[--nodes->count];
    }
    auto_free char *list = hostlist_fold(&dropped);
    if (dropped.count)
        fprintf(stderr, "rollcall: leaving out %s, which Slurm has drained or marked down\n", list);
}

/* salloc runs a shell that prints its variables and then waits for the keepalive pipe to close, so
 * the allocation ends whenever this process does. */
static void allocate(struct allocation *allocation, struct names *nodes, int64_t size)
{
    auto_names struct names words = {0};
    auto_buf struct buf variables = {0};
    auto_free char *list = hostlist_fold(nodes);
    int keepalive[2], answer[2];
    char chunk[4096];
    add_words(&words,
              (const char *[]){"salloc", "--job-name=rollcall", "--exclusive", "--no-bell", NULL});
    names_printf(&words, "--nodes=%lld", nodes->count ? (long long)nodes->count : (long long)size);
    if (nodes->count)
        names_printf(&words, "--nodelist=%s", list);
    add_options(allocation->call, "salloc", &words);
    add_words(&words, (const char *[]){"sh", "-c",
                                       "env -0; printf " GRANTED "; read -r end; exit 0", NULL});
    if (allocation->call->status || pipe2(keepalive, O_CLOEXEC) < 0 || pipe2(answer, O_CLOEXEC) < 0)
        return;
    allocation->salloc = spawn_detached(&words, keepalive[0], answer[1], STDERR_FILENO);
    allocation->keepalive = keepalive[1];
    close(keepalive[0]);
    close(answer[1]);
    bool granted = false;
    for (ssize_t length = 1; length && !granted && !interrupt_pending();) {
        length = fd_wait(answer[0], POLLIN, clock_steady() + SECOND / 10) == 0
                     ? read(answer[0], chunk, sizeof chunk)
                     : -1;
        buf_add(&variables, chunk, (size_t)max64(length, 0));
        granted = variables.length > strlen(GRANTED) &&
                  text_equal(variables.data + variables.length - strlen(GRANTED), GRANTED);
    }
    close(answer[0]);
    for (char *at = variables.data; granted && at < variables.data + variables.length;
         at += strlen(at) + 1) {
        auto_free char *name = xalloc(strndup(at, strcspn(at, "=")));
        if (text_after(name, "SLURM_") && at[strlen(name)])
            setenv(name, at + strlen(name) + 1, 1);
    }
    if (!granted && allocation->salloc > 0)
        kill(allocation->salloc, SIGTERM);
    if (!granted)
        cli_fail(allocation->call, STATUS_UNKNOWN, "salloc gave no allocation");
}

static void choose_nodes(struct allocation *allocation, int64_t size, struct names *nodes)
{
    auto_names struct names held = {0}, written = {0};
    const char *named = option_value(allocation->call, "nodelist");
    bool inside = getenv("SLURM_JOB_ID") &&
                  hostlist_expand(&held, text_or(getenv("SLURM_JOB_NODELIST"), "")) == 0 &&
                  held.count;
    if (named && (hostlist_expand(&written, named) < 0 || !written.count)) {
        cli_fail(allocation->call, STATUS_USAGE, "\"%s\" is not a list of nodes, such as n[1-32]",
                 named);
        return;
    }
    auto_free char *each_once = hostlist_fold(&written);
    hostlist_expand(nodes, each_once);
    array_each (node, nodes)
        if (inside && !names_has(&held, *node))
            cli_fail(allocation->call, STATUS_USAGE,
                     "%s is not in the present allocation, which has %s", *node,
                     getenv("SLURM_JOB_NODELIST"));
    if (!inside && named)
        drop_unavailable(nodes);
    if (!inside && !nodes->count && (named || !size))
        cli_fail(allocation->call, STATUS_USAGE,
                 named ? "none of those nodes takes jobs"
                       : "name the nodes with -w, or run this inside an allocation");
    if (!allocation->call->status && (int64_t)(nodes->count ? nodes->count
                                               : held.count ? held.count
                                                            : (size_t)size) < size)
        cli_fail(allocation->call, STATUS_USAGE, "that needs %lld nodes, and there are fewer",
                 (long long)size);
    if (!inside && !allocation->call->status)
        allocate(allocation, nodes, size);
    if (!nodes->count)
        hostlist_expand(nodes, text_or(getenv("SLURM_JOB_NODELIST"), ""));
}

/* Builds the probe in the working directory, which the nodes can see. */
static void build_probe(struct allocation *allocation)
{
    auto_free char *source = install_path("/proc/self/exe", BIN_DIR, LIBEXEC_DIR, "probe.c"),
                   *here = get_current_dir_name();
    const char *compiler = text_or(getenv("MPICC"), "mpicc");
    allocation->probe = text_format("%s/.rollcall-probe-%d", here, getpid());
    auto_free char *built =
        source ? run_tool((const char *[]){compiler, "-O2", "-o", allocation->probe, source, NULL})
               : NULL;
    allocation->runner->is_probe = built;
    if (built)
        names_add(&allocation->runner->command, allocation->probe);
    else
        cli_fail(
            allocation->call, STATUS_USAGE,
            "%s cannot build the probe here; load an MPI, set $MPICC, or name a program after --",
            compiler);
}

/* If Slurm has no MpiDefault, an MPI program needs --mpi. */
static void choose_launcher(struct invocation *call, struct runner *runner)
{
    const char *mpiexec = option_value(call, "launcher"),
               *options = text_or(option_value(call, "srun"), "");
    auto_buf struct buf fields = {0};
    runner->by_srun = !mpiexec || text_equal(mpiexec, "srun");
    if (!runner->by_srun) {
        add_options(call, "launcher", &runner->launcher);
        return;
    }
    add_words(&runner->launcher, (const char *[]){"srun", "--kill-on-bad-exit=1", "--overlap",
                                                  "--ntasks-per-node=1", NULL});
    array_push(&runner->command); /* a final NULL, which is not counted */
    runner->command.count--;
    launch_check(&(struct launch_request){.argv = runner->command.at, .env = environ},
                 clock_steady() + LAUNCH_DEADLINE, &fields);
    const char *mpi =
        message_text(&(struct message){MESSAGE_LAUNCH, fields.data, fields.length}, "mpi");
    auto_free char *config = mpi && !strstr(options, "--mpi") && !getenv("SLURM_MPI_TYPE")
                                 ? run_tool((const char *[]){"scontrol", "show", "config", NULL})
                                 : NULL;
    const char *mpi_default = config ? strstr(config, "\nMpiDefault ") : NULL;
    mpi_default = mpi_default ? mpi_default + strcspn(mpi_default, "=") : NULL;
    if (text_after(mpi_default, "= none") || text_after(mpi_default, "= (null)"))
        names_add(&runner->launcher, text_equal(mpi, "Open MPI") ? "--mpi=pmix" : "--mpi=pmi2");
    add_options(call, "srun", &runner->launcher);
    /* Slurm's tree fence can let a rank leave MPI_Init before its peers are ready for messages. The
     * crash that follows would count against the nodes. */
    if (runner->is_probe)
        setenv("SLURM_PMIX_FENCE", "ring", 0);
}

static void fill_node_set(struct invocation *call, struct runner *runner, const struct names *nodes)
{
    struct config config;
    struct module_finder finder;
    if (!load_config(call, &config, false))
        return;
    module_finder_open(&finder, &config);
    array_each (node, nodes)
        node_set_add(&runner->node_set, *node, module_find(&finder, *node).text);
    node_set_finish(&runner->node_set);
    module_finder_close(&finder);
    config_free(&config);
}

struct allocation *allocation_open(struct invocation *call, int64_t size, struct runner *runner)
{
    auto_names struct names nodes = {0};
    const char *timeout = option_value(call, "timeout");
    struct allocation *allocation = xcalloc(1, sizeof *allocation);
    *allocation = (struct allocation){.call = call, .runner = runner, .keepalive = -1};
    if (timeout && text_parse_number(timeout, &runner->timeout) == 0)
        runner->timeout = min64(runner->timeout, 365 * DAY / SECOND) * SECOND;
    else if (timeout)
        text_parse_duration(timeout, &runner->timeout);
    if (timeout && runner->timeout <= 0)
        cli_fail(call, STATUS_USAGE, "--timeout takes a time, such as 90s or 10m");
    interrupt_catch();
    for (int i = 0; i < call->argument_count; i++)
        names_add(&runner->command, call->arguments[i]);
    if (!call->status && !call->argument_count)
        build_probe(allocation);
    if (!call->status)
        choose_launcher(call, runner);
    if (!call->status)
        choose_nodes(allocation, size, &nodes);
    if (!call->status)
        fill_node_set(call, runner, &nodes);
    setenv("ROLLCALL_HANG", "cancel", 0);
    return allocation;
}

void allocation_close(struct allocation *allocation)
{
    close_pointer(&allocation->keepalive);
    if (allocation->salloc > 0)
        TEMP_FAILURE_RETRY(waitpid(allocation->salloc, NULL, 0));
    if (allocation->probe)
        unlink(allocation->probe);
    free(allocation->probe);
    free(allocation);
}
