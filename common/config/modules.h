/* Which module a node is in: the one that lists it, or else the one that the pattern names. */
#pragma once

#include <regex.h>

#include "config/blocks.h"

/* The levels above modules. Their blocks have only `nodes`, a plain hostlist. */
extern const struct block_kind chassis_kind, switch_kind;

/* While a config is read: add each module, then finish. A clash is -EINVAL, with the position of
 * the later module in `module`. */
int modules_add(struct config *config, const char *name, const struct names *nodes);
int modules_finish(struct config *config, size_t *module, struct buf *why);

struct module_finder {
    const struct config *config;
    regex_t pattern;
    bool has_pattern;
};

void module_finder_open(struct module_finder *finder, const struct config *config);
void module_finder_close(struct module_finder *finder);

/* The empty text for a node in no module. */
struct label module_find(const struct module_finder *finder, const char *node);
