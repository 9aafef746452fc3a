/* Decodes the ranks in the nodes' snapshots, and lists the nodes whose snapshots are unusable. */
#include "hub/jobs/worlds.h"

#include "hub/hang/fold.h"
#include "hub/hang/python_format.h"
#include "hub/hang/python_judge.h"
#include "hub/hang/replay.h"

#define LARGE_SIZE 1024        /* ranks */
#define FOLD_ABOVE 8192        /* ranks */
#define LARGE_BYTES (256 * KB) /* decoded */

struct node_query *worlds_ask(const struct names *nodes, struct node_command *command,
                              void (*done)(void *context), void *context)
{
    command->type = COMMAND_SNAPSHOT;
    command->room = MAX_SNAPSHOT_BYTES / max64((int64_t)nodes->count, 1);
    return node_query_begin(nodes, command, SNAPSHOT_WAIT, done, context);
}

static int64_t decoded_bytes(const struct node_query *node_query)
{
    int64_t bytes = 0;
    array_each (answer, &node_query->answers)
        array_each (share, &answer->worlds)
            bytes += max64(share->bytes, (int64_t)strlen(text_or(share->ranks, "")));
    return bytes;
}

bool worlds_are_large(const struct node_query *node_query)
{
    array_each (answer, &node_query->answers)
        array_each (share, &answer->worlds)
            if (share->size > LARGE_SIZE)
                return true;
    return decoded_bytes(node_query) > LARGE_BYTES;
}

/* NULL if there are too many worlds. */
static struct named_world *find_world(struct worlds *worlds, const struct world_share *share)
{
    array_each (known, worlds)
        if (known->job == share->job && text_equal(known->name, share->name))
            return known;
    struct named_world *added = worlds->count < MAX_WORLDS ? array_push(worlds) : NULL;
    bool folds = share->size > FOLD_ABOVE || worlds->fold_all;
    if (added)
        *added = (struct named_world){share->name, share->job, INT64_MAX,
                                      .fold = folds ? fold_new() : NULL};
    return added;
}

/* A node keeps the exited ranks of an earlier step, whose world may have had the same name. */
static void choose_step(struct named_world *named, int64_t step, size_t first_rank)
{
    bool runs = named->world.kind != PAGE_NCCL;
    for (size_t i = first_rank; i < named->world.ranks.count; i++)
        runs |= named->world.ranks.at[i].state != PROCESS_GONE;
    if (runs || !named->runs)
        named->step = runs == named->runs ? min64(named->step, step) : step;
    named->runs |= runs;
}

static struct named_world *world_of(struct worlds *worlds, const struct world_share *share)
{
    return share->kind == PAGE_MPI || share->kind == PAGE_NCCL ? find_world(worlds, share) : NULL;
}

/* Each share of a world that is to be folded is decoded twice: here, and when it is added. */
static void survey_answer(struct worlds *worlds, const struct node_answer *answer)
{
    array_each (share, &answer->worlds) {
        struct named_world *named = world_of(worlds, share);
        if (!named || !named->fold)
            continue;
        CLEANUP(world_free) struct world own = {(enum page_kind)share->kind};
        world_decode(&own, text_or(share->ranks, ""));
        fold_survey(named->fold, &own);
        if (share->kind == PAGE_NCCL)
            named->world.kind = PAGE_NCCL;
    }
}

/* Worlds of one kind divide the limits of a fold. */
static void divide_limits(struct worlds *worlds)
{
    size_t folds[2] = {0};
    array_each (named, worlds)
        folds[named->world.kind == PAGE_NCCL] += named->fold != NULL;
    array_each (named, worlds)
        if (named->fold)
            fold_divide_limits(named->fold, folds[named->world.kind == PAGE_NCCL]);
}

static bool add_share(struct named_world *named, const struct world_share *share)
{
    if (!named->fold)
        return world_decode(&named->world, text_or(share->ranks, ""));
    CLEANUP(world_free) struct world own = {(enum page_kind)share->kind};
    bool whole = world_decode(&own, text_or(share->ranks, ""));
    fold_add(named->fold, &named->world, &own);
    return whole;
}

/* Returns false if some of its ranks cannot be decoded. */
static bool read_answer(struct worlds *worlds, const struct node_answer *answer)
{
    bool whole = true;
    array_each (share, &answer->worlds) {
        struct named_world *named = world_of(worlds, share);
        if (!named)
            continue;
        size_t first_rank = named->world.ranks.count;
        if (share->kind == PAGE_NCCL)
            named->world.kind = PAGE_NCCL;
        names_add(&named->world.nodes, answer->node);
        named->world.size = max64(named->world.size, share->size);
        if (!named->world.blocked_on)
            text_replace(&named->world.blocked_on, share->blocked_on);
        array_each (rank, &share->python)
            *(struct python_rank *)xalloc(array_push(&named->python)) = *rank;
        whole &= add_share(named, share);
        choose_step(named, share->step, first_rank);
    }
    return whole;
}

