/* A failed task is checked again among the files that it saw. This process stands for slurmstepd,
 * and its children for the tasks. */
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spank/confinement.h"
#include "spank/launch_confirm.h"
#include "support.h"

static const char *cannot_mount(void)
{
    return geteuid() == 0 && unshare(CLONE_NEWNS) == 0 &&
                   mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0
               ? NULL
               : "a mount namespace needs root";
}

static void write_script(const char *path, const char *line)
{
    scratch_write(path, format("#!/bin/sh\n%s\n", line));
    assert_int_equal(chmod(scratch(path), 0755), 0);
}

static void open_step(void)
{
    scratch_mkdir("site");
    scratch_mkdir("job");
    write_script("site/of-host", "");
    write_script("job/of-job", "");
    confinement_open();
}

/* With `own_mounts`, the task sees the folder "job" in place of "site". */
static void run_task(bool own_mounts)
{
    int status;
    const char *job = scratch("job"), *site = scratch("site");
    pid_t task = fork();
    if (!task) {
        if ((own_mounts && (unshare(CLONE_NEWNS) || mount(job, site, "none", MS_BIND, NULL))) ||
            chdir(site) < 0)
            _exit(1);
        confinement_record();
        _exit(0);
    }
    assert_int_equal(waitpid(task, &status, 0), task);
    assert_int_equal(status, 0);
}

/* Checks a script that runs `program`, closes the step, and returns the first code, or "". */
static const char *recheck(const char *program)
{
    auto_buf struct buf fields = {0};
    auto_findings struct findings found = {0};
    write_script("script", program);
    confirm_recheck(&(struct task_owner){0}, (char *[]){(char *)scratch("script"), NULL},
                    (char *[]){"PATH=/usr/bin:/bin", NULL}, 127, &fields);
    confinement_close();
    message_findings(&(struct message){MESSAGE_LAUNCH, fields.data, fields.length}, 1, &found);
    return format("%s", found.count ? found.at->code : "");
}

TEST_UNLESS(cannot_mount, test_a_file_is_missing_only_if_the_task_could_not_see_it)
{
    for (int own_mounts = 0; own_mounts < 2; own_mounts++) {
        open_step();
        run_task(own_mounts);
        assert_string_equal(recheck("./of-job"), own_mounts ? "" : CODE_LAUNCH_NOT_FOUND);
        open_step();
        run_task(own_mounts);
        assert_string_equal(recheck("./of-host"), own_mounts ? CODE_LAUNCH_NOT_FOUND : "");
    }
}

TEST_UNLESS(cannot_mount, test_the_namespace_can_be_entered_more_than_once)
{
    open_step();
    run_task(true);
    close(confinement_open_mounts());
    assert_string_equal(recheck("./of-host"), CODE_LAUNCH_NOT_FOUND);
}

TEST_UNLESS(cannot_mount, test_nothing_is_said_if_the_namespace_cannot_be_entered)
{
    open_step();
    run_task(true);
    confinement_close();
    assert_string_equal(recheck("./of-job"), "");
}
