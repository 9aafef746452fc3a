/* The stat file of a process or a thread. This folder needs only libc. */
#pragma once

#include "base/base.h"

/* Bits of `flags`, from the kernel's sched.h. */
#define PF_EXITING 0x4
#define PF_FORKNOEXEC 0x40
#define PF_KTHREAD 0x200000

/* The fields that Rollcall uses. Those that a short line lacks are 0. */
struct proc_stat {
    int pid, parent, session, threads;
    char name[64]; /* as the process chose it: any bytes */
    char state;    /* R, S, D, T, t, Z...; X if the file could not be read */
    uint32_t flags;
    int64_t cpu;        /* milliseconds of user and system time, with its reaped children's */
    int64_t reaped_cpu; /* the children's part of that */
    int64_t minor_faults, major_faults;
    int64_t resident;         /* in bytes */
    int processor;            /* the CPU that it last ran on */
    int64_t started;          /* clock ticks since boot; with the pid, it identifies a process */
    uint64_t ignored_signals; /* bit N - 1 is signal N */
    int exit_status;          /* as from waitpid: see proc_stat_has_exit_status */
};

/* False if the text is not a stat line. */
bool proc_stat_parse(const char *text, struct proc_stat *stat);

/* Whether `exit_status` is how the process ends. That shows while it exits, and so before its peers
 * see its sockets close; while it is a zombie; and while it is reaped, in state X. */
bool proc_stat_has_exit_status(const struct proc_stat *stat);

/* Reads the file at a path, from `dir` as for openat. False if the process has gone. */
PRINTF(3) bool proc_stat_read(struct proc_stat *stat, int dir, const char *path, ...);
