/* Reads the options of the srun, salloc or sbatch that has loaded the plugin. SPANK does not show
 * them, so these use the calls that cli_filter plugins use, and find nothing without those. */
#pragma once

#include <stdbool.h>

/* Whether the options can be read at all. */
bool slurm_options_available(void);

/* The value of a long option, or its default, or NULL. The caller frees it. */
char *slurm_options_get(const char *name);

/* Whether an option was given, on the command line or in the environment. */
bool slurm_options_given(const char *name);
