/* Reads Slurm's config files. */
#pragma once

#include "base/base.h"

/* The callback of slurm_read_lines. */
typedef void line_reader(void *context, const char *path, int number, char *line);

/* Calls `take` with each line of a Slurm config file, less its comment, following `include`. An
 * `include` with a pattern such as %c cannot be followed, and is passed on like any other line. */
int slurm_read_lines(const char *path, line_reader *take, void *context);

/* `path` itself if it is absolute, otherwise in the folder of `file`. The caller frees it. */
char *path_beside(const char *file, const char *path);

/* Whether this slurm.conf sets a TaskProlog. True also if not all of it can be read. */
bool slurm_may_have_task_prolog(const char *path);
