/* The nodes, the allocation and the command lines of a hunt or a sweep. */
#include "allocation.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <wordexp.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/install.h"
#include "base/io.h"
#include "config/modules.h"
#include "launch/launch.h"

#define TOOL_DEADLINE MINUTE
#define GRANTED "rollcall-granted"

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
        cli_fail(call, STATUS_WRONG_CALL, "--%s has an open quote, or a shell's ; | & < >", name);
        return;
    }
    add_words(words, (const char *const *)split.we_wordv);
    wordfree(&split);
}

/* Its output, or NULL if it failed. The caller frees it. */
static char *run_tool(const char *const *words)
{
    auto_names struct names argv = {0};
    struct child child = {.deadline = clock_steady() + TOOL_DEADLINE, .limit = MAX_REPLY_BYTES};
    names_add(&argv, "env");
    add_words(&argv, words);
    bool ran = array_push(&argv) && child_run(&child, "/usr/bin/env", argv.at, environ) == 0 &&
               child.status == 0;
    char *output = ran ? strdup(buf_text(&child.output)) : NULL;
    if (!ran)
        fputs(buf_text(&child.output), stderr);
    buf_free(&child.output);
    return output;
}

/* An allocation with a node that takes no jobs would wait for ever. */
static void drop_unavailable(struct names *nodes)
{
    auto_names struct names away = {0}, dropped = {0};
    auto_free char *listed = run_tool((const char *[]){
        "sinfo", "--noheader", "--all", "--states=drain,down,fail", "--format=%N", NULL});
    for (char *rest = listed, *line; (line = strsep(&rest, "\n"));)
        hostlist_expand(&away, line);
    for (size_t i = nodes->count; i-- > 0;) {
        if (!names_has(&away, nodes->at[i]))
            continue;
        names_add(&dropped, nodes->at[i]);
        free(nodes->at[i]);
        nodes->at[i] = nodes->at[--nodes->count];
    }
    auto_free char *list = hostlist_fold(&dropped);
    if (dropped.count)
        fprintf(stderr, "rollcall: leaving out %s, which Slurm has drained or marked down\n", list);
}

/* salloc runs a shell that prints its variables and then waits for the leash to close. So the
 * allocation ends with this process, however that ends. */
static void allocate(struct allocation *allocation, struct names *nodes, int64_t size)
{
    auto_names struct names words = {0};
    auto_buf struct buf variables = {0};
    auto_free char *list = hostlist_fold(nodes);
    int leash[2], answer[2];
    char chunk[4096];
    add_words(&words,
              (const char *[]){"salloc", "--job-name=rollcall", "--exclusive", "--no-bell", NULL});
    names_printf(&words, "--nodes=%lld", nodes->count ? (long long)nodes->count : (long long)size);
    if (nodes->count)
        names_printf(&words, "--nodelist=%s", list);
    add_options(allocation->call, "salloc", &words);
    add_words(&words, (const char *[]){"sh", "-c",
                                       "env -0; printf " GRANTED "; read -r end; exit 0", NULL});
    if (allocation->call->status || pipe2(leash, O_CLOEXEC) < 0 || pipe2(answer, O_CLOEXEC) < 0)
        return;
    allocation->salloc = spawn_apart(&words, leash[0], answer[1], STDERR_FILENO);
    allocation->leash = leash[1];
    close(leash[0]);
    close(answer[1]);
    bool granted = false;
    for (ssize_t length = 1; length && !granted && !interrupt_has_come();) {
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
        auto_free char *name = text_after(at, "SLURM_") ? strndup(at, strcspn(at, "=")) : NULL;
        if (name && at[strlen(name)])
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
        cli_fail(allocation->call, STATUS_WRONG_CALL,
                 "\"%s\" is not a list of nodes, such as n[1-32]", named);
        return;
    }
    auto_free char *each_once = hostlist_fold(&written);
    hostlist_expand(nodes, text_or(each_once, ""));
    array_each (node, nodes)
        if (inside && !names_has(&held, *node))
            cli_fail(allocation->call, STATUS_WRONG_CALL,
                     "%s is not in the present allocation, which has %s", *node,
                     getenv("SLURM_JOB_NODELIST"));
    if (!inside && named)
        drop_unavailable(nodes);
    if (!inside && !nodes->count && (named || !size))
        cli_fail(allocation->call, STATUS_WRONG_CALL,
                 named ? "none of those nodes takes jobs"
                       : "name the nodes with -w, or run this inside an allocation");
    if (!allocation->call->status && (int64_t)(nodes->count ? nodes->count
                                               : held.count ? held.count
                                                            : (size_t)size) < size)
        cli_fail(allocation->call, STATUS_WRONG_CALL, "that needs %lld nodes, and there are fewer",
                 (long long)size);
    if (!inside && !allocation->call->status)
        allocate(allocation, nodes, size);
    if (!nodes->count)
        hostlist_expand(nodes, text_or(getenv("SLURM_JOB_NODELIST"), ""));
}

