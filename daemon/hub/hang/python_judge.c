/* The culprits are the ranks that do not wait. If all wait, they are those outside the largest
 * group at one call; on a tie, all. It is a stall only once no rank can be making progress. */
#include "hub/hang/python_judge.h"

#include "base/text.h"
#include "hub/hang/format.h"
#include "hub/hang/python_format.h"

struct analysis {
    const struct world *world;
    const struct python_ranks *ranks;
    struct python_context context;
    struct ranges waiters, culprits;
    struct ranges gone;   /* culprits that have exited, or whose node does not answer */
    struct ranges unread; /* culprits without Python frames */
    int64_t waited;       /* the longest wait */
    int64_t stalled;      /* the time since any rank moved */
    bool moves;           /* some rank may be making progress */
    bool in_rendezvous;   /* all the waiters are */
    bool all_wait;
    bool nameless; /* they are launchers, whose numbers are no ranks */
};

static void add_rank(struct ranges *set, int64_t rank)
{
    ranges_add(set, (uint32_t)rank, (uint32_t)rank);
}

/* A rank that waits for NCCL often spins later, on a line such as loss.item(), where it looks like
 * one that computes. It counts as waiting if at least half of the ranks spin on that line. */
static void add_spinning_waiters(struct analysis *analysis)
{
    CLEANUP(python_groups_free) struct python_groups groups = {0};
    python_groups_make(&groups, analysis->ranks, &analysis->waiters, false);
    bool for_loader = false;
    array_each (rank, analysis->ranks)
        for_loader |= rank->place == PYTHON_LOADER && rank->motion == PYTHON_SLEEPS;
    array_each (group, &groups) {
        int64_t size = (int64_t)ranges_size(&group->ranks);
        if (group->first->place == PYTHON_ELSEWHERE && group->first->motion == PYTHON_SPINS &&
            2 * size >= analysis->world->size && size < analysis->world->size &&
            (size > 1 || for_loader)) {
            ranges_add_all(&analysis->waiters, &group->ranks);
            return;
        }
    }
}

static void find_waiters(struct analysis *analysis)
{
    array_each (rank, analysis->ranks)
        if (python_rank_waits(rank))
            add_rank(&analysis->waiters, rank->rank);
    add_spinning_waiters(analysis);
    analysis->in_rendezvous = true;
    array_each (rank, analysis->ranks) {
        if (!ranges_has(&analysis->waiters, (uint32_t)rank->rank))
            continue;
        analysis->waited = max64(analysis->waited, rank->still);
        analysis->stalled = min64(analysis->stalled, rank->still);
        analysis->in_rendezvous &= rank->place == PYTHON_RENDEZVOUS;
    }
}

/* An idle inference server: rank 0 waits for a request, and the others wait to be sent it. */
static bool may_await_request(const struct analysis *analysis)
{
    if (!python_ranks_find(analysis->ranks, 0) || analysis->gone.count ||
        ranges_has(&analysis->waiters, 0))
        return false;
    array_each (rank, analysis->ranks) {
        bool receives = text_after(rank->call, "broadcast") || text_after(rank->call, "scatter") ||
                        text_after(rank->call, "recv");
        if (ranges_has(&analysis->waiters, (uint32_t)rank->rank)
                ? !receives
                : rank->place != PYTHON_ELSEWHERE || rank->blocked_on)
            return false;
    }
    return true;
}

static void blame_elsewhere(struct analysis *analysis)
{
    array_each (state, &analysis->world->ranks) {
        const struct python_rank *rank = python_ranks_find(analysis->ranks, state->rank);
        analysis->moves |= rank_is_moving(state);
        analysis->nameless |= state->flags & RANK_NAMELESS;
        if (ranges_has(&analysis->waiters, (uint32_t)state->rank))
            continue;
        add_rank(&analysis->culprits, state->rank);
        if (state->state == PROCESS_GONE) {
            add_rank(&analysis->gone, state->rank);
        } else if (!rank) {
            add_rank(&analysis->unread, state->rank);
            analysis->moves |= state->state != PROCESS_SLEEP;
            analysis->stalled = min64(analysis->stalled, state->state_for);
        } else {
            analysis->moves |= rank->motion != PYTHON_SLEEPS ||
                               (rank->place != PYTHON_ELSEWHERE && rank->place != PYTHON_LOADER);
            analysis->stalled = min64(analysis->stalled, rank->still);
        }
    }
}

