/* Whether a fault of a node's GPU concerns one step. `gpus` is that member of struct step. */
#pragma once

#include "finding/finding.h"
#include "gpu/numbering.h"

/* Whether a step holds the GPU that a finding names. One that names none is about all GPUs. */
enum gpu_holding { GPU_NOT_HELD, GPU_MAYBE_HELD, GPU_HELD };

/* The `gpus` of a step that has Slurm's `numbers`, and has been seen on `own`: the driver's
 * indexes, with a "?" before them if it holds only some of them. The caller frees it. */
char *gpu_fault_list_gpus(const struct gpu_facts *facts, const struct ranges *numbers,
                          const struct ranges *own);

/* Whether the finding is about a GPU or its driver. */
bool gpu_fault_is(const struct finding *finding);

/* Whether the step holds the GPU of a finding that is about one. */
enum gpu_holding gpu_fault_holding(const struct finding *fault, const char *gpus);

/* Whether the finding is about GPUs, and the step holds none of those. */
bool gpu_fault_is_elsewhere(const struct finding *finding, const char *gpus);

/* Gives the evidence "gpu" to each kernel log finding whose line has a known GPU's address. */
void gpu_faults_set_index(struct findings *findings, const struct gpu_facts *facts);

/* Appends those of the node's `current` findings that can make the step crash or hang, unless `out`
 * has them. `at_launch` has the findings as the step began. */
void gpu_faults_select(const struct findings *current, const struct findings *at_launch,
                       const char *gpus, struct findings *out);

/* Appends a launch finding for each of the node's faults on a GPU that the step may use. */
void gpu_faults_judge_launch(const struct findings *current, const char *gpus,
                             struct findings *out);
