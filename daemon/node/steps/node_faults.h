/* Brings this node's faults into the reports of the steps that they hit. A step that has failed is
 * kept for a minute after its end, since its cause may be confirmed later. */
#pragma once

#include "node/steps/step_table.h"

/* Notes the node's findings as the step begins. */
void node_faults_open_step(struct live_step *step);

/* Frees the step's state. It keeps a copy of the report if a fault may yet explain its failure. */
void node_faults_close_step(struct live_step *step);

/* Appends the launch findings about the step's GPUs, from the latest results of the checks. */
void node_faults_judge_launch(const struct live_step *step, struct findings *out);

/* Updates the GPU faults in the step's report, and returns whether they have changed. */
bool node_faults_update(struct live_step *step);

/* Updates all steps, after the node's health has changed. */
void node_faults_notice_health(void);

/* Tells the steps of the faults in a COMMAND_FAILED. */
void node_faults_notify(const struct findings *faults);

/* Tells a batch step of the faults in a COMMAND_PEER_FAILED. */
void node_faults_notify_of_peer(struct live_step *script, const struct findings *faults);

/* Frees the steps that have ended. */
void node_faults_close(void);