/* Into the working directory, which the nodes can see. */
static void build_probe(struct allocation *allocation)
{
    auto_free char *source = install_path("/proc/self/exe", BIN_DIR, LIBEXEC_DIR, "probe.c"),
                   *here = get_current_dir_name();
    const char *compiler = text_or(getenv("MPICC"), "mpicc");
    allocation->probe = text_format("%s/.rollcall-probe-%d", here, getpid());
    auto_free char *built =
        source && allocation->probe
            ? run_tool((const char *[]){compiler, "-O2", "-o", allocation->probe, source, NULL})
            : NULL;
    if (built)
        names_add(&allocation->command, allocation->probe);
    else
        cli_fail(
            allocation->call, STATUS_WRONG_CALL,
            "%s cannot build the probe here; load an MPI, set $MPICC, or name a program after --",
            compiler);
}

/* Where Slurm has no default, an MPI program needs to be told how it is started. */
static void choose_launcher(struct allocation *allocation)
{
    struct invocation *call = allocation->call;
    const char *mpiexec = option_value(call, "launcher"),
               *options = text_or(option_value(call, "srun"), "");
    auto_buf struct buf fields = {0};
    allocation->by_srun = !mpiexec || text_equal(mpiexec, "srun");
    if (!allocation->by_srun) {
        add_options(call, "launcher", &allocation->launcher);
        return;
    }
    add_words(&allocation->launcher, (const char *[]){"srun", "--kill-on-bad-exit=1", "--overlap",
                                                      "--ntasks-per-node=1", NULL});
    if (array_push(&allocation->command)) {
        allocation->command.count--;
        launch_check(&(struct launch_request){.argv = allocation->command.at, .env = environ},
                     clock_steady() + LAUNCH_DEADLINE, &fields);
    }
    const char *mpi =
        message_text(&(struct message){MESSAGE_LAUNCH, fields.data, fields.length}, "mpi");
    auto_free char *config = mpi && !strstr(options, "--mpi") && !getenv("SLURM_MPI_TYPE")
                                 ? run_tool((const char *[]){"scontrol", "show", "config", NULL})
                                 : NULL;
    const char *standard = config ? strstr(config, "\nMpiDefault ") : NULL;
    standard = standard ? standard + strcspn(standard, "=") : NULL;
    if (text_after(standard, "= none") || text_after(standard, "= (null)"))
        names_add(&allocation->launcher, text_equal(mpi, "Open MPI") ? "--mpi=pmix" : "--mpi=pmi2");
    add_options(call, "srun", &allocation->launcher);
    /* Slurm's tree fence can let a rank leave MPI_Init before its peers are ready for messages. The
     * crash that follows would count against the nodes. */
    if (allocation->probe)
        setenv("SLURM_PMIX_FENCE", "ring", 0);
}

static void fill_field(struct allocation *allocation, const struct names *nodes)
{
    struct config config;
    struct module_finder finder;
    if (!load_config(allocation->call, &config, false))
        return;
    module_finder_open(&finder, &config);
    array_each (node, nodes)
        node_set_add(&allocation->field, *node, module_find(&finder, *node).text);
    node_set_finish(&allocation->field);
    module_finder_close(&finder);
    config_free(&config);
}

bool allocation_open(struct allocation *allocation, struct invocation *call, int64_t size)
{
    auto_names struct names nodes = {0};
    const char *timeout = option_value(call, "timeout");
    *allocation = (struct allocation){.call = call, .leash = -1};
    if (timeout && text_parse_number(timeout, &allocation->timeout) == 0)
        allocation->timeout = min64(allocation->timeout, 365 * DAY / SECOND) * SECOND;
    else if (timeout)
        text_parse_duration(timeout, &allocation->timeout);
    if (timeout && allocation->timeout <= 0)
        cli_fail(call, STATUS_WRONG_CALL, "--timeout takes a time, such as 90s or 10m");
    interrupt_catch();
    for (int i = 0; i < call->argument_count; i++)
        names_add(&allocation->command, call->arguments[i]);
    if (!call->status && !call->argument_count)
        build_probe(allocation);
    if (!call->status)
        choose_launcher(allocation);
    if (!call->status)
        choose_nodes(allocation, size, &nodes);
    if (!call->status)
        fill_field(allocation, &nodes);
    setenv("ROLLCALL_HANG", "cancel", 0);
    return !call->status;
}

void allocation_close(struct allocation *allocation)
{
    close_pointer(&allocation->leash);
    if (allocation->salloc > 0)
        TEMP_FAILURE_RETRY(waitpid(allocation->salloc, NULL, 0));
    if (allocation->probe)
        unlink(allocation->probe);
    free(allocation->probe);
    free(allocation->field.at);
    free(allocation->paces.at);
    names_free(&allocation->launcher);
    names_free(&allocation->command);
}
