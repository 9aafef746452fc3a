/* Reads rollcall.conf with libconfuse. */
#include <confuse.h>
#include <fcntl.h>
#include <strings.h>

#include "base/io.h"
#include "config/blocks.h"
#include "config/modules.h"

/* libconfuse's callbacks take no context. */
static _Thread_local struct parser {
    struct config *config;
    const char *name;
    struct buf *error;
    bool failed;
    int set_at[128];      /* the line of each key, by its row */
    uint64_t set_to[128]; /* a hash of its value: libconfuse has dropped it by the next one */
    struct names nodes;   /* of the module being read */
    struct {
        int *at;
        size_t count;
    } module_lines, openings; /* the line of each "{" */
    size_t closed;            /* how many modules and blocks have been read */
    struct block *block;      /* the one being read, once it has a key */
    int block_set_at[MAX_BLOCK_KEYS + 1];
} * parser;

PRINTF(2) static int reject(int line, const char *format, ...)
{
    if (parser->failed)
        return -1;
    char clean[400];
    va_list arguments;
    va_start(arguments, format);
    text_set_formatted(clean, format, arguments);
    va_end(arguments);
    buf_printf(parser->error, "%s:%d: %s", parser->name, line, clean);
    parser->failed = true;
    return -1;
}

static const char *nearest_key(const char *word)
{
    const char *nearest = "module";
    for (size_t i = 0; i < config_key_count; i++)
        if (text_distance(word, config_keys[i].name) < text_distance(word, nearest))
            nearest = config_keys[i].name;
    for (const struct block_kind *const *kind = block_kinds; *kind; kind++)
        if (text_distance(word, (*kind)->name) < text_distance(word, nearest))
            nearest = (*kind)->name;
    return nearest;
}

static const struct config_key *nearest_block_key(const struct block_kind *kind, const char *word)
{
    const struct config_key *nearest = &block_nodes_key;
    for (const struct config_key *key = kind->keys; key->name; key++)
        if (text_distance(word, key->name) < text_distance(word, nearest->name))
            nearest = key;
    return nearest;
}

static void on_error(cfg_t *section, const char *format, va_list arguments)
{
    auto_buf struct buf text = {0};
    buf_vprintf(&text, format, arguments);
    char *key = (char *)text_after(buf_text(&text), "no such option '");
    if (!key || !*key) {
        reject(section->line, "%s", buf_text(&text));
        return;
    }
    key[strlen(key) - 1] = '\0';
    const struct block_kind *kind = block_kind_find(cfg_name(section));
    if (kind)
        reject(section->line, "unknown key \"%s\" in %s %s; did you mean \"%s\"?", key, kind->name,
               cfg_title(section), nearest_block_key(kind, key)->name);
    else if (cfg_title(section))
        reject(section->line, "unknown key \"%s\" in a module; did you mean \"nodes\"?", key);
    else
        reject(section->line, "unknown key \"%s\"; did you mean \"%s\"?", key, nearest_key(key));
}

static int set_key(cfg_t *section, void *holder, const struct config_key *key, const char *value,
                   void *result)
{
    auto_buf struct buf why = {0};
    if (config_set(holder, key, value, &why) < 0)
        return reject(section->line, "%s%s", buf_text(&why),
                      strstr(value, "\xc2\xa0") ? "; it holds a no-break space" : "");
    *(const char **)result = value;
    return 0;
}

static int on_value(cfg_t *section, cfg_opt_t *option, const char *value, void *result)
{
    size_t row = 0;
    while (strcasecmp(config_keys[row].name, cfg_opt_name(option)) != 0)
        row++;
    uint64_t hash = text_hash(TEXT_HASH_START, value, strlen(value));
    if (parser->set_at[row] && parser->set_to[row] != hash)
        return reject(section->line, "%s was already set on line %d; keep one of the two",
                      config_keys[row].name, parser->set_at[row]);
    parser->set_at[row] = section->line;
    parser->set_to[row] = hash;
    return set_key(section, parser->config, &config_keys[row], value, result);
}

static struct block *current_block(cfg_t *section)
{
    if (parser->block)
        return parser->block;
    const struct block_kind *kind = block_kind_find(cfg_name(section));
    const char *title = cfg_title(section);
    int line = parser->closed < parser->openings.count ? parser->openings.at[parser->closed]
                                                       : section->line;
    auto_free char *plain = xstrdup(title); /* a port's name holds a colon */
    for (char *colon; (colon = strchr(plain, ':'));)
        *colon = '-';
    if (kind->titled_by_path && (*title != '/' || strstr(title, "\xc2\xa0")))
        reject(line, "%s \"%s\" must be a path that starts with /", kind->name, title);
    else if (!kind->titled_by_path && !hostlist_is_name(plain))
        reject(line, "a %s's name, \"%s\", may hold only letters, digits and -_.:", kind->name,
               title);
    else if (parser->config->blocks.count == MAX_CONFIG_BLOCKS)
        reject(line, "there are more than %d blocks", MAX_CONFIG_BLOCKS);
    if (parser->failed)
        return NULL;
    parser->block = blocks_add(parser->config, kind, title);
    parser->block->line = line;
    return parser->block;
}

