#include "hub/jobs/array_summary.h"

void array_summarize(struct job_query *query, struct array_summary *summary)
{
    int64_t keys[MAX_STEPS_SHOWN];
    struct step_filter filter = job_query_filter(query);
    db_array_tasks(&filter, &summary->started, &summary->troubled);
    if (!summary->troubled.count || query->total <= (int64_t)query->count)
        return;
    size_t count = db_array_examples(&filter, keys);
    if (count)
        job_query_load_steps(query, keys, count);
}

void array_summary_free(struct array_summary *summary)
{
    ranges_free(&summary->started);
    ranges_free(&summary->troubled);
}
