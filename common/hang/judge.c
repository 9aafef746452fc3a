#include "hang/judge.h"

#include "base/text.h"
#include "hang/format.h"

#define MAX_KINDS 8 /* of what the members of one collective say */

struct court {
    const struct world *world;
    struct hang_limits limits;
    struct waits waits;
    struct culprits culprits;
    struct hang_verdict *verdict;
};

static void accuse(struct court *court, const struct rank_state *rank)
{
    ranges_add(&court->culprits.ranks, (uint32_t)rank->rank, (uint32_t)rank->rank);
}

/* Accuses, in rising order, the ranks that pass `test` and that some waiting node depends on. */
static bool accuse_needed(struct court *court, bool (*test)(const struct rank_state *),
                          bool stuck_only)
{
    const struct graph *graph = &court->waits.graph;
    auto_free bool *needed = calloc(graph->nodes.count + 1, sizeof *needed);
    array_each (edge, &graph->edges)
        if (needed && (!stuck_only || graph_is_stuck(graph, edge->to)))
            needed[edge->from] = true;
    for (size_t i = 0; needed && i < court->world->ranks.count; i++)
        if (needed[i] && test(&court->world->ranks.at[i]))
            accuse(court, &court->world->ranks.at[i]);
    return court->culprits.ranks.count;
}

/* Those who differ from the most; or all, if no kind is the most. */
static void accuse_minority(struct court *court, const struct collective *turn)
{
    const struct waits *waits = &court->waits;
    const struct communicator *communicator = &waits->communicators.at[turn->communicator];
    const struct page_collective *kinds[MAX_KINDS] = {0};
    size_t counts[MAX_KINDS] = {0}, most = 0;
    bool tie = false;
    each_member(member, waits, communicator)
    {
        const struct page_collective *word = waits_word(waits, *member, turn);
        size_t kind = 0;
        while (word && kind < MAX_KINDS && kinds[kind] && !turns_agree(kinds[kind], word))
            kind++;
        if (word && kind < MAX_KINDS && !counts[kind]++)
            kinds[kind] = word;
    }
    for (size_t kind = 1; kind < MAX_KINDS; kind++) {
        tie = counts[kind] == counts[most] || (tie && counts[kind] < counts[most]);
        most = counts[kind] > counts[most] ? kind : most;
    }
    if (!kinds[1])
        return;
    court->culprits =
        (struct culprits){.mismatch = turn, .usual = kinds[most], .theirs = kinds[!most]};
    each_member(member, waits, communicator)
    {
        const struct page_collective *word = waits_word(waits, *member, turn);
        if (word && (tie || !turns_agree(word, kinds[most])))
            accuse(court, &court->world->ranks.at[member->rank]);
    }
}

static bool is_stuck(const struct court *court, const struct rank_state *rank)
{
    return !rank_is_over(rank) &&
           graph_is_stuck(&court->waits.graph, (size_t)(rank - court->world->ranks.at));
}

static bool accuse_mismatch(struct court *court)
{
    array_each (rank, &court->world->ranks) {
        each_wait(op, court->world, rank)
        {
            const struct collective *turn =
                is_stuck(court, rank) ? waits_turn_of(&court->waits, rank, op) : NULL;
            if (turn && turn->mismatched) {
                accuse_minority(court, turn);
                return court->culprits.ranks.count;
            }
        }
    }
    return false;
}

/* In a cycle through collectives, the fewest who are absent from one of them. Otherwise all of it.
 */
static void accuse_cycle(struct court *court)
{
    const struct waits *waits = &court->waits;
    auto_free bool *knots = graph_find_knots(&waits->graph);
    const struct collective *best = NULL;
    size_t fewest = SIZE_MAX;
    if (!knots)
        return;
    array_each (turn, &waits->turns) {
        size_t absent = 0;
        each_member(member, waits, &waits->communicators.at[turn->communicator]) absent +=
            turn->node && knots[turn->node] && knots[member->rank] &&
            !waits_has_entered(waits, *member, turn);
        best = absent && absent < fewest ? turn : best;
        fewest = best == turn ? absent : fewest;
    }
    if (best) {
        each_member(member, waits,
                    &waits->communicators.at[best->communicator]) if (knots[member->rank] &&
                                                                      !waits_has_entered(
                                                                          waits, *member, best))
            accuse(court, &court->world->ranks.at[member->rank]);
        return;
    }
    for (size_t i = 0; i < court->world->ranks.count; i++)
        if (knots[i] && is_stuck(court, &court->world->ranks.at[i]))
            accuse(court, &court->world->ranks.at[i]);
    court->culprits.in_cycle = court->culprits.ranks.count;
}

/* A digest of the ranks that can never go on, or 0 if there are none. Accuses those behind it. */
static uint64_t find_stuck(struct court *court, bool *by_death)
{
    uint64_t digest = 0;
    array_each (rank, &court->world->ranks)
        if (is_stuck(court, rank))
            digest = text_hash(text_hash(digest, &rank->rank, sizeof rank->rank), &rank->progress,
                               sizeof rank->progress) |
                     1;
    *by_death = digest && accuse_needed(court, rank_is_dead, true);
    if (digest && !*by_death && !accuse_mismatch(court) &&
        !accuse_needed(court, rank_is_over, true))
        accuse_cycle(court);
    return digest;
}

