/* The table of config keys, and what each kind of value may be. */
#include <regex.h>

#include "base/ranges.h"
#include "base/slurm_time.h"
#include "base/user.h"
#include "config/blocks.h"
#include "ipc/message.h"

#define KEY(key, kind) .name = #key, .offset = offsetof(struct config, key), .type = (kind)

static const char *read_cpus(const char *value, void *slot)
{
    struct ranges cpus = {0};
    bool valid = *value && ranges_parse(&cpus, value) == 0;
    ranges_free(&cpus);
    text_replace(slot, value);
    return valid ? NULL : "a list of CPUs, such as 0 or 0-1,64";
}

bool config_is_url(const char *text)
{
    const char *rest = text_or(text_after(text, "https://"), text_after(text, "http://"));
    return rest && *rest && !strpbrk(rest, " \t\r");
}

static const char *read_webhook(const char *value, void *slot)
{
    text_replace(slot, value);
    return *value == '/' || config_is_url(value)
               ? NULL
               : "an http or https URL, or the absolute path of a file that holds one";
}

static const char *read_time_of_day(const char *value, void *slot)
{
    int64_t time_of_day;
    bool off = text_choose(value, (const char *[]){"off"}, 1) == 0;
    text_replace(slot, off ? NULL : value);
    return off || slurm_time_parse_clock(value, &time_of_day) == 0
               ? NULL
               : "a time of day, such as 07:00, or off";
}

static const char *read_nccl_mode(const char *value, void *slot)
{
    static const char *const modes[] = {"off", "calls", "kernels"};
    int mode = text_choose(value, modes, COUNT(modes));
    if (mode < 0)
        return "calls, kernels or off";
    text_replace(slot, modes[mode]);
    return NULL;
}

const struct config_key config_keys[] = {
    {KEY(hub, KEY_ADDRESS)},
    {KEY(hub_user, KEY_TEXT), "root"},
    {KEY(admins, KEY_TEXT)},
    {KEY(munge_socket, KEY_PATH)},
    {KEY(tls_cert, KEY_PATH)},
    {KEY(tls_key, KEY_PATH)},
    {KEY(tls_ca, KEY_PATH)},
    {KEY(state_dir, KEY_PATH), "/var/lib/rollcall"},
    {KEY(socket, KEY_PATH), LOCAL_SOCKET},
    {KEY(root, KEY_PATH), "/"},
    {KEY(heartbeat, KEY_DURATION), "10s", 200, 10 * MINUTE},
    {KEY(slurm_poll, KEY_DURATION), "5s", 200, 10 * MINUTE},
    {KEY(daemon_cpus, KEY_LINE), .read = read_cpus},
    {KEY(lock_memory, KEY_SWITCH), "on"},
    {KEY(keep, KEY_DURATION), "30d", SECOND},
    {KEY(database_max, KEY_SIZE), "8G", MB},
    {KEY(spool_max, KEY_SIZE), "4M", 64 * KB, GB},

    {KEY(drain, KEY_DRAIN_MODE), "dry-run"},
    {KEY(drain_partitions, KEY_TEXT)},
    {KEY(hold, KEY_DURATION), "5m", 0, 30 * DAY},
    {KEY(drain_limit, KEY_SHARE), "20%"},
    {KEY(drain_rate, KEY_SHARE), "2%"},
    {KEY(module_window, KEY_DURATION), "10m", SECOND},
    {KEY(mount_grace, KEY_DURATION), "3m", 0, DAY},
    {KEY(module_pattern, KEY_PATTERN)},
    {KEY(topology, KEY_SWITCH), "off"},
    {KEY(reboot, KEY_SWITCH), "off"},
    {KEY(reboot_for, KEY_TEXT),
     "bigphys.fragmented,fabric.contexts,process.unkillable,gpu.lost,gpu.driver,"
     "gpu.unresponsive,gpu.needs-reset,gpu.ecc,gpu.remap,gpu.nvlink,gpu.leftover"},
    {KEY(reboot_rate, KEY_SHARE), "2%"},
    {KEY(hunt_dir, KEY_PATH)},
    {KEY(hunt_interval, KEY_DURATION), "1h", SECOND, 30 * DAY},
    {KEY(test_program, KEY_LINE)},
    {KEY(test_timeout, KEY_DURATION), "10m", SECOND, 7 * DAY},
    {KEY(test_user, KEY_TEXT)},
    {KEY(test_options, KEY_LINE)},

    {KEY(metrics, KEY_SWITCH), "on"},
    {KEY(notify_webhook, KEY_LINE), .read = read_webhook},
    {KEY(notify_command, KEY_LINE)},
    {KEY(notify_report, KEY_LINE), .read = read_time_of_day},
    {KEY(notify_gather, KEY_DURATION), "5s", 0, HOUR},

    {KEY(messages, KEY_SWITCH), "on"},
    {KEY(message_partitions, KEY_TEXT)},
    {KEY(message_users, KEY_TEXT)},

    {KEY(tracker, KEY_SWITCH), "off"},
    {KEY(tracker_partitions, KEY_TEXT)},
    {KEY(tracker_users, KEY_TEXT)},
    {KEY(tracker_nccl, KEY_TEXT), "calls", .read = read_nccl_mode},
    {KEY(stall_after, KEY_DURATION), "2m", 3 * SECOND, DAY},
    {KEY(cancel_hung, KEY_SWITCH), "off"},
    {KEY(requeue_partitions, KEY_TEXT)},

    {KEY(check_interval, KEY_DURATION), "4s", 200, HOUR},
    {KEY(memory_min, KEY_AMOUNT), "10%"},
    {KEY(compact, KEY_SWITCH), "off"},
    {KEY(ecc_corrected_max, KEY_COUNT), "100"},
    {KEY(bigphys_need, KEY_SIZE), "450M"},
    {KEY(shm_full, KEY_SHARE), "90%"},
    {KEY(unkillable_after, KEY_DURATION), "2m", SECOND},
    {KEY(stray_after, KEY_DURATION), "10s"},
    {KEY(probe_timeout, KEY_DURATION), "5s", 100, 10 * MINUTE},
    {KEY(link_grace, KEY_DURATION), "3m", 0, HOUR},
    {KEY(clean_up, KEY_SWITCH), "off"},

    {KEY(memlock_min, KEY_SIZE), "64M"},
    {KEY(fabric_max_ranks, KEY_COUNT), "0"},
};

