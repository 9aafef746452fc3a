/* The keys and value parsers of the site's blocks. */
#include "config/expected.h"

#include <ctype.h>
#include <strings.h>
#include <sys/stat.h>

static const char *read_word(const char *value, void *slot)
{
    for (const char *at = value; *at; at++)
        if (!isgraph((unsigned char)*at) || strchr("=;\"'", *at))
            return "one plain word; each key takes a line of its own";
    text_replace(slot, value);
    return *value ? NULL : "a word";
}

static const char *read_inodes(const char *value, void *slot)
{
    struct amount *amount = slot;
    amount->is_share = text_parse_share(value, &amount->value) == 0;
    return amount->is_share || text_parse_number(value, &amount->value) == 0
               ? NULL
               : "a whole number or a share, such as 1000 or 2%";
}

static const struct {
    const char *name;
    int64_t type;
} file_types[] = {
    {"file", S_IFREG},         {"folder", S_IFDIR},  {"directory", S_IFDIR},   {"pipe", S_IFIFO},
    {"block-device", S_IFBLK}, {"socket", S_IFSOCK}, {"char-device", S_IFCHR},
};

const char *file_type_name(int64_t type)
{
    for (size_t i = 0; i < COUNT(file_types); i++)
        if (file_types[i].type == type)
            return file_types[i].name;
    return "special file";
}

static const char *read_file_type(const char *value, void *slot)
{
    for (size_t i = 0; i < COUNT(file_types); i++)
        if (strcasecmp(value, file_types[i].name) == 0) {
            *(int64_t *)slot = file_types[i].type;
            return NULL;
        }
    return "file, folder, socket, pipe, char-device or block-device";
}

static const char *read_mode(const char *value, void *slot)
{
    size_t digits = strspn(value, "01234567");
    int64_t mode = *(int64_t *)slot = strtol(value, NULL, 8);
    return digits < 3 || value[digits] || mode > 07777 ? "octal, such as 0644 or 1777" : NULL;
}

/* A plain decimal, times `scale`. Returns what follows it, or NULL. */
static const char *take_decimal(const char *value, int64_t scale, int64_t *number)
{
    char *end;
    double read = strtod(value, &end);
    if (end == value || end != value + strspn(value, "0123456789.") || read > 1e9)
        return NULL;
    *number = (int64_t)(read * (double)scale + 0.5);
    return end + strspn(end, " ");
}

static const char *read_rate(const char *value, void *slot)
{
    static const char *const units[] = {"", "b", "b/s", "bps", "b/sec", "bit", "bit/s", "bits/s"};
    const char *unit = take_decimal(value, 1000, slot);
    if (!unit || !*unit || !strchr("GgMm", *unit) || text_choose(unit + 1, units, COUNT(units)) < 0)
        return "a rate with its unit, such as 100 Gb/s or 1000 Mb/s";
    if (strchr("Mm", *unit))
        *(int64_t *)slot /= 1000;
    return NULL;
}

static const char *read_load(const char *value, void *slot)
{
    return text_equal(take_decimal(value, 100, slot), "") ? NULL : "a number, such as 4 or 1.5";
}

const char *command_program(const char *command)
{
    for (;;) {
        size_t name = 0;
        while (isalnum((unsigned char)command[name]) || command[name] == '_')
            name++;
        if (!name || command[name] != '=')
            return command;
        for (char quote = 0; *command && (quote || !isblank((unsigned char)*command)); command++)
            if (quote ? *command == quote : *command == '"' || *command == '\'')
                quote = (char)(quote ? '\0' : *command);
        command += strspn(command, " \t");
    }
}

static const char *read_command(const char *value, void *slot)
{
    if (*command_program(value) != '/' || strstr(value, "\xc2\xa0"))
        return "a program's full path and its arguments, after any NAME=VALUE";
    text_replace(slot, value);
    return strlen(value) < MAX_PROBE_SUBJECT ? NULL : "shorter; put it in a script";
}

