/* Sorts, names and splits sets of nodes. */
#include "cli/hunt/node_set.h"

void node_set_add(struct node_set *node_set, const char *name, const char *module)
{
    struct node_set_entry *node = array_push(node_set);
    text_set(node->name, name);
    text_set(node->module.text, module);
}

static int compare_nodes(const void *a, const void *b)
{
    const struct node_set_entry *first = a, *second = b;
    return text_equal(first->module.text, second->module.text)
               ? hostlist_compare(first->name, second->name)
               : hostlist_compare(first->module.text, second->module.text);
}

void node_set_finish(struct node_set *node_set)
{
    array_sort(node_set, compare_nodes);
    for (uint32_t first = 0, end = 0; first < node_set->count; first = end) {
        const char *module = node_set->at[end++].module.text;
        while (*module && end < node_set->count &&
               text_equal(module, node_set->at[end].module.text))
            end++;
        for (uint32_t i = first; i < end; i++) {
            node_set->at[i].first = first;
            node_set->at[i].last = end - 1;
        }
    }
}

char *node_set_hostlist(const struct node_set *node_set, const struct ranges *nodes)
{
    auto_names struct names names = {0};
    array_each (range, nodes)
        for (size_t i = range->first; i <= range->last; i++)
            names_add(&names, node_set->at[i].name);
    return hostlist_fold(&names);
}

bool node_set_is_module(const struct node_set *node_set, const struct ranges *nodes)
{
    const struct node_set_entry *node =
        nodes->count == 1 ? &node_set->at[nodes->at[0].first] : NULL;
    return node && node->first < node->last && node->first == nodes->at[0].first &&
           node->last == nodes->at[0].last;
}

void node_set_split(const struct node_set *node_set, const struct ranges *nodes,
                    struct ranges halves[2])
{
    uint64_t modules = 0, seen = 0, half = ranges_size(nodes) / 2;
    for (int pass = 0; pass < 2; pass++) {
        uint32_t module = UINT32_MAX;
        uint64_t counted = 0;
        array_each (range, nodes) {
            for (uint32_t i = range->first; i <= range->last; i++) {
                counted += node_set->at[i].first != module;
                module = node_set->at[i].first;
                if (pass)
                    ranges_add(&halves[modules > 1 ? counted > modules / 2 : ++seen > half], i, i);
            }
        }
        modules = counted;
    }
}

void trials_free(struct trials *trials)
{
    array_each (trial, trials) {
        ranges_free(&trial->nodes);
        ranges_free(&trial->tested);
    }
    free(trials->at);
    *trials = (struct trials){0};
}
