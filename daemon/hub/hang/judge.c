/* Chooses the verdict on a snapshot, and the ranks to name in it. */
#include "hub/hang/judge.h"

#include "base/text.h"
#include "hub/hang/cycle.h"
#include "proto/library.h"

#define MAX_KINDS 8 /* of distinct arguments in one collective */

struct analysis {
    const struct world *world;
    struct hang_limits limits;
    struct waits waits;
    struct culprits culprits;
    struct hang_verdict *verdict;
};

static void add_culprit(struct analysis *analysis, const struct rank_state *rank)
{
    ranges_add(&analysis->culprits.ranks, (uint32_t)rank->rank, (uint32_t)rank->rank);
}

/* Blames the ranks that pass `test` and that some waiting node depends on. */
static bool blame_needed(struct analysis *analysis, bool (*test)(const struct rank_state *),
                         bool stuck_only)
{
    const struct graph *graph = &analysis->waits.graph;
    auto_free bool *needed = xcalloc(graph->nodes.count, sizeof *needed);
    array_each (edge, &graph->edges)
        if (!stuck_only || graph_is_stuck(graph, edge->to))
            needed[edge->from] = true;
    for (size_t i = 0; i < analysis->world->ranks.count; i++)
        if (needed[i] && test(&analysis->world->ranks.at[i]))
            add_culprit(analysis, &analysis->world->ranks.at[i]);
    return analysis->culprits.ranks.count;
}

/* Blames the members whose arguments differ from the commonest; on a tie, all of them. */
static void blame_minority(struct analysis *analysis, const struct collective *collective)
{
    const struct waits *waits = &analysis->waits;
    const struct communicator *communicator = &waits->communicators.at[collective->communicator];
    const struct page_collective *kinds[MAX_KINDS] = {0};
    size_t counts[MAX_KINDS] = {0}, most = 0;
    bool tie = false;
    each_member (member, waits, communicator) {
        const struct page_collective *arguments = waits_arguments(waits, *member, collective);
        size_t kind = 0;
        while (arguments && kind < MAX_KINDS && kinds[kind] &&
               !collective_arguments_match(kinds[kind], arguments))
            kind++;
        if (arguments && kind < MAX_KINDS && !counts[kind]++)
            kinds[kind] = arguments;
    }
    for (size_t kind = 1; kind < MAX_KINDS; kind++) {
        tie = counts[kind] == counts[most] || (tie && counts[kind] < counts[most]);
        most = counts[kind] > counts[most] ? kind : most;
    }
    if (!kinds[1])
        return;
    analysis->culprits =
        (struct culprits){.mismatch = collective, .usual = kinds[most], .theirs = kinds[!most]};
    each_member (member, waits, communicator) {
        const struct page_collective *arguments = waits_arguments(waits, *member, collective);
        if (arguments && (tie || !collective_arguments_match(arguments, kinds[most])))
            add_culprit(analysis, &analysis->world->ranks.at[member->rank]);
    }
}

static bool is_stuck(const struct analysis *analysis, const struct rank_state *rank)
{
    return !rank_is_over(rank) &&
           graph_is_stuck(&analysis->waits.graph, (size_t)(rank - analysis->world->ranks.at));
}

static bool blame_mismatch(struct analysis *analysis)
{
    array_each (rank, &analysis->world->ranks) {
        each_wait (op, analysis->world, rank) {
            const struct collective *collective =
                is_stuck(analysis, rank) ? waits_collective_of(&analysis->waits, rank, op) : NULL;
            if (collective && collective->mismatched) {
                blame_minority(analysis, collective);
                return analysis->culprits.ranks.count;
            }
        }
    }
    return false;
}

/* Returns a digest of the ranks that can never proceed, or 0 if there are none, and blames the
 * ranks that cause that. */
static uint64_t find_stuck(struct analysis *analysis, bool *by_death)
{
    uint64_t digest = 0;
    array_each (rank, &analysis->world->ranks)
        if (is_stuck(analysis, rank))
            digest = text_hash(text_hash(digest, &rank->rank, sizeof rank->rank), &rank->progress,
                               sizeof rank->progress) |
                     1;
    *by_death = digest && blame_needed(analysis, rank_is_dead, true);
    if (digest && !*by_death && !blame_mismatch(analysis) &&
        !blame_needed(analysis, rank_is_over, true))
        cycle_blame(&analysis->waits, &analysis->culprits);
    return digest;
}