static const struct config_key mount_keys[] = {
    {BLOCK_KEY(mount_block, type, KEY_LINE), .read = read_word},
    {BLOCK_KEY(mount_block, source, KEY_LINE), .read = read_word},
    {BLOCK_KEY(mount_block, read_only, KEY_SWITCH), "off"},
    {BLOCK_KEY(mount_block, free_min, KEY_AMOUNT)},
    {BLOCK_KEY(mount_block, inodes_min, KEY_AMOUNT), .read = read_inodes},
    {0},
};

static const struct config_key service_keys[] = {
    {BLOCK_KEY(service_block, user, KEY_LINE), "root", .read = read_word},
    {BLOCK_KEY(service_block, grace, KEY_DURATION), "5s", 0, DAY},
    {0},
};

static const struct config_key file_keys[] = {
    {BLOCK_KEY(file_block, type, KEY_COUNT), .read = read_file_type},
    {BLOCK_KEY(file_block, owner, KEY_LINE), .read = read_word},
    {BLOCK_KEY(file_block, group, KEY_LINE), .read = read_word},
    {BLOCK_KEY(file_block, mode, KEY_COUNT), .read = read_mode},
    {BLOCK_KEY(file_block, size_min, KEY_SIZE)},
    {0},
};

static const struct config_key link_keys[] = {
    {BLOCK_KEY(link_block, rate, KEY_COUNT), .read = read_rate},
    {0},
};

static const struct config_key hardware_keys[] = {
    {BLOCK_KEY(hardware_block, sockets, KEY_COUNT)},
    {BLOCK_KEY(hardware_block, cores, KEY_COUNT)},
    {BLOCK_KEY(hardware_block, cpus, KEY_COUNT)},
    {BLOCK_KEY(hardware_block, gpus, KEY_COUNT)},
    {BLOCK_KEY(hardware_block, memory, KEY_SIZE)},
    {BLOCK_KEY(hardware_block, swap, KEY_SIZE)},
    {BLOCK_KEY(hardware_block, tolerance, KEY_SHARE), "5%"},
    {BLOCK_KEY(hardware_block, free_min, KEY_SIZE)},
    {BLOCK_KEY(hardware_block, load_max, KEY_COUNT), .read = read_load},
    {0},
};

static const struct config_key script_keys[] = {
    {BLOCK_KEY(script_block, command, KEY_LINE), .read = read_command},
    {BLOCK_KEY(script_block, interval, KEY_DURATION), "5m", 200, 7 * DAY},
    {BLOCK_KEY(script_block, timeout, KEY_DURATION), "30s", 100, HOUR},
    {BLOCK_KEY(script_block, strict, KEY_SWITCH)},
    {0},
};

static const char *validate_script(const struct block *block)
{
    return ((const struct script_block *)block)->command ? NULL
                                                         : "has no command; add: command = PATH";
}

const struct block_kind mount_kind = {"mount", sizeof(struct mount_block), mount_keys,
                                      .titled_by_path = true};
const struct block_kind file_kind = {"file", sizeof(struct file_block), file_keys,
                                     .titled_by_path = true};
const struct block_kind service_kind = {"service", sizeof(struct service_block),
                                        .keys = service_keys};
const struct block_kind link_kind = {"link", sizeof(struct link_block), .keys = link_keys};
const struct block_kind hardware_kind = {"hardware", sizeof(struct hardware_block),
                                         .keys = hardware_keys};
const struct block_kind script_kind = {"script", sizeof(struct script_block), script_keys,
                                       .validate = validate_script};

static const struct config_key log_class_keys[] = {
    {BLOCK_KEY(log_class_block, match, KEY_LINE)},
    {BLOCK_KEY(log_class_block, fatal, KEY_SWITCH), "off"},
    {BLOCK_KEY(log_class_block, after, KEY_COUNT), "1"},
    {BLOCK_KEY(log_class_block, ignore, KEY_SWITCH), "off"},
    {0},
};

static const char *validate_log_class(const struct block *block)
{
    return ((const struct log_class_block *)block)->match
               ? NULL
               : "has no pattern; add: match = \"TEXT*\"";
}

const struct block_kind log_class_kind = {"log_class", sizeof(struct log_class_block),
                                          log_class_keys, .validate = validate_log_class};
