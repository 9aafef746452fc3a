#include "launch_confirm.h"

#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <sys/wait.h>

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
    const struct task_owner *owner;
    char mounts[48]; /* a path to their namespace, since the child inherits no descriptor */
    bool runs_users_code;
};

/* A container's runtime or a program's own loader is code of the user's, which must not escape the
 * job's limits and process tracking. slurmstepd is outside of those. */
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

/* slurmstepd takes on the user's effective id now and then, and may have forked meanwhile. */
static bool become_owner(const void *context)
{
    const struct attempt *attempt = context;
    const struct task_owner *owner = attempt->owner;
    if (seteuid(0) < 0)
        return false;
    allow_oom_kill();
    return (!attempt->runs_users_code || join_cgroups(owner->cgroups)) &&
           confinement_enter(attempt->mounts) &&
           setgroups((size_t)owner->group_count, owner->groups) == 0 &&
           setresgid(owner->gid, owner->gid, owner->gid) == 0 &&
           setresuid(owner->uid, owner->uid, owner->uid) == 0;
}

static struct message as_message(const struct buf *fields)
{
    return (struct message){MESSAGE_LAUNCH, fields->data, fields->failed ? 0 : fields->length};
}

/* Replaces `fields` if they are empty or the check gives a result. */
static void run_attempt(const struct task_owner *owner, struct launch_request request,
                        int64_t timeout, struct buf *fields)
{
    auto_buf struct buf result = {0};
    auto_close int mounts = confinement_open_mounts();
    struct attempt attempt = {owner, "", request.about_to_run || request.checker};
    snprintf(attempt.mounts, sizeof attempt.mounts, "/proc/%d/fd/%d", getpid(), mounts);
    request.become_user = become_owner;
    request.context = &attempt;
    request.folder = confinement_folder();
    launch_check(&request, clock_steady() + timeout, &result);
    struct message message = as_message(&result);
    bool is_stuck = request.about_to_run && message_text(&message, "finding");
    if (fields->length && !message_text(&message, "clean") && !is_stuck)
        return;
    buf_free(fields);
    buf_add(fields, message.fields, message.length);
}

void confirm_check_as_owner(const struct task_owner *owner, struct launch_request request,
                            int64_t timeout, struct buf *fields)
{
    int64_t began = clock_steady();
    run_attempt(owner, request, timeout, fields);
    struct message result = as_message(fields);
    bool in_container = request.after_failure && message_number(&result, "starts_container", 0);
    request.about_to_run = !request.after_failure && message_number(&result, "own_loader", 0);
    if (!(in_container || request.about_to_run) || !owner->cgroups || !confinement_is_complete())
        return;
    auto_free char *checker = in_container ? plugin_file_path(PLUGIN_DIR, CONTAINER_CHECKER) : NULL;
    request.checker = checker;
    if (checker || request.about_to_run)
        run_attempt(owner, request,
                    checker ? CONTAINER_DEADLINE : timeout - (clock_steady() - began), fields);
}

void confirm_recheck(const struct task_owner *owner, char *const *argv, char *const *env,
                     int exit_code, struct buf *fields)
{
    struct launch_request request = {
        .argv = argv, .env = env, .after_failure = true, .exit_code = exit_code};
    confirm_check_as_owner(owner, request, RECHECK_DEADLINE, fields);
}
