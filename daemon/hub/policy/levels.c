/* Builds the hierarchy of modules, and tests whether enough of one fails. */
#include "hub/policy/levels.h"

/* The largest module that holds the node and lies below `ceiling`, or NO_MODULE. */
static size_t top_of(const struct cluster *cluster, const struct node *node, size_t ceiling)
{
    size_t top = NO_MODULE;
    for (size_t at = node->module; at != NO_MODULE && at != ceiling; at = module_above(cluster, at))
        top = at;
    return top;
}

static int find_members(const struct cluster *cluster, const char *hostlist, struct indexes *out)
{
    int error = cluster_find_all(cluster, hostlist, out);
    if (error)
        return error;
    indexes_sort(out);
    size_t kept = 0;
    array_each (index, out)
        if (!kept || *index != out->at[kept - 1])
            out->at[kept++] = *index;
    out->count = kept;
    return 0;
}

/* Whether the members include all of each module that they touch. Each member is tested for its
 * module's first node, and that node for all the others. */
static bool splits_none(const struct cluster *cluster, const struct indexes *members)
{
    array_each (index, members) {
        size_t top = top_of(cluster, &cluster->nodes.at[*index], NO_MODULE);
        const struct indexes *inner = top == NO_MODULE ? NULL : &cluster->modules.at[top].members;
        for (size_t i = 0; inner && i < (inner->at[0] == *index ? inner->count : 1); i++)
            if (!indexes_has(members, inner->at[i]))
                return false;
    }
    return true;
}

int levels_enclose(struct cluster *cluster, const char *name, const char *hostlist)
{
    struct indexes members = {0};
    int error =
        groups_find(&cluster->modules, name) ? -EEXIST : find_members(cluster, hostlist, &members);
    if (!error && !splits_none(cluster, &members))
        error = -EINVAL;
    if (error || !members.count) {
        free(members.at);
        return error;
    }
    struct group *group = array_push(&cluster->modules);
    size_t module = cluster->modules.count - 1;
    text_set(group->name.text, name);
    group->members = members;
    array_each (index, &members) {
        struct node *node = &cluster->nodes.at[*index];
        size_t top = top_of(cluster, node, module);
        if (top == NO_MODULE) {
            node->module = module;
            continue;
        }
        struct group *inner = &cluster->modules.at[top];
        inner->has_parent = true;
        inner->parent = module;
        group->height = inner->height < group->height ? group->height : inner->height + 1;
    }
    return 0;
}

void levels_from_topology(struct cluster *cluster, const char *text, struct names *left_out)
{
    auto_free char *copy = xstrdup(text);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        const char *name = NULL, *nodes = NULL;
        bool leaf = false;
        for (char *word; (word = strsep(&line, " \t"));) {
            name = text_or(text_after(word, "SwitchName="), name);
            nodes = text_or(text_after(word, "Nodes="), nodes);
            leaf |= text_equal(word, "Level=0");
        }
        if (leaf && name && nodes && levels_enclose(cluster, name, nodes) < 0)
            names_add(left_out, name);
    }
}

size_t levels_height(const struct cluster *cluster)
{
    size_t height = 0;
    array_each (module, &cluster->modules)
        height = module->height > height ? module->height : height;
    return height;
}

static int compare_by_since(const void *a, const void *b)
{
    const struct failing_node *left = a, *right = b;
    if (left->since != right->since)
        return left->since < right->since ? -1 : 1;
    return left->node < right->node ? -1 : 1;
}

static size_t count_present(const struct cluster *cluster, size_t module)
{
    size_t present = 0;
    array_each (member, &cluster->modules.at[module].members)
        present += !cluster->nodes.at[*member].absent;
    return present;
}

static bool is_enough(size_t failing, size_t present)
{
    return failing >= 2 && failing * 4 >= present;
}

/* `tally` is by module, and is all zero before and after. */
static bool holds_without_worst_part(const struct cluster *cluster, size_t module, size_t present,
                                     const struct failing_nodes *close, size_t *tally)
{
    size_t worst = NO_MODULE, most = 0;
    array_each (member, close) {
        size_t part = top_of(cluster, member->node, module);
        if (part != NO_MODULE && ++tally[part] > most)
            most = tally[worst = part];
    }
    memset(tally, 0, cluster->modules.count * sizeof *tally);
    return worst == NO_MODULE ||
           is_enough(close->count - most, present - count_present(cluster, worst));
}

int64_t levels_quorum(const struct cluster *cluster, size_t module, struct failing_nodes *members,
                      int64_t window)
{
    array_sort(members, compare_by_since);
    if (members->count < 2)
        return 0;
    size_t present = count_present(cluster, module);
    auto_free size_t *tally = xcalloc(cluster->modules.count, sizeof *tally);
    for (size_t first = 0, last = 0; last < members->count; last++) {
        while (members->at[last].since - members->at[first].since > window)
            first++;
        struct failing_nodes close = {members->at + first, last + 1 - first};
        if (is_enough(close.count, present) &&
            holds_without_worst_part(cluster, module, present, &close, tally))
            return max64(members->at[last].since, 1);
    }
    return 0;
}
