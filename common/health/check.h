/* The table of node checks. Adding one is a file in this folder and a row in check.c.
 *
 * A check reads facts under the roots that it is given and judges them; it changes nothing. A file
 * that is absent skips it. One that cannot be read or understood makes it unknown, which is never
 * healthy and never a fault. Only what no ordinary user can cause may be a `fail` of the node.
 */
#pragma once

#include "config/config.h"
#include "finding/finding.h"
#include "health/gauge.h"
#include "health/probe.h"
#include "health/processes.h"
#include "procfs/meminfo.h"

enum check_status { CHECK_SKIPPED, CHECK_OK, CHECK_UNKNOWN, CHECK_WARN, CHECK_FAIL, CHECK_BUSY };

extern const char *const check_status_names[6];

struct reading {
    const char *name; /* ends in its unit, if it has one: _bytes */
    int64_t value;
};

struct check_result {
    /* CHECK_BUSY: the reading is bad, but a running job may hold what is missing. */
    enum check_status status;
    char detail[160];
    bool instant; /* as its check is */
    struct findings findings;
    struct reading readings[4];
    size_t reading_count;
    bool incomplete;     /* an answer that it needs has yet to come */
    bool training;       /* it is unknown because a link is still coming up */
    struct names mounts; /* that answer here, and that other nodes may have too */
};

/* A process that has not moved since `since`. */
struct tracked_pid {
    int64_t pid, mark, since;
};

struct tracked_pids {
    struct tracked_pid *at;
    size_t count;
};

struct cpu_counts {
    uint64_t stamp; /* of the list of online CPUs */
    int64_t sockets, cores, cpus;
};

/* The swap counters when last read, and the pages a second that went both ways before that. */
struct swapping {
    bool known;
    int64_t at, in, out, rate;
};

/* The memory that the system has held while no job ran. */
struct trend {
    struct trend_point {
        int64_t at, held;
    } points[32];
    size_t count;
    int doublings;
};

/* What the checks carry from one pass to the next. Start it as {0}. */
struct check_state {
    struct names ports_seen_up; /* since boot */
    struct tracked_pids stuck, strays;
    const struct klog_summary *logbook; /* the daemon's */
    struct tracked_pids services;
    struct cpu_counts cpu_counts;
    struct probes probes;
    struct probes adapter_probes; /* apart, so that a dead mount does not delay them */

    struct peaks peaks;
    struct meters meters;
    struct swapping swap;
    struct trend idle_use;
    int64_t settled_at;  /* when the latest job no longer shows in the kernel's averages */
    int64_t real_memory; /* Slurm's, as the hub has told it; or 0 */
    int64_t most_memory; /* the most that this machine has had; kept across reboots */
    int64_t machine;     /* a hash of the DMI identity that `most_memory` belongs to */
    bool compacted;      /* since the memory was found fragmented */
};

/* One pass over some checks, which share one look at the processes. */
struct check_pass {
    const struct config *config;
    struct check_state *memory; /* NULL for a single look, which can judge no duration */
    int64_t now;
    bool job_running; /* already known to be so */

    int root; /* hardware files: proc/meminfo, sys/class/... */
    int live; /* what jobs touch: proc/PID, dev/shm */
    struct processes processes;
    int scan_result;
    bool scanned;
    struct probes probes;         /* of a single look */
    struct probes adapter_probes; /* likewise */
    int64_t adapter_wait;         /* how long this pass has waited for adapters */
    const char *root_path;        /* of `root`; borrowed from the caller */
    struct meminfo meminfo;
    struct buf meminfo_text; /* as it was read in this pass, usable or not */
    bool has_meminfo;
};

struct check {
    const char *name;
    void (*run)(struct check_pass *pass, struct check_result *result);
    bool costly;  /* run now and then, and when a job ends */
    bool instant; /* its verdict comes of events, and needs no repeat */
};

#define MAX_CHECKS 32
extern const struct check checks[];
extern const size_t check_count;

const struct check *check_find(const char *name);

/* -1 if the check did not measure it. */
int64_t check_reading(const struct check_result *result, const char *name);

/* The free block that a job needs of a bigphys pool of this size. */
int64_t bigphys_wanted(int64_t pool, const struct config *config);

/* Set `config`, `memory`, `now` and `job_running` first. */
int check_pass_open(struct check_pass *pass, const char *root, const char *live);
void check_pass_close(struct check_pass *pass);

void check_run(const struct check *check, struct check_pass *pass, struct check_result *result);
void check_result_free(struct check_result *result);
void check_state_free(struct check_state *memory);

/* The rest is for the checks themselves. */

/* Reads a kernel file under `root`. If it is false, the result is already skipped or unknown. */
bool check_read(struct check_pass *pass, const char *path, struct buf *text,
                struct check_result *result);

/* Skips the check for -ENOENT, and makes it unknown for any other error. */
void check_set_unknown(struct check_result *result, const char *path, int error);
void check_malformed(struct check_result *result, const char *path);
PRINTF(2) void check_describe(struct check_result *result, const char *format, ...);
void check_measure(struct check_result *result, const char *name, int64_t value);
const struct processes *check_processes(struct check_pass *pass);
struct probes *check_probes(struct check_pass *pass);

/* If it is NULL, the result (which may be NULL) is skipped: the memory check says what is wrong. */
const struct meminfo *check_meminfo(struct check_pass *pass, struct check_result *result);

static inline struct peaks *check_peaks(struct check_pass *pass)
{
    return pass->memory ? &pass->memory->peaks : NULL;
}

static inline struct meters *check_meters(struct check_pass *pass)
{
    return pass->memory ? &pass->memory->meters : NULL;
}

/* Whether this entry of /sys/class/net is an Ethernet port or a bond. */
bool ethernet_is_wired(int folder, const char *name);

/* Marks the result CHECK_BUSY, and is true, if a job is running. */
bool check_yields_to_job(struct check_pass *pass, struct check_result *result);

void memory_check(struct check_pass *pass, struct check_result *result);
void capacity_check(struct check_pass *pass, struct check_result *result);
void fragmentation_check(struct check_pass *pass, struct check_result *result);
void hugepages_check(struct check_pass *pass, struct check_result *result);
void pressure_check(struct check_pass *pass, struct check_result *result);
void overcommit_check(struct check_pass *pass, struct check_result *result);
void leak_check(struct check_pass *pass, struct check_result *result);
void ecc_check(struct check_pass *pass, struct check_result *result);
void bigphys_check(struct check_pass *pass, struct check_result *result);
void shm_check(struct check_pass *pass, struct check_result *result);
void fabric_check(struct check_pass *pass, struct check_result *result);
void counters_check(struct check_pass *pass, struct check_result *result);
void ethernet_check(struct check_pass *pass, struct check_result *result);
void contexts_check(struct check_pass *pass, struct check_result *result);
void memlock_check(struct check_pass *pass, struct check_result *result);
void leftovers_check(struct check_pass *pass, struct check_result *result);
void kernel_log_check(struct check_pass *pass, struct check_result *result);
void mounts_check(struct check_pass *pass, struct check_result *result);
void files_check(struct check_pass *pass, struct check_result *result);
void services_check(struct check_pass *pass, struct check_result *result);
void links_check(struct check_pass *pass, struct check_result *result);
void hardware_check(struct check_pass *pass, struct check_result *result);
void scripts_check(struct check_pass *pass, struct check_result *result);
