/* Lists of names, and Slurm's way of writing them: "n[1-4,7],gpu[01-02]".
 * This is the one place that expands or folds a hostlist. */
#pragma once

#include "base/buf.h"

/* Owns its texts. Start it as {0}. */
struct names {
    char **at;
    size_t count;
};

#define auto_names CLEANUP(names_free)

/* Appends a copy of the name. */
int names_add(struct names *names, const char *name);

/* Appends a formatted name. */
PRINTF(2) int names_printf(struct names *names, const char *format, ...);

/* Whether the list holds the name. */
bool names_has(const struct names *names, const char *name);

/* Frees the names and leaves an empty list. */
void names_free(struct names *names);

/* Appends the hosts in the order written. -EINVAL for bad syntax, -E2BIG past MAX_HOSTS. */
int hostlist_expand(struct names *names, const char *text);

/* Sorts `names` and writes them as sinfo would, each once. The caller frees the text. */
char *hostlist_fold(struct names *names);

/* The order of a folded list: n2 before n10. */
int hostlist_compare(const char *a, const char *b);

/* Whether this is one name, which Slurm will not expand. */
bool hostlist_is_name(const char *text);
