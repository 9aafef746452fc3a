/* rollcall.conf: one file, the same on every machine. One table holds its keys. */
#pragma once

#include "base/hostlist.h"
#include "base/text.h"

enum drain_mode { DRAIN_DRY_RUN, DRAIN_ON, DRAIN_OFF };

extern const char *const drain_mode_names[3];

/* A size, or a fraction of a total in parts per million. */
struct amount {
    int64_t value;
    bool is_share;
};

/* A node that a module block lists. */
struct config_member {
    char *node;
    size_t module; /* in config.module_names */
};

/* The parsed file. Each key is the member of the same name. */
struct config {
    char *path; /* NULL if no file was read */

    char *hub, *hub_user, *admins, *munge_socket;
    char *tls_cert, *tls_key, *tls_ca;
    char *state_dir, *socket, *root;
    int64_t heartbeat, slurm_poll, keep, database_max, spool_max;

    int64_t drain; /* an enum drain_mode */
    char *drain_partitions;
    int64_t hold, drain_limit, drain_rate, module_window;
    int64_t topology, reboot, reboot_rate, hunt_interval;
    char *reboot_for, *hunt_dir;
    char *test_program, *test_user, *test_options;
    int64_t test_timeout;

    int64_t metrics, notify_gather;
    char *notify_webhook, *notify_command, *notify_report;

    int64_t messages, tracker, clean_up;
    char *message_partitions, *message_users, *tracker_partitions, *tracker_users, *tracker_nccl;
    int64_t stall_after, cancel_hung;
    char *requeue_partitions;

    int64_t check_interval, bigphys_need, shm_full, unkillable_after, stray_after;
    struct amount memory_min;
    int64_t compact, ecc_corrected_max;
    int64_t memlock_min, fabric_max_ranks;

    int64_t probe_timeout, mount_grace, link_grace, lock_memory;
    char *daemon_cpus;

    char *module_pattern;
    struct names module_names;
    struct {
        struct config_member *at; /* sorted by node */
        size_t count;
    } members;
    struct {
        struct block **at; /* see blocks.h */
        size_t count;
    } blocks;
};

/* Types up to KEY_PATTERN are stored as text; the others as int64_t or struct amount. */
enum key_type {
    KEY_TEXT,
    KEY_LINE, /* any text */
    KEY_PATH,
    KEY_ADDRESS,
    KEY_PATTERN,
    KEY_SWITCH,
    KEY_DRAIN_MODE,
    KEY_COUNT,
    KEY_DURATION,
    KEY_SIZE,
    KEY_SHARE,
    KEY_AMOUNT
};

/* A row of the table of keys. */
struct config_key {
    const char *name;
    size_t offset;
    enum key_type type;
    const char *standard; /* the default, as it would be written */
    int64_t least, most;  /* for durations and sizes; 0 is no bound */
    /* Optional parser, in place of the type's. Returns NULL, or the expected form of the value. */
    const char *(*read)(const char *value, void *slot);
};

/* The keys outside blocks. */
extern const struct config_key config_keys[];
extern const size_t config_key_count;

/* $ROLLCALL_CONF, or rollcall.conf beside slurm.conf. The caller frees it. */
char *config_path(void);

/* Fills `config` with the defaults and what the file says. On failure it leaves that empty, and
 * puts "FILE:LINE: cause" in `error`. A missing file is -ENOENT. */
int config_load(struct config *config, const char *path, struct buf *error);

/* config_load for text in memory. `name` is the file name in errors. */
int config_parse(struct config *config, const char *name, const char *text, size_t length,
                 struct buf *error);

/* Fills `config` with the defaults. */
void config_defaults(struct config *config);

/* Frees what the config owns, and leaves it empty. */
void config_free(struct config *config);

/* Sets one key of a config or a block from its written value, or says why not. */
int config_set(void *holder, const struct config_key *key, const char *value, struct buf *why);

#define HUB_PORT 7411

/* "https://head:7411", whether or not the file gave a port. The caller frees it. */
char *config_hub_url(const struct config *config);

/* The hub's port. */
int config_hub_port(const struct config *config);

/* Whether it is an http or https URL. */
bool config_is_url(const char *text);

/* Whether the site wants findings shown to this user, in this partition. */
bool config_speaks_to(const struct config *config, uid_t uid, const char *partition);

/* The free block that a job needs from a bigphys pool of this size. */
static inline int64_t config_bigphys_block(const struct config *config, int64_t pool)
{
    return min64(config->bigphys_need, pool / 10 * 9);
}

/* How long after its last heartbeat a node counts as silent. */
static inline int64_t config_silent_after(const struct config *config)
{
    return 3 * config->heartbeat + 2 * SECOND;
}

/* The amount, with a fraction taken of `whole`. */
static inline int64_t amount_of(struct amount amount, int64_t whole)
{
    return amount.is_share ? share_of(whole, amount.value) : amount.value;
}
