/* rollcall doctor: is Rollcall itself installed and wired correctly?
 *
 *   doctor         the table of examinations, and those of this machine: config, munge, daemon
 *   doctor_plugin  plugstack.conf, and the file that it names
 *   doctor_hub     the hub, and what it knows of the cluster
 *   doctor_slurm   Slurm's settings and release, as this machine sees them
 *
 * It changes nothing, and needs neither root nor anything to be running.
 */
#pragma once

#include "cli.h"

struct visit {
    struct config config; /* the defaults if the file is unusable */
    char host[MAX_HOST_NAME + 1];
    bool has_munge;

    json_object *hub;        /* its answer, or NULL */
    int64_t asked, answered; /* on the wall clock */

    /* Of the examination under way. */
    struct findings findings;
    struct buf detail;
    bool skipped, unknown;
};

/* Why there was nothing to examine, or nothing could be found out. */
void visit_skip(struct visit *visit, const char *why);
void visit_give_up(struct visit *visit, const char *why);

/* Whether Slurm runs jobs on this machine; whether the hub belongs on it. */
bool visit_is_node(const struct visit *visit);
bool visit_is_head(const struct visit *visit);

void examine_plugin(struct visit *visit);
void examine_hub(struct visit *visit);
void examine_draining(struct visit *visit);
void examine_clocks(struct visit *visit);
void examine_modules(struct visit *visit);
void examine_nodes(struct visit *visit);

/* doctor_slurm.c. The caller frees these texts; each is NULL if there is none. */
char *slurm_conf_path(void);

/* From slurm.conf and the files that it includes. */
char *slurm_conf_value(const char *key);

/* From slurm.conf or else, since it may be a default or there may be no file, from slurmctld. */
char *slurm_setting(const char *key);

/* As the top two bytes of Slurm's version number; 0 if no Slurm is installed here. */
unsigned slurm_release(bool of_slurmd);

/* 1 or 0; -1 if the accounting database does not answer. */
int slurm_is_admin(const char *user);

/* Calls `take` with each line of a Slurm config file, less its comment, following `include`. */
typedef void line_reader(void *context, const char *path, int number, char *line);
int slurm_read_lines(const char *path, line_reader *take, void *context);

/* `path` itself if it is absolute, otherwise in the folder of `file`. The caller frees it. */
char *path_beside(const char *file, const char *path);
