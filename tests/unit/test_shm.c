/* The check wants a filesystem of its own, so these mount a small one in a private namespace. */
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "fake_node.h"

static const char *cannot_mount(void)
{
    bool able = geteuid() == 0 && unshare(CLONE_NEWNS) == 0 &&
                mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0;
    return able ? NULL : "mounting a tmpfs needs root";
}

static void mount_shm(void)
{
    scratch_mkdir("dev/shm");
    assert_int_equal(mount("shm", scratch("dev/shm"), "tmpfs", 0, "size=2m,nr_inodes=40"), 0);
}

static void leave(const char *name, uid_t owner, size_t size)
{
    const char *path = format("dev/shm/%s", name);
    scratch_write_bytes(path, kept(calloc(1, size + 1)), size);
    assert_int_equal(chown(scratch(path), owner, owner), 0);
}

static const struct check_result *look_and_unmount(void)
{
    const struct check_result *result = look("shm");
    assert_int_equal(umount2(scratch("dev/shm"), MNT_DETACH), 0);
    return result;
}

TEST(test_a_shm_without_a_size_of_its_own_is_skipped)
{
    assert_verdict(look("shm"), "skipped");
    scratch_mkdir("dev/shm");
    assert_verdict(look("shm"), "skipped");
}

TEST_UNLESS(cannot_mount, test_a_half_full_shm_passes)
{
    mount_shm();
    leave("half", 0, MB);
    assert_verdict(look_and_unmount(), "ok");
}

TEST_UNLESS(cannot_mount, test_a_shm_that_root_fills_fails)
{
    mount_shm();
    leave("all", 0, 2 * MB);
    assert_verdict(look_and_unmount(), "fail fabric.shm-full/node");
}

TEST_UNLESS(cannot_mount, test_a_shm_that_a_user_fills_warns_and_names_them)
{
    mount_shm();
    leave("roots", 0, MB);
    leave("deep/down/users", USER_ID, MB);
    const struct check_result *result = look_and_unmount();
    assert_verdict(result, "warn fabric.shm-full/job");
    assert_int_equal(finding_evidence(result->findings.at, "uid")->number, USER_ID);
}

TEST_UNLESS(cannot_mount, test_a_users_many_empty_files_warn)
{
    mount_shm();
    for (int i = 0; i < 38; i++)
        leave(format("%d", i), USER_ID, 0);
    assert_verdict(look_and_unmount(), "warn fabric.shm-full/job");
}

TEST_UNLESS(cannot_mount, test_roots_file_that_anyone_can_write_is_not_the_nodes_fault)
{
    mount_shm();
    leave("open", 0, 2 * MB);
    assert_int_equal(chmod(scratch("dev/shm/open"), 0666), 0);
    assert_verdict(look_and_unmount(), "warn fabric.shm-full/unknown");
}

TEST_UNLESS(cannot_mount, test_links_to_roots_file_do_not_multiply_it)
{
    mount_shm();
    leave("roots", 0, MB);
    leave("users", USER_ID, MB);
    assert_int_equal(link(scratch("dev/shm/roots"), scratch("dev/shm/again")), 0);
    assert_verdict(look_and_unmount(), "warn fabric.shm-full/job");
}

TEST_UNLESS(cannot_mount, test_a_running_job_may_fill_shm)
{
    mount_shm();
    fake_step(7);
    leave("all", USER_ID, 2 * MB);
    assert_verdict(look_and_unmount(), "busy");
}
