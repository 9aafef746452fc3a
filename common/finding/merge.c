#include "finding/merge.h"

#include "base/text.h"
#include "finding/codes.h"

/* A job can give every node a different subject. Past this many groups, it is ignored. */
#define MAX_GROUPS 64

static struct merge_group *group_for(struct merge *merge, const struct finding *finding)
{
    for (size_t i = 0; i < merge->groups.count; i++) {
        const struct finding *first = &merge->firsts.at[i];
        bool alike = merge->groups.count < MAX_GROUPS ? finding_alike(first, finding)
                                                      : text_equal(first->code, finding->code);
        if (alike && first->severity == finding->severity && first->blame == finding->blame)
            return &merge->groups.at[i];
    }
    if (!findings_copy(&merge->firsts, finding))
        return NULL;
    struct merge_group *group = array_push(&merge->groups);
    if (!group)
        findings_remove(&merge->firsts, merge->firsts.count - 1);
    return group;
}

void merge_add(struct merge *merge, const char *node, const struct finding *finding)
{
    struct merge_group *group = group_for(merge, finding);
    if (!group)
        return;
    ranges_parse(&group->ranks, finding->ranks);
    if (group->nodes.count && text_equal(group->nodes.at[group->nodes.count - 1], node))
        return;
    names_add(&group->nodes, node);
    if (text_equal(merge->firsts.at[group - merge->groups.at].summary, finding->summary))
        names_add(&group->same_summary, node);
}

/* A list of thousands of scattered nodes would crowd the rest out of the line. */
static void write_place(struct buf *out, struct names *nodes)
{
    char shown[240];
    auto_free char *list = hostlist_fold(nodes);
    text_set(shown, list);
    buf_puts(out, shown);
    if (!text_equal(shown, list))
        buf_printf(out, " (%zu nodes)", nodes->count);
}

static void place(struct finding *finding, struct merge_group *group, size_t examined)
{
    auto_buf struct buf where = {0};
    write_place(&where, &group->same_summary);
    auto_free char *nodes = hostlist_fold(&group->nodes);
    if (group->nodes.count > group->same_summary.count) {
        auto_names struct names rest = {0};
        size_t same = 0; /* both lists are sorted by now */
        array_each (node, &group->nodes) {
            if (same < group->same_summary.count && text_equal(*node, group->same_summary.at[same]))
                same++;
            else
                names_add(&rest, *node);
        }
        buf_puts(&where, "; likewise on ");
        write_place(&where, &rest);
    }

    const struct code *code = code_find(finding->code);
    if (code->other_one && examined == group->nodes.count + 1)
        buf_printf(&where, "; the other node %s", code->other_one);
    else if (code->other_many && examined > group->nodes.count)
        buf_printf(&where, "; the other %zu nodes %s", examined - group->nodes.count,
                   code->other_many);

    finding_summarize(finding, "%s on %s", finding->summary, buf_text(&where));
    finding_set_nodes(finding, nodes);
    finding_set_ranks(finding, &group->ranks);
}

void merge_finish(struct merge *merge, size_t examined, struct findings *out)
{
    /* With several findings about one launch, a node that lacks this one may not be fine. */
    auto_names struct names affected = {0};
    for (size_t i = 0; examined && i < merge->groups.count; i++) {
        if (!code_find(merge->firsts.at[i].code)->other_one)
            continue;
        array_each (node, &merge->groups.at[i].nodes)
            names_add(&affected, *node);
    }
    auto_free char *all_affected = hostlist_fold(&affected);

    for (size_t i = 0; i < merge->groups.count; i++) {
        struct merge_group *group = &merge->groups.at[i];
        auto_free char *nodes = hostlist_fold(&group->nodes);
        struct finding *finding = findings_copy(out, &merge->firsts.at[i]);
        if (finding)
            place(finding, group, text_equal(nodes, all_affected) ? examined : 0);
        names_free(&group->nodes);
        names_free(&group->same_summary);
        ranges_free(&group->ranks);
    }
    free(merge->groups.at);
    findings_free(&merge->firsts);
    *merge = (struct merge){0};
}

void merge_one_node(const struct findings *found, const char *node, struct findings *out)
{
    struct merge merge = {0};
    size_t count = out->count;
    unsigned failures = alloc_failures();
    array_each (finding, found)
        merge_add(&merge, node, finding);
    merge_finish(&merge, 0, out);
    while (alloc_failures() != failures && out->count > count)
        findings_remove(out, out->count - 1);
}
