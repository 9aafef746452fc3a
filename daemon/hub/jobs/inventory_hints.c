#include "hub/jobs/inventory_hints.h"

#include "hub/cluster/inventory.h"

#define MAX_VALUES_SHOWN 3
#define MAX_NAME_SHOWN 64

#define ALL_FIELDS ((1U << INVENTORY_USUAL_FIELDS) - 1)

/* The fields that could explain one failure, as bits. */
static unsigned fields_for(const struct finding *finding)
{
    static const char *const unexplained[] = {
        CODE_CRASH_SIGNAL, CODE_CRASH_EXIT,         CODE_HANG_STALLED, CODE_HANG_DEAD_RANK,
        CODE_HANG_WAITING, CODE_LAUNCH_NO_CHECK_IN, CODE_LAUNCH_FABRIC};
    const struct evidence *status = finding_evidence(finding, "status");
    /* A shell gives 126 and 127 for a command that it cannot run or find. */
    if (finding_is_fault(finding) || (status && (status->number == 126 || status->number == 127)))
        return 0;
    if (text_equal(finding->code, CODE_CRASH_OOM) || text_equal(finding->code, CODE_LAUNCH_MEMORY))
        return 1U << INVENTORY_FIELD_MEMORY;
    return text_choose(finding->code, unexplained, COUNT(unexplained)) >= 0 ? ALL_FIELDS : 0;
}

void inventory_hints_choose(const struct findings *found, struct inventory_choice *choice)
{
    unsigned fields = findings_reach(found, SEVERITY_FAIL) ? ALL_FIELDS : 0;
    array_each (finding, found)
        if (finding->severity == SEVERITY_FAIL)
            fields &= fields_for(finding);
    choice->count = 0;
    for (enum inventory_field field = 0; field < INVENTORY_USUAL_FIELDS; field++)
        if (fields & 1U << field)
            choice->at[choice->count++] = field;
}

/* Nodes that have one value, and had one value before. It borrows the values. */
struct value_group {
    const char *from, *value; /* `from` is NULL where it does not matter */
    struct names nodes;
    int64_t changed; /* the latest time at which one of them changed to the value, or 0 */
};

struct value_groups {
    struct value_group *at;
    size_t count;
};

#define auto_groups CLEANUP(groups_free)

static void groups_free(struct value_groups *groups)
{
    array_each (group, groups)
        names_free(&group->nodes);
    free(groups->at);
}

static void groups_add(struct value_groups *groups, const char *from, const char *node,
                       const struct survey_cell *cell)
{
    size_t i = 0;
    while (i < groups->count &&
           (!text_equal(groups->at[i].from, from) || groups->at[i].value != cell->value))
        i++;
    if (i == groups->count)
        *(struct value_group *)xalloc(array_push(groups)) = (struct value_group){from, cell->value};
    names_add(&groups->at[i].nodes, node);
    if (cell->previous)
        groups->at[i].changed = max64(groups->at[i].changed, cell->since);
}

/* The largest first, and of equal ones that which has had its value longest. */
static int compare_groups(const void *a, const void *b)
{
    const struct value_group *x = a, *y = b;
    if (x->nodes.count != y->nodes.count)
        return x->nodes.count < y->nodes.count ? 1 : -1;
    if (x->changed != y->changed)
        return x->changed < y->changed ? -1 : 1;
    return hostlist_compare(x->nodes.at[0], y->nodes.at[0]);
}

/* Groups the nodes whose value in this column is known. */
static void groups_of(struct value_groups *groups, const struct inventory_survey *survey,
                      size_t column)
{
    array_each (row, &survey->rows)
        if (row->cells[column].value)
            groups_add(groups, NULL, row->node, &row->cells[column]);
}

static bool groups_have(const struct value_groups *groups, enum inventory_field field,
                        const char *value)
{
    array_each (group, groups)
        if (inventory_same(field, group->value, value))
            return true;
    return false;
}

/* Sorts the groups, and describes the largest. The caller frees the text. */
static char *groups_describe(struct value_groups *groups, enum inventory_field field)
{
    auto_buf struct buf text = {0};
    array_sort(groups, compare_groups);
    for (size_t i = 0; i < groups->count && i < MAX_VALUES_SHOWN; i++) {
        struct value_group *group = &groups->at[i];
        auto_free char *from = group->from ? inventory_format(field, group->from) : NULL;
        auto_free char *value = inventory_format(field, group->value);
        auto_free char *nodes = hostlist_fold(&group->nodes);
        char shown[160];
        text_set(shown, nodes);
        buf_separate(&text, ", ");
        if (from)
            buf_printf(&text, "from %s to ", from);
        buf_printf(&text, "%s on %s", value, shown);
        if (group->changed)
            buf_printf(&text, from ? " at %s" : " (since %s)", text_time(group->changed).text);
    }
    if (groups->count > MAX_VALUES_SHOWN)
        buf_printf(&text, ", and %zu more", groups->count - MAX_VALUES_SHOWN);
    return buf_take(&text);
}

