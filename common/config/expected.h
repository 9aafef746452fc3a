/* The blocks in which a site says what it expects of its nodes. What is not set is NULL or -1. */
#pragma once

#include "config/blocks.h"

/* mount PATH */
struct mount_block {
    struct block block;
    char *type, *source; /* shell patterns */
    int64_t read_only;
    struct amount free_min, inodes_min;
};

/* service PROCESS-NAME */
struct service_block {
    struct block block;
    char *user;
    int64_t grace;
};

/* file PATH */
struct file_block {
    struct block block;
    int64_t type; /* S_IFREG and its like */
    char *owner, *group;
    int64_t mode, size_min;
};

/* link INTERFACE, or link DEVICE:PORT */
struct link_block {
    struct block block;
    int64_t rate; /* Mb/s */
};

/* hardware NAME */
struct hardware_block {
    struct block block;
    int64_t sockets, cores, cpus, gpus, memory, swap, tolerance;
    int64_t free_min; /* of memory and swap together */
    int64_t load_max; /* in hundredths */
};

/* log_class NAME: a class of kernel log lines that the site adds. */
struct log_class_block {
    struct block block;
    char *match;
    int64_t fatal, ignore, after;
};

/* script NAME */
struct script_block {
    struct block block;
    char *command;
    int64_t interval, timeout;
    int64_t strict; /* exit code 1 is a failure too */
};

/* The kinds of the blocks above. */
extern const struct block_kind log_class_kind, mount_kind, service_kind, file_kind, link_kind,
    hardware_kind, script_kind;

/* The name of a file type, such as "folder" for S_IFDIR. */
const char *file_type_name(int64_t type);

/* The program of a command that may start with NAME=VALUE words. */
const char *command_program(const char *command);
