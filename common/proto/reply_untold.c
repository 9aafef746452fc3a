#include "proto/reply_untold.h"

/* clang-format off */
const struct schema untold_request_schema = SCHEMA(struct untold_request,
    {MEMBER(untold_request, TEXT, job)},
    {MEMBER(untold_request, NUMBER, submitted), .omit_default = true},
    {MEMBER(untold_request, TEXT, allocation)},
    {MEMBER(untold_request, TEXT, partition)},
    {MEMBER(untold_request, TEXT, absent)},
    {MEMBER(untold_request, TEXT, present)},
    {MEMBER(untold_request, TEXT, nodes)},
    {MEMBER(untold_request, TEXT, nested)},
    {MEMBER(untold_request, TEXT, srun)},
    {MEMBER(untold_request, TEXT, holder)},
    {MEMBER(untold_request, TEXT, resource)},
    {MEMBER(untold_request, NUMBER, waited)},
    {MEMBER(untold_request, FLAG, report), .omit_default = true});

const struct schema untold_reply_schema = SCHEMA(struct untold_reply,
    {MEMBER(untold_reply, STRUCT, performance),
     .schema = &performance_schema, .omit_default = true},
    {MEMBER(untold_reply, FINDINGS, findings)});
/* clang-format on */
