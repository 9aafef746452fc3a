/* Reads rollcall.conf with libconfuse. */
#include <confuse.h>
#include <fcntl.h>
#include <strings.h>

#include "base/io.h"
#include "config/config.h"
#include "config/modules.h"

/* libconfuse's callbacks take no context. */
static _Thread_local struct reading {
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
    } module_lines;
} * reading;

PRINTF(2) static int refuse(int line, const char *format, ...)
{
    if (reading->failed)
        return -1;
    auto_buf struct buf cause = {0};
    va_list arguments;
    va_start(arguments, format);
    buf_vprintf(&cause, format, arguments);
    va_end(arguments);
    char clean[400];
    text_set(clean, buf_text(&cause));
    buf_printf(reading->error, "%s:%d: %s", reading->name, line, clean);
    reading->failed = true;
    return -1;
}

static const char *nearest_key(const char *word)
{
    const char *nearest = "module";
    for (size_t i = 0; i < config_key_count; i++)
        if (text_distance(word, config_keys[i].name) < text_distance(word, nearest))
            nearest = config_keys[i].name;
    return nearest;
}

static void on_error(cfg_t *section, const char *format, va_list arguments)
{
    auto_buf struct buf text = {0};
    buf_vprintf(&text, format, arguments);
    char *key = (char *)text_after(buf_text(&text), "no such option '");
    if (!key || !*key) {
        refuse(section->line, "%s", buf_text(&text));
        return;
    }
    key[strlen(key) - 1] = '\0';
    if (cfg_title(section))
        refuse(section->line, "unknown key \"%s\" in a module; did you mean \"nodes\"?", key);
    else
        refuse(section->line, "unknown key \"%s\"; did you mean \"%s\"?", key, nearest_key(key));
}

static int on_value(cfg_t *section, cfg_opt_t *option, const char *value, void *result)
{
    size_t row = 0;
    while (strcasecmp(config_keys[row].name, cfg_opt_name(option)) != 0)
        row++;
    uint64_t hash = text_hash(TEXT_HASH_START, value, strlen(value));
    if (reading->set_at[row] && reading->set_to[row] != hash)
        return refuse(section->line, "%s was already set on line %d; keep one of the two",
                      config_keys[row].name, reading->set_at[row]);
    reading->set_at[row] = section->line;
    reading->set_to[row] = hash;

    auto_buf struct buf why = {0};
    if (config_set(reading->config, &config_keys[row], value, &why) < 0)
        return refuse(section->line, "%s%s", buf_text(&why),
                      strstr(value, "\xc2\xa0") ? "; it holds a no-break space" : "");
    *(const char **)result = value;
    return 0;
}

static int on_nodes(cfg_t *section, cfg_opt_t *option, const char *value, void *result)
{
    int error = hostlist_expand(&reading->nodes, value);
    if (error == -E2BIG || reading->nodes.count + reading->config->members.count > MAX_HOSTS)
        return refuse(section->line, "the modules name more than %d nodes", MAX_HOSTS);
    if (error)
        return refuse(section->line, "%s is \"%s\", but must be a hostlist, such as n[1-4,7]",
                      cfg_opt_name(option), value);
    *(const char **)result = value;
    return 0;
}

static int on_module(cfg_t *file, cfg_opt_t *option)
{
    const char *name = cfg_title(cfg_opt_getnsec(option, cfg_opt_size(option) - 1));
    if (!hostlist_is_name(name))
        return refuse(file->line, "a module's name, \"%s\", may hold only letters, digits and -_.",
                      name);
    if (!reading->nodes.count)
        return refuse(file->line, "module %s has no nodes; add: nodes = HOSTLIST", name);
    int *line = array_push(&reading->module_lines);
    if (!line || modules_add(reading->config, name, &reading->nodes) < 0)
        return refuse(file->line, "out of memory");
    *line = file->line;
    names_free(&reading->nodes);
    /* libconfuse would compare each new title with all that it has kept. */
    return cfg_opt_rmnsec(option, cfg_opt_size(option) - 1);
}

/* Copies the value that starts at `at` in single quotes, and returns its end. */
static const char *quote_value(const char *at, bool in_section, struct buf *out)
{
    at += strspn(at, " \t");
    const char *from = at, *end = at + strcspn(at, in_section ? "\n#}" : "\n#"), *next = end;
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

/* Whether a line lacks its key or its "=". libconfuse would blame a later line for that. */
static bool is_incomplete(const char *line)
{
    line += strspn(line, " \t");
    size_t length = strcspn(line, "\n#");
    bool opens_module = strncasecmp(line, "module", 6) == 0 && strchr(" \t", line[6]);
    return *line == '=' || (length && strcspn(line, "\n#={}") == length && !opens_module);
}

/* libconfuse counts a comment as three lines, takes a missing "}" in silence, and wants quotes
 * around "450 MB" or "n[1,3]". So comments go, and a value is the rest of its line. */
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
        if (*at == '/' || *at == '$' || *at == '+' || *at == ';')
            return refuse(
                line, "unexpected \"%c\"; a line is KEY = VALUE, and a comment starts with #", *at);
        if (!nul && (at == start || at[-1] == '\n') && is_incomplete(at))
            return refuse(line, "this line is not KEY = VALUE, and a comment starts with #");
        if (*at == '{' || *at == '}')
            opened_at = *at == '{' ? line : 0;
        line += *at == '\n';
        buf_add(out, at, 1);
        if (*at++ == '=' && !(at = quote_value(at, opened_at, out)))
            return refuse(line, "a quote is opened and not closed");
    }
    if (nul)
        return refuse(line, "this is not plain text; save the file as UTF-8");
    return opened_at ? refuse(opened_at, "this \"{\" is never closed") : 0;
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
    cfg_opt_t options[COUNT(reading->set_at) + 2] = {
        CFG_SEC("module", module, CFGF_MULTI | CFGF_TITLE)};
    for (size_t i = 0; i < config_key_count; i++)
        options[i + 1] = (cfg_opt_t)CFG_STR_CB(config_keys[i].name, NULL, CFGF_NODEFAULT, on_value);

    cfg_t *file = cfg_init(options, CFGF_NOCASE);
    if (!file) {
        refuse(1, "out of memory");
        return;
    }
    cfg_set_error_function(file, on_error);
    cfg_set_validate_func(file, "module", on_module);
    if (cfg_parse_buf(file, text) != CFG_SUCCESS)
        refuse(file->line, "this line is not KEY = VALUE");
    cfg_free(file);
}

int config_parse(struct config *config, const char *name, const char *text, size_t length,
                 struct buf *error)
{
    struct reading state = {.config = config, .name = name, .error = error};
    auto_buf struct buf lines = {0};
    auto_buf struct buf prepared = {0};
    auto_buf struct buf why = {0};
    size_t module;
    reading = &state;
    unify_line_ends(text, length, &lines);
    if (config_defaults(config) < 0 || lines.failed ||
        prepare(buf_text(&lines), lines.length, &prepared) < 0 || prepared.failed)
        refuse(1, "out of memory");
    else
        parse(buf_text(&prepared));
    if (!state.failed && modules_finish(config, &module, &why) < 0)
        refuse(state.module_lines.at[module], "%s", buf_text(&why));
    reading = NULL;

    names_free(&state.nodes);
    free(state.module_lines.at);
    if (state.failed) {
        config_free(config);
        return -EINVAL;
    }
    config->path = strdup(name);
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
