/* The interface between the node checks and the programs that run them. To add a check, write one
 * file in checks/ that defines a `struct check`, and add a row to checks/list.c.
 *
 * A check reads files under the roots that it is given, and changes nothing. An absent file skips
 * the check. A file that cannot be read or parsed makes it unknown, which is neither healthy nor a
 * fault. A check may report a `fail` of the node only for what no ordinary user can cause.
 */
#pragma once

#include "config/config.h"
#include "finding/finding.h"
#include "gpu/facts.h"
#include "health/gauge.h"
#include "health/probe.h"
#include "procfs/meminfo.h"
#include "procfs/processes.h"

#define MAX_CHECKS 32

/* CHECK_BUSY means that a reading is bad, but a running job may be the cause. */
enum check_status { CHECK_SKIPPED, CHECK_OK, CHECK_UNKNOWN, CHECK_WARN, CHECK_FAIL, CHECK_BUSY };

extern const char *const check_status_names[6];

/* A number that a check measured. */
struct reading {
    const char *name; /* static; ends in its unit, if it has one: _bytes */
    char device[48];  /* such as "gpu0"; empty for a reading of the whole node */
    int64_t value;
};

struct readings {
    struct reading *at;
    size_t count;
};

/* The outcome of one run of one check. */
struct check_result {
    enum check_status status;
    char detail[160];
    bool instant; /* it comes from events, and needs no confirmation */
    struct findings findings;
    struct readings readings;
    bool incomplete;     /* a probe has not answered yet */
    bool training;       /* it is unknown because a link is still coming up */
    struct names mounts; /* those that respond here, and that other nodes may have too */
};

/* What lasts from one pass to the next. Start it as {0}. */
struct check_state {
    /* Inputs, which the daemon sets. */
    const struct klog_summary *klog;
    const struct gpu_facts *gpus; /* the latest reading, or NULL */
    int64_t real_memory;          /* Slurm's RealMemory, or 0 */
    bool compacted;               /* memory was compacted since it was found fragmented */

    /* What the gpu check last read of AMD's GPUs, or NULL. See check_gpus. */
    const struct gpu_facts *amd_gpus;
    bool amd_pending; /* one of those GPUs has never answered */

    /* Services that all checks share. */
    struct gauges gauges;
    struct probes *probes;
    struct probes *adapter_probes; /* separate, so that a dead mount does not delay them */
    struct file_cache files;       /* under this machine's own root folder */
    struct idle_processes idle_processes;

    /* The private state of each check that has run. */
    struct {
        struct check_slot *at;
        size_t count;
    } slots;
};

/* One pass over some checks. They share one scan of the processes and one read of meminfo. */
struct check_pass {
    /* The caller sets these before check_pass_open. */
    const struct config *config;
    struct check_state *state; /* NULL for a one-shot run, which cannot judge durations */
    int64_t now;
    bool job_running;             /* the caller already knows that one is */
    const struct gpu_facts *gpus; /* a one-shot run's reading, or NULL */

    int root;              /* holds the hardware's files: proc/meminfo, sys/class/... */
    int live;              /* holds what jobs touch: proc/PID, dev/shm */
    const char *root_path; /* the path of `root`; borrowed from the caller */
    struct file_cache *root_files, *live_files; /* for reads under those two; may be NULL */
    bool rerun; /* a check asks that the next pass include the costly checks */

    /* Caches and scratch space for the functions below. */
    const struct check *running;
    struct check_state temporary; /* replaces `state` in a one-shot run */
    struct processes processes;
    struct meminfo meminfo;
    int scan_error, meminfo_error;
    bool scanned, meminfo_read;
    int64_t adapter_wait; /* how long this pass has waited for adapters */
};

/* When the daemon runs a check. */
enum check_schedule {
    CHECK_EVERY_PASS, /* each check_interval */
    CHECK_COSTLY,     /* every 30 s to 5 min, and when a job ends */
    CHECK_ON_EVENT    /* each check_interval and at each event; a change counts at once */
};

