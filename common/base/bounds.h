/* Every fixed limit of size and time. docs/limits.md explains those that people can meet. */
#pragma once

#include <stdint.h>

#define KB INT64_C(1024)
#define MB (1024 * KB)
#define GB (1024 * MB)

/* Times are milliseconds throughout. */
#define SECOND INT64_C(1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

/* Numbers in messages are cut to this, so that no sum of them overflows. It is also a mask. */
#define MAX_NUMBER ((INT64_C(1) << 53) - 1)

#define MAX_HOSTS 262144
#define MAX_HOST_NAME 64
#define MAX_CPUS 8192
#define MAX_LOCAL_TASKS 65536

#define MAX_CONFIG_BYTES (4 * MB)
#define MAX_CONFIG_BLOCKS 4096
#define MAX_KERNEL_FILE_BYTES (1 * MB)
#define MAX_MOUNT_TABLE_BYTES (16 * MB)
#define MAX_PROBES 1024
#define MAX_PROBE_SUBJECT 1024
#define MAX_SHM_ENTRIES 100000
#define MAX_SHM_DEPTH 16

#define MAX_LOCAL_MESSAGE_BYTES (8 * MB)
#define MAX_LAUNCH_RESULT_BYTES (128 * KB)
#define MAX_LAUNCH_FINDINGS 16
#define MAX_BUILDS 1024
#define MAX_REPORT_ROWS 256
#define MAX_STEPS_SHOWN 32

#define MAX_STACK_RANKS 4096 /* on one node */
#define MAX_STACK_COPY (1 * MB)
#define MAX_MAPS_BYTES (512 * KB)
#define MAX_STACK_DEPTH 256
#define MAX_FRAME_NAME 256
#define MAX_NODE_FRAMES 4096
#define MAX_JOB_FRAMES 32768

#define MAX_REQUEST_BYTES (4 * MB)
#define MAX_USER_REQUEST_BYTES (256 * KB)
#define MAX_REPLY_BYTES (256 * MB)
#define MAX_JSON_DEPTH 16
#define MAX_REPORT_EVENTS 256
#define MAX_HISTORY_ROWS 10000
#define MAX_OUTCOMES 250000
#define MAX_NAMED_SERIES 1000 /* of nodes, and of modules, in /metrics */

/* From this many nodes, a step or a cluster is too large to ask all of them for one answer. */
#define LARGE_NODE_COUNT 512

/* The plugin's one wait for the daemon, counted from the moment that it asks. */
#define DAEMON_DEADLINE (1 * SECOND)
/* The look at a program and its libraries. */
#define LAUNCH_DEADLINE (5 * SECOND)
/* A shorter step's use of CPUs and memory is not measured, since it would mostly show the launch.
 */
#define MIN_USAGE_TIME (5 * SECOND)
/* What a failed srun spends on asking why. */
#define EXPLAIN_DEADLINE (2 * SECOND)
/* Copying a rank's stack; reading all of a node's; the hub's wait for that; a node's rest after. */
#define CAPTURE_DEADLINE (2 * SECOND)
#define STACKS_DEADLINE (6 * SECOND)
#define STACKS_WAIT (8 * SECOND)
#define STACKS_MIN_INTERVAL (SECOND / 2)
/* How long a probe waits behind another before it gets a child of its own. */
#define PROBE_WAIT (SECOND / 10)
/* Making or checking one credential. */
#define CREDENTIAL_DEADLINE (2 * SECOND)
/* One request to the hub. */
#define HUB_DEADLINE (5 * SECOND)
/* One attempt to deliver a notification; and how long it is tried again. */
#define NOTICE_DEADLINE (15 * SECOND)
#define NOTICE_LIFETIME DAY
/* How far apart two clocks may be. */
#define CLOCK_SLACK (5 * SECOND)
/* One search for suspects. */
#define SUSPECTS_DEADLINE (30 * SECOND)
/* One conversation with slurmctld. */
#define SLURM_DEADLINE (15 * SECOND)
