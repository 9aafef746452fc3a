/* What is stored for tickets: each node's parts, and the starts of its latest faults. */
#pragma once

#include "proto/report.h"

/* The start of one or more findings on a node. */
struct incident {
    int64_t id; /* 0 until it is stored */
    int64_t time;
    char *stream;   /* of the first health event */
    int64_t number; /* of the same */
    bool fails;
    struct names codes;
    json_object *versions; /* the node's inventory */
    struct node_readings before, after;
    bool captured; /* set only when it is read */
    struct fault_capture capture;
};

/* A list of incidents. */
struct incidents {
    struct incident *at;
    size_t count;
};

/* Adds the incident, or replaces it and keeps its capture. A node keeps its latest 10 that fail and
 * 10 that only warn. */
void db_incident_store(const char *node, const struct incident *incident);

/* Gives the capture to the incident that its health event belongs to, if there is one. */
void db_incident_set_capture(const char *node, const char *stream,
                             const struct fault_capture *capture);

/* Loads the node's latest `most` incidents, in the order of time. With `failures_first`, a warning
 * never takes the place of a failure. */
void db_incidents_load(const char *node, int64_t most, bool failures_first, struct incidents *out);

/* Frees a list of incidents. */
void incidents_free(struct incidents *incidents);

/* Deletes at most `most` incidents from before this time. */
void db_incidents_prune(int64_t before, int64_t most);

/* Loads the node's parts into an empty list. */
void db_hardware_load(const char *node, struct hardware_parts *parts);

/* Replaces the node's parts. */
void db_hardware_store(const char *node, const struct hardware_parts *parts);