static int on_block_value(cfg_t *section, cfg_opt_t *option, const char *value, void *result)
{
    struct block *block = current_block(section);
    if (!block)
        return -1;
    const struct config_key *key = nearest_block_key(block->kind, cfg_opt_name(option));
    int *set_at = &parser->block_set_at[key == &block_nodes_key ? 0 : 1 + key - block->kind->keys];
    if (*set_at)
        return reject(section->line, "%s was already set on line %d; keep one of the two",
                      key->name, *set_at);
    *set_at = section->line;
    names_printf(&block->written, "%s=%s", key->name, value);
    return set_key(section, block, key, value, result);
}

static int on_block(cfg_t *file, cfg_opt_t *option)
{
    (void)file;
    const struct block *block = current_block(cfg_opt_getnsec(option, cfg_opt_size(option) - 1));
    if (!block)
        return -1;
    const char *error = block->kind->validate ? block->kind->validate(block) : NULL;
    if (error)
        return reject(block->line, "%s %s %s", block->kind->name, block->title, error);
    parser->block = NULL;
    parser->closed++;
    memset(parser->block_set_at, 0, sizeof parser->block_set_at);
    return cfg_opt_rmnsec(option, cfg_opt_size(option) - 1);
}

static int on_nodes(cfg_t *section, cfg_opt_t *option, const char *value, void *result)
{
    int error = hostlist_expand(&parser->nodes, value);
    if (error == -E2BIG || parser->nodes.count + parser->config->members.count > MAX_HOSTS)
        return reject(section->line, "the modules name more than %d nodes", MAX_HOSTS);
    if (error)
        return reject(section->line, "%s is \"%s\", but must be a hostlist, such as n[1-4,7]",
                      cfg_opt_name(option), value);
    *(const char **)result = value;
    return 0;
}

static int on_module(cfg_t *file, cfg_opt_t *option)
{
    const char *name = cfg_title(cfg_opt_getnsec(option, cfg_opt_size(option) - 1));
    if (!hostlist_is_name(name))
        return reject(file->line, "a module's name, \"%s\", may hold only letters, digits and -_.",
                      name);
    if (!parser->nodes.count)
        return reject(file->line, "module %s has no nodes; add: nodes = HOSTLIST", name);
    modules_add(parser->config, name, &parser->nodes);
    *array_push(&parser->module_lines) = file->line;
    parser->closed++;
    names_free(&parser->nodes);
    /* libconfuse would compare each new title with all that it has kept. */
    return cfg_opt_rmnsec(option, cfg_opt_size(option) - 1);
}

/* Copies the value at `at` in single quotes, and returns its end. Unless it is quoted already, it
 * runs up to one of `ends`. */
static const char *quote_value(const char *at, const char *ends, struct buf *out)
{
    at += strspn(at, " \t");
    const char *from = at, *end = at + strcspn(at, ends), *next = end;
    if (*at == '"' || *at == '\'') {
        from = at + 1;
        end = from + strcspn(from, *at == '"' ? "\"\n" : "'\n");
        if (*end != *at)
            return NULL;
        next = end + 1;
    } else {
        while (end > from && strchr(" \t", end[-1]))
            end--;
    }
    buf_puts(out, "'");
    for (; from < end; from++) {
        if (*from == '\'' || *from == '\\')
            buf_puts(out, "\\");
        buf_add(out, from, 1);
    }
    buf_puts(out, "'");
    return next;
}

/* If a block opens here, the length of the word that names its kind; otherwise 0. */
static size_t kind_length(const char *at)
{
    char word[32];
    size_t length = strcspn(at, " \t\n#={}");
    const char *title = at + length + strspn(at + length, " \t");
    if (!length || length >= sizeof word || title == at + length || strchr("\n#={}", *title))
        return 0;
    memcpy(word, at, length);
    word[length] = '\0';
    /* A misspelt kind is passed on to libconfuse, which reports it. */
    return block_kind_find(word) || title[strcspn(title, "\n#={")] == '{' ? length : 0;
}

/* Whether a line lacks its key or its "=". libconfuse would blame a later line for that. */
static bool is_incomplete(const char *line)
{
    line += strspn(line, " \t");
    size_t length = strcspn(line, "\n#");
    bool opens_module = strncasecmp(line, "module", 6) == 0 && strchr(" \t", line[6]);
    return *line == '=' ||
           (length && strcspn(line, "\n#={}") == length && !opens_module && !kind_length(line));
}

/* libconfuse counts a comment as three lines, accepts a missing "}", and wants quotes
 * around "450 MB" or "n[1,3]". So this removes comments, checks braces and quotes each value. */
