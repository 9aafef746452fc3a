/* What happens when memory runs out.
 *
 * The daemons, their helpers and the command install a handler that aborts, so there no allocation
 * in base/, finding/ or proto/ fails, and callers do not check. The plugin installs none: it must
 * not end the process that it is loaded into. Code that the plugin links (base, finding, ipc,
 * procfs, launch) therefore handles NULL, and does not use the x functions below. Code
 * whose result would be wrong after any failure compares alloc_failures before and after.
 */
#pragma once

#include <stddef.h>

/* Sets the function that is called when an allocation fails. It must not return. */
void alloc_set_handler(void (*handler)(void));

/* Returns `allocated`. If that is NULL, it first calls the handler, if there is one. */
void *alloc_checked(void *allocated);

/* How many allocations have failed in this process. */
unsigned alloc_failures(void);

/* The same as alloc_checked, for code that the plugin does not link: it never returns NULL. */
void *xalloc(void *allocated) __attribute__((returns_nonnull));

/* Zeroed memory for `count` items, which may be 0. */
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull, malloc));

/* A copy of the text. */
char *xstrdup(const char *text) __attribute__((returns_nonnull, malloc));

/* Appends a zeroed item to an array: see array_push. NULL if there is no memory and no handler. */
void *array_grow(void *items_pointer, size_t *count, size_t item_size);
