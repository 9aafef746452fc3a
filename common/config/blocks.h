/* Titled blocks of the config, "KIND TITLE { key = value ... }". A kind is a row in blocks.c, with
 * a table of keys and a struct whose first member is a struct block.
 *
 * Every block takes `nodes`. Of those with one kind and title that cover a node, the last counts.
 */
#pragma once

#include "config/config.h"

/* What all kinds of block start with. */
struct block {
    const struct block_kind *kind;
    char *title;
    char *nodes; /* a hostlist, which may hold * and ?; NULL for all */
    int line;
    struct names written; /* "KEY=VALUE" for each key that the file sets */
    bool applies;         /* to the node that was selected */
};

#define MAX_BLOCK_KINDS 16
#define MAX_BLOCK_KEYS 16

#define BLOCK_KEY(holder, key, kind)                                                               \
    .name = #key, .offset = offsetof(struct holder, key), .type = (kind)

/* Describes one kind of block. */
struct block_kind {
    const char *name;
    size_t size;
    /* Ends with an empty row. A key with no default starts as NULL or -1. */
    const struct config_key *keys;
    /* Optional. Returns NULL for a valid block, or an error such as "has no command". */
    const char *(*validate)(const struct block *block);
    bool titled_by_path; /* otherwise by a name */
};

/* All kinds. Ends with NULL. */
extern const struct block_kind *const block_kinds[];

/* The `nodes` key, which every kind has. */
extern const struct config_key block_nodes_key;

/* The kind with this name, ignoring case, or NULL. */
const struct block_kind *block_kind_find(const char *name);

/* Adds a block with its defaults. */
struct block *blocks_add(struct config *config, const struct block_kind *kind, const char *title);

/* Frees the config's blocks. */
void blocks_free(struct config *config);

/* A key's value as the file has it, or NULL if the file does not set it. */
const char *block_written(const struct block *block, const char *key);

/* Appends the names and wildcard patterns of a `nodes` value. */
int block_expand_nodes(struct names *patterns, const char *nodes);

/* Chooses the blocks that count on this node. Until then, those without `nodes` do. */
void blocks_select(struct config *config, const char *node);

/* The next block of this kind that counts, from *position on, or NULL. */
const void *blocks_next(const struct config *config, const struct block_kind *kind,
                        size_t *position);

/* blocks_each (struct mount_block, mount, config, &mount_kind) ... */
#define blocks_each(type, item, config, kind)                                                      \
    for (size_t item##_position = 0, item##_once = 1; item##_once; item##_once = 0)                \
        for (const type *(item); ((item) = blocks_next(config, kind, &item##_position));)
