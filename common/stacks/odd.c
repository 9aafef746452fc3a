/* The ranks whose stacks differ from those of the majority. */
#include "stacks/tree.h"

#define MAX_ODD_GROUPS 16
#define FIRST_NAMED 3 /* of a long chain of calls; the last is named too */

struct divergence {
    const struct frame *own, *majority;
};

static int compare_divergences(const void *a, const void *b)
{
    const struct frame *first = ((const struct divergence *)a)->own,
                       *second = ((const struct divergence *)b)->own;
    if (first->count != second->count)
        return first->count < second->count ? -1 : 1;
    return (first->ranks.at->first > second->ranks.at->first) -
           (first->ranks.at->first < second->ranks.at->first);
}

static const struct frame *callee_of_most(const struct frame *frame, uint64_t of)
{
    return frame->callees.count && frame->callees.at[0]->count > of / 2 ? frame->callees.at[0]
                                                                        : NULL;
}

/* "solve > exchange > MPI_Recv": from `frame` inwards, as far as most of its ranks agree. */
static void set_chain(json_object *object, const char *name, const struct frame *frame)
{
    auto_buf struct buf chain = {0};
    uint64_t count = frame->count;
    for (int depth = 0; frame; depth++) {
        const struct frame *next = callee_of_most(frame, count);
        if (depth <= FIRST_NAMED || !next) {
            buf_separate(&chain, " > ");
            buf_puts(&chain, depth == FIRST_NAMED && next ? "..." : frame->function);
        }
        frame = next;
    }
    json_set_text(object, name, buf_text(&chain));
}

void stack_tree_find_odd(const struct stack_tree *tree, json_object *out)
{
    struct {
        struct divergence *at;
        size_t count;
    } divergences = {0};
    for (const struct frame *frame = &tree->root, *majority;
         (majority = callee_of_most(frame, tree->root.count)); frame = majority)
        array_each (callee, &frame->callees)
            if (*callee != majority && (*callee)->count)
                *array_push(&divergences) = (struct divergence){*callee, majority};
    array_sort(&divergences, compare_divergences);
    for (size_t i = 0; i < divergences.count && i < MAX_ODD_GROUPS; i++) {
        auto_free char *ranks = ranges_text(&divergences.at[i].own->ranks);
        json_object *group = json_append_object(out);
        json_set_text(group, "ranks", ranks);
        json_set_number(group, "count", (int64_t)divergences.at[i].own->count);
        set_chain(group, "in", divergences.at[i].own);
        set_chain(group, "others_in", divergences.at[i].majority);
    }
    free(divergences.at);
}
