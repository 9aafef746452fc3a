/* Takes snapshots of jobs that may hang, and judges them. */
#pragma once

#include "hub/jobs/job_query.h"
#include "proto/observation.h"

/* Takes a node's report of stalled ranks, made `age` ago. See struct node_event for `routine`. */
void hang_monitor_take_stall(int64_t job, const char *node, bool routine, int64_t age);

/* Notes that one of the job's steps has ended. */
void hang_monitor_notice_end(int64_t job);

/* What a job's nodes saw of its processes, in a round that began at `since` or later; or NULL.
 * Sets `whole` if every node answered. */
const struct observations *hang_monitor_observations(int64_t job, int64_t since, bool *whole);

/* Adds the findings of such a round about nodes whose snapshots cannot be read, for the job that
 * hang_monitor_refresh chose. */
void hang_monitor_add_unusable(const struct job_query *query, int64_t since, struct findings *out);

/* Makes the request wait for a verdict on a running job. False once there is one. */
bool hang_monitor_refresh(struct request *request, const struct job_query *query);

/* Stops watching all jobs. */
void hang_monitor_close(void);
