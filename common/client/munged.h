/* Calls to munged. libmunge blocks for some ten seconds on a munged that is frozen, so each call
 * runs in a thread. Commands use munged_call(); daemons use lib/munged_queue.h. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

/* Whether to make a credential or to check one. */
enum munged_task { MUNGED_ENCODE, MUNGED_DECODE };

/* The outcome of a call. */
struct munged_result {
    int error;  /* -EACCES for a bad credential, -EAGAIN if munged cannot be asked */
    char *text; /* the credential or the payload; NULL after an error. The receiver frees it. */
    uid_t uid;  /* who made a decoded credential */
    char why[256];
};

/* The result of a call that has missed its deadline. */
#define MUNGED_TIMED_OUT                                                                           \
    ((struct munged_result){.error = -EAGAIN, .why = "munge: munged does not answer"})

/* The result of a call that could not be started. */
#define MUNGED_NO_RESOURCES                                                                        \
    ((struct munged_result){.error = -EAGAIN, .why = "munge: out of files or threads"})

/* A call in progress. */
struct munged_thread;

/* Starts a call. `socket` is NULL for the usual one. NULL if it cannot be started. */
struct munged_thread *munged_start(const char *socket, enum munged_task task, const char *text);

/* A descriptor that becomes readable when the call has ended. */
int munged_fd(const struct munged_thread *call);

/* Waits for the call to end, and frees it. */
struct munged_result munged_join(struct munged_thread *call);

/* Makes a call, and waits for at most MUNGE_DEADLINE. */
struct munged_result munged_call(const char *socket, enum munged_task task, const char *text);
