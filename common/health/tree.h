/* A bounded walk over a folder that users can write to. */
#pragma once

#include <sys/stat.h>

/* Called for each entry. A folder is visited after its contents. */
typedef void tree_visit(void *context, int dir, const char *name, const struct stat *file);

/* Follows no link, stays on one filesystem, and stops at MAX_SHM_ENTRIES and MAX_SHM_DEPTH. */
void tree_walk(int dir, const char *path, tree_visit *visit, void *context);
