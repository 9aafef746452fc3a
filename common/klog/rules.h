/* The built-in rules for kernel log lines, in one table for each subject. Only classify.c and the
 * tables include this.
 *
 * Process names, paths and mount options appear in many lines. So a rule's `head` is anchored at
 * the start of the message, and has no `*` that could span text which a user controls. A process
 * name may itself start a line, so a rule must also fix more than its first 15 bytes. */
#pragma once

#include "klog/classify.h"

/* A log_class whose code is a constant. */
struct rule_class {
    const char *code; /* NULL if the line is harmless */
    enum severity severity;
    enum blame blame;
    int after;
    bool names_process;
};

/* Converts a rule's class. */
struct log_class log_class_of(struct rule_class rule);

/* A line that matched a rule. */
struct log_match {
    struct log_reader *reader;
    const char *message;
    const char *tail;        /* what follows the rule's key */
    struct log_class *class; /* starts as the rule's */
};

/* A line matches if it has `key`, and the text before and after the first `key` matches the shell
 * patterns `head` and `tail`. Only lines that have the key cost a pattern match. The first rule
 * that matches decides. A table ends with a rule that has no key. Inside a group such as `?(...)`,
 * fnmatch needs `[(]` and `[[]`: a backslash does not quote them there. */
struct log_rule {
    const char *head, *key, *tail;
    struct rule_class class;
    /* Optional. It may change the class, and returns false if the line is harmless. */
    bool (*refine)(struct log_match *match);
};

/* CPUs, memory and PCIe. */
extern const struct log_rule log_platform_rules[];

/* Disks, their controllers and local filesystems. */
extern const struct log_rule log_storage_rules[];

/* Fabric adapters, links and the clients of network filesystems. */
extern const struct log_rule log_network_rules[];

/* NVIDIA and AMD GPUs, and NVSwitch. */
extern const struct log_rule log_gpu_rules[];

/* Lines that make no finding, and are only kept beside one. */
extern const struct log_rule log_context_rules[];

/* The first built-in or context rule that a message matches. NULL if there is none, or if the
 * message may start with a process's name. */
const struct log_rule *log_rule_find(const char *message);

/* The longest name of a process. */
#define PROCESS_NAME_BYTES 15

/* Steps over one byte of a message, which the kernel may have written as \xNN. */
const char *log_next_byte(const char *at);

#define NUMBER "+([0-9])"
#define HEX "+([0-9a-fx])"
#define WORD "+([A-Za-z0-9_.-])"
#define ADDRESS "+([0-9a-f:.])"
/* What dev_err(), netdev_err() and ibdev_err() print first: driver, address and any interface. */
#define DEVICE(drivers) "@(" drivers ") " ADDRESS "?( " WORD "): "

#define FATAL(name) .class = {name, SEVERITY_FAIL, BLAME_NODE}
#define WARNING(name) .class = {name, SEVERITY_WARN, BLAME_NODE}
/* The cause may be a server, the network or a job as well as the node. */
#define UNATTRIBUTED(name) .class = {name, SEVERITY_WARN, BLAME_UNKNOWN}
#define JOB_ERROR(name) .class = {name, SEVERITY_INFO, BLAME_JOB}
#define HARMLESS .class = {NULL}
#define CORRECTED_CLASS                                                                            \
    {                                                                                              \
        CODE_HARDWARE_CORRECTED, SEVERITY_WARN, BLAME_NODE, 10                                     \
    }
#define CORRECTED .class = CORRECTED_CLASS