/* Completes a hint about the nodes of these groups. */
static void complete(struct finding *hint, enum inventory_field field,
                     const struct value_group *groups, size_t count)
{
    auto_names struct names names = {0};
    for (size_t i = 0; i < count; i++)
        array_each (node, &groups[i].nodes)
            names_add(&names, *node);
    auto_free char *nodes = hostlist_fold(&names), *value = inventory_format(field, groups->value);
    finding_set_nodes(hint, nodes);
    finding_set_subject(hint, inventory_fields[field].name);
    finding_set_text(hint, "field", inventory_fields[field].name);
    finding_set_text(hint, "value", value);
    if (groups->changed)
        finding_set_number(hint, "changed", groups->changed);
}

static void set_other_value(struct finding *hint, enum inventory_field field, const char *name,
                            const char *value)
{
    auto_free char *shown = inventory_format(field, value);
    finding_set_text(hint, name, shown);
}

void inventory_hints_differ(const struct inventory_survey *failed, struct findings *out)
{
    for (size_t column = 0; column < failed->choice.count; column++) {
        enum inventory_field field = failed->choice.at[column];
        auto_groups struct value_groups groups = {0};
        groups_of(&groups, failed, column);
        if (groups.count < 2)
            continue;
        auto_free char *text = groups_describe(&groups, field);
        struct finding *hint =
            findings_add(out, CODE_INVENTORY_DIFFERS, SEVERITY_INFO, BLAME_UNKNOWN,
                         "the job's nodes differed in %s: %s", inventory_fields[field].noun, text);
        complete(hint, field, groups.at + 1, groups.count - 1);
        set_other_value(hint, field, "usual", groups.at[0].value);
    }
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct survey_row *)a)->node, ((const struct survey_row *)b)->node);
}

/* One field of the failed step's nodes, compared with a success. */
struct comparison {
    struct value_groups then;    /* the values that it succeeded with */
    struct value_groups changed; /* nodes that have changed since */
    struct value_groups others;  /* other nodes, with a value that it did not succeed with */
};

/* `earlier` is the node's cell in the success, or NULL if that ran elsewhere. */
static void compare_node(struct comparison *comparison, enum inventory_field field,
                         const char *node, const struct survey_cell *cell,
                         const struct survey_cell *earlier, int64_t succeeded_at)
{
    if (!cell->value)
        return;
    if (earlier) {
        if (earlier->value && earlier->since < cell->since &&
            !inventory_same(field, earlier->value, cell->value))
            groups_add(&comparison->changed, earlier->value, node, cell);
    } else if (comparison->then.count && !groups_have(&comparison->then, field, cell->value)) {
        bool upgraded = cell->previous && cell->since > succeeded_at &&
                        groups_have(&comparison->then, field, cell->previous);
        groups_add(upgraded ? &comparison->changed : &comparison->others,
                   upgraded ? cell->previous : NULL, node, cell);
    }
}

static void describe_comparison(struct comparison *comparison, enum inventory_field field,
                                const char *last_success, struct findings *out)
{
    const char *noun = inventory_fields[field].noun;
    if (comparison->changed.count) {
        auto_free char *text = groups_describe(&comparison->changed, field);
        struct finding *hint =
            findings_add(out, CODE_INVENTORY_CHANGED, SEVERITY_INFO, BLAME_UNKNOWN,
                         "since %s, the %s changed %s", last_success, noun, text);
        complete(hint, field, comparison->changed.at, comparison->changed.count);
        set_other_value(hint, field, "from", comparison->changed.at[0].from);
    }
    if (comparison->others.count) {
        auto_free char *then = groups_describe(&comparison->then, field);
        auto_free char *text = groups_describe(&comparison->others, field);
        struct finding *hint = findings_add(
            out, CODE_INVENTORY_CHANGED, SEVERITY_INFO, BLAME_UNKNOWN,
            "when %s, its %s was %s; this time it was %s", last_success, noun, then, text);
        complete(hint, field, comparison->others.at, comparison->others.count);
        set_other_value(hint, field, "from", comparison->then.at[0].value);
    }
}

void inventory_hints_changed(const struct inventory_survey *failed,
                             const struct inventory_survey *succeeded, const char *name,
                             const struct success *success, struct findings *out)
{
    size_t count = succeeded->rows.count, first = out->count;
    auto_free struct survey_row *sorted = xcalloc(count, sizeof *sorted);
    for (size_t i = 0; i < count; i++)
        sorted[i] = succeeded->rows.at[i];
    qsort(sorted, count, sizeof *sorted, compare_names);
    char shown[MAX_NAME_SHOWN];
    text_set(shown, name);
    auto_free char *last_success =
        text_format("\"%s\" last succeeded (job %lld, %s)", shown, (long long)success->job,
                    text_time(success->time).text);
    for (size_t column = 0; column < failed->choice.count; column++) {
        enum inventory_field field = failed->choice.at[column];
        struct comparison comparison = {0};
        groups_of(&comparison.then, succeeded, column);
        array_each (row, &failed->rows) {
            const struct survey_row *earlier =
                bsearch(row, sorted, count, sizeof *sorted, compare_names);
            compare_node(&comparison, field, row->node, &row->cells[column],
                         earlier ? &earlier->cells[column] : NULL, success->time);
        }
        describe_comparison(&comparison, field, last_success, out);
        groups_free(&comparison.then);
        groups_free(&comparison.changed);
        groups_free(&comparison.others);
    }
    for (size_t i = first; i < out->count; i++) {
        finding_set_number(&out->at[i], "succeeded_job", success->job);
        finding_set_number(&out->at[i], "succeeded", success->time);
    }
}
