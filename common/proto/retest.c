/* The tables of the messages of `rollcall resume --test`. */
#include "proto/retest.h"

static const char *const result_names[] = {"running", "passed", "failed", "untested", "in-service"};
static const char *const operation_names[] = {"inspect", "run", "keep-out", "release"};

/* clang-format off */
#define REQUEST(kind, member) FIELD(#member, kind, struct retest_request, member)
const struct schema retest_request_schema = SCHEMA(struct retest_request,
    {REQUEST(TEXT, nodes)}, {REQUEST(TEXT, reason), .limit = 200}, {REQUEST(NUMBER, id)},
    {REQUEST(FLAG, cancel)});

#define STATUS(kind, member) FIELD(#member, kind, struct retest_status, member)
static const struct schema status_schema = SCHEMA(struct retest_status,
    {STATUS(TEXT, node), .required = true},
    {STATUS(ENUM, result), ENUM_NAMES(result_names), .default_value = RETEST_UNTESTED},
    {STATUS(TEXT, step)}, {STATUS(TEXT, detail)});

#define REPLY(kind, member) FIELD(#member, kind, struct retest_reply, member)
const struct schema retest_reply_schema = SCHEMA(struct retest_reply,
    {REPLY(NUMBER, id), .required = true}, {REPLY(FLAG, done)}, {REPLY(TEXT, program)},
    {REPLY(LIST, tests), .schema = &status_schema}, {REPLY(FINDINGS, findings)});

#define ORDER(kind, member) FIELD(#member, kind, struct retest_order, member)
const struct schema retest_order_schema = SCHEMA(struct retest_order,
    {ORDER(ENUM, operation), ENUM_NAMES(operation_names)},
    {ORDER(TEXT, node), .required = true}, {ORDER(TEXT, reason), .required = true},
    {ORDER(TEXT, new_reason)}, {ORDER(TEXT, program)}, {ORDER(TEXT, user)}, {ORDER(TEXT, options)},
    {ORDER(NUMBER, timeout)});

const struct schema retest_outcome_schema = SCHEMA(struct retest_outcome,
    {FIELD("result", ENUM, struct retest_outcome, result), ENUM_NAMES(result_names), .default_value = RETEST_UNTESTED},
    {FIELD("detail", TEXT, struct retest_outcome, detail)});
/* clang-format on */
