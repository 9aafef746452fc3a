#include "launch_confirm.h"

#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/hostlist.h"
#include "base/io.h"
#include "base/text.h"
#include "confinement.h"
#include "launch/container.h"
#include "launch/launch.h"
#include "plugin.h"
#include "procfs/cgroup.h"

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
    bool could_not_run = WIFEXITED(status) && launch_could_not_run(WEXITSTATUS(status));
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

/* One run of the check. */
struct attempt {
    const struct recheck *recheck;
    const char *mounts; /* a path to their namespace, since the child inherits no descriptor */
    const char *checker;
    int64_t deadline;
};

/* A container's runtime runs code of the user's, which must not escape the job's limits and process
 * tracking. slurmstepd is outside of those. */
static bool join_cgroups(const char *of_task)
{
    auto_buf struct buf own = {0};
    auto_names struct names files = {0};
    unsigned failures = alloc_failures();
    if (file_read(AT_FDCWD, "/proc/self/cgroup", MAX_KERNEL_FILE_BYTES, &own) < 0)
        return false;
    cgroup_join_files(of_task, buf_text(&own), &files);
    array_each (file, &files) {
        auto_close int fd = open(*file, O_WRONLY | O_CLOEXEC);
        if (fd < 0 || fd_write_all(fd, "0", 1) < 0)
            return false;
    }
    return alloc_failures() == failures;
}

/* slurmstepd is exempt from the OOM killer, and its children inherit that. Raising the score
 * always succeeds. */
static void allow_oom_kill(void)
{
    auto_close int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        fd_write_all(fd, "0", 1);
}

static void check_as_owner(void *context, int fd)
{
    const struct attempt *attempt = context;
    const struct recheck *recheck = attempt->recheck;
    auto_buf struct buf fields = {0};
    allow_oom_kill();
    if ((attempt->checker && !join_cgroups(recheck->cgroups)) ||
        !confinement_enter(attempt->mounts) ||
        setgroups((size_t)recheck->group_count, recheck->groups) < 0 ||
        setresgid(recheck->gid, recheck->gid, recheck->gid) < 0 ||
        setresuid(recheck->uid, recheck->uid, recheck->uid) < 0 || chdir(confinement_folder()) < 0)
        return;
    struct launch_request request = {.argv = recheck->argv,
                                     .env = recheck->env,
                                     .after_failure = true,
                                     .exit_code = recheck->exit_code,
                                     .checker = attempt->checker};
    launch_check(&request, attempt->deadline - RECHECK_DEADLINE / 5, &fields);
    if (!fields.failed)
        fd_write_all(fd, fields.data, fields.length);
}

/* Replaces `fields` if the check gives a result. */
static void run_attempt(struct attempt attempt, struct buf *fields)
{
    struct child child = {.deadline = attempt.deadline, .limit = MAX_LAUNCH_RESULT_BYTES};
    if (child_call(&child, check_as_owner, &attempt) == 0 && child.output.length &&
        !child.output.data[child.output.length - 1]) {
        buf_free(fields);
        buf_add(fields, child.output.data, child.output.length);
    }
    buf_free(&child.output);
}

void confirm_recheck(const struct recheck *recheck, struct buf *fields)
{
    char path[48];
    auto_close int mounts = confinement_take_mounts();
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), mounts);
    run_attempt((struct attempt){recheck, path, NULL, clock_steady() + RECHECK_DEADLINE}, fields);
    struct message result = {MESSAGE_LAUNCH, fields->data, fields->length};
    if (!message_number(&result, "starts_container", 0) || !recheck->cgroups ||
        !confinement_is_complete())
        return;
    auto_free char *checker = plugin_file_path(PLUGIN_DIR, CONTAINER_CHECKER);
    if (checker)
        run_attempt((struct attempt){recheck, path, checker, clock_steady() + CONTAINER_DEADLINE},
                    fields);
}
