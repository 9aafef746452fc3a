/* Steps and their parts in the store, and what each step's user has been told. */
#include "base/clock.h"
#include "hub.h"

/* A step's nodes start within this of each other, slow prologs included. */
#define SAME_STEP_WITHIN (6 * HOUR)

/* Job ids come round again, or start anew when slurmctld loses its state. */
static void forget_namesake(struct store *store, const struct step *step)
{
    if (store_number(store, 0,
                     "SELECT uid != ?4 OR (restart = ?2 AND id = ?3 AND started < ?5) FROM step"
                     " WHERE job = ?1 ORDER BY (restart = ?2 AND id = ?3) DESC LIMIT 1",
                     NUMBER(step->job), NUMBER(step->restart), NUMBER(step->id), NUMBER(step->uid),
                     NUMBER(step->started - SAME_STEP_WITHIN)))
        store_run(store, "DELETE FROM step WHERE job = ?", NUMBER(step->job));
}

static int64_t store_step_row(struct store *store, const struct step *step, bool troubled)
{
    int64_t key = store_number(store, 0,
                               "UPDATE step SET time = ?, troubled = troubled OR ? WHERE job = ? "
                               "AND restart = ? AND id = ?"
                               " AND uid = ? AND started >= ? RETURNING key",
                               NUMBER(clock_wall()), NUMBER(troubled), NUMBER(step->job),
                               NUMBER(step->restart), NUMBER(step->id), NUMBER(step->uid),
                               NUMBER(step->started - SAME_STEP_WITHIN));
    if (key)
        return key;
    forget_namesake(store, step);
    return store_number(store, 0,
                        "INSERT INTO step VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING key",
                        NUMBER(step->job), NUMBER(step->restart), NUMBER(step->id),
                        NUMBER(step->uid), NUMBER(step->array_job), NUMBER(step->array_task),
                        NUMBER(step->started), NUMBER(clock_wall()), NUMBER(troubled));
}

void jobs_store_part(struct hub *hub, const struct node *node, json_object *event)
{
    struct part part = {0};
    part_from_json(&part, event);
    bool troubled = findings_reach(&part.findings, SEVERITY_WARN) || part_has_failed_task(&part);
    int64_t key = store_step_row(&hub->store, &part.step, troubled);
    store_run(&hub->store, "REPLACE INTO part VALUES (?, ?, ?, ?)", NUMBER(key),
              TEXT(json_text(event, "world")), TEXT(node->name), TEXT(json_write(event)));
    array_each (code, &part.told)
        jobs_mark_told(hub, key, &part.step, *code);
    teller_notice(hub, key, troubled);
    part_free(&part);
}

static int compare_parts(const void *a, const void *b)
{
    int64_t first = ((const struct part *)a)->step.node_index;
    int64_t second = ((const struct part *)b)->step.node_index;
    return (first > second) - (first < second);
}

void jobs_load(struct hub *hub, int64_t key, struct parts *parts)
{
    store_each (row, &hub->store, "SELECT node, body FROM part WHERE step = ?", NUMBER(key)) {
        auto_json json_object *body = row_json(row, 1);
        struct part *part = body ? array_push(parts) : NULL;
        if (!part)
            continue;
        text_set(part->node, row_text(row, 0));
        part_from_json(part, body);
    }
    array_sort(parts, compare_parts);
}

void jobs_verdict(struct hub *hub, const struct parts *parts, struct findings *out)
{
    (void)hub;
    verdict_build(parts, out);
}

void jobs_keep_untold(struct hub *hub, const struct step *step, struct findings *findings)
{
    bool speaks = findings->count &&
                  config_speaks_to(&hub->service.config, (uid_t)step->uid, step->partition);
    for (size_t i = findings->count; i-- > 0;) {
        const struct finding *finding = &findings->at[i];
        struct label scope = told_scope(step, finding->severity);
        if (!speaks || finding->severity == SEVERITY_INFO ||
            store_number(&hub->store, 0, "SELECT 1 FROM told WHERE scope = ? AND code = ?",
                         TEXT(scope.text), TEXT(finding->code)))
            findings_remove(findings, i);
    }
}

/* A node gives the code alone, so it counts at either severity. */
void jobs_mark_told(struct hub *hub, int64_t key, const struct step *step, const char *code)
{
    for (enum severity severity = SEVERITY_WARN; severity <= SEVERITY_FAIL; severity++) {
        struct label scope = told_scope(step, severity);
        store_run(&hub->store, "INSERT OR IGNORE INTO told VALUES (?, ?, ?)", TEXT(scope.text),
                  TEXT(code), NUMBER(key));
    }
}

void jobs_flush(struct hub *hub, const struct parts *parts)
{
    auto_names struct names names = {0};
    if (parts->count && step_has_ranks(&parts->at[0].step))
        hostlist_expand(&names, text_or(parts_nodelist(parts), ""));
    array_each (part, parts)
        if (!part->ended)
            names_add(&names, part->node);
    array_each (name, &names) {
        struct node *node = cluster_find(&hub->cluster, *name);
        if (node)
            roster_order_type(node, "flush");
    }
}
