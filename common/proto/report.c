/* The tables of reports, events and heartbeats. */
#include "proto/report.h"

static const char *const event_names[] = {"unknown", "health",   "part",
                                          "stall",   "hardware", "capture"};

/* clang-format off */
static const struct schema reading_schema = SCHEMA(struct node_reading,
    {FIELD("name", TEXT, struct node_reading, name)},
    {FIELD("value", NUMBER, struct node_reading, value)});

const struct schema node_readings_schema = SCHEMA(struct node_readings,
    {FIELD("readings", MAP, struct node_readings, at), .schema = &reading_schema, .limit = MAX_READINGS},
    {FIELD("gpu_table", TEXT, struct node_readings, gpu_table), .omit_default = true, .limit = MAX_GPU_TABLE},
    {FIELD("readings", PRESENT, struct node_readings, present)});

const struct schema check_summary_schema = SCHEMA(struct check_summary,
    {FIELD("name", TEXT, struct check_summary, name)},
    {FIELD("status", TEXT, struct check_summary, status)},
    {FIELD("detail", TEXT, struct check_summary, detail)});

#define HEALTH(key, kind, member) FIELD(key, kind, struct health_report, member)
const struct schema health_results_schema = SCHEMA(struct health_report,
    {HEALTH("checks", LIST, checks), .schema = &check_summary_schema},
    {HEALTH("mounts", NAMES, mounts), .omit_default = true},
    {HEALTH("findings", FINDINGS, findings), .required = true});

const struct schema health_report_schema = SCHEMA(struct health_report,
    {.type = FIELD_STRUCT, .schema = &health_results_schema},
    {HEALTH("boot_id", TEXT, boot_id)},
    {HEALTH("shape", TEXT, shape)},
    {HEALTH("cpu_model", TEXT, cpu_model)},
    {HEALTH("cpu_flags", TEXT, cpu_flags)},
    {HEALTH("traits", JSON, traits), .json_type = json_type_object},
    {HEALTH(NULL, STRUCT, readings), .schema = &node_readings_schema});

#define EVENT(key, kind, member) FIELD(key, kind, struct node_event, member)
#define ONLY(type) .variants = VARIANT(EVENT_##type)
const struct schema node_event_schema = SCHEMA(struct node_event,
    {EVENT("type", ENUM, type), ENUM_NAMES(event_names), .required = true},
    {EVENT("stream", TEXT, stream), .required = true, .minimum = 1, .limit = MAX_STREAM_NAME},
    {EVENT("number", NUMBER, number), .required = true, AT_LEAST(1)},
    {EVENT("time", NUMBER, time)},
    {EVENT(NULL, STRUCT, health), ONLY(HEALTH), .schema = &health_report_schema},
    {EVENT("job", NUMBER, job), ONLY(STALL)},
    {EVENT("routine", FLAG, routine), ONLY(STALL), .omit_default = true},
    {EVENT("job", NUMBER, job), ONLY(STEP_REPORT), .required = true, AT_LEAST(1)},
    {EVENT("uid", NUMBER, uid), ONLY(STEP_REPORT), .required = true, AT_LEAST(0)},
    {EVENT("world", TEXT, world), ONLY(STEP_REPORT), .required = true},
    {EVENT(NULL, STRUCT, step), ONLY(STEP_REPORT), .schema = &step_report_schema},
    {EVENT(NULL, STRUCT, parts), ONLY(HARDWARE), .schema = &hardware_parts_schema},
    {EVENT(NULL, STRUCT, capture), ONLY(CAPTURE), .schema = &fault_capture_schema},
    {EVENT(NULL, SOURCE, source)});

const struct schema node_report_schema = SCHEMA(struct node_report,
    {FIELD("node", TEXT, struct node_report, node), .required = true},
    {FIELD("events", LIST, struct node_report, events), .schema = &node_event_schema,
     .required = true, .limit = MAX_REPORT_EVENTS},
    {FIELD("backlog", NUMBER, struct node_report, backlog)});

#define BEAT(key, kind, member) FIELD(key, kind, struct heartbeat, member)
const struct schema heartbeat_schema = SCHEMA(struct heartbeat,
    {BEAT("node", TEXT, node), .required = true},
    {BEAT("version", TEXT, version)},
    {BEAT("wait", NUMBER, wait), AT_LEAST(0), .limit = MAX_HEARTBEAT_WAIT},
    {BEAT("clock", NUMBER, clock), AT_LEAST(0), .default_value = -1, .omit_default = true},
    {BEAT("real_memory", NUMBER, real_memory), .default_value = -1, .omit_default = true},
    {BEAT("health", TEXT, health_seq), .omit_default = true},
    {BEAT("config_error", TEXT, config_error), .omit_default = true},
    {BEAT(NULL, STRUCT, readings), .schema = &node_readings_schema});
/* clang-format on */

json_object *node_event_encode(const struct node_event *event)
{
    struct node_event whole = *event;
    struct label world = step_report_world(&event->step);
    if (event->type == EVENT_STEP_REPORT) {
        whole.job = event->step.step.job;
        whole.uid = event->step.step.uid;
        whole.world = world.text;
    }
    return codec_encode(&node_event_schema, &whole);
}

const char *node_event_name(enum node_event_type type)
{
    return event_names[type];
}

int64_t node_readings_get(const struct node_readings *readings, const char *name, int64_t otherwise)
{
    array_each (reading, readings)
        if (text_equal(reading->name, name))
            return reading->value;
    return otherwise;
}

void health_report_free(struct health_report *health)
{
    codec_free(&health_report_schema, health);
}

void heartbeat_free(struct heartbeat *heartbeat)
{
    codec_free(&heartbeat_schema, heartbeat);
}
