/* Evidence counts only if it fits the timing: it is on the slow ranks and on few others, it was
 * there while they were slow, and it is large enough to explain the loss. */
#include "job/slow_blame.h"

static const char *const advice[CAUSE_KINDS] = {
    [CAUSE_COMPETITOR] = "If the process is yours, end it. Otherwise tell the admins.",
    [CAUSE_THROTTLING] = "Tell the admins, who should check the node's cooling.",
    [CAUSE_LOW_CLOCK] = "Tell the admins, who should check the node's power and frequency limits.",
    [CAUSE_SWAP] = "Tell the admins: something else is using the node's memory.",
    [CAUSE_IO_WAIT] = "Tell the admins, who should check the node's storage.",
    [CAUSE_LINK] = "Tell the admins, who should check the link.",
    [CAUSE_GPU] = "Tell the admins, who should check the GPU."};

/* The evidence of one kind, over all nodes. */
struct candidate {
    uint64_t ranks, slow_ranks;
    const struct slow_cause *worst; /* of those on slow ranks */
    const char *node;               /* of that one */
};

/* A cause that is over must have filled half of the time that was judged. */
static bool fits(const struct slow_cause *cause, const struct step_timing *timing,
                 const struct straggler *straggler)
{
    int64_t overlap = cause->until - max64(cause->since, timing->until - straggler->duration);
    return cause->text && text_equal(cause->world, timing->world) &&
           (!cause->until || 2 * overlap >= straggler->duration) &&
           (!cause->percent || 2 * cause->percent >= straggler->lost);
}

/* It replaces the advice, which takes the program to be imbalanced. */
static void set_cause(struct finding *finding, const char *name, const char *text)
{
    auto_free char *timing = xstrdup(finding->summary);
    finding_summarize(finding, "%s: %s", timing, text);
    finding_set_text(finding, "cause", name);
    text_replace(&finding->advice, NULL);
}

static struct candidate gather(const struct straggler *straggler,
                               const struct world_reports *reports, enum slow_cause_kind kind,
                               bool outside)
{
    struct candidate candidate = {0};
    uint64_t elsewhere = 0;
    array_each (report, reports) {
        array_each (cause, &(*report)->slow_causes) {
            if (cause->kind != kind || cause->outside != outside ||
                !fits(cause, &(*report)->timing, straggler))
                continue;
            uint64_t slow = ranges_overlap(&cause->ranks, &straggler->ranks);
            if (!slow) {
                elsewhere += ranges_size(&cause->ranks);
                continue;
            }
            candidate.ranks += ranges_size(&cause->ranks);
            candidate.slow_ranks += slow;
            if (!candidate.worst || cause->percent > candidate.worst->percent) {
                candidate.worst = cause;
                candidate.node = (*report)->node;
            }
        }
    }
    /* A few other nodes may be slow for the same reason. What most have explains no difference. */
    uint64_t size = reports->count ? (uint64_t)reports->at[0]->timing.size : 0;
    if (2 * elsewhere >= size - candidate.ranks)
        candidate.ranks += elsewhere;
    return candidate;
}

static bool explains(const struct candidate *candidate, const struct straggler *straggler)
{
    return 2 * candidate->slow_ranks > candidate->ranks &&
           2 * candidate->slow_ranks >= ranges_size(&straggler->ranks);
}

/* The binding survey has told the user already. */
static void add_remote_memory(const struct straggler *straggler,
                              const struct world_reports *reports, struct finding *finding)
{
    auto_ranges struct ranges far = {0};
    array_each (report, reports) {
        const struct finding *remote =
            findings_find(&(*report)->findings, CODE_BINDING_REMOTE_MEMORY);
        if (remote)
            ranges_parse(&far, text_or(remote->ranks, ""));
    }
    struct candidate candidate = {ranges_size(&far), ranges_overlap(&far, &straggler->ranks)};
    if (!explains(&candidate, straggler))
        return;
    set_cause(finding, "remote-memory", "the memory is on a remote NUMA node");
    finding_advise(finding, "See where it is with: rollcall binding JOB");
}

void slow_blame_apply(const struct straggler *straggler, const struct world_reports *reports,
                      struct finding *finding)
{
    struct candidate best = {0};
    for (int kind = 0; kind < CAUSE_KINDS; kind++) {
        for (int outside = 1; outside >= 0; outside--) {
            struct candidate candidate = gather(straggler, reports, kind, outside);
            if (candidate.worst && explains(&candidate, straggler) &&
                (!best.worst || candidate.worst->percent > best.worst->percent))
                best = candidate;
        }
    }
    if (!best.worst) {
        add_remote_memory(straggler, reports, finding);
        return;
    }
    const struct slow_cause *cause = best.worst;
    auto_free char *text = straggler->nodes.count > 1
                               ? text_format("on %s, %s", best.node, cause->text)
                               : xstrdup(cause->text);
    set_cause(finding, slow_cause_names[cause->kind], text);
    if (cause->percent)
        finding_set_number(finding, "cause_percent", cause->percent);
    if (cause->by_user)
        finding_set_number(finding, "user_process", 1);
    if (!cause->outside)
        return;
    finding->severity = SEVERITY_WARN;
    finding->blame = BLAME_NODE;
    finding_advise(finding, "This is not your program's fault. %s",
                   text_or(advice[cause->kind], "Tell the admins."));
    finding_advise(finding, "To avoid it meanwhile, submit with: --exclude=%.200s",
                   text_or(finding->nodes, best.node));
}
