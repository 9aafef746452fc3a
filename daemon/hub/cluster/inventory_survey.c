#include "hub/cluster/inventory_survey.h"

#include "base/map.h"
#include "hub/cluster/inventory.h"

struct survey_text {
    UT_hash_handle hh;
    char text[];
};

/* NULL for an empty text. */
static const char *intern(struct inventory_survey *survey, const char *text)
{
    struct survey_text *known;
    size_t length = strlen(text);
    if (!length)
        return NULL;
    HASH_FIND(hh, survey->texts, text, length, known);
    if (!known) {
        known = xcalloc(1, sizeof *known + length + 1);
        memcpy(known->text, text, length + 1);
        HASH_ADD_KEYPTR(hh, survey->texts, known->text, length, known);
    }
    return known->text;
}

void inventory_survey_add(struct inventory_survey *survey, const char *node, bool reported,
                          const struct inventory_state *state)
{
    struct survey_row *row = xalloc(array_push(&survey->rows));
    *row = (struct survey_row){intern(survey, node), reported, survey->choice.count,
                               xcalloc(survey->choice.count, sizeof *row->cells)};
    for (size_t i = 0; i < row->count; i++) {
        const struct inventory_entry *entry = &state->fields[survey->choice.at[i]];
        row->cells[i] = (struct survey_cell){intern(survey, entry->value),
                                             intern(survey, entry->previous), entry->since};
        row->reported |= row->cells[i].value != NULL;
    }
}

/* The larger number first. */
static int compare_sizes(const void *a, const void *b)
{
    const char *x = **(const char **const *)a, *y = **(const char **const *)b;
    return x == y ? 0 : strverscmp(y, x);
}

void inventory_survey_unify(struct inventory_survey *survey)
{
    struct {
        const char ***at;
        size_t count;
    } sizes = {0};
    for (size_t i = 0; i < survey->choice.count; i++)
        array_each (row, &survey->rows) {
            if (survey->choice.at[i] != INVENTORY_FIELD_MEMORY)
                break;
            if (row->cells[i].value)
                *(const char ***)xalloc(array_push(&sizes)) = &row->cells[i].value;
            if (row->cells[i].previous)
                *(const char ***)xalloc(array_push(&sizes)) = &row->cells[i].previous;
        }
    array_sort(&sizes, compare_sizes);
    const char *largest = NULL;
    array_each (size, &sizes) {
        if (!largest || !inventory_same(INVENTORY_FIELD_MEMORY, largest, **size))
            largest = **size;
        **size = largest;
    }
    free((void *)sizes.at);
}

static int compare_texts(const char *a, const char *b)
{
    return a == b ? 0 : strcmp(text_or(a, ""), text_or(b, ""));
}

static int compare_rows(const void *a, const void *b)
{
    const struct survey_row *x = a, *y = b;
    int order = x->reported - y->reported;
    for (size_t i = 0; !order && i < x->count; i++)
        order = compare_texts(x->cells[i].value, y->cells[i].value);
    return order;
}

/* A node whose field has changed. */
struct changed_node {
    const char *node;
    const struct survey_cell *cell;
};

static int compare_previous(const void *a, const void *b)
{
    return compare_texts(((const struct changed_node *)a)->cell->previous,
                         ((const struct changed_node *)b)->cell->previous);
}

/* Adds a change for each value that some of the rows had before in this column. */
static void add_changes(struct inventory_group *group, const struct survey_row *rows,
                        enum inventory_field field, size_t column)
{
    auto_free struct changed_node *changed = xcalloc((size_t)group->count, sizeof *changed);
    size_t count = 0;
    for (const struct survey_row *row = rows; row < rows + group->count; row++)
        if (row->cells[column].previous)
            changed[count++] = (struct changed_node){row->node, &row->cells[column]};
    qsort(changed, count, sizeof *changed, compare_previous);
    for (size_t next = 0; next < count;) {
        auto_names struct names nodes = {0};
        const char *from = changed[next].cell->previous;
        struct inventory_change *change = xalloc(array_push(&group->changes));
        *change = (struct inventory_change){xstrdup(inventory_fields[field].name),
                                            inventory_format(field, from), .earliest = INT64_MAX};
        for (; next < count && changed[next].cell->previous == from; next++) {
            names_add(&nodes, changed[next].node);
            change->earliest = min64(change->earliest, changed[next].cell->since);
            change->time = max64(change->time, changed[next].cell->since);
        }
        change->nodes = hostlist_fold(&nodes);
        group->changed = max64(group->changed, change->time);
    }
}

static int compare_changes(const void *a, const void *b)
{
    const struct inventory_change *x = a, *y = b;
    return x->time == y->time ? strcmp(x->field, y->field) : x->time < y->time ? 1 : -1;
}

static void fill_group(struct inventory_group *group, const struct inventory_choice *choice,
                       const struct survey_row *rows, size_t count)
{
    auto_names struct names nodes = {0};
    for (size_t i = 0; i < count; i++)
        names_add(&nodes, rows[i].node);
    *group = (struct inventory_group){hostlist_fold(&nodes), (int64_t)count, rows->reported};
    for (size_t i = 0; i < choice->count; i++) {
        enum inventory_field field = choice->at[i];
        const char *value = rows->cells[i].value;
        *(struct inventory_value *)xalloc(array_push(&group->values)) = (struct inventory_value){
            xstrdup(inventory_fields[field].name), value ? inventory_format(field, value) : NULL};
        add_changes(group, rows, field, i);
    }
    array_sort(&group->changes, compare_changes);
}

static int compare_groups(const void *a, const void *b)
{
    const struct inventory_group *x = a, *y = b;
    if (x->reported != y->reported)
        return y->reported - x->reported;
    if (x->count != y->count)
        return x->count < y->count ? 1 : -1;
    return strverscmp(x->nodes, y->nodes);
}

void inventory_survey_group(struct inventory_survey *survey, struct inventory_reply *reply)
{
    for (size_t i = 0; i < survey->choice.count; i++)
        names_add(&reply->fields, inventory_fields[survey->choice.at[i]].name);
    array_sort(&survey->rows, compare_rows);
    const struct survey_row *rows = survey->rows.at;
    for (size_t first = 0, end = 0; first < survey->rows.count; first = end) {
        while (end < survey->rows.count && compare_rows(&rows[first], &rows[end]) == 0)
            end++;
        fill_group(xalloc(array_push(&reply->groups)), &survey->choice, &rows[first], end - first);
    }
    array_sort(&reply->groups, compare_groups);
}

void inventory_survey_free(struct inventory_survey *survey)
{
    struct survey_text *text = survey->texts;
    HASH_CLEAR(hh, survey->texts);
    for (struct survey_text *next; text; text = next) {
        next = text->hh.next;
        free(text);
    }
    array_each (row, &survey->rows)
        free(row->cells);
    free(survey->rows.at);
    *survey = (struct inventory_survey){0};
}
