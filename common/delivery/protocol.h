/* How a message reaches a job's user: the terms that the hub and the nodes share.
 *
 *   hub (sender.h) --COMMAND_SAY---> daemon (receiver.h) --MESSAGE_SAY--> slurmstepd, which prints
 *   hub <--step report, with `shown`- daemon <--------------MESSAGE_DISPLAYED-- slurmstepd
 *
 * Each message has an id. slurmstepd prints an id once, however often it arrives, and acknowledges
 * it. The hub repeats the command until the acknowledgement is stored. It repeats it to the same
 * node, also after a restart, so a lost, repeated or late command or acknowledgement never prints a
 * message twice. It turns to another node only when the first has ended without printing, or has
 * not answered FAILOVER_TRIES commands: after such an outage it risks a repeat rather than a loss.
 *
 * The one fallback: a node that cannot hand its own findings to the hub prints them itself, and
 * acknowledges them in the same way.
 */
#pragma once

#include "proto/command.h"

/* A launch's or a crash's id is its finding's code. A hang's is "CODE#NUMBER", since a step can
 * hang and recover many times. */
#define MESSAGE_ID_SIZE 72

/* The id of the lines that --rollcall-report asks for. */
#define LAYOUT_REPORT_ID "report"

/* The time between two commands for one message. */
#define RETRY_INTERVAL SECOND

/* The commands that a node may leave unanswered before another node is tried. */
#define FAILOVER_TRIES 10
