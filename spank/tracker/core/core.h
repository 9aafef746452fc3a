/* The part of a tracker that is independent of the library that it watches: the page, its creation,
 * and the messages to the daemon.
 *
 * A tracker is loaded into programs that bring their own C library, so it links nothing of ours and
 * may use only functions that glibc 2.17 and musl both have.
 */
#pragma once

#include "ipc/message.h"
#include "ipc/page.h"

#define EXPORT __attribute__((visibility("default")))
#define HIDDEN __attribute__((visibility("hidden")))
#define INLINE static inline __attribute__((always_inline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* An argument of a wrapped call, whatever its type. */
typedef uintptr_t word;

/* The content of the memfd. */
struct page_file {
    struct page page;
    struct page_legend legend;
};

/* A message for the daemon's user socket. Start it as {{MESSAGE_VERSION, TYPE}}. */
struct datagram {
    struct message_header header;
    char fields[2048];
};

/* The name of the tracker's shared library. Each tracker defines it. */
extern HIDDEN const char tracker_file[];

/* This process's page. NULL until the tracker sets it, once the watched library is initialized. */
extern HIDDEN struct page *page;

/* A word as a pointer. */
INLINE void *pointer(word value)
{
    return (void *)value; /* NOLINT(performance-no-int-to-ptr): that is what the argument is */
}

/* Records that something went uncounted, so that no deadlock is proved from this rank. */
INLINE void mark_inexact(void)
{
    page->head.inexact = true;
}

/* Appends a field, with at most 400 bytes of the value. It is left out if there is no room. */
void datagram_put(struct datagram *datagram, const char *name, const char *value);

/* Appends a numeric field. */
void datagram_put_number(struct datagram *datagram, const char *name, long long number);

/* Sends it, if the daemon takes it within a tenth of a second. */
void datagram_send(const struct datagram *datagram);

/* Creates and maps the memfd, with no call names yet. `extra` zeroed bytes follow the struct. NULL
 * if a resource limit forbids it. */
struct page_file *page_create(enum page_kind kind, int rank, int size, size_t extra);

/* Sends the created page's descriptor number to the daemon. */
void page_announce(void);

/* Reports to the daemon, once, why this process has no page. */
void page_report_unwatched(enum unwatched reason);

/* Finds or adds a peer's counters. If the table is full: NULL, and the rank is marked inexact. */
struct page_peer *page_find_peer(int peer);

/* Lists the ids of this process's threads that are not among `known`. Returns 0 on failure. */
size_t threads_list(int32_t *list, size_t capacity, const int32_t *known, size_t known_count);

/* The number in the first of these environment variables that is set. `names` ends with NULL. */
int environment_number(const char *const names[], int otherwise);