/* False if ranks are absent that may be running in another job, or may never have been started. */
static bool blame_absent(struct analysis *analysis)
{
    const struct world *world = analysis->world;
    auto_ranges struct ranges absent = {0};
    int64_t next = 0;
    array_each (state, &world->ranks) {
        if (state->rank > next)
            ranges_add(&absent, (uint32_t)next, (uint32_t)state->rank - 1);
        next = (int64_t)state->rank + 1;
    }
    if (next < world->size)
        ranges_add(&absent, (uint32_t)next, (uint32_t)world->size - 1);
    if (absent.count && !world->silent.count &&
        (world->unusable.count || !analysis->context.absent_exited || analysis->in_rendezvous))
        return false;
    ranges_add_all(&analysis->gone, &absent);
    ranges_add_all(&analysis->culprits, &absent);
    return true;
}

/* DistributedDataParallel's forward broadcasts, which some ranks can finish without the culprit.
 * They go on to wait in backward, so the ranks in those two calls count as one group. */
static bool blame_outside_step(struct analysis *analysis, const struct python_groups *groups)
{
    auto_ranges struct ranges in_step = {0};
    uint64_t largest_other = 0;
    array_each (group, groups) {
        if (text_equal(group->first->call, "DistributedDataParallel.forward") ||
            text_equal(group->first->call, "backward"))
            ranges_add_all(&in_step, &group->ranks);
        else if (!largest_other)
            largest_other = ranges_size(&group->ranks);
    }
    if (largest_other && ranges_size(&in_step) > largest_other)
        ranges_add_except(&analysis->culprits, &analysis->waiters, &in_step, UINT64_MAX);
    return analysis->culprits.count;
}

static void blame_minority(struct analysis *analysis)
{
    CLEANUP(python_groups_free) struct python_groups groups = {0};
    python_groups_make(&groups, analysis->ranks, &analysis->waiters, true);
    const struct python_group *largest = groups.at;
    analysis->all_wait = true;
    if (blame_outside_step(analysis, &groups))
        return;
    if (groups.count > 1) {
        bool tie = ranges_size(&largest->ranks) == ranges_size(&groups.at[1].ranks);
        ranges_add_except(&analysis->culprits, &analysis->waiters,
                          tie ? &(struct ranges){0} : &largest->ranks, UINT64_MAX);
        return;
    }
    /* With every rank in one call, only the node can show that it is a long one. */
    analysis->moves |= analysis->context.others_move;
    array_each (rank, analysis->ranks)
        analysis->moves |= rank->place == PYTHON_IMPLICIT && rank->motion == PYTHON_SPINS;
    array_each (state, &analysis->world->ranks)
        analysis->moves |= state->flags & RANK_TRAFFIC && !analysis->in_rendezvous;
}

static void write_clause(const struct analysis *analysis, const struct ranges *ranks,
                         const char *one, const char *many, struct buf *out)
{
    auto_names struct names nodes = {0};
    if (!ranks->count)
        return;
    buf_puts(out, out->length ? "; " : "");
    hang_format_ranks(analysis->world, ranks, &nodes, out);
    buf_printf(out, " %s", text_plural(ranges_size(ranks), one, many));
}

static void write_summary(const struct analysis *analysis, const struct python_groups *culprits,
                          struct buf *out)
{
    CLEANUP(python_groups_free) struct python_groups others = {0};
    bool silent = analysis->world->silent.count;
    python_groups_make(&others, analysis->ranks, &analysis->culprits, false);
    python_format_groups(culprits, analysis->world, out);
    write_clause(analysis, &analysis->unread, "shows no Python stack", "show no Python stack", out);
    write_clause(analysis, &analysis->gone, silent ? "is not reported by its node" : "has exited",
                 silent ? "are not reported by their nodes" : "have exited", out);
    python_format_groups(&others, analysis->nameless ? analysis->world : NULL, out);
    if (!analysis->culprits.count)
        buf_puts(out, "; no rank is missing from it");
}

