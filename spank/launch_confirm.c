#include "launch_confirm.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <grp.h>
#include <slurm/slurm.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/hostlist.h"
#include "base/io.h"
#include "base/text.h"
#include "launch/launch.h"

#define RECHECK_DEADLINE (1 * SECOND)

static const char *certainty(const struct finding *failure)
{
    const struct evidence *evidence = finding_evidence(failure, "certainty");
    return evidence ? evidence->text : NULL;
}

bool confirm_is_certain(const struct finding *failure)
{
    return text_equal(certainty(failure), "certain");
}

bool confirm_by_status(const struct finding *failure, int status, bool indirect)
{
    bool could_not_run =
        WIFEXITED(status) && (WEXITSTATUS(status) == 126 || WEXITSTATUS(status) == 127);
    if (text_equal(certainty(failure), "guess"))
        return could_not_run;
    /* A loader that misses a library exits with 127. Any other status is the program's own. */
    return !text_equal(failure->code, CODE_LAUNCH_MISSING_LIBRARY) || could_not_run || indirect ||
           !WIFEXITED(status);
}

enum agent_state confirm_inspect_agent(pid_t agent, int64_t paths)
{
    char path[48], name[32];
    auto_buf struct buf variables = {0};
    auto_names struct names env = {0};
    snprintf(path, sizeof path, "/proc/%d/comm", agent);
    if (file_read_line(AT_FDCWD, path, name, sizeof name) < 0 || text_after(name, "slurmstepd"))
        return AGENT_UNDECIDED;
    snprintf(path, sizeof path, "/proc/%d/environ", agent);
    if (file_read(AT_FDCWD, path, MAX_KERNEL_FILE_BYTES, &variables) < 0 || !variables.length)
        return AGENT_UNDECIDED;
    for (const char *at = variables.data; at < variables.data + variables.length;
         at += strlen(at) + 1)
        if (names_add(&env, at) < 0)
            return AGENT_UNDECIDED;
    if (!array_push(&env))
        return AGENT_UNDECIDED;
    return (int64_t)(launch_paths_digest(env.at) & MAX_NUMBER) == paths ? AGENT_AS_CHECKED
                                                                        : AGENT_OTHERWISE;
}

/* SPANK does not show TaskProlog. slurmstepd has its config in a variable of a public type. */
bool confirm_has_task_prolog(char *const *env)
{
    const slurm_conf_t *config = dlsym(RTLD_DEFAULT, "slurm_conf");
    return !config || config->task_prolog || env_get(env, "SLURM_TASK_PROLOG");
}

static void check_as_owner(void *context, int fd)
{
    const struct recheck *recheck = context;
    auto_buf struct buf fields = {0};
    if (setgroups((size_t)recheck->group_count, recheck->groups) < 0 ||
        setresgid(recheck->gid, recheck->gid, recheck->gid) < 0 ||
        setresuid(recheck->uid, recheck->uid, recheck->uid) < 0 || chdir(recheck->folder) < 0)
        return;
    struct launch_request request = {
        .argv = recheck->argv, .env = recheck->env, .after_failure = true};
    launch_check(&request, clock_steady() + RECHECK_DEADLINE * 4 / 5, &fields);
    if (!fields.failed)
        fd_write_all(fd, fields.data, fields.length);
}

void confirm_recheck(const struct recheck *recheck, struct buf *fields)
{
    struct child child = {.deadline = clock_steady() + RECHECK_DEADLINE,
                          .limit = MAX_LAUNCH_RESULT_BYTES};
    if (child_call(&child, check_as_owner, (void *)recheck) == 0 && child.output.length &&
        !child.output.data[child.output.length - 1])
        buf_add(fields, child.output.data, child.output.length);
    buf_free(&child.output);
}
