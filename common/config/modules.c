/* Maps nodes to modules, and defines the chassis and switch blocks. */
#include "config/modules.h"

#include <stdio.h>

static const char *validate_level(const struct block *block)
{
    return !block->nodes                     ? "has no nodes; add: nodes = HOSTLIST"
           : strpbrk(block->nodes, "*?")     ? "must list its nodes without * or ?"
           : !hostlist_is_name(block->title) ? "may hold only letters, digits and -_. in its name"
                                             : NULL;
}

static const struct config_key no_keys[] = {{0}};

const struct block_kind chassis_kind = {"chassis", sizeof(struct block), no_keys,
                                        .validate = validate_level};
const struct block_kind switch_kind = {"switch", sizeof(struct block), no_keys,
                                       .validate = validate_level};

void modules_add(struct config *config, const char *name, const struct names *nodes)
{
    array_each (node, nodes)
        *array_push(&config->members) =
            (struct config_member){xstrdup(*node), config->module_names.count};
    names_add(&config->module_names, name);
}

static int compare_members(const void *a, const void *b)
{
    return strcmp(((const struct config_member *)a)->node, ((const struct config_member *)b)->node);
}

int modules_finish(struct config *config, size_t *module, struct buf *why)
{
    array_sort(&config->members, compare_members);
    for (size_t i = 1; i < config->members.count; i++) {
        const struct config_member *a = &config->members.at[i - 1], *b = a + 1;
        const char *first = config->module_names.at[a->module];
        const char *second = config->module_names.at[b->module];
        if (text_equal(a->node, b->node) && !text_equal(first, second)) {
            *module = a->module > b->module ? a->module : b->module;
            buf_printf(why, "%s is in both module %s and module %s", a->node, first, second);
            return -EINVAL;
        }
    }
    return 0;
}

void module_finder_open(struct module_finder *finder, const struct config *config)
{
    finder->config = config;
    finder->has_pattern = config->module_pattern &&
                          regcomp(&finder->pattern, config->module_pattern, REG_EXTENDED) == 0;
}

void module_finder_close(struct module_finder *finder)
{
    if (finder->has_pattern)
        regfree(&finder->pattern);
}

struct label module_find(const struct module_finder *finder, const char *node)
{
    const struct config *config = finder->config;
    struct config_member wanted = {.node = (char *)node}, *member = NULL;
    if (config->members.count)
        member = bsearch(&wanted, config->members.at, config->members.count, sizeof wanted,
                         compare_members);
    struct label name = {""};
    regmatch_t match[2];
    if (member)
        text_set(name.text, config->module_names.at[member->module]);
    else if (finder->has_pattern && regexec(&finder->pattern, node, 2, match, 0) == 0 &&
             match[1].rm_so >= 0)
        snprintf(name.text, sizeof name.text, "%.*s", (int)(match[1].rm_eo - match[1].rm_so),
                 node + match[1].rm_so);
    return name;
}
