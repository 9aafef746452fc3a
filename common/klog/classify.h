/* Sorts kernel log lines into classes. A site's own classes, from its config, are tried first. */
#pragma once

#include "config/config.h"
#include "finding/finding.h"

/* What a line says of the node. */
struct log_class {
    char code[CODE_SIZE];
    enum severity severity; /* a `fail` lasts until a reboot or an admin clears it */
    enum blame blame;       /* a job's line says nothing of the node */
    int after;              /* it counts from this many lines in an hour */
    bool names_process;     /* the line holds a process name, so only admins see it */
};

/* The severity of a section of a firmware error record (UEFI's CPER). */
enum log_section { SECTION_NONE, SECTION_CORRECTED, SECTION_RECOVERABLE, SECTION_FATAL };

/* The latest names of some kind; the oldest is overwritten when it is full. */
struct log_names {
    char at[32][24];
    size_t next;
};

/* What earlier lines said that decides the meaning of later ones. Start it as {0}, and set `root`.
 */
struct log_reader {
    int root; /* a folder that holds sys/, or -1; the caller owns it */
    /* The current section of the latest firmware error records, whose lines may interleave. */
    struct log_record {
        unsigned long number;
        enum log_section section;
    } records[4];
    uint64_t injected[64]; /* page frames that were poisoned on purpose */
    size_t injected_count;
    struct log_names usb;     /* SCSI hosts and disks on USB, which leave sysfs when unplugged */
    struct log_names stopped; /* devices whose filesystem was shut down on purpose */
};

/* False if the message is of no class. Pass every message, in order. */
bool log_classify(const struct config *config, struct log_reader *reader, const char *message,
                  struct log_class *class);
