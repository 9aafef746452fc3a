/* GET /v1/evidence: what a vendor needs to know of some nodes, from what the hub has stored.
 *
 * Text gets into the reply only from the hardware, from Rollcall's own tables, or through
 * finding_anonymize. An action's reason and actor never do. */
#include "proto/evidence.h"

#include <math.h>

#include "base/clock.h"
#include "health/part_list.h"
#include "hub/api/anonymize.h"
#include "hub/api/node_select.h"
#include "hub/api/routes.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/cluster/timeseries.h"
#include "hub/db/actions.h"
#include "hub/db/incidents.h"
#include "hub/db/nodes.h"
#include "hub/drain/controller.h"
#include "proto/gpu_readings.h"

#define TIME_SLICE 10 /* ms of work between two turns of the event loop */
#define MAX_PAST 300
#define MAX_EPISODES 20
#define MAX_INCIDENTS 3
#define MAX_REPEATED_LINES 3 /* of a node that is like another */
#define MAX_HISTORY 30
#define MAX_ACTIONS_READ 1000
#define VERBS_OF_SERVICE "drain,relabel,adopt,return,resume,reboot,taken-over,give-up"

/* A reply in the making. Its nodes have only their names until `done` passes them. */
struct progress {
    struct evidence_reply reply;
    size_t done;
    struct names faults;  /* the codes of each node that is done, as one text */
    struct findings wide; /* the hub's own findings */
};

/* A walk through a node's past. `seen` has the original of each episode, by position. */
struct past_walk {
    struct node_evidence *out;
    struct findings seen;
};

static void note_findings(struct past_walk *walk, const struct findings *findings, int64_t time)
{
    struct node_evidence *out = walk->out;
    auto_free bool *stands = xcalloc(walk->seen.count + findings->count, sizeof *stands);
    array_each (finding, findings) {
        if (finding->severity == SEVERITY_INFO)
            continue;
        size_t i = 0;
        while (i < walk->seen.count && !(finding_alike(&walk->seen.at[i], finding) &&
                                         walk->seen.at[i].severity == finding->severity))
            i++;
        if (i == walk->seen.count) {
            findings_copy(&walk->seen, finding);
            *array_push(&out->episodes) =
                (struct episode){.severity = finding->severity, .began = time, .times = 1};
        }
        auto_findings struct findings plain = {0};
        struct episode *episode = &out->episodes.at[i];
        text_set(episode->code, finding->code);
        text_replace(&episode->summary, finding_anonymize(finding, &plain)->summary);
        episode->times += episode->cleared != 0;
        episode->cleared = 0;
        stands[i] = true;
    }
    array_each (episode, &out->episodes)
        if (!stands[episode - out->episodes.at] && !episode->cleared)
            episode->cleared = time;
}

static void note_past(struct past_entry *entry, void *context)
{
    struct past_walk *walk = context;
    if (text_equal(entry->note, NOTE_REBOOTED))
        *array_push(&walk->out->history) = (struct service_event){entry->time, "rebooted"};
    else if (!entry->note)
        note_findings(walk, &entry->findings, entry->time);
}

/* Drops the oldest episodes that have cleared, warnings before failures. */
static void trim_episodes(struct node_evidence *out)
{
    for (enum severity severity = SEVERITY_WARN; severity <= SEVERITY_FAIL; severity++) {
        size_t kept = 0, left = out->episodes.count;
        array_each (episode, &out->episodes) {
            if (left > MAX_EPISODES && episode->cleared && episode->severity == severity) {
                free(episode->summary);
                left--;
            } else {
                out->episodes.at[kept++] = *episode;
            }
        }
        out->episodes.count = kept;
    }
}

static void add_findings(struct progress *progress, const struct node *node,
                         struct node_evidence *out)
{
    struct past_walk walk = {out};
    auto_findings struct findings current = {0};
    size_t index = (size_t)(node - node_table()->nodes.at);
    db_node_each_event(node, MAX_PAST, note_past, &walk);
    findings_append(&current, &node->findings);
    array_each (finding, &progress->wide)
        if (finding->nodes && !findings_find(&current, finding->code) &&
            node_table_names_any(finding->nodes, &(struct indexes){&index, 1}))
            findings_copy(&current, finding);
    if (node->silent && !findings_find(&current, CODE_NODE_SILENT))
        findings_add(&current, CODE_NODE_SILENT, SEVERITY_WARN, BLAME_UNKNOWN,
                     "rollcalld does not report");
    size_t from_past = out->episodes.count;
    note_findings(&walk, &current, progress->reply.time);
    for (size_t i = from_past; i < out->episodes.count; i++)
        out->episodes.at[i].began = finding_since(&walk.seen.at[i]);
    array_each (finding, &current)
        finding_set_nodes(finding_anonymize(finding, &progress->reply.findings), node->name);
    trim_episodes(out);
    findings_free(&walk.seen);
}

