/* Makes and checks credentials, with munge or auth/slurm. libmunge blocks for some ten seconds on a
 * munged that is frozen, and Slurm's key may be on a network filesystem, so each call runs in a
 * thread. Commands use credential_call(); daemons use lib/credential_queue.h. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "client/auth.h"

/* How the reason for an error starts. */
#define MUNGE_ERROR_PREFIX "munge: "
#define SLURM_ERROR_PREFIX "auth/slurm: "

/* The reason for refusing an auth/slurm credential's time. */
#define SLURM_ERROR_CLOCKS "the credential has expired, or the clocks are too far apart"

/* Whether to make a credential or to check one, and of which kind. */
enum credential_task { MUNGE_ENCODE, MUNGE_DECODE, SLURM_ENCODE, SLURM_DECODE };

/* Whether the task is one of auth/slurm's. */
static inline bool credential_is_slurm(enum credential_task task)
{
    return task == SLURM_ENCODE || task == SLURM_DECODE;
}

/* The outcome of a call. */
struct credential_result {
    int error;  /* -EACCES for a bad credential, -EAGAIN if munged or Slurm's key is unavailable */
    char *text; /* the credential or the payload; NULL after an error. The receiver frees it. */
    uid_t uid;  /* who made a decoded credential */
    unsigned char secret[AUTH_KEY_BYTES]; /* auth/slurm: known to the maker and the hub alone */
    char why[256];
};

/* The result of a call that has missed its deadline. */
struct credential_result credential_timed_out(enum credential_task task);

/* The result of a call that could not be started. */
struct credential_result credential_not_started(enum credential_task task);

/* A call in progress. */
struct credential_thread;

/* Starts a call. `socket` is munged's, or NULL for the usual one. NULL if it cannot start. */
struct credential_thread *credential_start(const char *socket, enum credential_task task,
                                           const char *text);

/* A descriptor that becomes readable when the call has ended. */
int credential_fd(const struct credential_thread *call);

/* Waits for the call to end, and frees it. */
struct credential_result credential_join(struct credential_thread *call);

/* Makes a call, and waits for at most CREDENTIAL_DEADLINE. */
struct credential_result credential_call(const char *socket, enum credential_task task,
                                         const char *text);
