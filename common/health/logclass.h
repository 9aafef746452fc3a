/* The table of kernel log classes. A site's own, from its config, are tried first. */
#pragma once

#include "config/config.h"
#include "finding/finding.h"

struct log_class {
    char code[CODE_SIZE];
    enum severity severity; /* a `fail` stands until a reboot or an admin clears it */
    enum blame blame;       /* a job's line says nothing of the node */
    int after;              /* it counts from this many lines in an hour */
    bool names_process;
};

/* False if the message is of no class. */
bool log_classify(const struct config *config, const char *message, struct log_class *class);