static bool note_action(const struct action_record *action, void *context)
{
    struct node_evidence *out = context;
    bool done = text_equal(action->outcome, "done"), test = text_equal(action->verb, "test");
    if (test ? done || text_equal(action->outcome, "failed")
             : done && text_in_list(VERBS_OF_SERVICE, action->verb)) {
        struct service_event *event = xalloc(array_push(&out->history));
        *event = (struct service_event){action->time, .dry_run = action->dry_run};
        text_set(event->verb, !test ? action->verb : done ? "test-passed" : "test-failed");
        /* An unknown code may have been read from a reason that a person wrote. */
        text_set(event->code, text_or(code_find(action->code)->name, ""));
        text_set(event->by,
                 text_equal(action->actor, "rollcall") || text_equal(action->actor, "slurm")
                     ? action->actor
                     : "admin");
    }
    return out->history.count < MAX_ACTIONS_READ;
}

static int compare_events(const void *a, const void *b)
{
    const struct service_event *first = a, *second = b;
    return (first->time > second->time) - (first->time < second->time);
}

static void add_history(const struct node *node, struct node_evidence *out)
{
    db_node_actions_each(node->name, note_action, out);
    array_sort(&out->history, compare_events);
    if (out->history.count <= MAX_HISTORY)
        return;
    size_t earlier = out->history.count - MAX_HISTORY;
    for (size_t i = 0; i < earlier; i++)
        out->earlier_drains +=
            text_equal(out->history.at[i].verb, "drain") && !out->history.at[i].dry_run;
    memmove(out->history.at, out->history.at + earlier, MAX_HISTORY * sizeof *out->history.at);
    out->history.count = MAX_HISTORY;
}

/* Whether the reading is the node's own, or that of a GPU among the parts. */
static bool is_wanted(const char *name, const struct hardware_parts *parts)
{
    const char *index = text_after(name, "gpu");
    size_t digits = index ? strspn(index, "0123456789") : 0;
    if (!digits || index[digits] != '/')
        return true;
    auto_free char *gpu = text_format("GPU %.*s", (int)digits, index);
    array_each (part, parts)
        if (text_equal(part->name, gpu))
            return true;
    return false;
}

/* Puts the readings into the column at this offset of struct compared_reading. */
static void add_column(struct compared_readings *rows, size_t offset,
                       const struct node_readings *packed, const struct hardware_parts *parts)
{
    struct node_readings readings = {0};
    codec_copy(&node_readings_schema, &readings, packed);
    gpu_readings_unpack(packed->gpu_table, &readings);
    array_each (reading, &readings) {
        if (!is_wanted(reading->name, parts))
            continue;
        size_t i = 0;
        while (i < rows->count && !text_equal(rows->at[i].name, reading->name))
            i++;
        if (i == rows->count)
            *array_push(rows) = (struct compared_reading){xstrdup(reading->name), -1, -1, -1, -1};
        memcpy((char *)&rows->at[i] + offset, &reading->value, sizeof reading->value);
    }
    codec_free(&node_readings_schema, &readings);
}
#define COLUMN(member) offsetof(struct compared_reading, member)

/* Only a point that has not been joined with others tells the value at one time. */
static int64_t value_at(const struct series *series, const char *name, int64_t time)
{
    const struct point *found = NULL;
    array_each (trace, series)
        if (text_equal(trace->name, name) && trace->until * SECOND >= time)
            array_each (point, trace)
                found = point->time * SECOND <= time ? point : found;
    return found && found->low == found->high && fabsf(found->low) < 0x1p62F ? (int64_t)found->low
                                                                             : -1;
}

static void keep_only_fault_lines(struct fault_capture *capture)
{
    size_t kept = 0;
    array_each (line, &capture->lines) {
        if (line->fault && kept < MAX_REPEATED_LINES) {
            capture->lines.at[kept++] = *line;
        } else {
            capture->dropped += 1 + line->repeats;
            free(line->text);
        }
    }
    capture->lines.count = kept;
}

