/* Collects the evidence on a task's failure that only this node has: OOM kills, the node's own
 * faults, and lines of the kernel's log. The hub decides which failure of a step came first. */
#pragma once

#include "klog/classify.h"
#include "node/steps/step_table.h"

/* Adds the evidence on a task that has just ended. */
void task_exit_judge(struct live_step *step, const struct task *task);

/* Adds crash.oom to the report's torchrun, if that is how this rank of it has ended. */
void task_exit_judge_torchrun_rank(struct live_step *step, const struct task *rank);

/* Records the node's own faults since the step began, unless it has some already. */
void task_exit_judge_node(struct live_step *step);

/* Reports at once whether any of the step's tasks still runs. */
void task_exit_report_alive(struct live_step *step);

/* Adds a line of the kernel's log to the reports of the steps that it may concern. */
void task_exit_note_kernel_line(const struct log_class *class, const char *message);
