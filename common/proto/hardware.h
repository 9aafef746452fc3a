/* A node's replaceable parts, and what the node records when a fault begins. */
#pragma once

#include "proto/codec.h"

#define MAX_HARDWARE_PARTS 512
#define MAX_CAPTURED_LINES 80
#define MAX_CAPTURED_LINE 400 /* bytes */
#define MAX_MEMORY_ERRORS 32

/* One part. A text is empty if the node does not give it. */
struct hardware_part {
    char kind[16];    /* system, board, chassis, cpu, dimm, gpu, adapter, ethernet or disk */
    char name[64];    /* as findings and the kernel call it: "GPU 3", "mlx5_0", "nvme1" */
    char address[24]; /* on the PCI bus */
    char slot[48], model[128], serial[64], firmware[48];
    char id[96];           /* a UUID, GUID, MAC address or asset tag */
    int64_t missing_since; /* when it was first found to be gone, or 0 */
};

/* A list of parts. The owner frees `at`. */
struct hardware_parts {
    struct hardware_part *at;
    size_t count;
};

/* A line of the kernel's log, with no user's text in it. */
struct captured_line {
    int64_t time; /* on the node's wall clock */
    char *text;
    bool fault;      /* it is one of the lines that made a finding */
    int64_t repeats; /* how many more times it was logged in a row */
};

/* What a node records of a fault. A later capture of the same fault replaces an earlier one. */
struct fault_capture {
    int64_t health; /* the number of the health event that reported the fault */
    bool log_readable;
    struct {
        struct captured_line *at;
        size_t count;
    } lines;
    int64_t withheld;            /* lines left out because they might hold a user's text */
    int64_t dropped;             /* lines left out for lack of room */
    struct names memory_errors;  /* a sentence for each DIMM whose EDAC counts are not 0 */
    struct hardware_parts parts; /* those that the fault names */
};

/* The tables of the structs above. */
extern const struct schema hardware_parts_schema, fault_capture_schema;

/* Frees a list of parts, and leaves it empty. */
void hardware_parts_free(struct hardware_parts *parts);

/* Frees a capture, and leaves it empty. */
void fault_capture_free(struct fault_capture *capture);

/* Whether a finding's start is recorded: any failure, and a warning about the hardware or kernel.
 */
bool finding_is_captured(const struct finding *finding);

/* Whether `now` has such a finding that `before` lacks, or has with another severity. */
bool findings_need_capture(const struct findings *before, const struct findings *now);
