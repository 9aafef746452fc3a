#include "hub/cluster/incident_log.h"

#include "base/clock.h"
#include "health/part_list.h"
#include "hub/cluster/node_session.h"
#include "hub/db/incidents.h"

/* One fault often gives several findings: an Xid, and then a lost GPU. */
#define SAME_INCIDENT MINUTE

void incident_log_take_health(const struct node *node, const struct node_event *event, int64_t time)
{
    const struct health_report *health = &event->health;
    if (!findings_need_capture(&node->findings, &health->findings))
        return;
    CLEANUP(incidents_free) struct incidents latest = {0};
    db_incidents_load(node->name, 1, false, &latest);
    if (!latest.count || time - latest.at->time > SAME_INCIDENT ||
        !text_equal(latest.at->stream, event->stream)) {
        incidents_free(&latest);
        *array_push(&latest) = (struct incident){.time = time,
                                                 .stream = xstrdup(event->stream),
                                                 .number = event->number,
                                                 .versions = json_object_get(health->traits)};
        codec_copy(&node_readings_schema, &latest.at->before, &session_of(node)->readings);
    }
    struct incident *incident = latest.at;
    codec_free(&node_readings_schema, &incident->after);
    codec_copy(&node_readings_schema, &incident->after, &health->readings);
    array_each (finding, &health->findings) {
        if (!findings_need_capture(&node->findings, &(struct findings){finding, 1}))
            continue;
        incident->fails |= finding->severity == SEVERITY_FAIL;
        if (!names_has(&incident->codes, finding->code))
            names_add(&incident->codes, finding->code);
    }
    db_incident_store(node->name, incident);
}

void incident_log_take_capture(const struct node *node, struct node_event *event)
{
    CLEANUP(hardware_parts_free) struct hardware_parts known = {0};
    if (event->capture.parts.count)
        db_hardware_load(node->name, &known);
    part_list_identify(&event->capture.parts, &known);
    db_incident_set_capture(node->name, event->stream, &event->capture);
}

void incident_log_take_hardware(const struct node *node, struct node_event *event)
{
    CLEANUP(hardware_parts_free) struct hardware_parts known = {0};
    db_hardware_load(node->name, &known);
    part_list_remember(&event->parts, &known, event->time ? event->time : clock_wall());
    db_hardware_store(node->name, &event->parts);
}
