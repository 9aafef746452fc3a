/* Compares what a rendezvous expects with what the step has started, and words the finding. */
#include "job/missing_peers.h"

int64_t missing_peers_least_nodes(const struct message *words, const struct message *variables)
{
    const char *value = message_text(variables, "PET_NNODES");
    bool is_value = false;
    message_each (word, words) {
        size_t length = strlen(word);
        if (is_value)
            value = word;
        else if (length > 3 && text_equal(word + length - 3, ".py") && *word != '-' &&
                 !strstr(word, "torch/distributed/"))
            break; /* the script's own arguments follow */
        /* argparse accepts any unambiguous prefix of an option, and --nnode is common. */
        size_t name = strcspn(word, "=");
        bool is_option = name >= strlen("--nn") && strncmp(word, "--nnodes", name) == 0;
        is_value = is_option && !word[name];
        if (is_option && word[name])
            value = word + name + 1;
    }
    return value ? min64(max64(strtoll(value, NULL, 10), 1), MAX_HOSTS) : 1;
}

/* How many nodes or ranks the step gives the rendezvous, at most. */
static int64_t count_started(const struct step *step, const struct peer_wait *wait)
{
    if (wait->by_torchrun)
        return max64(step->task_count, wait->processes * min64(step->node_count, MAX_HOSTS));
    /* If tasks start ranks of their own, other nodes may have any number. */
    if (step->node_count > 1 && wait->processes > step->local_tasks)
        return INT64_MAX;
    return max64(step->task_count, wait->processes);
}

static bool lacks_peers(const struct step *step, const struct peer_wait *wait)
{
    /* A process that is alone and waits for clients of its store expects at least one. */
    int64_t expected = wait->expected ? wait->expected : wait->serves_store ? 2 : 0;
    return wait->since && !wait->has_launcher && expected > count_started(step, wait) &&
           (!wait->remote_hosts || (wait->serves_store && wait->remote_hosts < step->node_count));
}

/* The allocation's other nodes, for a script. The caller frees the text. */
static char *list_idle_nodes(const struct step_report *report, size_t *count)
{
    auto_names struct names all = {0}, idle = {0};
    if (!step_has_ranks(&report->step))
        hostlist_expand(&all, text_or(report->step.nodelist, ""));
    array_each (node, &all)
        if (!text_equal(*node, report->node))
            names_add(&idle, *node);
    *count = idle.count;
    return hostlist_fold(&idle);
}

static void summarize(struct buf *text, const struct step_report *report, int64_t started)
{
    const struct peer_wait *wait = &report->peer_wait;
    if (wait->by_torchrun)
        buf_printf(text, "torchrun on %s waits for %lld nodes", report->node,
                   (long long)wait->expected);
    else if (wait->expected)
        buf_printf(text, "init_process_group on %s waits for %lld ranks", report->node,
                   (long long)wait->expected);
    else
        buf_printf(text, "init_process_group on %s waits for other ranks", report->node);
    if (wait->place)
        buf_printf(text, " at %.80s", wait->place);
    buf_printf(text, ", but only %lld %s started", (long long)started,
               text_plural((uint64_t)started, "was", "were"));
}

static void advise(struct finding *finding, const struct step_report *report, size_t idle)
{
    const struct peer_wait *wait = &report->peer_wait;
    if (idle && wait->by_torchrun)
        finding_advise(finding, "A script runs on its first node only. Start one torchrun on each: "
                                "srun --ntasks-per-node=1 torchrun --rdzv_backend=c10d "
                                "--rdzv_endpoint=$(hostname):29500 ...");
    else if (idle)
        finding_advise(finding, "A script runs on its first node only. Start the ranks with srun, "
                                "and take each one's rank from SLURM_PROCID.");
    else if (wait->by_torchrun)
        finding_advise(finding,
                       "Set --nnodes to the number of nodes that run torchrun, or ask Slurm for "
                       "%lld and start it with srun. If another job starts the rest, ignore this.",
                       (long long)wait->expected);
    else
        finding_advise(finding, "Set the world size to the number of ranks that are started, such "
                                "as $SLURM_NTASKS, and start them with srun. If another job starts "
                                "the rest, ignore this.");
}

void missing_peers_judge(const struct step_reports *reports, const struct node_lookup *lookup,
                         struct findings *out)
{
    const struct step_report *report = &reports->at[0];
    const struct peer_wait *wait = &report->peer_wait;
    if (!lacks_peers(&report->step, wait) || lookup->other_steps_until > wait->since ||
        (report->ended && !step_report_has_failed_task(report)))
        return;
    size_t idle;
    auto_buf struct buf text = {0};
    auto_free char *nodes = list_idle_nodes(report, &idle);
    int64_t started = count_started(&report->step, wait);
    summarize(&text, report, started);
    if (idle)
        buf_printf(&text, "; %.200s %s idle", nodes, text_plural(idle, "is", "are"));
    findings_drop(out, CODE_HANG_STALLED);
    if (wait->overdue)
        findings_drop(out, CODE_HANG_WAITING);
    /* A job with no idle node may be one of several that train together, the others still queued.
     */
    bool fails = wait->overdue && idle;
    if (fails)
        findings_drop(out, CODE_CRASH_EXIT);
    struct finding *finding =
        findings_add(out, CODE_LAUNCH_IDLE_NODES, fails ? SEVERITY_FAIL : SEVERITY_INFO,
                     idle ? BLAME_JOB : BLAME_UNKNOWN, "%s", buf_text(&text));
    if (idle)
        finding_set_nodes(finding, nodes);
    if (wait->expected)
        finding_set_number(finding, "expected", wait->expected);
    finding_set_number(finding, "started", started);
    advise(finding, report, idle);
}