const size_t config_key_count = COUNT(config_keys);

const char *const drain_mode_names[] = {"dry-run", "on", "off"};

/* Where the port starts in "host", "host:7411" or "[::1]:7411": at its colon, or at the end. */
static const char *port_of(const char *address)
{
    const char *bracket = *address == '[' ? strchr(address, ']') : NULL;
    return bracket ? bracket + 1 : address + strcspn(address, ":");
}

static bool is_address(const char *text)
{
    const char *port = port_of(text);
    auto_free char *host = xalloc(strndup(text, (size_t)(port - text)));
    int64_t number = HUB_PORT;
    if (*port && (*port != ':' || text_parse_number(port + 1, &number) < 0))
        return false;
    bool numeric =
        *host == '[' && text_equal(host + 1 + strspn(host + 1, "0123456789abcdefABCDEF:."), "]");
    return number > 0 && number < 65536 && (numeric || hostlist_is_name(host));
}

static bool is_pattern(const char *text)
{
    regex_t pattern;
    if (regcomp(&pattern, text, REG_EXTENDED) != 0)
        return false;
    bool has_group = pattern.re_nsub > 0;
    regfree(&pattern);
    return has_group;
}

/* Other languages' punctuation, or the no-break spaces and curly quotes of pasted text, would
 * become part of a name, which then matches nothing. */
static bool is_name_list(const char *text)
{
    return !strpbrk(text, ";=\"'[]{}") && !strstr(text, "\xc2\xa0") && !strstr(text, "\xe2\x80");
}

/* 1, 0, or -1 for neither. */
static int switch_of(const char *value)
{
    static const char *const words[] = {"off", "on", "no", "yes", "false", "true", "0", "1"};
    int choice = text_choose(value, words, COUNT(words));
    return choice < 0 ? -1 : choice % 2;
}

static int drain_mode_of(const char *value)
{
    static const char *const dry[] = {"dry-run", "dry_run", "dryrun", "dry run"};
    if (text_choose(value, dry, COUNT(dry)) >= 0)
        return DRAIN_DRY_RUN;
    return switch_of(value) < 0 ? -1 : switch_of(value) ? DRAIN_ON : DRAIN_OFF;
}

