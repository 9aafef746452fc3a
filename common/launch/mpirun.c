/* MPI's own launchers. In a job, mpirun has srun start a proxy on each node, and the proxy learns
 * of the program only later, so the submit side forwards mpirun's command line.
 *
 * A program need only exist where its ranks run, so this also works out where that is.
 */
#include "base/io.h"
#include "launch/forwarded.h"
#include "launch/probe.h"

#define MAX_PARTS 16

/* Options, without their dashes, by how many values follow. Any other ends the check. */
static const char no_value[] =
    "allow-run-as-root oversubscribe nooversubscribe use-hwthread-cpus report-bindings display-map "
    "display-allocation tag-output timestamp-output merge-stderr-to-stdout q quiet v verbose l "
    "prepend-rank print-all-exitcodes print-rank-map genvall envall bind-to-core bind-to-socket "
    "bind-to-none bycore byslot disable-auto-cleanup enable-recovery bynode pernode nolocal";
static const char one_value[] =
    "n np c N npernode ppn perhost npersocket H host hosts hostfile machinefile f rankfile rf "
    "map-by rank-by bind-to binding membind cpu-set cpu-list cpus-per-proc cpus-per-rank x wdir wd "
    "output-filename output display timeout stdin launcher bootstrap rmk iface outfile errfile "
    "outfile-pattern errfile-pattern prepend-pattern tune am";
static const char two_values[] = "mca gmca omca prtemca pmixmca genv env";

/* Options that choose nodes in ways that are not worked out here. */
static const char placing[] =
    "npersocket H host hosts hostfile machinefile f rankfile rf nolocal tune am";

/* One of the commands that ":" separates. */
struct app {
    struct names command;
    struct names variables;
    const char *folder;
    int64_t first, count; /* its ranks; count is 0 if not given */
};

struct mpirun {
    struct app apps[MAX_PARTS];
    size_t step_report_count;
    struct names variables;
    int64_t total, per_node; /* 0 if not given */
    bool mapped, placed, round_robin, oversubscribed;
};

bool mpirun_is_launcher(const char *name)
{
    return text_in_list("mpirun mpiexec orterun prterun prte oshrun", name) ||
           text_after(name, "mpirun.") || text_after(name, "mpiexec.");
}

bool launch_proxy_spares_own_node(const char *command)
{
    return text_in_list("orted prted", text_basename(command));
}

bool mpirun_is_proxy(const char *name)
{
    return launch_proxy_spares_own_node(name) ||
           text_in_list("hydra_pmi_proxy hydra_bstrap_proxy", name);
}

static int64_t number_or(const char *text, int64_t otherwise)
{
    text_parse_number(text, &otherwise);
    return min64(otherwise, INT32_MAX);
}

static void read_mapping(struct mpirun *run, const char *policy)
{
    run->oversubscribed |= policy && strcasestr(policy, ":oversubscribe");
    if (text_after(policy, "node"))
        run->round_robin = true;
    else if (text_after(policy, "ppr:") && strstr(policy, ":node"))
        run->per_node = min64(max64(strtoll(policy + 4, NULL, 10), 1), INT32_MAX);
    else
        run->placed |= text_after(policy, "ppr:") || text_after(policy, "seq") ||
                       text_after(policy, "rankfile") || strcasestr(policy, "span") ||
                       strcasestr(policy, "pe=");
}

static void apply(struct mpirun *run, struct app *app, const char *name, const char *value,
                  const char *second)
{
    run->mapped |= text_in_list("map-by bynode byslot bycore N npernode pernode", name);
    run->oversubscribed |= text_equal(name, "oversubscribe");
    if (text_in_list("n np c", name)) {
        app->first = run->total;
        app->count = number_or(value, 0);
        run->total += app->count;
    } else if (text_in_list("N npernode ppn perhost pernode", name)) {
        run->per_node = number_or(value, 1);
    } else if (text_in_list("wdir wd", name)) {
        app->folder = text_copy(value);
    } else if (text_in_list("x genv env", name)) {
        auto_free char *joined = second ? text_format("%s=%s", value, second) : NULL;
        names_add(*name == 'e' ? &app->variables : &run->variables, text_or(joined, value));
    } else if (text_in_list("map-by bynode", name)) {
        read_mapping(run, text_or(value, "node"));
    } else {
        run->placed |= text_in_list(placing, name) || (second && text_after(value, "rmaps"));
    }
}

