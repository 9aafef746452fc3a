/* Draws a stack tree. Calls that the same ranks share are not indented, only the points where ranks
 * diverge, so that a deep stack still fits a terminal. */
#include "stacks/tree.h"

#define RANKS_SHOWN 60 /* characters */

struct drawing {
    json_object *rows;
    size_t next, branches;
    struct buf *out;
};

static json_object *row_at(const struct drawing *drawing, size_t index)
{
    return index < json_length(drawing->rows) ? json_object_array_get_idx(drawing->rows, index)
                                              : NULL;
}

static int64_t next_depth(const struct drawing *drawing)
{
    return json_number(row_at(drawing, drawing->next), "depth", -1);
}

static void draw_ranks(struct buf *out, json_object *row, int indent)
{
    char ranks[RANKS_SHOWN + 8];
    int64_t count = json_number(row, "count", 0);
    text_set(ranks, text_or(json_text(row, "ranks"), ""));
    char *comma = strlen(ranks) > RANKS_SHOWN ? memrchr(ranks, ',', RANKS_SHOWN) : NULL;
    if (comma)
        memcpy(comma + 1, "...", sizeof "...");
    if (count == 1)
        buf_printf(out, "%*srank %s\n", indent, "", ranks);
    else
        buf_printf(out, "%*s%lld ranks: %s\n", indent, "", (long long)count, ranks);
}

static void draw_frame(struct buf *out, json_object *row, int indent)
{
    char function[MAX_FRAME_NAME], place[MAX_FRAME_NAME];
    const char *file = json_text(row, "file");
    text_set(function, text_or(json_text(row, "function"), "?"));
    text_set(place, file ? text_basename(file) : text_or(json_text(row, "object"), ""));
    buf_printf(out, "%*s%s", indent, "", function);
    if (file)
        buf_printf(out, " at %s:%lld", place, (long long)json_number(row, "line", 0));
    else if (*place)
        buf_printf(out, " in %s", place);
    buf_puts(out, "\n");
}

/* Draws the callees of a frame that has `callers` ranks. */
static void draw(struct drawing *drawing, int64_t depth, int64_t callers, int indent)
{
    int64_t hidden = 0, hidden_ranks = 0;
    for (size_t drawn = 0; depth < MAX_STACK_DEPTH && next_depth(drawing) == depth; drawn++) {
        json_object *row = row_at(drawing, drawing->next++);
        int64_t count = json_number(row, "count", 0);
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

void stack_rows_render(json_object *rows, size_t branches, struct buf *out)
{
    draw(&(struct drawing){rows, 0, branches, out}, 0, -1, 2);
}