static const char *advice_for(const struct analysis *analysis, const struct python_rank *culprit)
{
    if (!analysis->culprits.count)
        return analysis->in_rendezvous
                   ? "Check that every rank has the same MASTER_ADDR, MASTER_PORT and world size, "
                     "and that GLOO_SOCKET_IFNAME or NCCL_SOCKET_IFNAME names a shared network."
                   : "Check that every rank passes the same sizes and group, and uses the same "
                     "parameters in a step. If so, suspect the network.";
    if (analysis->all_wait || analysis->gone.count)
        return "Every rank must make the same collective calls, in the same order. Look for a "
               "skipped step, a call on one rank only, or ranks with more batches than others.";
    if (culprit && culprit->blocked_on)
        return "Check that file and its filesystem: nothing has been read or written meanwhile.";
    return "The others wait until it goes on, or until PyTorch's timeout. `rollcall stacks` shows "
           "the whole stacks.";
}

static void add_finding(const struct analysis *analysis, struct hang_verdict *verdict)
{
    const struct world *world = analysis->world;
    CLEANUP(python_groups_free) struct python_groups culprits = {0};
    auto_buf struct buf text = {0}, unused = {0};
    auto_names struct names nodes = {0};
    python_groups_make(&culprits, analysis->ranks, &analysis->culprits, true);
    const struct python_rank *culprit = culprits.count ? culprits.at->first : NULL;
    bool stalled = !analysis->moves && analysis->stalled >= analysis->context.stall_after;
    bool cut_off = stalled && world->silent.count;
    bool by_job = stalled && analysis->culprits.count && !(culprit && culprit->blocked_on);
    write_summary(analysis, &culprits, &text);
    hang_format_ranks(world, &analysis->culprits, &nodes, &unused);
    auto_free char *list =
        hostlist_fold(cut_off ? &(struct names){world->silent.at, world->silent.count} : &nodes);
    if (cut_off)
        buf_printf(&text, "; there is no answer from %.200s", list);
    verdict->age = stalled ? analysis->stalled : analysis->waited;
    struct finding *finding =
        findings_add(&verdict->findings, stalled ? CODE_HANG_STALLED : CODE_HANG_WAITING,
                     stalled ? SEVERITY_FAIL : SEVERITY_INFO,
                     cut_off  ? BLAME_NODE
                     : by_job ? BLAME_JOB
                              : BLAME_UNKNOWN,
                     "%s", buf_text(&text));
    if (cut_off)
        finding_advise(finding, "That is not your program's fault. Run it again without those "
                                "nodes, and tell the admins.");
    else if (analysis->moves)
        finding_advise(finding,
                       "This may be no fault: long work and a loop that never ends look the same.");
    else
        finding_advise(finding, "%s%s", stalled ? "" : "It may yet go on. ",
                       advice_for(analysis, culprit));
    finding_set_nodes(finding, list);
    if (!analysis->nameless)
        finding_set_ranks(finding, &analysis->culprits);
    finding_set_number(finding, "world_size", world->size);
    finding_set_number(finding, "waited", verdict->age);
    if (culprit)
        python_set_evidence(finding, culprit);
}

void python_judge(const struct world *world, const struct python_ranks *ranks,
                  struct python_context context, struct hang_verdict *verdict)
{
    struct analysis analysis = {world, ranks, context, .stalled = INT64_MAX};
    find_waiters(&analysis);
    if (analysis.waiters.count && !hang_is_paused(world) && blame_absent(&analysis)) {
        blame_elsewhere(&analysis);
        analysis.moves |= may_await_request(&analysis);
        if (!analysis.culprits.count)
            blame_minority(&analysis);
        if (!analysis.moves || analysis.waited >= STILL_AFTER)
            add_finding(&analysis, verdict);
    }
    ranges_free(&analysis.waiters);
    ranges_free(&analysis.culprits);
    ranges_free(&analysis.gone);
    ranges_free(&analysis.unread);
}
