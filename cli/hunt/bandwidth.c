/* Collects the probe's measurements and compares each with the median. */
#include "cli/hunt/bandwidth.h"

#include <stdio.h>

#define MIN_SAMPLES 3
#define MIN_PEERS 4
#define SLOWER_BY 3

static int compare_names(const void *a, const void *b)
{
    return memcmp(a, b, sizeof((struct bandwidth *)0)->nodes);
}

void bandwidths_read(struct bandwidths *bandwidths, const char *output)
{
    size_t kept = 0;
    for (const char *line = output; line; line = text_after(strchr(line, '\n'), "\n")) {
        struct bandwidth bandwidth = {.samples = 1};
        char speed[32];
        if (sscanf(line, "probe %64s %64s %31s", bandwidth.nodes[0], bandwidth.nodes[1], speed) !=
            3)
            continue;
        if (text_equal(bandwidth.nodes[1], "-"))
            bandwidth.nodes[1][0] = '\0';
        bandwidth.best = strtod(speed, NULL);
        *array_push(bandwidths) = bandwidth;
    }
    array_sort(bandwidths, compare_names);
    array_each (bandwidth, bandwidths) {
        struct bandwidth *last = kept ? &bandwidths->at[kept - 1] : NULL;
        if (!last || compare_names(last, bandwidth) != 0) {
            bandwidths->at[kept++] = *bandwidth;
            continue;
        }
        last->samples += bandwidth->samples;
        last->best = bandwidth->best > last->best ? bandwidth->best : last->best;
    }
    bandwidths->count = kept;
}

static int compare_speeds(const void *a, const void *b)
{
    return (((const struct bandwidth *)a)->best > ((const struct bandwidth *)b)->best) -
           (((const struct bandwidth *)a)->best < ((const struct bandwidth *)b)->best);
}

static bool is_of_kind(const struct bandwidth *bandwidth, bool pairs)
{
    return bandwidth->samples >= MIN_SAMPLES && (*bandwidth->nodes[1] != '\0') == pairs;
}

static void judge_kind(const struct bandwidths *bandwidths, bool pairs, struct findings *out)
{
    size_t count = 0, seen = 0;
    double median = 0;
    array_each (bandwidth, bandwidths)
        count += is_of_kind(bandwidth, pairs);
    array_each (bandwidth, bandwidths)
        median = is_of_kind(bandwidth, pairs) && seen++ == count / 2 ? bandwidth->best : median;
    array_each (bandwidth, bandwidths) {
        auto_names struct names names = {0};
        if (count < MIN_PEERS || !is_of_kind(bandwidth, pairs) ||
            bandwidth->best * SLOWER_BY >= median)
            continue;
        for (int i = 0; i <= pairs; i++)
            names_add(&names, bandwidth->nodes[i]);
        auto_free char *nodes = hostlist_fold(&names);
        struct finding *finding = findings_add(
            out, CODE_NODE_SLOW, SEVERITY_WARN, BLAME_NODE,
            "%s %s moves at most %.0f MB/s, where its peers move %.0f",
            pairs ? "the link between" : "the memory of", nodes, bandwidth->best, median);
        finding_set_nodes(finding, nodes);
        finding_set_subject(finding, nodes);
    }
}

void bandwidths_judge(struct bandwidths *bandwidths, struct findings *out)
{
    array_sort(bandwidths, compare_speeds);
    judge_kind(bandwidths, false, out);
    judge_kind(bandwidths, true, out);
}
