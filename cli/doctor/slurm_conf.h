/* Slurm's settings and release, as this machine sees them. The caller frees each text, which is
 * NULL if there is none. */
#pragma once

#include "launch/slurm_lines.h"

/* The path of a readable slurm.conf. */
char *slurm_conf_path(void);

/* A setting from slurm.conf and the files that it includes. */
char *slurm_conf_value(const char *key);

/* A setting from slurm.conf, or else from slurmctld, which also knows the defaults. */
char *slurm_setting(const char *key);

/* The release, as the top two bytes of Slurm's version number; 0 if Slurm is not installed here. */
unsigned slurm_release(bool of_slurmd);

/* 1 if the user is a Slurm administrator, 0 if not, -1 if slurmdbd does not say. */
int slurm_is_admin(const char *user);

/* Whether the file is in a configless machine's copy of the controller's files. */
bool slurm_conf_is_cached(const char *path);

/* 1 if srun loads Rollcall's plugin here, 0 if not, -1 if srun does not run. */
int slurm_srun_has_plugin(void);
