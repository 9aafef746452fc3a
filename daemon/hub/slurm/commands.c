/* Builds the command lines of Slurm's commands, and runs them in workers. */
#include "hub/slurm/commands.h"

#include <stdio.h>

#include "base/install.h"
#include "hub/core/service.h"

#define HUNT_DEADLINE (30 * MINUTE)

/* The library's call for this changes between releases, and the command does not. */
struct worker *slurm_notify(int64_t job, const char *lines, work_callback *done, void *context)
{
    char id[24];
    snprintf(id, sizeof id, "%lld", (long long)job);
    /* salloc puts its own name before the first line, and ends the last. */
    auto_free char *text = text_format("about job %s:\n%.*s", id,
                                       (int)min64((int64_t)strlen(lines) - 1, 64 * KB), lines);
    char scontrol[] = SLURM_BIN_DIR "/scontrol";
    char *argv[] = {scontrol, "notify", id, text, NULL};
    return worker_run(&hub_service, argv, "", SLURM_DEADLINE, done, context);
}

struct worker *slurm_show_topology(work_callback *done)
{
    char scontrol[] = SLURM_BIN_DIR "/scontrol";
    char *argv[] = {scontrol, "show", "topology", NULL};
    return worker_run(&hub_service, argv, "", SLURM_DEADLINE, done, NULL);
}

struct worker *slurm_idle_nodes(work_callback *done)
{
    char sinfo[] = SLURM_BIN_DIR "/sinfo";
    char *argv[] = {sinfo, "--noheader", "--all", "--states=idle", "--format=%N", NULL};
    return worker_run(&hub_service, argv, "", SLURM_DEADLINE, done, NULL);
}

struct worker *slurm_jobs_on(char *nodes, work_callback *done)
{
    char squeue[] = SLURM_BIN_DIR "/squeue";
    char format[] = "--Format=JobID: ,UserID: ,NodeList: ,HetJobID: ";
    char *argv[] = {squeue, "--noheader", "--all", "--states=running", format, "-w", nodes, NULL};
    return worker_run(&hub_service, argv, "", SLURM_DEADLINE, done, NULL);
}

struct worker *slurm_job_state(int64_t job, work_callback *done, void *context)
{
    auto_free char *id = text_format("%lld", (long long)job);
    char squeue[] = SLURM_BIN_DIR "/squeue";
    char *argv[] = {squeue, "--noheader", "--states=all", "--format=%r %T", "--jobs", id, NULL};
    return worker_run(&hub_service, argv, "", SLURM_DEADLINE, done, context);
}

struct worker *slurm_run_hunt(const char *partition, char *nodes, work_callback *done)
{
    static char *path;
    if (!path) /* once: an upgrade unlinks this program's file */
        path = install_path("/proc/self/exe", SBIN_DIR, BIN_DIR, "rollcall");
    char *folder = hub_config()->hunt_dir;
    auto_free char *config = realpath(hub_service.path, NULL);
    auto_free char *conf = text_format("ROLLCALL_CONF=%s", text_or(config, ""));
    auto_free char *home = text_format("HOME=%s", folder);
    auto_free char *salloc = text_format("--partition=%s --immediate=10 --time=%d", partition,
                                         (int)(HUNT_DEADLINE / MINUTE));
    char *argv[] = {"/usr/bin/env", "--chdir", folder,     conf,   home, path,  "hunt",
                    "--json",       "--drain", "--salloc", salloc, "-w", nodes, NULL};
    return worker_run(&hub_service, argv, "", HUNT_DEADLINE, done, NULL);
}