/* How many words the option takes up, or 0 if it is not understood. */
static int read_option(struct mpirun *run, struct app *app, char *const *at)
{
    auto_free char *copy = text_copy(*at + strspn(*at, "-"));
    char *value = copy, *name = strsep(&value, "=");
    if (!text_or(name, NULL))
        return 0;
    int count = text_in_list(one_value, name) ? 1 : text_in_list(two_values, name) ? 2 : 0;
    if (count == 2 && at[1] && strstr(name, "env") && strchr(at[1], '='))
        count = 1; /* Hydra also takes "-genv NAME=VALUE" */
    if (value ? count != 1 : count ? !at[1] || !at[count] : !text_in_list(no_value, name))
        return 0;
    if (count == 2 && !value && strstr(at[1], "env_list"))
        return 0; /* sets variables in yet another way */
    apply(run, app, name, value ? value : count ? at[1] : "", count == 2 ? at[2] : NULL);
    return value ? 1 : 1 + count;
}

static bool read_arguments(struct mpirun *run, char *const *argv)
{
    for (char *const *at = argv + 1; run->step_report_count < MAX_PARTS; at++) {
        struct app *app = &run->apps[run->step_report_count++];
        for (int taken; *at && **at == '-' && !text_equal(*at, "--"); at += taken)
            if (!(taken = read_option(run, app, at)))
                return false;
        for (at += text_equal(*at, "--"); *at && !text_equal(*at, ":"); at++)
            names_add(&app->command, *at);
        if (!app->command.count || !*at)
            return app->command.count > 0;
    }
    return false;
}

/* The allocation as mpirun sees it, around this node. */
struct slots {
    int64_t nodes, index; /* index is -1 if this node is not found */
    int64_t before, here, all;
};

/* Slurm writes the counts as "2(x3),1". */
static struct slots count_slots(const struct probe *probe)
{
    struct slots slots = {.index = -1};
    auto_names struct names nodes = {0};
    hostlist_expand(&nodes, text_or(env_get(probe->env, "SLURM_JOB_NODELIST"), ""));
    slots.nodes = (int64_t)nodes.count;
    array_each (node, &nodes)
        if (text_equal(*node, probe->request->step.node))
            slots.index = node - nodes.at;
    const char *at = env_get(probe->env, probe->proxy ? FORWARDED_SLOTS : "SLURM_TASKS_PER_NODE");
    for (int64_t first = 0; at && first < slots.nodes; at = text_after(strchr(at, ','), ",")) {
        int64_t each = min64(max64(strtoll(at, (char **)&at, 10), 0), MAX_LOCAL_TASKS);
        int64_t times =
            text_after(at, "(x") ? min64(max64(strtoll(at + 2, NULL, 10), 1), MAX_HOSTS) : 1;
        slots.before += each * min64(max64(slots.index - first, 0), times);
        slots.here = slots.index >= first && slots.index < first + times ? each : slots.here;
        slots.all += each * times;
        first += times;
    }
    return slots;
}

/* -1 if unknown. */
static int64_t count_local_ranks(const struct mpirun *run, const struct slots *slots)
{
    int64_t here = run->per_node ? run->per_node : slots->here;
    int64_t before = run->per_node ? run->per_node * slots->index : slots->before;
    if (slots->index < 0 || !here)
        return -1;
    if (run->placed)
        return run->total >= slots->all && slots->all ? 1 : -1;
    if (!run->total)
        return here;
    if (run->round_robin)
        return run->total / slots->nodes + (slots->index < run->total % slots->nodes);
    return min64(max64(run->total - before, 0), here);
}

/* Of several commands: 1 if this one has ranks here, 0 if not, -1 if that is unknown. */
static int runs_here(const struct mpirun *run, const struct app *app, const struct slots *slots)
{
    if (run->placed || run->round_robin || run->per_node || !app->count || !slots->here ||
        run->total > slots->all)
        return -1;
    return app->first < slots->before + slots->here && app->first + app->count > slots->before;
}

/* Where a program may never be started, what it lacks is no fault. */
static void drop_failures(struct probe *probe, size_t first)
{
    for (size_t i = probe->findings.count; i-- > first;) {
        if (!finding_evidence(&probe->findings.at[i], "certainty")) {
            findings_remove(&probe->findings, i);
            probe->unsure = true;
        }
    }
}