/* Moves what it needs out of the incident. */
static void add_incident(const struct node *node, struct incident *incident,
                         struct node_evidence *out)
{
    struct incident_evidence *told = xalloc(array_push(&out->incidents));
    *told = (struct incident_evidence){incident->time, incident->codes,
                                       json_object_get(incident->versions), incident->captured,
                                       incident->capture};
    incident->codes = (struct names){0};
    incident->capture = (struct fault_capture){0};
    if (out->like) {
        keep_only_fault_lines(&told->capture);
        return;
    }
    const struct hardware_parts *parts = &told->capture.parts;
    add_column(&told->readings, COLUMN(before), &incident->before, parts);
    add_column(&told->readings, COLUMN(after), &incident->after, parts);
    add_column(&told->readings, COLUMN(now), &session_of(node)->readings, parts);
    const struct series *series = timeseries_get(node);
    array_each (row, &told->readings)
        row->hour_before = value_at(series, row->name, incident->time - HOUR);
}

/* Sets `like` if an earlier node's findings have the same codes. */
static void find_like(struct progress *progress, struct node_evidence *out)
{
    auto_names struct names node_codes = {0};
    array_each (episode, &out->episodes)
        if (!text_equal(episode->code, CODE_NODE_SILENT))
            names_add(&node_codes, episode->code);
    auto_free char *faults = hostlist_fold(&node_codes);
    array_each (earlier, &progress->faults)
        if (!out->like && text_equal(*earlier, faults))
            out->like = xstrdup(progress->reply.nodes.at[earlier - progress->faults.at].name);
    names_add(&progress->faults, faults);
}

static void describe(struct progress *progress, struct node_evidence *out)
{
    const struct node *node = cluster_find(node_table(), out->name);
    if (!node) { /* Slurm has lost it since the request came */
        names_add(&progress->faults, "-");
        return;
    }
    const struct node_session *session = session_of(node);
    auto_json json_object *health = db_node_health(node);
    out->module = text_copy(node_table_module(node));
    out->state = xstrdup(node_state_name(node_state_of(node)));
    out->cpu = text_copy(session->inventory.cpu_model);
    out->version = text_copy(session->version);
    out->heard = session->heard ? clock_wall() - (clock_steady() - session->heard) : 0;
    out->versions = json_object_get(json_member(health, "traits", json_type_object));
    db_hardware_load(node->name, &out->parts);
    add_findings(progress, node, out);
    add_history(node, out);
    find_like(progress, out);

    CLEANUP(incidents_free) struct incidents incidents = {0};
    db_incidents_load(node->name, out->like ? 1 : MAX_INCIDENTS, true, &incidents);
    array_each (incident, &incidents)
        add_incident(node, incident, out);
    if (!incidents.count && !out->like)
        add_column(&out->readings, COLUMN(now), &session->readings, &(struct hardware_parts){0});

    /* The parts that its fault names are in the capture. */
    if (out->like) {
        size_t kept = 0;
        array_each (part, &out->parts)
            if (part_is_enclosure(part) || part->missing_since)
                out->parts.at[kept++] = *part;
        out->parts.count = kept;
    }
}

static void free_progress(void *context)
{
    struct progress *progress = context;
    codec_free(&evidence_reply_schema, &progress->reply);
    names_free(&progress->faults);
    findings_free(&progress->wide);
    free(progress);
}

/* False if it has refused the request, or made it wait. */
static bool begin(struct request *request)
{
    struct indexes nodes = {0};
    if (!node_select(request, text_or(request_argument(request, "of"), ""), &nodes))
        return false;
    if (nodes.count > MAX_EVIDENCE_NODES) {
        request_refuse(request, MHD_HTTP_BAD_REQUEST,
                       "that is %zu nodes, but one text holds at most %d; ask for them in groups",
                       nodes.count, MAX_EVIDENCE_NODES);
    } else {
        struct progress *progress = request->context = xcalloc(1, sizeof *progress);
        request->free_context = free_progress;
        progress->reply.time = clock_wall();
        drain_findings(&progress->wide);
        array_each (index, &nodes)
            array_push(&progress->reply.nodes)->name = xstrdup(node_table()->nodes.at[*index].name);
    }
    free(nodes.at);
    return request->context != NULL;
}

void serve_evidence(struct request *request)
{
    if (!request->context && !begin(request))
        return;
    struct progress *progress = request->context;
    int64_t pause_at = clock_steady() + TIME_SLICE;
    while (progress->done < progress->reply.nodes.count) {
        int64_t now = clock_steady();
        if (now > pause_at && request_wait(request, TOPIC_OWN, now - request->arrived + TIME_SLICE))
            return;
        describe(progress, &progress->reply.nodes.at[progress->done++]);
    }
    request_answer(request, codec_encode(&evidence_reply_schema, &progress->reply));
}
