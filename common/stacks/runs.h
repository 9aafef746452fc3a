/* The stacks of a job: a tree for each srun or mpirun, since each numbers its ranks from 0. */
#pragma once

#include "stacks/tree.h"

/* A node's answer, from the lines that rollcall-stacks has printed: sets "runs". */
void stack_runs_from_lines(const char *lines, json_object *answer);

/* The hub's reply, from the nodes' answers: fills `runs` and `odd_stacks`. */
void stack_runs_join(json_object *answers, struct stacks_reply *reply);