static void check_parts(struct probe *probe, struct mpirun *run, const struct slots *slots)
{
    int64_t by_default = run->per_node ? run->per_node * max64(slots->nodes, 1) : slots->all;
    probe->rank_count = run->total ? run->total : by_default;
    array_each (variable, &run->variables)
        probe_assign(probe, *variable);
    char *const *env = probe->env;
    for (struct app *app = run->apps; app < run->apps + run->step_report_count; app++) {
        int here = probe->proxy && run->step_report_count > 1 ? runs_here(run, app, slots) : 1;
        size_t first = probe->findings.count;
        if (!here)
            continue;
        if (app > run->apps)
            probe_reset(probe, env);
        array_each (variable, &app->variables)
            probe_assign(probe, *variable);
        const char *folder = app->folder ? app->folder : run->apps[0].folder;
        if (!folder || probe_enter(probe, folder))
            command_check(probe, names_vector(&app->command), LOOKUP_MPIRUN);
        else
            probe->unsure = true;
        if (here < 0)
            drop_failures(probe, first);
    }
}

static void name_mpi(struct probe *probe)
{
    probe->indirect = true;
    if (!probe->mpi)
        probe->mpi = probe->starter == STARTER_OPEN_MPI ? "Open MPI"
                     : probe->starter == STARTER_HYDRA  ? "MPICH"
                                                        : "MPI";
}

/* An MPI outside the system's folders may add its own libraries to its ranks' path. */
static void add_own_libraries(struct probe *probe, const char *launcher)
{
    static const char name[] = "LD_LIBRARY_PATH";
    const char *old = text_or(env_get(probe->env, name), "");
    auto_free char *path = text_format("%s%s%.*s../lib", old, *old ? ":" : "",
                                       (int)(text_basename(launcher) - launcher), launcher);
    if (path && !text_after(launcher, "/usr/bin/"))
        probe_set_variable(probe, name, strlen(name), path);
}

void mpirun_follow(struct probe *probe, const char *path, char *const *argv)
{
    struct mpirun run = {0};
    auto_free char *real = file_real_path(path);
    const char *name = text_basename(text_or(real, path));
    probe->starter = text_in_list("orterun prterun prte", name) ? STARTER_OPEN_MPI
                     : text_equal(name, "mpiexec.hydra")        ? STARTER_HYDRA
                                                                : STARTER_UNKNOWN;
    add_own_libraries(probe, text_or(real, path));
    struct slots slots = count_slots(probe);
    if (read_arguments(&run, argv))
        check_parts(probe, &run, &slots);
    else
        probe->unsure = true;
    name_mpi(probe);
}

void mpirun_follow_proxy(struct probe *probe, const char *name)
{
    struct mpirun run = {0};
    auto_names struct names words = {0};
    char *const *argv = forwarded_list(probe->env, FORWARDED_MPIRUN, &words);
    probe->proxy = true;
    probe->starter = launch_proxy_spares_own_node(name) ? STARTER_OPEN_MPI : STARTER_HYDRA;
    bool understood = words.count && argv && read_arguments(&run, argv);
    const char *policy = text_or(env_get(probe->env, "OMPI_MCA_rmaps_base_mapping_policy"),
                                 env_get(probe->env, "PRTE_MCA_rmaps_default_mapping_policy"));
    if (policy && !run.mapped && probe->starter == STARTER_OPEN_MPI)
        read_mapping(&run, policy);
    struct slots slots = count_slots(probe);
    int64_t local_ranks = understood ? count_local_ranks(&run, &slots) : -1;
    /* With oversubscription allowed, Open MPI 5.0 can put every rank on the first node. */
    if (text_equal(name, "prted") && run.oversubscribed && !run.per_node && !run.round_robin)
        local_ranks = -1;
    if (probe->starter == STARTER_HYDRA) /* it starts a proxy only where it has ranks */
        local_ranks = max64(local_ranks, 1);
    if (local_ranks >= 0)
        fields_put_number(&probe->fields, "local_ranks", local_ranks);

    size_t first = probe->findings.count;
    if (understood && local_ranks != 0)
        check_parts(probe, &run, &slots);
    if (local_ranks < 0)
        drop_failures(probe, first);
    probe->unsure |= !understood || !local_ranks;
    name_mpi(probe);
}
