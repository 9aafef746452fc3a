/* A walk over a folder that users can write to. It follows no link, stays on one filesystem, and
 * stops at MAX_SHM_ENTRIES and MAX_SHM_DEPTH. A folder is visited after its contents. */
#pragma once

#include <sys/stat.h>

typedef void tree_visit(void *context, int dir, const char *name, const struct stat *file);

void tree_walk(int dir, const char *path, tree_visit *visit, void *context);
