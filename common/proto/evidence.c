/* The tables of GET /v1/evidence. */
#include "proto/evidence.h"

/* clang-format off */
#define EPISODE(kind, member) FIELD(#member, kind, struct episode, member)
static const struct schema episode_schema = SCHEMA(struct episode,
    {EPISODE(CHARS, code)}, {EPISODE(ENUM, severity), ENUM_NAMES(severity_names)},
    {EPISODE(TEXT, summary)}, {EPISODE(NUMBER, began)},
    {EPISODE(NUMBER, cleared), .omit_default = true}, {EPISODE(NUMBER, times)});

#define EVENT(kind, member) FIELD(#member, kind, struct service_event, member)
static const struct schema event_schema = SCHEMA(struct service_event,
    {EVENT(NUMBER, time)}, {EVENT(CHARS, verb)}, {EVENT(CHARS, code), .omit_default = true},
    {EVENT(CHARS, by), .omit_default = true}, {EVENT(FLAG, dry_run)});

#define VALUE(member) FIELD(#member, NUMBER, struct compared_reading, member), .default_value = -1, .omit_default = true
static const struct schema reading_schema = SCHEMA(struct compared_reading,
    {FIELD("name", TEXT, struct compared_reading, name), .required = true},
    {VALUE(hour_before)}, {VALUE(before)}, {VALUE(after)}, {VALUE(now)});

#define INCIDENT(kind, member) FIELD(#member, kind, struct incident_evidence, member)
static const struct schema incident_schema = SCHEMA(struct incident_evidence,
    {INCIDENT(NUMBER, time)}, {INCIDENT(NAMES, codes)},
    {INCIDENT(JSON, versions), .json_type = json_type_object, .omit_default = true},
    {INCIDENT(FLAG, captured)}, {INCIDENT(STRUCT, capture), .schema = &fault_capture_schema},
    {INCIDENT(LIST, readings), .schema = &reading_schema});

#define NODE(kind, member) FIELD(#member, kind, struct node_evidence, member)
static const struct schema node_schema = SCHEMA(struct node_evidence,
    {NODE(TEXT, name), .required = true}, {NODE(TEXT, module)}, {NODE(TEXT, state)},
    {NODE(TEXT, cpu)}, {NODE(TEXT, version)}, {NODE(TEXT, like)},
    {NODE(NUMBER, heard), .omit_default = true},
    {NODE(JSON, versions), .json_type = json_type_object, .omit_default = true},
    {FIELD(NULL, STRUCT, struct node_evidence, parts), .schema = &hardware_parts_schema},
    {NODE(LIST, episodes), .schema = &episode_schema},
    {NODE(LIST, incidents), .schema = &incident_schema},
    {NODE(LIST, readings), .schema = &reading_schema},
    {NODE(LIST, history), .schema = &event_schema}, {NODE(NUMBER, earlier_drains)});

const struct schema evidence_reply_schema = SCHEMA(struct evidence_reply,
    {FIELD("time", NUMBER, struct evidence_reply, time)},
    {FIELD("nodes", LIST, struct evidence_reply, nodes), .schema = &node_schema, .required = true},
    {FIELD("findings", FINDINGS, struct evidence_reply, findings)});
/* clang-format on */
