#include "proto/slow_cause.h"

const char *const slow_cause_names[CAUSE_KINDS] = {"other", "competitor", "throttling", "low-clock",
                                                   "swap",  "io-wait",    "link",       "gpu"};

/* clang-format off */
#define CAUSE(member, kind) FIELD(#member, kind, struct slow_cause, member), .omit_default = true
const struct schema slow_cause_schema = SCHEMA(struct slow_cause,
    {CAUSE(kind, ENUM), ENUM_NAMES(slow_cause_names)}, {CAUSE(world, TEXT)}, {CAUSE(ranks, RANGES)},
    {CAUSE(outside, FLAG)}, {CAUSE(by_user, FLAG)}, {CAUSE(percent, NUMBER), AT_LEAST(0), .limit = 100},
    {CAUSE(text, TEXT)}, {CAUSE(since, NUMBER), AT_LEAST(0)}, {CAUSE(until, NUMBER), AT_LEAST(0)},
    {CAUSE(oversubscribed, FLAG)});
/* clang-format on */

bool slow_causes_outside(const struct slow_causes *causes)
{
    array_each (cause, causes)
        if (cause->outside && !cause->until)
            return true;
    return false;
}

void slow_causes_free(struct slow_causes *causes)
{
    array_each (cause, causes)
        codec_free(&slow_cause_schema, cause);
    free(causes->at);
    *causes = (struct slow_causes){0};
}
