/* Messages on the node's local socket. This folder needs libc alone.
 *
 * A message is a header and then fields, each "name=value" and a NUL. A step's plugin may be older
 * or newer than the daemon, so readers skip the types and fields that they do not know; the
 * version changes only if a known field changes its meaning.
 */
#pragma once

#include <sys/un.h>

#include "finding/finding.h"

#define LOCAL_SOCKET "/run/rollcall/node.sock"
#define USER_SOCKET_SUFFIX "-guest" /* appended to that path for the users' socket */
#define MESSAGE_VERSION 1

/* The numbers are part of the format. */
enum message_type {
    /* From slurmstepd. All are sent again, in order, to a daemon that has restarted. */
    MESSAGE_STEP_OPEN = 1,   /* see step_write; the binding asked for; acknowledges */
    MESSAGE_TASK_START = 2,  /* rank, pid, cpus */
    MESSAGE_LAUNCH = 3,      /* see launch_check; its `fail` findings are unconfirmed */
    MESSAGE_FAILED = 4,      /* a task has failed, or will; findings: those that this confirms */
    MESSAGE_TASK_END = 5,    /* rank, status, time; srun_crashed */
    MESSAGE_DISPLAYED = 6,   /* code...: the ids of the messages that the user has been shown */
    MESSAGE_STEP_CLOSE = 7,  /* time; of its reaped processes: cpu, largest_process */
    MESSAGE_SCRIPT_END = 8,  /* a script has exited that has --rollcall-report, or may be held */
    MESSAGE_SCRIPT_HELD = 9, /* the script's end waits for the hub; see requeue.h */
    MESSAGE_CHECKED = 10,    /* the result of a launch check that LAUNCH has called deferred */
    /* From `rollcall gate`, in place of all those. It gets a VERDICT with fail and node. */
    MESSAGE_CHECK = 16,
    /* From a user's process, as one datagram to the user socket. */
    MESSAGE_USER_LAUNCH = 32,    /* as STEP_OPEN and LAUNCH, for ranks not started by Slurm */
    MESSAGE_USER_PAGE = 33,      /* fd: the sender's descriptor of its tracker's page */
    MESSAGE_USER_UNWATCHED = 34, /* reason: why the sender has no page; see enum unwatched */
    MESSAGE_USER_PYTORCH = 35,   /* it uses PyTorch; under torchrun: rank, size, restart */
    MESSAGE_USER_EXCEPTION = 36, /* the same, and type, message, cause, file, line, launcher */

    MESSAGE_USER_IN_CONTAINER = 37, /* the tracker is loaded in a container */
    /* From the daemon. `end` asks that a strict step be ended. */
    MESSAGE_VERDICT =
        64, /* answers LAUNCH, CHECKED, FAILED, SCRIPT_END: findings, text, id, fail, end */
    MESSAGE_SAY = 65,       /* findings, text, the text's id, end */
    MESSAGE_REQUEUE = 66,   /* hold: whether a failed script's end is to wait; mpirun_failed */
    MESSAGE_CHECK_NOW = 67, /* the result of the deferred launch check is needed */
};

/* What precedes the fields, in host byte order. */
struct message_header {
    uint16_t version, type;
    uint32_t length; /* of the fields */
};

/* A view of bytes that the caller keeps. */
struct message {
    enum message_type type;
    const char *fields;
    size_t length;
};

/* Fills in the address of `path` plus `suffix`, truncated if it is too long. */
void socket_address(struct sockaddr_un *address, const char *path, const char *suffix);

/* Appends a field, unless `value` is NULL. */
void fields_put(struct buf *fields, const char *name, const char *value);

/* Appends a numeric field. */
void fields_put_number(struct buf *fields, const char *name, int64_t number);

/* Appends the fields that message_findings reads. */
void fields_put_findings(struct buf *fields, const struct findings *findings);

/* Appends one whole message to `out`. */
void message_write(struct buf *out, enum message_type type, const struct buf *fields);

/* Finds the first message in `bytes` and returns its size: 0 if it has not all arrived, -EPROTO for
 * another version, -EMSGSIZE past `limit`, -EBADMSG for anything else. */
int message_parse(const char *bytes, size_t length, size_t limit, struct message *message);

/* Loops over the "name=value" fields. */
#define message_each(field, message)                                                               \
    for (const char *(field) = (message)->fields;                                                  \
         (field) && (field) < (message)->fields + (message)->length; (field) += strlen(field) + 1)

/* The value, if the field has this name. */
const char *field_value(const char *field, const char *name);

/* The value of the first field of this name, or NULL. */
const char *message_text(const struct message *message, const char *name);

/* That value as a number of at most MAX_NUMBER, or `otherwise`. */
int64_t message_number(const struct message *message, const char *name, int64_t otherwise);

/* Appends at most `limit` findings. Appends none when out of memory. */
void message_findings(const struct message *message, size_t limit, struct findings *findings);
