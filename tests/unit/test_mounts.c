#include <sys/mman.h>

#include "base/clock.h"
#include "fake_node.h"

static void table(const char *more)
{
    scratch_write("proc/self/mountinfo", format("1 0 8:1 / / rw - ext4 /dev/sda1 rw\n%s\n", more));
    scratch_mkdir("home");
}

#define HOME(options) "2 1 0:9 / /home " options " shared:1 - nfs4 srv:/home rw,hard"

TEST(test_an_expected_mount_must_be_there_and_a_like_name_will_not_do)
{
    configure("mount /home {\n type = nfs*\n source = srv:*\n}");
    table(HOME("rw"));
    assert_verdict(look("mounts"), "ok");
    assert_string_equal(look("mounts")->mounts.at[0], "/home");
    table("2 1 0:9 / /home2 rw - nfs4 srv:/home rw");
    assert_verdict(look("mounts"), "fail fs.missing/node");
    assert_non_null(finding_evidence(look("mounts")->findings.at, SHARED_MOUNT));
    table(HOME("rw") "\n3 2 0:8 / /home rw - tmpfs none rw");
    assert_verdict(look("mounts"), "fail fs.wrong-mount/node");
}

TEST(test_read_only_fails_unless_it_is_meant)
{
    table(HOME("ro") "\n3 1 8:2 / /iso ro - ext4 /dev/b ro\n"
                     "4 1 8:3 / /a rw - ext4 /dev/c rw,errors=remount-ro");
    assert_verdict(look("mounts"), "ok");
    configure("mount /home { }");
    assert_verdict(look("mounts"), "fail fs.read-only/node");
    configure("mount /home { read_only = on }");
    assert_verdict(look("mounts"), "ok");
}

TEST(test_a_disk_that_the_kernel_made_read_only_fails_with_no_config)
{
    table("3 1 8:2 / /my\\040disk rw - ext4 /dev/b ro,errors=remount-ro");
    assert_verdict(look("mounts"), "fail fs.read-only/node");
    assert_string_equal(look("mounts")->findings.at->subject, "/my disk");
}

TEST(test_a_snapshot_that_a_user_has_entered_is_ignored)
{
    table("3 1 0:7 / /tank/.zfs/snapshot/daily rw - zfs tank@daily ro,xattr\n"
          "4 1 0:8 / /home/.snapshot rw - nfs srv:/home/.snapshot rw\n"
          "5 4 0:9 / /home/.snapshot/hourly.0 rw - nfs srv:/home/.snapshot/hourly.0 rw");
    assert_verdict(look("mounts"), "ok");
    assert_string_equal(look("mounts")->detail, "1 filesystem");
    table("3 1 0:7 / /tank/snapshot rw - zfs tank/snapshot ro,xattr");
    assert_verdict(look("mounts"), "fail fs.read-only/node");
}

TEST(test_a_users_own_mount_is_ignored)
{
    configure("mount /home { type = nfs4 }");
    table(HOME("rw") "\n3 2 0:8 / /home ro - fuse.sshfs me ro,user_id=1000,group_id=1000");
    assert_verdict(look("mounts"), "ok");
}

TEST(test_an_automounted_path_counts_if_it_can_be_reached)
{
    configure("mount /home/a { type = nfs4 }");
    table("2 1 0:9 / /home rw - autofs auto.home rw");
    assert_verdict(look("mounts"), "fail fs.missing/node");
    scratch_mkdir("home/a");
    assert_verdict(look("mounts"), "ok");
}

TEST(test_a_full_filesystem_only_warns)
{
    table("");
    configure("mount / {\n free_min = 1K\n inodes_min = 1\n}");
    assert_verdict(look("mounts"), "ok");
    configure("mount / { free_min = 100% }");
    assert_verdict(look("mounts"), "warn fs.full/unknown");
}

TEST_UNLESS(data_missing, test_real_mount_tables_are_clean)
{
    static const char *const nodes[] = {"mlx4-edac-3numa", "hfi1-mlx4-mlx5", "intel-2s8c2t",
                                        "power9-2s-gpu-numa"};
    for (size_t i = 0; i < COUNT(nodes); i++)
        assert_true(look_under(data_path(format("nodes/%s", nodes[i])), "mounts")->status <=
                    CHECK_OK);
}

static _Atomic int *runs;

static int work(int root, const char *subject, int64_t timeout, void *answer)
{
    (void)root, (void)timeout, (void)answer;
    if (text_equal(subject, "stuck")) {
        ++*runs;
        pause();
    }
    return 0;
}

TEST(test_a_stuck_probe_is_never_doubled_and_holds_up_no_other)
{
    struct probes *probes = NULL;
    struct probe_request stuck = {work, "stuck", 0, 1, HOUR}, quick = {work, "quick", 0, 1, HOUR};
    runs = mmap(NULL, sizeof *runs, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int64_t deadline = clock_steady() + 2 * MINUTE, now = 0;
    for (; !probes_ask(&probes, &stuck, now)->answers &&
           (probes_ask(&probes, &quick, now)->answers < 20 || !*runs);
         now += PROBE_WAIT / 4) {
        assert_true(clock_steady() < deadline);
        probes_start(probes, STDIN_FILENO, now, 0);
        usleep(2000);
    }
    assert_int_equal(*runs, 1);
    assert_int_equal(probes_ask(&probes, &stuck, now + HOUR)->error, -ETIME);
    probes_free(probes);
}

TEST(test_a_block_with_only_floors_is_about_the_filesystem_that_holds_its_path)
{
    scratch_write("proc/self/mountinfo", "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n");
    scratch_write("tmp/file", "");
    configure("mount /tmp { free_min = 1K }");
    assert_verdict(look("mounts"), "ok");
    configure("mount /tmp { free_min = 100% }");
    assert_verdict(look("mounts"), "warn fs.full/unknown");
    configure("mount /absent { free_min = 1K }");
    assert_verdict(look("mounts"), UNKNOWN);
    configure("mount /tmp {\n free_min = 1K\n type = *\n}");
    assert_verdict(look("mounts"), "fail fs.missing/node");
}
