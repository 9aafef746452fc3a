/* What every file uses: cleanup attributes and growable arrays.
 *
 * Functions that can fail return 0 or a negative errno. Everything in base/ needs libc alone.
 */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/bounds.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define CLEANUP(function) __attribute__((cleanup(function)))

#define auto_free CLEANUP(free_pointer)
#define auto_close CLEANUP(close_pointer)
#define auto_closedir CLEANUP(closedir_pointer)

/* Frees *pointer: the cleanup function of auto_free. */
static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

/* Closes *fd if it is open, and sets it to -1. */
static inline void close_pointer(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* Closes *dir if it is open. */
static inline void closedir_pointer(DIR **dir)
{
    if (*dir)
        closedir(*dir);
}

/* The smaller of two numbers. */
static inline int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* The larger of two numbers. */
static inline int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* An array is any struct with the members `at` and `count`. Its capacity is the next power of two,
 * so only array_push may lengthen it. array_push gives the new, zeroed item, or NULL. */
#define array_push(array)                                                                          \
    ((__typeof__((array)->at))array_grow(&(array)->at, &(array)->count,                            \
                                         sizeof(__typeof__((array)->at[0]))))

/* Loops over pointers to the items. */
#define array_each(item, array)                                                                    \
    for (__auto_type(item) = (array)->at; (item) && (item) < (array)->at + (array)->count; (item)++)

/* Sorts the items, with a comparison function as for qsort. */
#define array_sort(array, compare)                                                                 \
    ((array)->count > 1                                                                            \
         ? qsort((array)->at, (array)->count, sizeof(__typeof__((array)->at[0])), compare)         \
         : (void)0)