/* Reports the nodes, and names them in each world that lacks ranks. */
static void report_unusable(struct worlds *worlds, struct names *nodes, const char *reason)
{
    if (!nodes->count)
        return;
    auto_free char *list = hostlist_fold(nodes);
    struct finding *finding =
        findings_add(&worlds->unusable, CODE_HANG_NO_SNAPSHOT, SEVERITY_INFO, BLAME_SITE,
                     "%.200s gave no usable answer about ranks: %s", list, reason);
    finding_advise(finding, "This is no fault of the job or the nodes, but a hang may be missed.");
    finding_set_nodes(finding, list);
    array_each (named, worlds) {
        if ((int64_t)named->world.ranks.count >= named->world.size)
            continue;
        array_each (node, nodes)
            names_add(&named->world.unusable, *node);
        if (!named->world.unusable_reason)
            named->world.unusable_reason = xstrdup(reason);
    }
}

void worlds_read(struct worlds *worlds, const struct node_query *node_query)
{
    auto_names struct names other_format = {0}, damaged = {0};
    worlds->fold_all = decoded_bytes(node_query) > MAX_SNAPSHOT_BYTES;
    array_each (answer, &node_query->answers)
        if (answer->format == WORLD_FORMAT)
            survey_answer(worlds, answer);
    divide_limits(worlds);
    array_each (answer, &node_query->answers)
        if (answer->format != WORLD_FORMAT)
            names_add(&other_format, answer->node);
        else if (!read_answer(worlds, answer))
            names_add(&damaged, answer->node);
    array_each (named, worlds) {
        fold_free(named->fold);
        named->fold = NULL;
        world_finish(&named->world);
        replay_queues(&named->world);
        python_ranks_sort(&named->python);
        array_each (node, &node_query->silent)
            if ((int64_t)named->world.ranks.count < named->world.size)
                names_add(&named->world.silent, *node);
    }
    report_unusable(worlds, &other_format,
                    "the hub and rollcalld there are releases with different snapshot formats");
    report_unusable(worlds, &damaged, "the snapshot is damaged, or too large to send whole");
}

static bool others_move(const struct worlds *worlds, const struct named_world *named)
{
    bool moves = false;
    array_each (other, worlds) {
        if (other == named || other->job != named->job)
            continue;
        array_each (rank, &other->world.ranks)
            moves |= rank_is_moving(rank);
        array_each (rank, &other->python)
            moves |= rank->motion == PYTHON_MOVES;
    }
    return moves;
}

/* A rank that uses NCCL is in two worlds: its framework's, and its tracker's. */
static bool is_nccl_twin(const struct named_world *named, const struct named_world *other)
{
    return other->world.kind == PAGE_NCCL && other->runs && other != named &&
           other->job == named->job && other->step == named->step && named->world.ranks.count &&
           named->world.ranks.at[0].flags & RANK_UNTRACKED;
}

bool worlds_is_duplicate(const struct worlds *worlds, const struct named_world *named)
{
    array_each (other, worlds)
        if (is_nccl_twin(named, other) && other->world.size == named->world.size &&
            other->world.ranks.count >= named->world.ranks.count)
            return true;
    return false;
}

static bool is_superseded(const struct worlds *worlds, const struct named_world *named,
                          struct hang_limits limits, enum severity severity)
{
    bool found = false;
    array_each (other, worlds) {
        struct hang_verdict verdict;
        if (found || !is_nccl_twin(named, other))
            continue;
        hang_judge(&other->world, limits, true, &verdict);
        found = findings_reach(&verdict.findings, severity);
        findings_free(&verdict.findings);
    }
    return found;
}

bool worlds_judge(const struct worlds *worlds, const struct named_world *named,
                  struct hang_limits limits, bool with_proof, struct hang_verdict *verdict)
{
    hang_judge(&named->world, limits, with_proof, verdict);
    if (verdict->findings.count)
        python_annotate(verdict->findings.at, &named->python);
    /* A framework's world can extend beyond the job. */
    struct python_context context = {limits.stall_after, others_move(worlds, named),
                                     .absent_exited = !text_after(named->name, "torch-")};
    if (!verdict->findings.count && named->python.count && named->world.kind != PAGE_NCCL)
        python_judge(&named->world, &named->python, context, verdict);
    if (!verdict->findings.count ||
        !is_superseded(worlds, named, limits, verdict->findings.at->severity))
        return true;
    findings_free(&verdict->findings);
    return false;
}

void worlds_free(struct worlds *worlds)
{
    array_each (named, worlds) {
        world_free(&named->world);
        free(named->python.at);
    }
    free(worlds->at);
    findings_free(&worlds->unusable);
}
