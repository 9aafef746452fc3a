/* Merges the observations of processes that make no MPI call, and describes them. */
#include "proto/observation.h"

/* clang-format off */
#define OBSERVED(key, kind, member) FIELD(key, kind, struct observation, member)
const struct schema observation_schema = SCHEMA(struct observation,
    {OBSERVED("job", NUMBER, job)},
    {OBSERVED("step", NUMBER, step)},
    {OBSERVED("doing", NUMBER, state), .required = true, AT_LEAST(0), .limit = PROCESS_GONE - 1},
    {OBSERVED("io", FLAG, does_io)},
    {OBSERVED("duration", NUMBER, duration), AT_LEAST(0)},
    {OBSERVED("waits_in", CHARS, waits_in)},
    {OBSERVED("ranks", RANGES, ranks), .required = true});
/* clang-format on */

static struct observation *find_or_add(struct observations *list, const struct observation *added)
{
    size_t kinds = 0;
    array_each (known, list) {
        if (known->job != added->job || known->step != added->step)
            continue;
        if (known->state == added->state && known->does_io == added->does_io &&
            !known->ranks.count == !added->ranks.count &&
            text_equal(known->waits_in, added->waits_in))
            return known;
        kinds++;
    }
    if (kinds >= MAX_OBSERVATIONS || list->count >= MAX_ALL_OBSERVATIONS)
        return NULL;
    struct observation *fresh = array_push(list);
    *fresh = *added;
    fresh->ranks = (struct ranges){0};
    fresh->nodes = (struct names){0};
    return fresh;
}

void observations_add(struct observations *list, const struct observation *added)
{
    struct observation *merged = find_or_add(list, added);
    if (!merged)
        return;
    merged->duration = min64(merged->duration, added->duration);
    ranges_add_all(&merged->ranks, &added->ranks);
    array_each (node, &added->nodes)
        names_add(&merged->nodes, *node);
}

void observations_merge(struct observations *list, const struct observations *added, char *node)
{
    array_each (observation, added) {
        struct observation on_node = *observation;
        on_node.nodes = (struct names){&node, 1};
        observations_add(list, &on_node);
    }
}

static void summarize(const struct observation *observation, const char *nodes, struct buf *out)
{
    static const char *const states[PROCESS_KINDS] = {"using CPU time", "asleep",
                                                      "stopped by a signal", "under a debugger",
                                                      "blocked in the kernel"};
    uint64_t ranks = ranges_size(&observation->ranks);
    if (ranks)
        buf_printf(out, "%s %s", text_plural(ranks, "rank", "ranks"),
                   ranges_label(&observation->ranks).text);
    else
        buf_puts(out, "its processes");
    buf_printf(out, " on %.200s ", nodes);
    if (observation->state == PROCESS_SLEEP && observation->duration >= SECOND)
        buf_printf(out, "%s used almost no CPU time and done no I/O for at least %s",
                   text_plural(ranks, "has", "have"),
                   text_duration(observation->duration / SECOND * SECOND).text);
    else
        buf_printf(out, "%s %s", text_plural(ranks, "is", "are"),
                   observation->does_io ? "doing I/O" : states[observation->state]);
    if (*observation->waits_in)
        buf_printf(out, "; %s", observation->waits_in);
}

void observations_describe(const struct observations *list, int64_t job, int64_t step,
                           struct activities *out)
{
    static const char *const states[PROCESS_KINDS] = {"busy", "idle", "stopped", "traced",
                                                      "blocked"};
    array_each (observation, list) {
        if (observation->job != job || observation->step != step)
            continue;
        struct step_activity *item = array_push(out);
        auto_buf struct buf summary = {0};
        auto_free char *ranks = ranges_text(&observation->ranks);
        auto_free char *nodes = hostlist_fold(&observation->nodes);
        summarize(observation, text_or(nodes, ""), &summary);
        text_replace(&item->state, states[observation->state]);
        item->duration = observation->duration;
        text_replace(&item->ranks, text_or(ranks, NULL));
        text_replace(&item->nodes, nodes);
        text_replace(&item->waits_in, text_or(observation->waits_in, NULL));
        text_replace(&item->summary, buf_text(&summary));
    }
}

void observations_free(struct observations *list)
{
    array_each (observation, list) {
        ranges_free(&observation->ranks);
        names_free(&observation->nodes);
    }
    free(list->at);
    *list = (struct observations){0};
}