/* NULL, or what the value should have looked like. */
static const char *store(void *slot, enum key_type type, const char *value)
{
    int64_t *number = slot;
    struct amount *amount = slot;
    switch (type) {
    case KEY_SWITCH:
        return (*number = switch_of(value)) < 0 ? "on or off" : NULL;
    case KEY_DRAIN_MODE:
        return (*number = drain_mode_of(value)) < 0 ? "on, off or dry-run" : NULL;
    case KEY_COUNT:
        return text_parse_number(value, number) ? "a whole number" : NULL;
    case KEY_DURATION:
        return text_parse_duration(value, number) ? "a time with its unit, such as 30s or 5m"
                                                  : NULL;
    case KEY_SIZE:
        return text_parse_size(value, number) ? "a size with its unit, such as 450M or 2G" : NULL;
    case KEY_SHARE:
        return text_parse_share(value, number) ? "a share from 0% to 100%" : NULL;
    case KEY_AMOUNT:
        amount->is_share = text_parse_share(value, &amount->value) == 0;
        return amount->is_share || text_parse_size(value, &amount->value) == 0
                   ? NULL
                   : "a size or a share, such as 8G or 10%";
    case KEY_PATH:
        if (*value != '/')
            return "a path that starts with /";
        break;
    case KEY_ADDRESS:
        if (!is_address(value))
            return "HOST or HOST:PORT";
        break;
    case KEY_PATTERN:
        if (strstr(value, "\\d")) /* which regcomp takes for the letter */
            return "a POSIX regular expression, with [0-9] in place of \\d";
        if (!is_pattern(value))
            return "a regular expression with the module's name in ( ), such as ^(r[0-9]+c[0-9]+)n";
        break;
    case KEY_LINE:
        break;
    case KEY_TEXT:
        if (!is_name_list(value))
            return "names with only commas or plain spaces between them";
        break;
    }
    text_replace(slot, value);
    return NULL;
}

int config_set(void *holder, const struct config_key *key, const char *value, struct buf *why)
{
    void *slot = (char *)holder + key->offset;
    const char *wanted = key->read ? key->read(value, slot) : store(slot, key->type, value);
    if (wanted) {
        buf_printf(why, "%s is \"%s\", but must be %s", key->name, value, wanted);
        return -EINVAL;
    }
    bool low = key->least && *(int64_t *)slot < key->least;
    if (low || (key->most && *(int64_t *)slot > key->most)) {
        int64_t bound = low ? key->least : key->most;
        buf_printf(why, "%s is \"%s\", but must be at %s %s", key->name, value,
                   low ? "least" : "most",
                   (key->type == KEY_SIZE ? text_size(bound) : text_duration(bound)).text);
        return -EINVAL;
    }
    return 0;
}

void config_defaults(struct config *config)
{
    *config = (struct config){0};
    for (const struct config_key *key = config_keys; key < config_keys + config_key_count; key++)
        if (key->standard)
            store((char *)config + key->offset, key->type, key->standard);
}

void config_free(struct config *config)
{
    for (const struct config_key *key = config_keys; key < config_keys + config_key_count; key++)
        if (key->type <= KEY_PATTERN)
            text_replace((char **)((char *)config + key->offset), NULL);
    array_each (member, &config->members)
        free(member->node);
    free(config->members.at);
    blocks_free(config);
    names_free(&config->module_names);
    free(config->path);
    *config = (struct config){0};
}

int config_hub_port(const struct config *config)
{
    int64_t port = HUB_PORT;
    text_parse_number(text_after(port_of(config->hub), ":"), &port);
    return (int)port;
}

char *config_hub_url(const struct config *config)
{
    return text_format("https://%.*s:%d", (int)(port_of(config->hub) - config->hub), config->hub,
                       config_hub_port(config));
}

bool config_speaks_to(const struct config *config, uid_t uid, const char *partition)
{
    return config->messages &&
           user_job_in_scope(config->message_users, config->message_partitions, uid, partition);
}

char *config_path(void)
{
    const char *own = text_or(getenv("ROLLCALL_CONF"), NULL), *slurm = getenv("SLURM_CONF");
    if (own)
        return xstrdup(own);
    /* A configless node's SLURM_CONF points into a cache that holds Slurm's own files alone. */
    char *beside =
        slurm ? text_format("%.*srollcall.conf", (int)(text_basename(slurm) - slurm), slurm) : NULL;
    if (beside && (access(beside, F_OK) == 0 || access(SLURM_CONF_DIR "/rollcall.conf", F_OK) < 0))
        return beside;
    free(beside);
    return xstrdup(SLURM_CONF_DIR "/rollcall.conf");
}