static struct finding *add_finding(struct analysis *analysis, const char *code,
                                   enum severity severity, enum blame blame, const char *more)
{
    const struct ranges *ranks = &analysis->culprits.ranks;
    const struct rank_state *first =
        ranks->count ? world_find(analysis->world, ranks->at[0].first) : NULL;
    auto_buf struct buf text = {0}, unused = {0};
    auto_names struct names nodes = {0};
    hang_format_explain(&analysis->waits, &analysis->culprits, &text);
    hang_format_ranks(analysis->world, ranks, &nodes, &unused);
    auto_free char *list = hostlist_fold(&nodes);
    struct finding *finding = findings_add(&analysis->verdict->findings, code, severity, blame,
                                           "%s%s", buf_text(&text), more);
    finding_set_nodes(finding, list);
    if (!first || !(first->flags & RANK_NAMELESS))
        finding_set_ranks(finding, ranks);
    finding_set_number(finding, "world_size", analysis->world->size);
    finding_set_number(finding, "waited", analysis->verdict->age);
    return finding;
}

static int64_t longest_wait(const struct world *world)
{
    int64_t longest = 0;
    array_each (rank, &world->ranks)
        longest = max64(longest, rank_is_waiting(rank) ? rank->still : 0);
    return longest;
}

static bool judge_proof(struct analysis *analysis)
{
    bool by_death;
    waits_build(&analysis->waits, WAITS_CERTAIN);
    if (!(analysis->verdict->proof = find_stuck(analysis, &by_death)))
        return false;
    analysis->verdict->age = longest_wait(analysis->world);
    struct finding *finding =
        add_finding(analysis, by_death ? CODE_HANG_DEAD_RANK : CODE_HANG_DEADLOCK, SEVERITY_FAIL,
                    BLAME_JOB, "");
    if (by_death)
        finding_advise(
            finding,
            "The job can never go on. srun --kill-on-bad-exit ends a step that loses a rank.");
    else if (analysis->culprits.waiter)
        finding_advise(finding, "The job can never go on. Check that both ranks make their side of "
                                "that call, with the same tag, before they wait for more.");
    else if (analysis->culprits.in_cycle)
        finding_advise(finding, "The job can never go on. %s",
                       world_library(analysis->world)->cycle_advice);
    else
        finding_advise(finding, "The job can never go on. Every rank of a communicator must make "
                                "the same collective calls, in the same order.");
    return true;
}

/* A stopped or blocked rank is the cause, whatever call it is in. This needs no tracker. */
static bool judge_process_state(struct analysis *analysis, enum process_state state)
{
    int64_t held = 0, waited = longest_wait(analysis->world);
    bool needs_waiter = state == PROCESS_STOPPED;
    array_each (rank, &analysis->world->ranks) {
        if (rank->state != state ||
            (state == PROCESS_BLOCKED && rank->state_for < STILL_AFTER / 2) || rank_is_moving(rank))
            continue;
        add_culprit(analysis, rank);
        held = max64(held, (int64_t)rank->state_for + 1);
        needs_waiter &= !(rank->flags & RANK_UNTRACKED);
    }
    if (!held || (needs_waiter && !waited)) {
        ranges_free(&analysis->culprits.ranks);
        return false;
    }
    analysis->verdict->age = waited ? min64(held, waited) : held;
    const char *file = state == PROCESS_BLOCKED ? analysis->world->blocked_on : NULL;
    auto_free char *more = text_format("%s%s, for %s", file ? ", on " : "", text_or(file, ""),
                                       text_duration(held / SECOND * SECOND).text);
    struct finding *finding = add_finding(
        analysis, state == PROCESS_BLOCKED ? CODE_HANG_BLOCKED_IO : CODE_HANG_STOPPED,
        analysis->verdict->age >= analysis->limits.stall_after ? SEVERITY_FAIL : SEVERITY_INFO,
        state == PROCESS_BLOCKED ? BLAME_UNKNOWN : BLAME_JOB, more);
    finding_advise(
        finding,
        state == PROCESS_BLOCKED
            ? "A filesystem does not answer. That is seldom the program's fault: tell the admins."
            : "Let it go on with kill -CONT, or: scancel --signal=CONT");
    if (file)
        finding_set_text(finding, "blocked_on", file);
    return true;
}

static void blame_unseen(struct analysis *analysis)
{
    int64_t next = 0;
    array_each (rank, &analysis->world->ranks) {
        if (rank->rank > next)
            ranges_add(&analysis->culprits.ranks, (uint32_t)next, (uint32_t)rank->rank - 1);
        next = (int64_t)rank->rank + 1;
    }
    if (next < analysis->world->size)
        ranges_add(&analysis->culprits.ranks, (uint32_t)next, (uint32_t)analysis->world->size - 1);
}

