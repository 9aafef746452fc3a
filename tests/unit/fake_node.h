/* A node's /proc and /sys in the scratch folder, and checks run on them. */
#pragma once

#include "health/checks/list.h"
#include "support.h"

#define USER_ID 54321

struct fake_process {
    int pid;
    uid_t uid;
    const char *name, *title;
    const char *environment; /* separated by spaces */
    const char *wait;        /* if set, it is in state D */
    bool killed;
    int switches;
    int64_t resident;
};

void fake_process(struct fake_process process);

/* A slurmstepd, and a process that a step of the job started. */
void fake_step(int job);
void fake_task(int pid, int job);

/* A one-shot run on the scratch folder, or on another root. The result lasts until the next. */
const struct check_result *look(const char *check);
const struct check_result *look_under(const char *root, const char *check);

/* A run as the daemon makes it, with state from earlier runs. */
const struct check_result *look_again(const char *check, struct check_state *history, int64_t now);

/* "STATUS", followed by " CODE/BLAME" for each finding. */
const char *verdict(const struct check_result *result);

#define assert_verdict(result, expected) assert_string_equal(verdict(result), expected)
#define UNKNOWN "unknown check.unknown/unknown"
