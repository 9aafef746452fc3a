/* Which rank of a PyTorch job failed first: a pure function of its ranks' exits and exceptions.
 *
 * The order of the exits does not tell. A rank closes its connections well before its process
 * ends, so its peers can exit first, and torchrun then terminates the rank that caused it all.
 * Ranks are therefore ruled out by how they failed, and only the rest are compared by time.
 */
#pragma once

#include "job/facts.h"
#include "proto/step_report.h"

/* What an exception's message says about the other ranks. */
enum peer_error training_peer_error(const char *message);

/* Appends the crash, if one is known by now. False if the step has neither a torchrun that failed
 * nor an exception, so that crash_judge applies. */
bool training_crash_judge(const struct step_reports *reports, const struct node_lookup *lookup,
                          struct findings *out);

/* Appends and returns the exception of one of the node's own ranks, unless that follows from
 * another rank's failure. NULL if there is none. */
struct finding *training_crash_judge_node(struct step_report *report,
                                          const struct node_lookup *lookup, struct findings *out);
