/* Finds blocks that have no effect, and lists the blocks of one node. */
#include "config/review.h"

#include <fnmatch.h>

#include "config/modules.h"

/* A block's `nodes`. The plain names are sorted, since there can be many thousands. */
struct scope {
    struct names plain, patterns;
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void scope_read(struct scope *scope, const struct block *block)
{
    auto_names struct names all = {0};
    block_expand_nodes(&all, text_or(block->nodes, "*"));
    array_each (name, &all)
        names_add(strpbrk(*name, "*?") ? &scope->patterns : &scope->plain, *name);
    array_sort(&scope->plain, compare_names);
}

static void scope_free(struct scope *scope)
{
    names_free(&scope->plain);
    names_free(&scope->patterns);
}

/* Whether the scope holds this name or, given a pattern, every name that it can match. */
static bool scope_holds(const struct scope *scope, const char *name)
{
    array_each (pattern, &scope->patterns)
        if (strchr(name, '*') && strchr(*pattern, '?') ? text_equal(*pattern, name)
                                                       : fnmatch(*pattern, name, 0) == 0)
            return true;
    return scope->plain.count &&
           bsearch(&name, scope->plain.at, scope->plain.count, sizeof name, compare_names);
}

static bool can_replace(const struct block *a, const struct block *b)
{
    /* The hub reports a chassis or a switch whose name is taken. */
    return a->kind == b->kind && a->kind != &chassis_kind && a->kind != &switch_kind &&
           text_equal(a->title, b->title);
}

/* Whether later blocks hold all of `names`, which are those of block `index`. Adds their lines. */
static bool are_replaced(const struct config *config, const struct scope *scopes, size_t index,
                         const struct names *names, struct names *lines)
{
    struct block *const *blocks = config->blocks.at;
    array_each (name, names) {
        size_t later = index + 1;
        while (later < config->blocks.count &&
               !(can_replace(blocks[index], blocks[later]) && scope_holds(&scopes[later], *name)))
            later++;
        if (later == config->blocks.count)
            return false;
        auto_free char *line = text_format("%d", blocks[later]->line);
        if (!names_has(lines, line))
            names_add(lines, line);
    }
    return true;
}

void review_replaced_blocks(const struct config *config, struct names *warnings)
{
    size_t count = config->blocks.count;
    auto_free struct scope *scopes = xcalloc(count, sizeof *scopes);
    for (size_t i = 0; i < count; i++)
        scope_read(&scopes[i], config->blocks.at[i]);
    for (size_t i = 0; i < count; i++) {
        const struct block *block = config->blocks.at[i];
        auto_names struct names lines = {0};
        auto_buf struct buf list = {0};
        if (are_replaced(config, scopes, i, &scopes[i].patterns, &lines) &&
            are_replaced(config, scopes, i, &scopes[i].plain, &lines))
            array_each (line, &lines) {
                buf_separate(&list, ", ");
                buf_puts(&list, *line);
            }
        if (list.length)
            names_printf(warnings,
                         "%s:%d: %s %s applies to no node: it is replaced by the %s %s; "
                         "merge them, or put the rule before its exceptions",
                         config->path, block->line, block->kind->name, block->title,
                         text_plural(lines.count, "block on line", "blocks on lines"),
                         buf_text(&list));
        scope_free(&scopes[i]);
    }
}

void review_unmatched_blocks(const struct config *config, const struct names *known,
                             struct names *warnings)
{
    array_each (slot, &config->blocks) {
        const struct block *block = *slot;
        CLEANUP(scope_free) struct scope scope = {0};
        bool matches = !known->count;
        scope_read(&scope, block);
        for (size_t i = 0; !matches && i < known->count; i++)
            matches = scope_holds(&scope, known->at[i]);
        if (!matches)
            names_printf(warnings, "%s:%d: %s %s applies to no node: Slurm has none named %s",
                         config->path, block->line, block->kind->name, block->title, block->nodes);
    }
}

static void describe_block(const struct block *block, struct buf *out)
{
    buf_printf(out, "  line %d: %s %s\n", block->line, block->kind->name, block->title);
    for (const struct config_key *key = block->kind->keys; key->name; key++) {
        const char *written = block_written(block, key->name);
        if (written || key->standard)
            buf_printf(out, "      %s = %s%s\n", key->name, written ? written : key->standard,
                       written ? "" : " (default)");
    }
}

void review_node(struct config *config, const char *node, struct buf *out)
{
    auto_buf struct buf blocks = {0};
    blocks_select(config, node);
    array_each (block, &config->blocks)
        if ((*block)->applies)
            describe_block(*block, &blocks);
    buf_printf(out, "%s is held to the built-in checks%s\n%s", node,
               blocks.length ? ", and to these blocks:" : " only", buf_text(&blocks));

    struct module_finder finder;
    module_finder_open(&finder, config);
    struct label module = module_find(&finder, node);
    module_finder_close(&finder);
    if (*module.text)
        buf_printf(out, "%s is in module %s\n", node, module.text);
}