/* The descriptor of a check. All after `run` is optional. */
struct check {
    const char *name;
    const char *const *codes; /* the findings that it makes; use CHECK_CODES */
    void (*run)(struct check_pass *pass, struct check_result *result);
    enum check_schedule schedule;

    /* Private state: see check_data. It is zeroed before `init` is called. */
    size_t data_size;
    void (*init)(void *data);
    void (*free)(void *data);

    /* Keep the state across restarts, in members of `saved` that no other check uses. Times on the
     * steady clock are valid only in the same boot. */
    void (*save)(const void *data, json_object *saved);
    void (*restore)(void *data, json_object *saved, bool same_boot);
};

#define CHECK_CODES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* For programs that run checks. A list of checks ends with NULL. */

/* Opens the two roots. Call check_pass_close even if this fails. */
int check_pass_open(struct check_pass *pass, const char *root, const char *live);

/* Starts the probes that the pass has requested, and frees its caches. */
void check_pass_close(struct check_pass *pass);

/* Runs a check. A one-shot run waits for its probes. Free the result with check_result_free. */
void check_run(const struct check *check, struct check_pass *pass, struct check_result *result);

/* Frees what a result owns. */
void check_result_free(struct check_result *result);

/* The value of a reading of the whole node, or -1 if the check did not measure it. */
int64_t check_reading(const struct check_result *result, const char *name);

/* Whether the check's descriptor lists this code. */
bool check_makes(const struct check *check, const char *code);

/* Adds the state to `saved`. It is due whenever `state->gauges.unsaved` is set, and clears that. */
void check_state_save(struct check_state *state, json_object *saved);

/* Reads what check_state_save wrote into a new state. */
void check_state_restore(struct check_state *state, const struct check *const *list,
                         json_object *saved, bool same_boot);

/* Frees the state, and stops its probes. */
void check_state_free(struct check_state *state);

/* For the checks. */

/* The running check's private state. In a one-shot run it is new. */
void *check_data(struct check_pass *pass);

/* Has the daemon save the private state after this pass. */
void check_data_changed(struct check_pass *pass);

/* The pass's state, or in a one-shot run a temporary one. */
static inline struct check_state *check_state_of(struct check_pass *pass)
{
    return pass->state ? pass->state : &pass->temporary;
}

/* The peaks and meters. In a one-shot run they have no history. */
static inline struct gauges *check_gauges(struct check_pass *pass)
{
    return &check_state_of(pass)->gauges;
}

/* Reads a kernel file under `root`. On failure it calls check_set_unknown, and returns false. */
bool check_read(struct check_pass *pass, const char *path, struct buf *text,
                struct check_result *result);

/* Skips the check, with a reason. */
void check_skip(struct check_result *result, const char *reason);

/* Skips the check for -ENOENT; otherwise makes it unknown. -EBADMSG is a malformed file. */
void check_set_unknown(struct check_result *result, const char *path, int error);

/* Sets the result's one-line detail. */
PRINTF(2) void check_describe(struct check_result *result, const char *format, ...);

/* Adds a reading of one device, or with NULL of the whole node. */
void check_measure(struct check_result *result, const char *name, const char *device,
                   int64_t value);

/* The node's processes. The list is incomplete if `pass->scan_error` is set. */
const struct processes *check_processes(struct check_pass *pass);

/* /proc/meminfo. If it is unusable, skips `result` (which may be NULL) and returns NULL. */
const struct meminfo *check_meminfo(struct check_pass *pass, struct check_result *result);

/* The latest facts about the GPUs: NVIDIA's, or on a node with none of those AMD's. Never NULL, and
 * never waits. */
const struct gpu_facts *check_gpus(const struct check_pass *pass);

/* If a job is running, marks the result CHECK_BUSY and returns true. */
bool check_yields_to_job(struct check_pass *pass, struct check_result *result);
