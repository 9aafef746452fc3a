/* Lets each test of a verdict also test that folding leaves it as it is. */
#pragma once

#include "hub/hang/fold.h"
#include "hub/hang/judge.h"
#include "hub/hang/replay.h"
#include "support.h"

/* `world` has been decoded, but not finished. The caller frees the result. */
static inline struct world folded_copy(const struct world *world)
{
    struct world folded = {world->kind, world->size};
    struct fold *fold = fold_new();
    fold_survey(fold, world);
    fold_add(fold, &folded, world);
    fold_free(fold);
    for (size_t i = 0; i < world->ranks.count; i++)
        folded.ranks.at[i].node = world->ranks.at[i].node;
    array_each (node, &world->nodes)
        names_add(&folded.nodes, *node);
    return folded;
}

/* Judges such a copy, and compares. */
static inline void assert_same_verdict(struct world *folded, struct hang_limits limits,
                                       const struct hang_verdict *expected)
{
    struct hang_verdict verdict;
    world_finish(folded);
    replay_queues(folded);
    hang_judge(folded, limits, true, &verdict);
    assert_true(verdict.proof == expected->proof);
    assert_int_equal(verdict.findings.count, expected->findings.count);
    array_each (finding, &verdict.findings)
        assert_string_equal(finding->summary, expected->findings.at->summary);
    findings_free(&verdict.findings);
}