static bool judge_start(struct analysis *analysis)
{
    const struct world *world = analysis->world;
    int64_t waiting = 0, longest = 0;
    array_each (rank, &world->ranks) {
        waiting += rank->phase == PHASE_INIT && rank_is_waiting(rank);
        longest =
            max64(longest, rank->phase == PHASE_INIT && rank_is_waiting(rank) ? rank->still : 0);
    }
    if (!waiting || (int64_t)world->ranks.count >= world->size || world->silent.count ||
        world->unusable.count)
        return false;
    blame_unseen(analysis);
    bool late = analysis->limits.check_in > 0 && longest >= analysis->limits.check_in,
         one = ranges_size(&analysis->culprits.ranks) == 1;
    struct finding *finding = findings_add(
        &analysis->verdict->findings, late ? CODE_LAUNCH_NO_CHECK_IN : CODE_HANG_WAITING,
        late ? SEVERITY_FAIL : SEVERITY_INFO, BLAME_UNKNOWN,
        "%s %s %s not reached %s after %s; %lld %s there", one ? "rank" : "ranks",
        ranges_label(&analysis->culprits.ranks).text, one ? "has" : "have",
        world_library(world)->init, text_duration(longest / SECOND * SECOND).text,
        (long long)waiting, text_plural((uint64_t)waiting, "other waits", "others wait"));
    finding_advise(finding, "`rollcall stacks` shows what they do before it: often a wrapper, or "
                            "loading from a slow filesystem.");
    finding_set_ranks(finding, &analysis->culprits.ranks);
    finding_set_number(finding, "world_size", world->size);
    analysis->verdict->age = longest;
    return true;
}

static bool is_elsewhere(const struct rank_state *rank)
{
    return !rank_is_waiting(rank);
}

static bool needs_unseen(const struct waits *waits)
{
    array_each (edge, &waits->graph.edges)
        if (edge->from == waits->unseen)
            return true;
    return false;
}

/* The time since any rank made progress, or 0 if some rank may still be making it. */
static int64_t stalled_for(const struct analysis *analysis, bool all_inside)
{
    int64_t age = INT64_MAX;
    if (analysis->world->unusable.count)
        return 0;
    array_each (rank, &analysis->world->ranks) {
        bool waits = rank_is_waiting(rank);
        if (rank->state == PROCESS_GONE)
            continue;
        if (rank_is_moving(rank) || rank->flags & (RANK_IO | RANK_UNTRACKED) ||
            (!waits && (rank->state == PROCESS_WORK || rank->held)) ||
            (all_inside && rank->flags & RANK_TRAFFIC))
            return 0;
        age = min64(age, waits ? rank->still : min64(rank->still, rank->state_for));
    }
    return (int64_t)analysis->world->ranks.count < analysis->world->size &&
                   !analysis->world->silent.count
               ? 0
               : age;
}

/* A rank that has queued a call goes on computing, and may yet queue the one that ends a cycle. */
static bool culprit_may_work(const struct analysis *analysis)
{
    if (!world_library(analysis->world)->queues_calls || analysis->culprits.mismatch)
        return false;
    array_each (rank, &analysis->world->ranks)
        if (rank->state == PROCESS_WORK &&
            ranges_has(&analysis->culprits.ranks, (uint32_t)rank->rank))
            return true;
    return false;
}

/* An idle inference server: rank 0 waits for a request, and the others wait to be sent it. */
static bool may_await_request(const struct analysis *analysis)
{
    const struct world *world = analysis->world;
    const struct rank_state *root = world_find(world, 0);
    if (world->kind != PAGE_NCCL || !root || rank_is_waiting(root) || world->silent.count)
        return false;
    array_each (rank, &world->ranks)
        if (rank_is_over(rank) ||
            (rank_is_waiting(rank) && rank->call != NCCL_BROADCAST && rank->call != NCCL_RECV))
            return false;
    return ranges_has(&analysis->culprits.ranks, 0);
}

/* Counts cannot tell a message that is held up on its way from one with another tag. This blames
 * the ranks that are the cause in the latter case. Until the stall, a cycle may be a slow transfer.
 */
static bool blame_possible_cause(struct analysis *analysis, bool stalled)
{
    bool by_death;
    if (world_library(analysis->world)->queues_calls)
        return false;
    waits_build(&analysis->waits, WAITS_POSSIBLE);
    return (stalled && find_stuck(analysis, &by_death)) ||
           blame_needed(analysis, is_elsewhere, false);
}

