/* Builds and sorts the tree of stacks. */
#include "stacks/tree.h"

static int compare_frames(const struct frame *first, const struct frame *second)
{
    int order = strcmp(first->function, second->function);
    order = order ? order : strcmp(first->object, second->object);
    order = order ? order : strcmp(first->file, second->file);
    return order ? order : (first->line > second->line) - (first->line < second->line);
}

/* Finds or adds the caller's callee for this row. NULL if the tree is full. */
static struct frame *enter(struct stack_tree *tree, struct frame *caller,
                           const struct stack_row *row)
{
    char function[MAX_FRAME_NAME], object[MAX_FRAME_NAME], file[MAX_FRAME_NAME];
    text_set(function, text_or(row->function, "?"));
    text_set(object, text_or(row->object, ""));
    text_set(file, tree->without_lines ? "" : text_or(row->file, ""));
    int64_t line = *file ? max64(row->line, 0) : 0;
    auto_buf struct buf key = {0};
    struct frame *frame;
    buf_printf(&key, "%p %lld ", (void *)caller, (long long)line);
    size_t names_at = key.length;
    buf_add(&key, function, strlen(function) + 1);
    buf_add(&key, object, strlen(object) + 1);
    buf_add(&key, file, strlen(file) + 1);
    HASH_FIND(hh, tree->index, key.data, key.length, frame);
    tree->cut |= !frame && !tree->room;
    if (frame || !tree->room)
        return frame;

    tree->room--;
    frame = xcalloc(1, sizeof *frame);
    frame->key = memcpy(xcalloc(1, key.length), key.data, key.length);
    frame->function = frame->key + names_at;
    frame->object = frame->function + strlen(function) + 1;
    frame->file = frame->object + strlen(object) + 1;
    frame->line = line;
    HASH_ADD_KEYPTR(hh, tree->index, frame->key, key.length, frame);
    *array_push(&caller->callees) = frame;
    return frame;
}

/* Appends without sorting, which would take quadratic time with a cyclic distribution of ranks. */
static void append_ranks(struct frame *frame, const struct ranges *ranks)
{
    array_each (range, ranks)
        *array_push(&frame->ranks) = *range;
}

void stack_tree_add(struct stack_tree *tree, json_object *frames, uint32_t rank)
{
    struct ranges one = {&(struct range){rank, rank}, 1};
    struct frame *frame = &tree->root;
    size_t depth = (size_t)min64((int64_t)json_length(frames), MAX_STACK_DEPTH);
    for (size_t i = 0; frame; i++) {
        append_ranks(frame, &one);
        if (i == depth)
            return;
        DECODED(stack_row, row, json_object_array_get_idx(frames, i));
        frame = enter(tree, frame, &row);
    }
}

void stack_tree_merge(struct stack_tree *tree, const struct stack_rows *rows)
{
    struct frame *path[MAX_STACK_DEPTH + 1] = {&tree->root};
    int64_t deepest = 0;
    array_each (row, rows) {
        auto_ranges struct ranges ranks = {0};
        int64_t depth = row->depth;
        if (depth < 0 || depth > deepest || depth >= MAX_STACK_DEPTH)
            continue;
        deepest = depth;
        if (ranges_parse(&ranks, text_or(row->ranks, "")) < 0 || !ranks.count)
            continue;
        if (depth == 0)
            append_ranks(&tree->root, &ranks);
        if ((path[depth + 1] = enter(tree, path[depth], row)))
            append_ranks(path[++deepest], &ranks);
    }
}

static int compare_ranges(const void *a, const void *b)
{
    const struct range *first = a, *second = b;
    return (first->first > second->first) - (first->first < second->first);
}

static int compare_callees(const void *a, const void *b)
{
    const struct frame *first = *(struct frame *const *)a, *second = *(struct frame *const *)b;
    if (first->count != second->count)
        return first->count > second->count ? -1 : 1;
    int order = first->count ? compare_ranges(first->ranks.at, second->ranks.at) : 0;
    return order ? order : compare_frames(first, second);
}

static void settle(struct frame *frame)
{
    struct ranges *ranks = &frame->ranks;
    size_t kept = 0;
    array_sort(ranks, compare_ranges);
    array_each (range, ranks) {
        struct range *last = kept ? &ranks->at[kept - 1] : NULL;
        if (last && range->first <= (uint64_t)last->last + 1)
            last->last = (uint32_t)max64(last->last, range->last);
        else
            ranks->at[kept++] = *range;
    }
    ranks->count = kept;
    frame->count = ranges_size(ranks);
    array_each (callee, &frame->callees)
        settle(*callee);
    if (frame->callees.count > 1)
        qsort(frame->callees.at, frame->callees.count, sizeof(struct frame *), compare_callees);
}

void stack_tree_settle(struct stack_tree *tree)
{
    settle(&tree->root);
}

static void add_rows(const struct frame *caller, int64_t depth, struct stack_rows *rows)
{
    array_each (callee, &caller->callees) {
        const struct frame *frame = *callee;
        struct stack_row *row = array_push(rows);
        row->depth = depth;
        text_replace(&row->function, frame->function);
        text_replace(&row->object, text_or(frame->object, NULL));
        text_replace(&row->file, text_or(frame->file, NULL));
        row->line = row->file ? frame->line : -1;
        row->ranks = ranges_text(&frame->ranks);
        row->count = (int64_t)frame->count;
        add_rows(frame, depth + 1, rows);
    }
}

void stack_tree_rows(const struct stack_tree *tree, struct stack_rows *rows)
{
    add_rows(&tree->root, 0, rows);
}

static void free_contents(struct frame *frame)
{
    array_each (callee, &frame->callees) {
        free_contents(*callee);
        free(*callee);
    }
    free(frame->callees.at);
    free(frame->key);
    ranges_free(&frame->ranks);
}

void stack_tree_free(struct stack_tree *tree)
{
    HASH_CLEAR(hh, tree->index);
    free_contents(&tree->root);
    *tree = (struct stack_tree){0};
}
