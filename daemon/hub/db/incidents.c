#include "hub/db/incidents.h"

#include "base/text.h"
#include "hub/db/store.h"

#define KEPT 10

/* clang-format off */
#define BODY(kind, member) FIELD(#member, kind, struct incident, member)
static const struct schema body_schema = SCHEMA(struct incident,
    {BODY(NAMES, codes)}, {BODY(JSON, versions), .json_type = json_type_object},
    {BODY(STRUCT, before), .schema = &node_readings_schema},
    {BODY(STRUCT, after), .schema = &node_readings_schema});
/* clang-format on */

void db_incident_store(const char *node, const struct incident *incident)
{
    auto_free char *body = codec_print(&body_schema, incident);
    store_run(&database,
              "INSERT INTO incident (id, node, time, stream, number, fails, body)"
              " VALUES (nullif(?1, 0), ?2, ?3, ?4, ?5, ?6, ?7)"
              " ON CONFLICT (id) DO UPDATE SET fails = ?6, body = ?7",
              NUMBER(incident->id), TEXT(node), NUMBER(incident->time), TEXT(incident->stream),
              NUMBER(incident->number), NUMBER(incident->fails), TEXT(body));
    store_run(&database,
              "DELETE FROM incident WHERE id IN (SELECT id FROM incident"
              " WHERE node = ? AND fails = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
              TEXT(node), NUMBER(incident->fails), NUMBER(KEPT));
}

void db_incident_set_capture(const char *node, const char *stream,
                             const struct fault_capture *capture)
{
    auto_free char *text = codec_print(&fault_capture_schema, capture);
    store_run(&database,
              "UPDATE incident SET capture = ? WHERE id ="
              " (SELECT max(id) FROM incident WHERE node = ? AND stream = ? AND number <= ?)",
              TEXT(text), TEXT(node), TEXT(stream), NUMBER(capture->health));
}

void db_incidents_load(const char *node, int64_t most, bool failures_first, struct incidents *out)
{
    store_each (row, &database,
                "SELECT id, time, stream, number, fails, body, capture FROM incident WHERE id IN"
                " (SELECT id FROM incident WHERE node = ? ORDER BY fails AND ? DESC, id DESC"
                " LIMIT ?) ORDER BY id",
                TEXT(node), NUMBER(failures_first), NUMBER(most)) {
        struct incident *incident = xalloc(array_push(out));
        auto_json json_object *body = row_json(row, 5), *capture = row_json(row, 6);
        codec_decode(&body_schema, incident, body, NULL);
        codec_decode(&fault_capture_schema, &incident->capture, capture, NULL);
        incident->id = row_number(row, 0);
        incident->time = row_number(row, 1);
        incident->stream = text_copy(row_text(row, 2));
        incident->number = row_number(row, 3);
        incident->fails = row_number(row, 4);
        incident->captured = capture != NULL;
    }
}

void incidents_free(struct incidents *incidents)
{
    array_each (incident, incidents) {
        free(incident->stream);
        fault_capture_free(&incident->capture);
        codec_free(&body_schema, incident);
    }
    free(incidents->at);
    *incidents = (struct incidents){0};
}

void db_incidents_prune(int64_t before, int64_t most)
{
    store_run(&database,
              "DELETE FROM incident WHERE id IN (SELECT id FROM incident WHERE time < ? LIMIT ?)",
              NUMBER(before), NUMBER(most));
}

void db_hardware_load(const char *node, struct hardware_parts *parts)
{
    store_each (row, &database, "SELECT parts FROM hardware WHERE node = ?", TEXT(node)) {
        auto_json json_object *stored = row_json(row, 0);
        codec_decode(&hardware_parts_schema, parts, stored, NULL);
    }
}

void db_hardware_store(const char *node, const struct hardware_parts *parts)
{
    auto_free char *text = codec_print(&hardware_parts_schema, parts);
    store_run(&database,
              "INSERT INTO hardware VALUES (?1, ?2)"
              " ON CONFLICT DO UPDATE SET parts = ?2 WHERE parts != ?2",
              TEXT(node), TEXT(text));
}
