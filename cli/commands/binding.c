/* rollcall binding: a job's placement from the hub, or a local check of pids or CPU lists. */
#include "binding/layout.h"
#include "binding/survey.h"
#include "cli/commands/commands.h"

#define WINDOW (SECOND / 2)

static void add_cpus(struct invocation *call, const struct machine *machine, const char *list,
                     struct placement *placement)
{
    struct placed_rank *rank = array_push(placement);
    if (ranges_parse(&rank->cpus, list) < 0 || !rank->cpus.count) {
        cli_fail(call, STATUS_USAGE, "\"%s\" is not a list of CPUs, such as 0-3,8", list);
        return;
    }
    rank->rank = (uint32_t)placement->count - 1;
    array_each (range, &rank->cpus)
        for (uint64_t cpu = range->first; !call->status && cpu <= range->last; cpu++)
            if (cpu >= machine->cpu_limit || machine->core_of[cpu] < 0)
                cli_fail(call, STATUS_USAGE, "%s has no CPU %llu, which rank %u lists; it has %s",
                         text_or(option_value(call, "topology"), "this machine"),
                         (unsigned long long)cpu, rank->rank,
                         ranges_label(&placement->allocated).text);
}

static bool is_listed(const struct placement *placement, int64_t pid)
{
    array_each (rank, placement)
        if (rank->pid == pid)
            return true;
    return false;
}

static void add_pids(struct invocation *call, const char *list, struct placement *placement)
{
    auto_free char *copy = xstrdup(list);
    for (char *rest = copy, *word; !call->status && (word = strsep(&rest, ", \n"));) {
        int64_t pid;
        if (!*word || (text_parse_number(word, &pid) == 0 && is_listed(placement, pid)))
            continue;
        struct placed_rank *rank = array_push(placement);
        if (text_parse_number(word, &pid) < 0 || !pid || pid > INT32_MAX)
            cli_fail(call, STATUS_USAGE, "\"%s\" is not a process id", word);
        else if (ranges_of_affinity(&rank->cpus, (int)pid) < 0)
            cli_fail(call, STATUS_USAGE, "there is no process %s", word);
        else
            *rank = (struct placed_rank){
                .rank = (uint32_t)placement->count - 1, .cpus = rank->cpus, .pid = (int)pid};
    }
}

/* Drops listed processes that only wait for their listed children, as a pool's parent does. */
static void survey_pids(const struct machine *machine, struct placement *placement)
{
    struct process_tree tree = {0};
    auto_ranges struct ranges parents = {0};
    size_t kept = 0;
    process_tree_read(&tree);
    array_each (rank, placement)
        process_tree_each_child (i, &tree, rank->pid)
            if (is_listed(placement, tree.at[i].pid))
                ranges_add(&parents, rank->rank, rank->rank);
    survey_ranks(machine, &tree, WINDOW, false, placement);
    free(tree.at);
    array_each (rank, placement) {
        if (rank->busy.count || rank->incomplete || !ranges_has(&parents, rank->rank))
            placement->at[kept++] = *rank;
        else
            placed_rank_free(rank);
    }
    placement->count = kept;
}

static void read_ranks(struct invocation *call, const struct machine *machine,
                       struct placement *placement)
{
    const char *cpus = option_value(call, "cpus"),
               *first = cpus ? cpus : option_value(call, "pids");
    machine_all_cpus(machine, &placement->allocated);
    for (int i = *first ? -1 : 0; !call->status && i < call->argument_count; i++) {
        if (cpus)
            add_cpus(call, machine, i < 0 ? first : call->arguments[i], placement);
        else
            add_pids(call, i < 0 ? first : call->arguments[i], placement);
    }
    if (!call->status && (!placement->count || placement->count > MAX_LOCAL_TASKS))
        cli_fail(call, STATUS_USAGE, "give %s for each rank, for at most %d",
                 cpus ? "a list of CPUs" : "a process id", MAX_LOCAL_TASKS);
    if (call->status || cpus)
        return;
    survey_pids(machine, placement);
    array_each (rank, placement)
        if (!rank->pid)
            cli_fail(call, STATUS_UNKNOWN, "the process of rank %u has ended, or cannot be seen",
                     rank->rank);
}

