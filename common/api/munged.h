/* One call to munged, under a deadline.
 *
 * libmunge blocks for some ten seconds on a munged that is frozen, and for two on one that was
 * killed, and an event loop would do so for each message. So the call runs in a thread. One that
 * misses the deadline is left to go on trying, and until it gets through, calls fail at once.
 */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

enum munged_task { MUNGED_SIGN, MUNGED_SIGN_FOR_ROOT, MUNGED_OPEN };

/* `socket` is NULL for the usual one. *out is the credential or the payload, which the caller
 * frees, and *uid the signer of the latter. -EACCES for a bad credential, and -EAGAIN if munged
 * cannot be asked; `why` then gets the cause. */
int munged_call(const char *socket, enum munged_task task, const char *text, char **out, uid_t *uid,
                struct buf *why);
