/* What the daemon keeps from one pass to the next must not hide a change. These use the real /proc.
 */
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "procfs/file_cache.h"
#include "procfs/processes.h"
#include "procfs/stat.h"
#include "support.h"

#define auto_cache CLEANUP(file_cache_free) struct file_cache
#define USER_ID 54321

static const char *not_root(void)
{
    return geteuid() ? "only root's processes are remembered" : NULL;
}

static const char *cannot_mount(void)
{
    bool able = geteuid() == 0 && unshare(CLONE_NEWNS) == 0 &&
                mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0;
    return able ? NULL : "mounting needs root";
}

/* One round, in which both kinds of read must agree. */
static const char *read_round(struct file_cache *cache, const char *path)
{
    auto_close int root = open("/", O_PATH);
    auto_buf struct buf text = {0};
    char line[64];
    file_cache_refresh(cache, root);
    int error = file_cache_read(cache, root, path, MB, &text);
    assert_int_equal(file_cache_read_line(cache, root, path, line, sizeof line), error);
    if (error)
        return strerror(-error);
    assert_string_equal(buf_text(&text), format("%s\n", line));
    return format("%s", line);
}

/* A child that sleeps, but for carrying out each line that `tell` sends: a new name, or "user". */
struct sleeper {
    pid_t pid;
    int orders, answers;
};

static void tell(const struct sleeper *sleeper, const char *order)
{
    char done;
    struct proc_stat stat;
    assert_true(write(sleeper->orders, order, strlen(order)) > 0);
    assert_int_equal(read(sleeper->answers, &done, 1), 1);
    while (proc_stat_read(&stat, AT_FDCWD, "/proc/%d/stat", sleeper->pid) && stat.state != 'S')
        usleep(1000);
}

static struct sleeper start_sleeper(void)
{
    int orders[2], answers[2];
    assert_int_equal(pipe(orders) | pipe(answers), 0);
    struct sleeper sleeper = {fork(), orders[1], answers[0]};
    while (!sleeper.pid) {
        char order[16] = "";
        close_pointer(&sleeper.orders);
        if (read(orders[0], order, sizeof order - 1) <= 0 ||
            (text_equal(order, "user") ? setuid(USER_ID) : prctl(PR_SET_NAME, order)) < 0 ||
            write(answers[1], "", 1) < 0)
            _exit(0);
    }
    close(orders[0]);
    close(answers[1]);
    tell(&sleeper, "first");
    return sleeper;
}

static void end_sleeper(const struct sleeper *sleeper)
{
    close(sleeper->orders);
    close(sleeper->answers);
    assert_int_equal(waitpid(sleeper->pid, NULL, 0), sleeper->pid);
}

TEST(test_an_open_file_gives_its_current_content_until_its_process_has_gone)
{
    auto_cache cache = {0};
    struct sleeper sleeper = start_sleeper();
    const char *path = format("proc/%d/comm", sleeper.pid);
    assert_string_equal(read_round(&cache, path), "first");
    tell(&sleeper, "next");
    assert_string_equal(read_round(&cache, path), "next");
    assert_int_equal(cache.count, 1);
    end_sleeper(&sleeper);
    assert_string_equal(read_round(&cache, path), strerror(ENOENT));
    assert_int_equal(cache.count, 0);
}

TEST(test_an_ordinary_file_may_be_replaced)
{
    auto_cache cache = {0};
    scratch_write("a", "old\n");
    assert_string_equal(read_round(&cache, scratch("a")), "old");
    scratch_remove("a");
    scratch_write("a", "new\n");
    assert_string_equal(read_round(&cache, scratch("a")), "new");
}

TEST(test_a_file_that_is_no_longer_read_is_closed)
{
    auto_cache cache = {0};
    read_round(&cache, "proc/sys/kernel/osrelease");
    for (int round = 0; round < 20; round++)
        assert_string_equal(read_round(&cache, "proc/sys/kernel/ostype"), "Linux");
    assert_int_equal(cache.count, 1);
}

TEST_UNLESS(cannot_mount, test_a_mount_over_an_open_file_is_seen_in_the_next_round)
{
    auto_cache cache = {0};
    scratch_write("a", "Other\n");
    assert_string_equal(read_round(&cache, "proc/sys/kernel/ostype"), "Linux");
    assert_int_equal(mount(scratch("a"), "/proc/sys/kernel/ostype", "none", MS_BIND, NULL), 0);
    assert_string_equal(read_round(&cache, "proc/sys/kernel/ostype"), "Other");
    assert_int_equal(umount("/proc/sys/kernel/ostype"), 0);
    assert_string_equal(read_round(&cache, "proc/sys/kernel/ostype"), "Linux");
}

/* "NAME UID", or "gone". */
static const char *scan_for(pid_t pid, struct idle_processes *idle)
{
    auto_close int root = open("/", O_PATH);
    CLEANUP(processes_free) struct processes processes = {0};
    assert_int_equal(processes_scan(root, "", idle, &processes), 0);
    array_each (process, &processes)
        if (process->pid == pid)
            return format("%s %d", process->name, (int)process->uid);
    return "gone";
}

TEST_UNLESS(not_root, test_a_scan_sees_each_change_of_a_process_that_slept)
{
    struct idle_processes idle = {0};
    struct sleeper sleeper = start_sleeper();
    for (int scan = 0; scan < 3; scan++)
        assert_string_equal(scan_for(sleeper.pid, &idle), "first 0");
    assert_true(idle.count > 0);
    tell(&sleeper, "next");
    assert_string_equal(scan_for(sleeper.pid, &idle), "next 0");
    tell(&sleeper, "user");
    assert_string_equal(scan_for(sleeper.pid, &idle), format("next %d", USER_ID));
    end_sleeper(&sleeper);
    assert_string_equal(scan_for(sleeper.pid, &idle), "gone");
    free(idle.at);
}
