/* Draws a stack tree. Calls that the same ranks share are not indented, only the points where ranks
 * diverge, so that a deep stack still fits a terminal. */
#include "stacks/tree.h"

#define RANKS_SHOWN 60 /* characters */

struct drawing {
    const struct stack_rows *rows;
    size_t next, branches;
    struct buf *out;
};

static int64_t next_depth(const struct drawing *drawing)
{
    return drawing->next < drawing->rows->count ? drawing->rows->at[drawing->next].depth : -1;
}

static void draw_ranks(struct buf *out, const struct stack_row *row, int indent)
{
    char ranks[RANKS_SHOWN + 8];
    int64_t count = row->count;
    text_set(ranks, text_or(row->ranks, ""));
    char *comma = strlen(ranks) > RANKS_SHOWN ? memrchr(ranks, ',', RANKS_SHOWN) : NULL;
    if (comma)
        memcpy(comma + 1, "...", sizeof "...");
    if (count == 1)
        buf_printf(out, "%*srank %s\n", indent, "", ranks);
    else
        buf_printf(out, "%*s%lld ranks: %s\n", indent, "", (long long)count, ranks);
}

static void draw_frame(struct buf *out, const struct stack_row *row, int indent)
{
    char function[MAX_FRAME_NAME], place[MAX_FRAME_NAME];
    const char *file = row->file;
    text_set(function, text_or(row->function, "?"));
    text_set(place, file ? text_basename(file) : text_or(row->object, ""));
    buf_printf(out, "%*s%s", indent, "", function);
    if (file)
        buf_printf(out, " at %s:%lld", place, (long long)max64(row->line, 0));
    else if (*place)
        buf_printf(out, " in %s", place);
    buf_puts(out, "\n");
}

/* Draws the callees of a frame that has `callers` ranks. */
static void draw(struct drawing *drawing, int64_t depth, int64_t callers, int indent)
{
    int64_t hidden = 0, hidden_ranks = 0;
    for (size_t drawn = 0; depth < MAX_STACK_DEPTH && next_depth(drawing) == depth; drawn++) {
        const struct stack_row *row = &drawing->rows->at[drawing->next++];
        int64_t count = row->count;
        if (drawn >= drawing->branches) {
            hidden++;
            hidden_ranks += min64(max64(count, 0), UINT32_MAX);
        } else if (count == callers && !drawn) {
            draw_frame(drawing->out, row, indent);
            draw(drawing, depth + 1, count, indent);
        } else {
            draw_ranks(drawing->out, row, indent);
            draw_frame(drawing->out, row, indent + 2);
            draw(drawing, depth + 1, count, indent + 2);
        }
        while (next_depth(drawing) > depth)
            drawing->next++;
    }
    if (hidden)
        buf_printf(drawing->out, "%*sand %lld %s in %lld other %s\n", indent, "",
                   (long long)hidden_ranks, text_plural((uint64_t)hidden_ranks, "rank", "ranks"),
                   (long long)hidden, text_plural((uint64_t)hidden, "place", "places"));
}

void stack_rows_render(const struct stack_rows *rows, size_t branches, struct buf *out)
{
    draw(&(struct drawing){rows, 0, branches, out}, 0, -1, 2);
}
