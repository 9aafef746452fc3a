/* Debounces outages, so that each is recorded once at its start and once at its end. */
#include "hub/policy/outage.h"

#define BEGIN_AFTER (2 * SECOND)
/* A longer gap between two updates is time in which the hub was frozen and observed nothing. */
#define MAX_STEP (2 * SECOND)

static bool is_module_silence(const struct finding *finding)
{
    return finding->blame == BLAME_MODULE && text_equal(finding->code, CODE_NODE_SILENT);
}

static bool is_cut_off(const struct finding *finding)
{
    return text_equal(finding->code, CODE_HUB_CUT_OFF);
}

static bool is_outage(const struct finding *finding)
{
    return is_module_silence(finding) || is_cut_off(finding) ||
           (finding->blame == BLAME_SITE && finding->severity == SEVERITY_FAIL);
}

static struct outage *find(const struct outages *outages, const struct finding *finding)
{
    array_each (outage, outages)
        if (finding_alike(outage->evidence.at, finding))
            return outage;
    return NULL;
}

static struct outage *find_or_add(struct outages *outages, const struct finding *finding)
{
    struct outage *outage = find(outages, finding);
    if (outage && outage->recorded)
        return outage;
    struct findings evidence = {0};
    findings_copy(&evidence, finding); /* first, since `finding` may be the outage's own */
    outage = outage ? outage : array_push(outages);
    findings_free(&outage->evidence);
    outage->evidence = evidence;
    return outage;
}

static void remove_outage(struct outages *outages, struct outage *outage)
{
    findings_free(&outage->evidence);
    *outage = outages->at[--outages->count];
}

/* A finding also disappears when the hub restarts or loses its nodes, which is no recovery. */
static bool nodes_are_heard(const struct cluster *cluster, const struct finding *finding)
{
    auto_names struct names names = {0};
    size_t expected = 0, heard = 0;
    hostlist_expand(&names, text_or(finding->nodes, ""));
    array_each (name, &names) {
        const struct node *node = cluster_find(cluster, *name);
        expected += node && !node->absent;
        heard += node && !node->absent && node->current;
    }
    return heard * 2 >= expected || (heard && is_cut_off(finding));
}

void outages_update(struct outages *outages, const struct cluster *cluster,
                    const struct findings *findings, int64_t elapsed)
{
    int64_t step = min64(elapsed, MAX_STEP);
    for (size_t i = outages->count; i-- > 0;) {
        struct outage *outage = &outages->at[i];
        bool present = false;
        array_each (finding, findings)
            present |= is_outage(finding) && finding_alike(finding, outage->evidence.at);
        bool gone = !present && nodes_are_heard(cluster, outage->evidence.at);
        outage->present_for = present ? outage->present_for + step : 0;
        outage->absent_for = gone ? outage->absent_for + step : 0;
        if (!present && !outage->recorded)
            remove_outage(outages, outage);
    }
    array_each (finding, findings)
        if (is_outage(finding))
            find_or_add(outages, finding);
}

const char *outage_due(const struct outage *outage, const struct config *config)
{
    int64_t silence = config_silent_after(config);
    if (outage->recorded)
        return outage->absent_for >= max64(config->hold, silence) ? OUTAGE_ENDED : NULL;
    /* As the hub loses or regains all of its nodes, some module is always the first or the last. */
    int64_t delay = is_module_silence(outage->evidence.at) ? silence : BEGIN_AFTER;
    return outage->present_for >= delay ? OUTAGE_BEGAN : NULL;
}

void outages_record(struct outages *outages, const char *verb, const struct finding *finding)
{
    bool began = text_equal(verb, OUTAGE_BEGAN);
    struct outage *outage = began ? find_or_add(outages, finding) : find(outages, finding);
    if (outage && began)
        outage->recorded = true;
    else if (outage)
        remove_outage(outages, outage);
}

void outages_free(struct outages *outages)
{
    while (outages->count)
        remove_outage(outages, outages->at);
    free(outages->at);
    outages->at = NULL;
}