static int prepare(const char *text, size_t length, struct buf *out)
{
    int line = 1, opened_at = 0;
    const char *after_mark = text_after(text, "\xef\xbb\xbf");
    const char *start = after_mark ? after_mark : text, *at = start;
    const char *nul = memchr(text, '\0', length);
    while (*at) {
        if (*at == '#') {
            at += strcspn(at, "\n");
            continue;
        }
        size_t kind = at == start || strchr(" \t\n}", at[-1]) ? kind_length(at) : 0;
        if (kind && opened_at)
            return reject(opened_at, "this \"{\" is never closed");
        if (kind) {
            buf_printf(out, "%.*s ", (int)kind, at);
            if (!(at = quote_value(at + kind, "\n#{", out)))
                return reject(line, "a quote is opened and not closed");
            if (!strchr("{#", at[strspn(at, " \t\n")]) || !at[strspn(at, " \t\n")])
                return reject(line, "a block needs its { }, even with nothing between them");
            continue;
        }
        if (*at == '{')
            *array_push(&parser->openings) = line;
        if (*at == '/' || *at == '$' || *at == '+' || *at == ';')
            return reject(
                line, "unexpected \"%c\"; a line is KEY = VALUE, and a comment starts with #", *at);
        if (!nul && (at == start || at[-1] == '\n') && is_incomplete(at))
            return reject(line, "this line is not KEY = VALUE, and a comment starts with #");
        if (*at == '{' || *at == '}')
            opened_at = *at == '{' ? line : 0;
        line += *at == '\n';
        buf_add(out, at, 1);
        if (*at++ == '=' && !(at = quote_value(at, opened_at ? "\n#}" : "\n#", out)))
            return reject(line, "a quote is opened and not closed");
    }
    if (nul)
        return reject(line, "this is not plain text; save the file as UTF-8");
    return opened_at ? reject(opened_at, "this \"{\" is never closed") : 0;
}

/* A line may end in LF, CR LF or CR. */
static void unify_line_ends(const char *text, size_t length, struct buf *out)
{
    for (size_t i = 0; i < length; i++)
        if (text[i] != '\r')
            buf_add(out, &text[i], 1);
        else if (i + 1 == length || text[i + 1] != '\n')
            buf_puts(out, "\n");
}

static void parse(const char *text)
{
    cfg_opt_t module[] = {CFG_STR_CB("nodes", NULL, CFGF_NODEFAULT, on_nodes), CFG_END()};
    cfg_opt_t options[COUNT(parser->set_at) + MAX_BLOCK_KINDS + 2] = {
        CFG_SEC("module", module, CFGF_MULTI | CFGF_TITLE)};
    for (size_t i = 0; i < config_key_count; i++)
        options[i + 1] = (cfg_opt_t)CFG_STR_CB(config_keys[i].name, NULL, CFGF_NODEFAULT, on_value);
    cfg_opt_t keys[MAX_BLOCK_KINDS][MAX_BLOCK_KEYS + 2] = {0};
    for (size_t i = 0; block_kinds[i]; i++) {
        const struct block_kind *kind = block_kinds[i];
        keys[i][0] = (cfg_opt_t)CFG_STR_CB("nodes", NULL, CFGF_NODEFAULT, on_block_value);
        for (size_t j = 0; kind->keys[j].name; j++)
            keys[i][j + 1] =
                (cfg_opt_t)CFG_STR_CB(kind->keys[j].name, NULL, CFGF_NODEFAULT, on_block_value);
        options[config_key_count + 1 + i] =
            (cfg_opt_t)CFG_SEC(kind->name, keys[i], CFGF_MULTI | CFGF_TITLE);
    }

    cfg_t *file = xalloc(cfg_init(options, CFGF_NOCASE));
    cfg_set_error_function(file, on_error);
    cfg_set_validate_func(file, "module", on_module);
    for (size_t i = 0; block_kinds[i]; i++)
        cfg_set_validate_func(file, block_kinds[i]->name, on_block);
    if (cfg_parse_buf(file, text) != CFG_SUCCESS)
        reject(file->line, "this line is not KEY = VALUE");
    cfg_free(file);
}

int config_parse(struct config *config, const char *name, const char *text, size_t length,
                 struct buf *error)
{
    struct parser state = {.config = config, .name = name, .error = error};
    auto_buf struct buf lines = {0};
    auto_buf struct buf prepared = {0};
    auto_buf struct buf why = {0};
    size_t module;
    parser = &state;
    unify_line_ends(text, length, &lines);
    config_defaults(config);
    if (prepare(buf_text(&lines), lines.length, &prepared) == 0)
        parse(buf_text(&prepared));
    if (!state.failed && modules_finish(config, &module, &why) < 0)
        reject(state.module_lines.at[module], "%s", buf_text(&why));
    parser = NULL;

    names_free(&state.nodes);
    free(state.module_lines.at);
    free(state.openings.at);
    if (state.failed) {
        config_free(config);
        return -EINVAL;
    }
    blocks_select(config, NULL);
    config->path = xstrdup(name);
    return 0;
}

int config_load(struct config *config, const char *path, struct buf *error)
{
    auto_buf struct buf text = {0};
    int result = file_read(AT_FDCWD, path, MAX_CONFIG_BYTES, &text);
    if (result == 0)
        return config_parse(config, path, buf_text(&text), text.length, error);
    *config = (struct config){0};
    if (result == -EFBIG)
        buf_printf(error, "%s: larger than %s", path, text_size(MAX_CONFIG_BYTES).text);
    else
        buf_printf(error, "%s: %s", path, strerror(-result));
    return result;
}