static void judge_stall(struct analysis *analysis)
{
    const struct world *world = analysis->world;
    bool by_death, finalizing = true, moving = false;
    if (!find_stuck(analysis, &by_death) && !blame_needed(analysis, is_elsewhere, false) &&
        (needs_unseen(&analysis->waits) || world->silent.count))
        blame_unseen(analysis);
    array_each (rank, &world->ranks) {
        finalizing &= !rank_is_waiting(rank) || rank->phase == PHASE_FINALIZE;
        moving |= rank_is_moving(rank);
    }
    array_each (rank, &world->ranks)
        if (finalizing && !rank_is_over(rank))
            add_culprit(analysis, rank);
    const struct ranges *culprits = &analysis->culprits.ranks;
    bool all_inside = !culprits->count,
         cut_off = !all_inside && world->silent.count && !world_find(world, culprits->at[0].first);
    bool serves = may_await_request(analysis);
    int64_t stalled = serves || culprit_may_work(analysis) ? 0 : stalled_for(analysis, all_inside);
    bool possible =
        all_inside && blame_possible_cause(analysis, stalled >= analysis->limits.stall_after);
    if (stalled < analysis->limits.stall_after) {
        analysis->verdict->age = longest_wait(world);
        if (stalled && analysis->verdict->age >= analysis->limits.stall_after)
            analysis->verdict->stalls_in = analysis->limits.stall_after - stalled;
        struct finding *finding =
            add_finding(analysis, CODE_HANG_WAITING,
                        analysis->verdict->age >= LONG_WAIT && !moving && !serves ? SEVERITY_WARN
                                                                                  : SEVERITY_INFO,
                        BLAME_UNKNOWN, culprits->count ? "" : "; no rank is missing from it");
        finding_advise(finding,
                       "This may be no fault: long work and a loop that never ends look the same.");
        return;
    }
    analysis->verdict->age = stalled;
    if (possible) {
        finding_advise(add_finding(analysis, CODE_HANG_STALLED, SEVERITY_FAIL, BLAME_UNKNOWN, ""),
                       "A message was sent and has not been received. Check its tag and "
                       "communicator; if they match, suspect the MPI library or the fabric.");
        return;
    }
    struct finding *finding =
        add_finding(analysis, CODE_HANG_STALLED, SEVERITY_FAIL,
                    cut_off      ? BLAME_NODE
                    : all_inside ? BLAME_UNKNOWN
                                 : BLAME_JOB,
                    all_inside ? "; no rank is missing from it, and nothing moves" : "");
    if (cut_off) {
        auto_free char *silent =
            hostlist_fold(&(struct names){world->silent.at, world->silent.count});
        finding_summarize(finding, "%s: %.200s %s not answer", finding->summary, silent,
                          text_plural(world->silent.count, "does", "do"));
        finding_set_nodes(finding, silent);
    }
    finding_advise(
        finding, "%s",
        cut_off ? "That is not your program's fault. Run it again without those nodes, and tell "
                  "the admins."
        : all_inside
            ? world_library(world)->inside_advice
            : "No rank has made progress for that long. `rollcall stacks` shows where they are.");
}

bool hang_is_paused(const struct world *world)
{
    bool all_stopped = true;
    array_each (rank, &world->ranks) {
        if (rank->state == PROCESS_TRACED)
            return true;
        all_stopped &= rank->state == PROCESS_STOPPED || rank->state == PROCESS_GONE;
    }
    return all_stopped;
}

void hang_judge(const struct world *world, struct hang_limits limits, bool with_proof,
                struct hang_verdict *verdict)
{
    struct analysis analysis = {world, limits, .verdict = verdict};
    *verdict = (struct hang_verdict){0};
    if (hang_is_paused(world))
        return;
    waits_open(&analysis.waits, world);
    if (!with_proof || !judge_proof(&analysis)) {
        waits_build(&analysis.waits, WAITS_LIKELY);
        if (!judge_process_state(&analysis, PROCESS_BLOCKED) &&
            !judge_process_state(&analysis, PROCESS_STOPPED) && !judge_start(&analysis) &&
            longest_wait(world))
            judge_stall(&analysis);
    }
    if (world->unusable.count) {
        auto_free char *nodes =
            hostlist_fold(&(struct names){world->unusable.at, world->unusable.count});
        finding_advise(verdict->findings.at, "%.200s gave no usable answer: %s.", nodes,
                       world->unusable_reason);
    }
    ranges_free(&analysis.culprits.ranks);
    waits_free(&analysis.waits);
}
