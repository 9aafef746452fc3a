/* Rollcall's programs find each other by relative paths, so the installed tree can be moved. */
#pragma once

/* The path of `name` in an install folder (BIN_DIR, LIBEXEC_DIR), given the caller's own file and
 * the folder that it was installed in. The caller frees it. */
char *install_path(const char *own_file, const char *own_dir, const char *dir, const char *name);
