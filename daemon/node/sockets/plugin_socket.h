/* The local socket, to which each slurmstepd and `rollcall gate` connect. Only root is accepted,
 * by the credentials that the kernel gives for the peer. */
#pragma once

#include "node/health/monitor.h"

/* Starts to listen. Logs its own failure. */
int plugin_socket_open(void);

/* Drops all connections, without reporting their steps as ended. */
void plugin_socket_close(void);

/* Answers each `rollcall gate` that waits for the checks. */
void plugin_socket_answer_gates(struct health_summary health);
