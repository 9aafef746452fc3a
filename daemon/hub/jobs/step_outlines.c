#include "hub/jobs/step_outlines.h"

#include "base/alloc.h"
#include "hub/jobs/steps.h"

#define SLICE 256 /* reports */

static struct step_outline *find(const struct step_outlines *outlines, int64_t key)
{
    array_each (outline, outlines)
        if (outline->key == key)
            return outline;
    return NULL;
}

static size_t select_steps(struct job_query *query, int64_t *keys)
{
    struct step_filter filter = job_query_filter(query);
    return db_steps_select(&filter, keys, &query->total);
}

static int compare_node_index(const void *a, const void *b)
{
    int64_t first = ((const struct step_report *)a)->step.node_index;
    int64_t second = ((const struct step_report *)b)->step.node_index;
    return (first > second) - (first < second);
}

bool step_outlines_prepare(struct step_outlines *outlines, struct job_query *query)
{
    int64_t keys[MAX_STEPS_SHOWN];
    for (size_t i = select_steps(query, keys); i-- > 0;) {
        struct step_outline *outline = find(outlines, keys[i]);
        if (!outline && db_step_has_reports(keys[i], LARGE_NODE_COUNT)) {
            bool runs = db_step_runs_on_some_node(keys[i]);
            *(struct step_outline *)xalloc(array_push(outlines)) =
                (struct step_outline){keys[i], runs ? OUTLINE_LOADING : OUTLINE_ENDED};
            return false;
        }
        if (!outline || outline->state != OUTLINE_LOADING)
            continue;
        if (!db_reports_load_slice(keys[i], &outline->cursor, SLICE, false, &outline->reports)) {
            array_sort(&outline->reports, compare_node_index);
            outline->state = OUTLINE_LOADED;
        }
        return false;
    }
    return true;
}

void step_outlines_load(const struct step_outlines *outlines, struct job_query *query)
{
    int64_t keys[MAX_STEPS_SHOWN];
    size_t count = select_steps(query, keys);
    job_query_load_steps(query, keys, 0);
    for (size_t i = 0; i < count; i++) {
        const struct step_outline *outline = find(outlines, keys[i]);
        struct queried_step *step = &query->steps[query->count];
        *step = (struct queried_step){keys[i]};
        if (!outline && !db_step_has_reports(keys[i], LARGE_NODE_COUNT))
            steps_load(keys[i], &step->reports);
        else if (outline && outline->state == OUTLINE_LOADED && db_step_runs_on_some_node(keys[i]))
            step->reports = (struct step_reports){outline->reports.at, outline->reports.count,
                                                  .borrowed = true};
        query->count += step->reports.count > 0;
    }
}

void step_outlines_release(struct step_outlines *outlines)
{
    for (size_t i = outlines->count; i-- > 0;) {
        struct step_outline *outline = &outlines->at[i];
        if (outline->state == OUTLINE_ENDED)
            continue;
        step_reports_free(&outline->reports);
        free(outline->cursor.world);
        free(outline->cursor.node);
        *outline = outlines->at[--outlines->count];
    }
}

void step_outlines_free(struct step_outlines *outlines)
{
    step_outlines_release(outlines);
    free(outlines->at);
    *outlines = (struct step_outlines){0};
}