static void check_locally(struct invocation *call)
{
    const char *topology = option_value(call, "topology");
    CLEANUP(machine_free) struct machine machine = {0};
    CLEANUP(placement_free) struct placement placement = {0};
    auto_findings struct findings found = {0};
    setenv("HWLOC_HIDE_ERRORS", "2", 1);
    if (topology && access(topology, R_OK) < 0)
        cli_fail(call, STATUS_USAGE, "%s cannot be read: %s", topology, strerror(errno));
    else if (machine_load(&machine, topology) == 0)
        read_ranks(call, &machine, &placement);
    else if (topology)
        cli_fail(call, STATUS_USAGE,
                 "hwloc cannot read %s; write it with: lstopo --of xml (from hwloc 3, add "
                 "--export-xml-flags v2)",
                 topology);
    else
        cli_fail(call, STATUS_UNKNOWN, "hwloc cannot read this machine's topology");
    if (call->status)
        return;
    auto_json json_object *placed = json_object_new_array();
    auto_free char *shape = machine_shape(&machine);
    SCOPED(layout_set, set);
    array_each (rank, &placement)
        placement_append(placed, rank);
    layouts_add(&set.layouts, "", shape, placed);
    layouts_finish(&set.layouts);
    codec_encode_into(&layout_set_schema, &set, call->result);
    binding_judge(&machine, &placement, &found);
    /* With --cpus, each list stands for one busy thread. */
    struct placement_summary summary = {.busy = !placement.observed};
    placement_summarize(placed, &summary);
    placement_approve(&summary, &found);
    json_set_findings(call->result, &found);
}

static void run(struct invocation *call)
{
    bool cpus = option_value(call, "cpus"), pids = option_value(call, "pids");
    auto_buf struct buf target = {0};
    if ((cpus && pids) || (option_value(call, "topology") && !cpus) ||
        (!cpus && !pids && call->argument_count > 1)) {
        cli_fail(call, STATUS_USAGE,
                 "give one job, or --pids, or --cpus with or without --topology; see rollcall "
                 "binding --help");
    } else if (cpus || pids) {
        check_locally(call);
    } else {
        buf_puts(&target, "/v1/binding");
        call_query(&target, "job", argument_first(call));
        ask_hub(call, buf_text(&target), NULL);
    }
}

static void show_layouts(const struct layout_set *set)
{
    auto_buf struct buf lines = {0};
    layouts_render(&set->layouts, "", SIZE_MAX, &lines);
    fputs(buf_text(&lines), stdout);
}

static void show(const struct invocation *call)
{
    DECODED(binding_reply, reply, call->result);
    DECODED(layout_set, local, call->result);
    show_layouts(&local);
    array_each (step, &reply.steps) {
        printf("Step %s (%s)\n", safe_text(step->id), safe_text(step->program));
        show_layouts(&step->set);
    }
    if (!reply.findings.count)
        puts("No verdict: a node did not answer, or its processes could not all be watched for "
             "long enough.");
}

const struct command binding_command = {
    "binding",
    "[JOB] | --pids PID... | [--topology XML] --cpus LIST...",
    "Are these ranks and their threads well placed?",
    "  JOB             where its ranks really run; by default, my last job\n"
    "  --pids PID...   watch these for a second, each with its descendants as one rank\n"
    "  --cpus LIST...  judge ranks with these CPUs, one list each, numbered from 0\n"
    "  --topology XML  on the machine in this file from lstopo, instead of this one\n"
    "\n"
    "With --pids and --cpus the whole machine counts as allocated. In the map, [ ] is a socket,\n"
    "/ parts its cores, and B is a hardware thread that the rank may use.\n"
    "\n"
    "Examples:\n"
    "  rollcall binding 4711\n"
    "  rollcall binding --pids $(pgrep solver)\n"
    "  rollcall binding --topology node.xml --cpus 0-3 4-7\n",
    .options = {{"cpus", optional_argument},
                {"pids", optional_argument},
                {"topology", required_argument}},
    .most = ANY_NUMBER,
    .run = run,
    .show = show,
};