static struct finding *pronounce(struct court *court, const char *code, enum severity severity,
                                 enum blame blame, const char *more)
{
    const struct ranges *ranks = &court->culprits.ranks;
    const struct rank_state *first =
        ranks->count ? world_find(court->world, ranks->at[0].first) : NULL;
    auto_buf struct buf text = {0}, unused = {0};
    auto_names struct names nodes = {0};
    hang_format_explain(&court->waits, &court->culprits, &text);
    hang_format_ranks(court->world, ranks, &nodes, &unused);
    auto_free char *list = hostlist_fold(&nodes);
    struct finding *finding = findings_add(&court->verdict->findings, code, severity, blame, "%s%s",
                                           buf_text(&text), more);
    finding_set_nodes(finding, list);
    if (!first || !(first->flags & RANK_NAMELESS))
        finding_set_ranks(finding, ranks);
    finding_set_number(finding, "world_size", court->world->size);
    finding_set_number(finding, "waited", court->verdict->age);
    return finding;
}

static int64_t longest_wait(const struct world *world)
{
    int64_t longest = 0;
    array_each (rank, &world->ranks)
        longest = max64(longest, rank_is_waiting(rank) ? rank->still : 0);
    return longest;
}

static bool judge_proof(struct court *court)
{
    bool by_death;
    waits_build(&court->waits, true);
    if (!(court->verdict->proof = find_stuck(court, &by_death)))
        return false;
    court->verdict->age = longest_wait(court->world);
    struct finding *finding = pronounce(court, by_death ? CODE_HANG_DEAD_RANK : CODE_HANG_DEADLOCK,
                                        SEVERITY_FAIL, BLAME_JOB, "");
    if (by_death)
        finding_advise(
            finding,
            "The job can never go on. srun --kill-on-bad-exit ends a step that loses a rank.");
    else if (court->culprits.in_cycle)
        finding_advise(finding, "The job can never go on. Post receives first, or use "
                                "MPI_Sendrecv: a send returns early only while it is small.");
    else
        finding_advise(finding, "The job can never go on. Every rank of a communicator must make "
                                "the same collective calls, in the same order.");
    return true;
}

/* A rank that is stopped or blocked is the cause, wherever it is. Without the tracker that is all
 * that can be seen. */
static bool judge_held(struct court *court, enum process_state state)
{
    int64_t held = 0, waited = longest_wait(court->world);
    bool needs_waiter = state == PROCESS_STOPPED;
    array_each (rank, &court->world->ranks) {
        if (rank->state != state ||
            (state == PROCESS_BLOCKED && rank->state_for < STILL_AFTER / 2) || rank_is_moving(rank))
            continue;
        accuse(court, rank);
        held = max64(held, (int64_t)rank->state_for + 1);
        needs_waiter &= !(rank->flags & RANK_UNTRACKED);
    }
    if (!held || (needs_waiter && !waited)) {
        ranges_free(&court->culprits.ranks);
        return false;
    }
    court->verdict->age = waited ? min64(held, waited) : held;
    const char *file = state == PROCESS_BLOCKED ? court->world->blocked_on : NULL;
    auto_free char *more = text_format("%s%s, for %s", file ? ", on " : "", text_or(file, ""),
                                       text_duration(held / SECOND * SECOND).text);
    struct finding *finding =
        pronounce(court, state == PROCESS_BLOCKED ? CODE_HANG_BLOCKED_IO : CODE_HANG_STOPPED,
                  court->verdict->age >= court->limits.stall_after ? SEVERITY_FAIL : SEVERITY_INFO,
                  state == PROCESS_BLOCKED ? BLAME_UNKNOWN : BLAME_JOB, text_or(more, ""));
    finding_advise(
        finding,
        state == PROCESS_BLOCKED
            ? "A filesystem does not answer. That is seldom the program's fault: tell the admins."
            : "Let it go on with kill -CONT, or: scancel --signal=CONT");
    if (file)
        finding_set_text(finding, "blocked_on", file);
    return true;
}

static void accuse_unseen(struct court *court)
{
    int64_t next = 0;
    array_each (rank, &court->world->ranks) {
        if (rank->rank > next)
            ranges_add(&court->culprits.ranks, (uint32_t)next, (uint32_t)rank->rank - 1);
        next = (int64_t)rank->rank + 1;
    }
    if (next < court->world->size)
        ranges_add(&court->culprits.ranks, (uint32_t)next, (uint32_t)court->world->size - 1);
}

