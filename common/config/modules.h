/* Which module a node is in: the one that lists it, or else the one that the pattern names. */
#pragma once

#include <regex.h>

#include "config/blocks.h"

/* The levels above modules. Their blocks have only `nodes`, a plain hostlist. */
extern const struct block_kind chassis_kind, switch_kind;

/* Adds a module while a config is parsed. */
void modules_add(struct config *config, const char *name, const struct names *nodes);

/* Sorts the members. -EINVAL if a node is in two modules; `module` is then the later one. */
int modules_finish(struct config *config, size_t *module, struct buf *why);

/* Holds the compiled module_pattern between look-ups. */
struct module_finder {
    const struct config *config;
    regex_t pattern;
    bool has_pattern;
};

/* Compiles the pattern. The config must outlive the finder. */
void module_finder_open(struct module_finder *finder, const struct config *config);

/* Frees the pattern. */
void module_finder_close(struct module_finder *finder);

/* The name of the node's module, or the empty text. */
struct label module_find(const struct module_finder *finder, const char *node);
