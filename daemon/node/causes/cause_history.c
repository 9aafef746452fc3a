#include "node/causes/cause_history.h"

#include "base/text.h"

static struct slow_cause *find_alike(const struct slow_causes *list, const struct slow_cause *cause)
{
    array_each (other, list)
        if (other->kind == cause->kind && other->outside == cause->outside &&
            text_equal(other->world, cause->world))
            return other;
    return NULL;
}

/* A full list gives up the cause that began first. */
static struct slow_cause *make_room(struct slow_causes *reported)
{
    if (reported->count < MAX_SLOW_CAUSES)
        return xalloc(array_push(reported));
    struct slow_cause *oldest = reported->at;
    array_each (cause, reported)
        if (cause->since < oldest->since)
            oldest = cause;
    return oldest;
}

bool cause_history_update(struct slow_causes *reported, struct slow_causes *previous,
                          struct slow_causes *latest, int64_t now)
{
    bool unsettled = false;
    array_each (cause, reported) {
        if (cause->until || find_alike(latest, cause))
            continue;
        unsettled = true;
        if (!find_alike(previous, cause))
            cause->until = now;
    }
    array_each (cause, latest) {
        struct slow_cause *known = find_alike(reported, cause);
        bool lasts = known && !known->until;
        const struct slow_cause *earlier = lasts ? known : find_alike(previous, cause);
        cause->since = earlier ? earlier->since : now;
        unsettled |= !lasts;
        if (now - cause->since < CAUSE_CONFIRM_AFTER)
            continue;
        known = known ? known : make_room(reported);
        codec_free(&slow_cause_schema, known);
        codec_copy(&slow_cause_schema, known, cause);
    }
    slow_causes_free(previous);
    *previous = *latest;
    *latest = (struct slow_causes){0};
    return unsettled;
}