static bool judge_start(struct court *court)
{
    const struct world *world = court->world;
    int64_t waiting = 0, longest = 0;
    array_each (rank, &world->ranks) {
        waiting += rank->phase == PHASE_INIT && rank_is_waiting(rank);
        longest =
            max64(longest, rank->phase == PHASE_INIT && rank_is_waiting(rank) ? rank->still : 0);
    }
    if (!waiting || (int64_t)world->ranks.count >= world->size || world->silent.count)
        return false;
    accuse_unseen(court);
    bool late = court->limits.check_in > 0 && longest >= court->limits.check_in,
         one = ranges_size(&court->culprits.ranks) == 1;
    struct finding *finding = findings_add(
        &court->verdict->findings, late ? CODE_LAUNCH_NO_CHECK_IN : CODE_HANG_WAITING,
        late ? SEVERITY_FAIL : SEVERITY_INFO, BLAME_UNKNOWN,
        "%s %s %s not reached MPI_Init after %s; %lld %s there", one ? "rank" : "ranks",
        ranges_label(&court->culprits.ranks).text, one ? "has" : "have",
        text_duration(longest / SECOND * SECOND).text, (long long)waiting,
        text_plural((uint64_t)waiting, "other waits", "others wait"));
    finding_advise(finding, "`rollcall stacks` shows what they do before it: often a wrapper, or "
                            "loading from a slow filesystem.");
    finding_set_ranks(finding, &court->culprits.ranks);
    finding_set_number(finding, "world_size", world->size);
    court->verdict->age = longest;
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

/* Nothing is proven. How long has it been since any rank got anywhere? 0 if one still may. */
static int64_t stalled_for(const struct court *court, bool all_inside)
{
    int64_t age = INT64_MAX;
    array_each (rank, &court->world->ranks) {
        bool waits = rank_is_waiting(rank);
        if (rank->state == PROCESS_GONE)
            continue;
        if (rank_is_moving(rank) || rank->flags & (RANK_IO | RANK_UNTRACKED) ||
            (!waits && rank->state == PROCESS_WORK) || (all_inside && rank->flags & RANK_TRAFFIC))
            return 0;
        age = min64(age, waits ? rank->still : min64(rank->still, rank->state_for));
    }
    return (int64_t)court->world->ranks.count < court->world->size && !court->world->silent.count
               ? 0
               : age;
}

static void judge_stall(struct court *court)
{
    const struct world *world = court->world;
    bool by_death, finalizing = true, moving = false;
    if (!find_stuck(court, &by_death) && !accuse_needed(court, is_elsewhere, false) &&
        (needs_unseen(&court->waits) || world->silent.count))
        accuse_unseen(court);
    array_each (rank, &world->ranks) {
        finalizing &= !rank_is_waiting(rank) || rank->phase == PHASE_FINALIZE;
        moving |= rank_is_moving(rank);
    }
    array_each (rank, &world->ranks)
        if (finalizing && !rank_is_over(rank))
            accuse(court, rank);
    const struct ranges *culprits = &court->culprits.ranks;
    bool all_inside = !culprits->count,
         cut_off = !all_inside && world->silent.count && !world_find(world, culprits->at[0].first);
    int64_t stalled = stalled_for(court, all_inside);
    if (stalled < court->limits.stall_after) {
        court->verdict->age = longest_wait(world);
        struct finding *finding =
            pronounce(court, CODE_HANG_WAITING,
                      court->verdict->age >= LONG_WAIT && !moving ? SEVERITY_WARN : SEVERITY_INFO,
                      BLAME_UNKNOWN, all_inside ? "; no rank is missing from it" : "");
        finding_advise(finding,
                       "This may be no fault: long work and a loop that never ends look the same.");
        return;
    }
    court->verdict->age = stalled;
    struct finding *finding =
        pronounce(court, CODE_HANG_STALLED, SEVERITY_FAIL,
                  cut_off      ? BLAME_NODE
                  : all_inside ? BLAME_UNKNOWN
                               : BLAME_JOB,
                  all_inside ? "; no rank is missing from it, and nothing moves" : "");
    if (cut_off) {
        auto_free char *silent =
            hostlist_fold(&(struct names){world->silent.at, world->silent.count});
        finding_summarize(finding, "%s: %.200s %s not answer", finding ? finding->summary : "",
                          text_or(silent, ""), text_plural(world->silent.count, "does", "do"));
        finding_set_nodes(finding, silent);
    }
    finding_advise(
        finding,
        cut_off ? "That is not your program's fault. Run it again without those nodes, and tell "
                  "the admins."
        : all_inside
            ? "The program has done its part, so suspect the MPI library or the fabric."
            : "No rank has got anywhere for that long. `rollcall stacks` shows where they are.");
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
    struct court court = {world, limits, {.world = world}, .verdict = verdict};
    *verdict = (struct hang_verdict){0};
    if (!hang_is_paused(world) && waits_open(&court.waits) &&
        !(with_proof && judge_proof(&court))) {
        waits_build(&court.waits, false);
        if (!judge_held(&court, PROCESS_BLOCKED) && !judge_held(&court, PROCESS_STOPPED) &&
            !judge_start(&court) && longest_wait(world))
            judge_stall(&court);
    }
    ranges_free(&court.culprits.ranks);
    waits_free(&court.waits);
}
