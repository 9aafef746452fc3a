/* Stacks merged into one tree, in which each frame has the ranks that pass through it.
 *
 * A node merges its ranks' stacks, and the hub merges the nodes' trees. In JSON a tree is a flat
 * list of rows, callers first: {depth, function, object, file, line, ranks, count}. All that comes
 * in is taken as hostile: names are cleaned, and rows that make no sense are skipped.
 */
#pragma once

#include "base/map.h"
#include "base/ranges.h"
#include "proto/reply_stacks.h"

/* One call, reached by one path of callers. */
struct frame {
    const char *function, *object, *file; /* "" if unknown; they point into `key` */
    int64_t line;
    struct ranges ranks; /* in any order until the tree is settled */
    uint64_t count;
    struct {
        struct frame **at;
        size_t count;
    } callees;
    char *key; /* in the tree's index */
    UT_hash_handle hh;
};

/* A tree. Start it as {.room = N}, and do not move it once it has frames. */
struct stack_tree {
    size_t room;         /* for further frames */
    bool without_lines;  /* one function is one frame, wherever in it a rank is */
    bool cut;            /* some stacks end early for lack of room */
    struct frame root;   /* stands for no function, and has all the ranks */
    struct frame *index; /* all other frames, by caller, line and names */
};

/* Adds one rank's stack. `frames` are rows without depth and ranks, the outermost first. */
void stack_tree_add(struct stack_tree *tree, json_object *frames, uint32_t rank);

/* Adds the rows of another tree. */
void stack_tree_merge(struct stack_tree *tree, const struct stack_rows *rows);

/* Sorts the ranks, and the callees by how many ranks they have. Call it before reading the tree. */
void stack_tree_settle(struct stack_tree *tree);

/* Appends the tree as rows. */
void stack_tree_rows(const struct stack_tree *tree, struct stack_rows *rows);

/* Follows the calls that more than half of the ranks are in, and appends each group that diverges
 * from them without its step and nodes, the smallest first. */
void stack_tree_find_odd(const struct stack_tree *tree, struct odd_stacks *out);

/* Frees the frames and leaves the tree empty. */
void stack_tree_free(struct stack_tree *tree);

/* Draws rows for people, with at most `branches` callees of each frame. */
void stack_rows_render(const struct stack_rows *rows, size_t branches, struct buf *out);
