/* Runs the health checks, and reports to the hub when a result changes. */
#pragma once

#include "health/check.h"
#include "proto/report.h"

/* The node's health, over all checks. */
struct health_summary {
    bool degraded; /* a check warns or fails */
    bool faulty;   /* a finding blames the node, so that it should take no job */
    bool training; /* a link is still coming up */
};

/* The monitor's calls to the modules above it. */
struct monitor_callbacks {
    bool (*job_running)(void);                        /* whether any step is on this node */
    void (*on_settled)(struct health_summary health); /* a pass has left no change unconfirmed */
    void (*on_changed)(void);                         /* a check's result has changed */
};

/* Restores the saved results, and schedules the first pass. Open the kernel log first. */
void monitor_open(const struct monitor_callbacks *callbacks);

/* Stops the checks. */
void monitor_close(void);

/* Runs every check now. If `request` is not 0, answers that request of the hub's once settled. */
void monitor_check_now(int64_t request);

/* The same, but it also reruns every probe and site script, and answers only after those. */
void monitor_check_afresh(int64_t request);

/* Schedules a pass, rate-limited, to see what a job has left behind. */
void monitor_job_ended(void);

/* Reruns the checks whose results come from events, such as the kernel log's. */
void monitor_take_events(void);

/* Rereads the CPU model if /proc/cpuinfo has changed, and reports it if its flags have. */
void monitor_refresh_cpu(void);

/* Sends the current results to the hub, once all checks have one. */
void monitor_report(void);

/* Adds the readings, and the id of the latest health event, to a heartbeat. */
void monitor_fill_heartbeat(struct heartbeat *beat);

/* Sets Slurm's RealMemory for this node, as the hub reports it. */
void monitor_set_real_memory(int64_t real_memory);

/* Appends the current findings that blame the node. It runs no check. */
void monitor_faults(struct findings *out);

/* Appends all the current findings. It runs no check. */
void monitor_findings(struct findings *out);

/* Summarizes the current results. */
struct health_summary monitor_summary(void);

/* The latest facts about the GPUs, which the next pass replaces. Never NULL, and never waits. */
const struct gpu_facts *monitor_gpus(void);

/* A pass that shares the monitor's state, ready for check_pass_open(). */
struct check_pass monitor_new_pass(bool job_running);
