/* The reply of GET /v1/evidence. Nothing in it comes from a user, or from an admin's free text. */
#pragma once

#include "proto/hardware.h"

#define MAX_EVIDENCE_NODES 256

/* A finding over time. Its recurrences are one episode. */
struct episode {
    char code[CODE_SIZE];
    enum severity severity;
    char *summary;
    int64_t began;   /* the first time */
    int64_t cleared; /* the last time; 0 if it stands */
    int64_t times;
};

/* A drain, a return, a reboot, or a test after a repair. */
struct service_event {
    int64_t time;
    char verb[24], code[CODE_SIZE];
    char by[16]; /* "rollcall", "slurm", "admin", or empty for a reboot that was only observed */
    bool dry_run;
};

/* One reading at several times. A value is -1 where it is not known. */
struct compared_reading {
    char *name;
    int64_t hour_before, before, after, now;
};

/* A list of readings. */
struct compared_readings {
    struct compared_reading *at;
    size_t count;
};

/* The start of one or more findings within a minute. */
struct incident_evidence {
    int64_t time;
    struct names codes;
    json_object *versions; /* the node's inventory then */
    bool captured;         /* the node's capture has reached the hub */
    struct fault_capture capture;
    struct compared_readings readings;
};

/* All that is told of one node. Lists are in the order of time. */
struct node_evidence {
    char *name, *module, *state, *cpu;
    char *version; /* of rollcalld */
    /* An earlier node of the reply with the same codes, or NULL. If set, this node has only its
     * latest incident, with no readings and no lines but the fault's. */
    char *like;
    int64_t heard;         /* 0 if not since the hub started */
    json_object *versions; /* see health/inventory.h */
    struct hardware_parts parts;
    struct {
        struct episode *at;
        size_t count;
    } episodes;
    struct {
        struct incident_evidence *at;
        size_t count;
    } incidents;
    struct compared_readings readings; /* the latest, if there is no incident */
    struct {
        struct service_event *at;
        size_t count;
    } history;
    int64_t earlier_drains; /* before the first of `history` */
};

/* The whole reply. */
struct evidence_reply {
    int64_t time;
    struct {
        struct node_evidence *at;
        size_t count;
    } nodes;
    struct findings findings; /* the current ones */
};

/* The table of the reply. */
extern const struct schema evidence_reply_schema;
