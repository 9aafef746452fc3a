/* Are the program and its libraries the same build on every node? */
#pragma once

#include "proto/step_report.h"

/* Appends launch.differs, for the nodes in the minority. */
void builds_judge(const struct parts *parts, struct findings *out);

/* The same for two parts if their builds are; 0 for a part with none. */
int64_t builds_digest(const struct part *part);
