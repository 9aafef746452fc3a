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
static char *chain_from(const struct frame *frame)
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
    return buf_take(&chain);
}

void stack_tree_find_odd(const struct stack_tree *tree, struct odd_stacks *out)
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
        const struct frame *own = divergences.at[i].own;
        *array_push(out) =
            (struct odd_stack){ranges_text(&own->ranks), (int64_t)own->count, chain_from(own),
                               chain_from(divergences.at[i].majority)};
    }
    free(divergences.at);
}
