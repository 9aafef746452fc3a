/* What a node sends to the hub unasked: reports of events, and heartbeats. */
#pragma once

#include "proto/hardware.h"
#include "proto/step_report.h"

#define MAX_STREAM_NAME 64
#define MAX_READINGS 1024
#define MAX_GPU_TABLE (16 * KB)
#define MAX_HEARTBEAT_WAIT (10 * MINUTE)

/* The latest value of each thing that a node's checks measure. */
struct node_readings {
    struct node_reading {
        char *name;
        int64_t value;
    } * at;
    size_t count;
    bool present;    /* false if the message has none, so that earlier ones still hold */
    char *gpu_table; /* each GPU's own: see gpu_readings.h. Most heartbeats leave it out. */
};

/* The result of one check. The status is a text, since a later release may have more. */
struct check_summary {
    char *name, *status, *detail;
};

/* A node's whole health. Each replaces the one before. */
struct health_report {
    char *boot_id;
    char *shape; /* see machine_shape */
    char *cpu_model, *cpu_flags;
    json_object *traits; /* see health/inventory.h */
    struct {
        struct check_summary *at;
        size_t count;
    } checks;
    struct names mounts;
    /* The table has no limit for these, which could lose a fault: both sides use health_truncate.
     */
    struct findings findings;
    struct node_readings readings;
};

/* The hub acknowledges and ignores an event of an unknown type. */
enum node_event_type {
    EVENT_UNKNOWN,
    EVENT_HEALTH,
    EVENT_STEP_REPORT,
    EVENT_STALL,
    EVENT_HARDWARE,
    EVENT_CAPTURE
};

/* One item of a node's spool. */
struct node_event {
    enum node_event_type type;
    char *stream;   /* names one run of the daemon; set by the spool */
    int64_t number; /* counts from 1 in its stream; set by the spool */
    int64_t time;   /* on the node's wall clock; 0 if unknown */

    struct health_report health;  /* EVENT_HEALTH */
    struct step_report step;      /* EVENT_STEP_REPORT */
    int64_t job;                  /* EVENT_STALL and EVENT_STEP_REPORT */
    int64_t uid;                  /* EVENT_STEP_REPORT */
    char *world;                  /* EVENT_STEP_REPORT */
    struct hardware_parts parts;  /* EVENT_HARDWARE */
    struct fault_capture capture; /* EVENT_CAPTURE */
    bool routine; /* EVENT_STALL: the job is probably healthy; see node/ranks/stall.h */

    json_object *source; /* as received, with what a later release has added: the hub stores it */
};

/* The body of POST /v1/report. */
struct node_report {
    char *node;
    struct {
        struct node_event *at;
        size_t count;
    } events;
    int64_t backlog; /* how many more events the node has to send */
};

/* The body of POST /v1/heartbeat. The reply is a struct heartbeat_reply. */
struct heartbeat {
    char *node, *version;
    int64_t wait;        /* how long the hub may hold the request open */
    int64_t clock;       /* the node's wall clock; -1 if not sent */
    int64_t real_memory; /* Slurm's RealMemory, as the node knows it; -1 if not sent */
    char *health_seq; /* "STREAM-NUMBER" of its latest health event; NULL while it has a backlog */
    char *config_error;
    struct node_readings readings;
};

/* The tables of the structs above. */
extern const struct schema check_summary_schema, node_readings_schema, health_report_schema,
    node_event_schema, node_report_schema, heartbeat_schema;

/* The table of only the checks, mounts and findings of a health report. */
extern const struct schema health_results_schema;

/* Encodes an event for the spool. It takes a step report's job, uid and world from the report. */
json_object *node_event_encode(const struct node_event *event);

/* The name of an event's type on the wire. */
const char *node_event_name(enum node_event_type type);

/* The value of a reading, or `otherwise`. */
int64_t node_readings_get(const struct node_readings *readings, const char *name,
                          int64_t otherwise);

/* Frees a health report. */
void health_report_free(struct health_report *health);

/* Frees a heartbeat. */
void heartbeat_free(struct heartbeat *heartbeat);
