/* One answer for a whole step, as a pure function of its nodes' parts. */
#pragma once

#include "job/part.h"

/* Appends the step's findings, merged across its nodes, the gravest first. */
void verdict_build(const struct parts *parts, struct findings *out);

/* What was checked and found well, a sentence each. */
void verdict_ruled_out(const struct parts *parts, const struct findings *found, struct names *out);

/* How the step stands: "running", "completed" or "failed". */
const char *verdict_state(const struct parts *parts);

/* Whether every node has said all that it will about the launch; or has ended. */
bool verdict_launch_is_in(const struct parts *parts);
bool verdict_has_ended(const struct parts *parts);

/* Whether some of its nodes have begun or ended, and others have not been heard to. */
bool verdict_is_changing(const struct parts *parts);
