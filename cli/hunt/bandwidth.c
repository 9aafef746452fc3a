#include "cli/hunt/bandwidth.h"

#include <stdio.h>

#define LEAST_SAMPLES 3
#define LEAST_PEERS 4
#define SLOWER_BY 3

static int compare_names(const void *a, const void *b)
{
    return memcmp(a, b, sizeof((struct bandwidth *)0)->nodes);
}

void bandwidths_read(struct bandwidths *paces, const char *output)
{
    size_t kept = 0;
    for (const char *line = output; line; line = text_after(strchr(line, '\n'), "\n")) {
        struct bandwidth pace = {.samples = 1};
        char speed[32];
        if (sscanf(line, "probe %64s %64s %31s", pace.nodes[0], pace.nodes[1], speed) != 3 ||
            !array_push(paces))
            continue;
        if (text_equal(pace.nodes[1], "-"))
            pace.nodes[1][0] = '\0';
        pace.best = strtod(speed, NULL);
        paces->at[paces->count - 1] = pace;
    }
    array_sort(paces, compare_names);
    array_each (pace, paces) {
        struct bandwidth *last = kept ? &paces->at[kept - 1] : NULL;
        if (!last || compare_names(last, pace) != 0) {
            paces->at[kept++] = *pace;
            continue;
        }
        last->samples += pace->samples;
        last->best = pace->best > last->best ? pace->best : last->best;
    }
    paces->count = kept;
}

static int compare_speeds(const void *a, const void *b)
{
    return (((const struct bandwidth *)a)->best > ((const struct bandwidth *)b)->best) -
           (((const struct bandwidth *)a)->best < ((const struct bandwidth *)b)->best);
}

static bool is_of_kind(const struct bandwidth *pace, bool pairs)
{
    return pace->samples >= LEAST_SAMPLES && (*pace->nodes[1] != '\0') == pairs;
}

static void judge_kind(const struct bandwidths *paces, bool pairs, struct findings *out)
{
    size_t count = 0, seen = 0;
    double usual = 0;
    array_each (pace, paces)
        count += is_of_kind(pace, pairs);
    array_each (pace, paces)
        usual = is_of_kind(pace, pairs) && seen++ == count / 2 ? pace->best : usual;
    array_each (pace, paces) {
        auto_names struct names names = {0};
        if (count < LEAST_PEERS || !is_of_kind(pace, pairs) || pace->best * SLOWER_BY >= usual)
            continue;
        for (int i = 0; i <= pairs; i++)
            names_add(&names, pace->nodes[i]);
        auto_free char *nodes = hostlist_fold(&names);
        struct finding *finding =
            findings_add(out, CODE_NODE_SLOW, SEVERITY_WARN, BLAME_NODE,
                         "%s %s moves at most %.0f MB/s, where its peers move %.0f",
                         pairs ? "the link between" : "the memory of", nodes, pace->best, usual);
        finding_set_nodes(finding, nodes);
        finding_set_subject(finding, nodes);
    }
}

void bandwidths_judge(struct bandwidths *paces, struct findings *out)
{
    array_sort(paces, compare_speeds);
    judge_kind(paces, false, out);
    judge_kind(paces, true, out);
}
