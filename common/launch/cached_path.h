/* Finds a program from the kernel's cache of names alone, so that no filesystem can block the
 * caller. This needs Linux 5.12. */
#pragma once

/* An O_PATH descriptor of the file that Slurm would run for `name`, with `search_path` as its PATH.
 * -1 if there is none, or if only a filesystem could tell. */
int cached_path_open_program(const char *name, const char *search_path);
