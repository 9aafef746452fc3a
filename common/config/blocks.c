/* The kinds of block, and the choice of those that apply to a node. */
#include "config/blocks.h"

#include <fnmatch.h>
#include <strings.h>

#include "config/expected.h"
#include "config/modules.h"

const struct block_kind *const block_kinds[] = {
    &mount_kind,  &service_kind,   &file_kind,    &link_kind,   &hardware_kind,
    &script_kind, &log_class_kind, &chassis_kind, &switch_kind, NULL,
};

_Static_assert(COUNT(block_kinds) <= MAX_BLOCK_KINDS, "raise MAX_BLOCK_KINDS");

/* A hostlist cannot hold wildcards, so placeholders replace them during its expansion. */
int block_expand_nodes(struct names *patterns, const char *nodes)
{
    static const char *const placeholders[] = {"_AnyText_", "_AnyLetter_"}, wildcards[] = "*?";
    auto_buf struct buf text = {0};
    for (const char *at = nodes; *at; at++)
        if (strchr(wildcards, *at))
            buf_puts(&text, placeholders[*at == '?']);
        else
            buf_add(&text, at, 1);
    int error = hostlist_expand(patterns, buf_text(&text));
    array_each (pattern, patterns)
        for (size_t i = 0; i < COUNT(placeholders); i++)
            for (char *at; (at = strstr(*pattern, placeholders[i]));) {
                const char *rest = at + strlen(placeholders[i]);
                *at = wildcards[i];
                memmove(at + 1, rest, strlen(rest) + 1);
            }
    return error ? error : patterns->count ? 0 : -EINVAL;
}

static const char *read_nodes(const char *value, void *slot)
{
    auto_names struct names patterns = {0};
    if (block_expand_nodes(&patterns, value) < 0)
        return "a hostlist, such as n[1-4,7] or gpu*";
    text_replace(slot, value);
    return NULL;
}

const struct config_key block_nodes_key = {BLOCK_KEY(block, nodes, KEY_LINE), .read = read_nodes};

const struct block_kind *block_kind_find(const char *name)
{
    for (const struct block_kind *const *kind = block_kinds; *kind; kind++)
        if (strcasecmp((*kind)->name, name) == 0)
            return *kind;
    return NULL;
}

struct block *blocks_add(struct config *config, const struct block_kind *kind, const char *title)
{
    struct block *block = xcalloc(1, kind->size);
    char *copy = xstrdup(title);
    for (size_t end = strlen(copy); end > 1 && copy[end - 1] == '/';)
        copy[--end] = '\0';
    *block = (struct block){.kind = kind, .title = copy};
    auto_buf struct buf why = {0};
    for (const struct config_key *key = kind->keys; key->name; key++)
        if (key->standard)
            config_set(block, key, key->standard, &why);
        else if (key->type > KEY_PATTERN)
            *(int64_t *)((char *)block + key->offset) = -1;
    return *array_push(&config->blocks) = block;
}

void blocks_free(struct config *config)
{
    array_each (slot, &config->blocks) {
        struct block *block = *slot;
        for (const struct config_key *key = block->kind->keys; key->name; key++)
            if (key->type <= KEY_PATTERN)
                text_replace((char **)((char *)block + key->offset), NULL);
        names_free(&block->written);
        free(block->title);
        free(block->nodes);
        free(block);
    }
    free(config->blocks.at);
}

const char *block_written(const struct block *block, const char *key)
{
    array_each (setting, &block->written) {
        const char *rest = text_after(*setting, key);
        if (rest && *rest == '=')
            return rest + 1;
    }
    return NULL;
}

static bool covers(const struct block *block, const char *node)
{
    auto_names struct names patterns = {0};
    if (block->nodes && node)
        block_expand_nodes(&patterns, block->nodes);
    array_each (pattern, &patterns)
        if (fnmatch(*pattern, node, 0) == 0)
            return true;
    return !block->nodes;
}

void blocks_select(struct config *config, const char *node)
{
    for (size_t i = 0; i < config->blocks.count; i++) {
        struct block *block = config->blocks.at[i];
        block->applies = covers(block, node);
        for (size_t j = 0; block->applies && j < i; j++)
            if (config->blocks.at[j]->kind == block->kind &&
                text_equal(config->blocks.at[j]->title, block->title))
                config->blocks.at[j]->applies = false;
    }
}

const void *blocks_next(const struct config *config, const struct block_kind *kind,
                        size_t *position)
{
    while (*position < config->blocks.count) {
        const struct block *block = config->blocks.at[(*position)++];
        if (block->kind == kind && block->applies)
            return block;
    }
    return NULL;
}
