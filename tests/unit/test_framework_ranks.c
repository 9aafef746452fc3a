/* The finder of a framework's ranks, on made-up /proc trees. */
#include <fcntl.h>
#include <sys/stat.h>

#include "binding/framework_ranks.h"
#include "support.h"

#define PYTHON "/usr/bin/python3.11"
#define BASH "/usr/bin/bash"
#define FORKED NULL /* in place of a command line */
#define TORCHRUN "python3 /venv/bin/torchrun --nproc-per-node=2 train.py"
#define SPAWNED "python3 -c spawn_main() --multiprocessing-fork"
#define ELASTIC "TORCHELASTIC_RUN_ID=none MASTER_PORT=29500 WORLD_SIZE=4 LOCAL_WORLD_SIZE=2 "

static struct tree_process processes[256];
static struct process_tree tree = {processes};
static struct framework_rank latest[64];

static void write_words(int pid, const char *name, const char *words)
{
    auto_free char *bytes = xstrdup(words);
    for (char *space = bytes; (space = strchr(space, ' '));)
        *space++ = '\0';
    scratch_write_bytes(format("proc/%d/%s", pid, name), bytes, strlen(words) + 1);
}

static void write_stat(int pid, int parent, bool forked, int threads, int started)
{
    scratch_write(format("proc/%d/stat", pid),
                  format("%d (name) S %d 1 1 0 -1 %d 0 0 0 0 0 0 0 0 20 0 %d 0 %d 0 0\n", pid,
                         parent, forked ? PF_FORKNOEXEC : 0, threads, started));
}

static void process(int pid, int parent, const char *program, const char *words, const char *env)
{
    scratch_mkdir(format("proc/%d/fd", pid));
    write_stat(pid, parent, !words, 1, 1000);
    write_words(pid, "cmdline", text_or(words, "python3"));
    write_words(pid, "environ", env);
    assert_int_equal(symlink(program, scratch(format("proc/%d/exe", pid))), 0);
}

static int compare_parents(const void *a, const void *b)
{
    const struct tree_process *first = a, *second = b;
    return first->parent != second->parent ? first->parent - second->parent
                                           : first->pid - second->pid;
}

static int open_proc(void)
{
    int proc = open(scratch("proc"), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_closedir DIR *all = opendir(scratch("proc"));
    assert_non_null(all);
    tree.count = 0;
    for (struct dirent *entry; all && (entry = readdir(all));)
        tree.count += process_tree_read_process(proc, (int)strtol(entry->d_name, NULL, 10),
                                                &tree.at[tree.count]);
    array_sort(&tree, compare_parents);
    return proc;
}

/* "RANK/SIZE:PID" for each rank under the children of pid 1, which are the tasks. */
static const char *find(void)
{
    auto_close int proc = open_proc();
    auto_buf struct buf text = {0};
    struct framework_ranks found = {0};
    int tasks[16];
    size_t count = 0;
    process_tree_each_child (i, &tree, 1)
        tasks[count++] = tree.at[i].pid;
    framework_ranks_find(proc, &tree, tasks, count, &found);
    array_each (rank, &found) {
        assert_in_range(rank->env.rank, 0, rank->env.size - 1);
        buf_separate(&text, " ");
        buf_printf(&text, "%d/%d:%d", rank->env.rank, rank->env.size, rank->pid);
        latest[rank - found.at] = *rank;
    }
    free(found.at);
    return format("%s", buf_text(&text));
}

static uint64_t run_of(const char *env)
{
    scratch_remove("proc");
    process(10, 1, PYTHON, "python3 train.py", env);
    assert_string_not_equal(find(), "");
    return latest->env.run;
}

TEST(torchruns_ranks_are_found_without_its_agent_or_their_data_loaders)
{
    process(10, 1, PYTHON, TORCHRUN, "SLURM_PROCID=1");
    process(11, 10, PYTHON, "python3 -u train.py", ELASTIC "RANK=2 LOCAL_RANK=0");
    process(12, 10, PYTHON, "python3 -u train.py", ELASTIC "RANK=3 LOCAL_RANK=1");
    process(13, 11, PYTHON, FORKED, ELASTIC "RANK=2 LOCAL_RANK=0");
    process(14, 12, PYTHON, SPAWNED, ELASTIC "RANK=3 LOCAL_RANK=1");
    write_stat(14, 12, false, 50, 1000);
    assert_string_equal(find(), "2/4:11 3/4:12");
    assert_int_equal(latest[1].env.source, RANK_BY_TORCHRUN);
    assert_int_equal(latest[1].env.local_rank, 1);
    assert_int_equal(latest[1].parent, 10);
    assert_int_equal(latest[1].task, 10);
    assert_int_equal(latest[1].start_time, 1000);
}

TEST(a_launcher_whose_rank_is_its_nodes_number_is_no_rank)
{
    process(10, 1, PYTHON, TORCHRUN, "RANK=1 WORLD_SIZE=2");
    assert_string_equal(find(), "");
    process(20, 1, PYTHON, "python3 launch.py", "RANK=0 WORLD_SIZE=2");
    process(21, 20, PYTHON, "python3 train.py", ELASTIC "RANK=1");
    assert_string_equal(find(), "1/4:21");
}

TEST(a_rank_that_starts_the_others_is_one_too)
{
    process(10, 1, PYTHON, "python3 train.py", "RANK=0 WORLD_SIZE=2");
    process(11, 10, PYTHON, "python3 train.py", "RANK=1 WORLD_SIZE=2");
    assert_string_equal(find(), "0/2:10 1/2:11");
}

TEST(the_training_represents_its_rank_rather_than_a_wrapper_or_a_monitor)
{
    process(10, 1, BASH, "bash wrapper", "SLURM_PROCID=0");
    process(11, 10, "/usr/bin/tee", "tee log", "RANK=3 WORLD_SIZE=4");
    assert_string_equal(find(), "");
    process(12, 10, PYTHON, "python3 monitor.py", "RANK=3 WORLD_SIZE=4");
    process(13, 10, PYTHON " (deleted)", "python3 train.py", "RANK=3 WORLD_SIZE=4");
    write_stat(13, 10, false, 9, 1000);
    assert_string_equal(find(), "3/4:13");
}

TEST(torchruns_rank_need_not_be_python)
{
    process(10, 1, PYTHON, TORCHRUN, "");
    process(11, 10, BASH, "bash wrapper", ELASTIC "RANK=0");
    process(12, 11, "/usr/bin/tee", "tee log", ELASTIC "RANK=0");
    assert_string_equal(find(), "0/4:11");
    process(13, 11, PYTHON, "python3 train.py", ELASTIC "RANK=0");
    assert_string_equal(find(), "0/4:13");
    assert_int_equal(latest->parent, 10);
}

TEST(tasks_that_inherit_one_rank_from_their_batch_script_keep_slurms_numbers)
{
    process(10, 1, PYTHON, "python3 train.py", "RANK=0 WORLD_SIZE=2 SLURM_PROCID=0");
    process(11, 1, PYTHON, "python3 train.py", "RANK=0 WORLD_SIZE=2 SLURM_PROCID=1");
    assert_string_equal(find(), "");
}

TEST(only_a_number_below_the_world_size_is_a_rank)
{
    static const char *const invalid[] = {"RANK=2 WORLD_SIZE=2",
                                          "RANK=-1 WORLD_SIZE=2",
                                          "RANK= WORLD_SIZE=2",
                                          "RANK=1",
                                          "RANK=1x WORLD_SIZE=2",
                                          "RANK=0 WORLD_SIZE=1",
                                          "RANK=1 WORLD_SIZE=99999999999999999999",
                                          "LOCAL_RANK=1 WORLD_SIZE=2"};
    process(10, 1, PYTHON, "python3 train.py", "RANK=\t01\r WORLD_SIZE=2\n");
    assert_string_equal(find(), "1/2:10");
    for (size_t i = 0; i < COUNT(invalid); i++) {
        write_words(10, "environ", invalid[i]);
        assert_string_equal(find(), "");
    }
}

TEST(the_nodes_of_a_run_agree_on_it_though_their_restart_counts_differ)
{
#define STEP ELASTIC "SLURM_STEP_NUM_TASKS=2 "
    uint64_t run = run_of(STEP "RANK=0 SLURM_STEP_ID=0 SLURM_PROCID=0 MASTER_ADDR=localhost");
    assert_int_equal(run, run_of(STEP "RANK=3 SLURM_STEP_ID=0 SLURM_PROCID=1 MASTER_ADDR=n1 "
                                      "TORCHELASTIC_RESTART_COUNT=1"));
    assert_int_not_equal(run, run_of(STEP "RANK=0 SLURM_STEP_ID=1"));
    assert_int_not_equal(run, run_of("MASTER_PORT=1 " STEP "RANK=0 SLURM_STEP_ID=0"));
}

TEST(steps_that_start_one_node_each_are_one_run)
{
    assert_int_equal(
        run_of(ELASTIC "RANK=0 MASTER_ADDR=n1"),
        run_of(ELASTIC "RANK=2 MASTER_ADDR=n1 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1"));
}

TEST(on_one_node_each_restart_and_each_task_is_its_own_run)
{
#define ALONE "WORLD_SIZE=2 " ELASTIC "RANK=0 "
    uint64_t run = run_of(ALONE "TORCHELASTIC_RESTART_COUNT=0 SLURM_PROCID=0");
    assert_int_not_equal(run, run_of(ALONE "TORCHELASTIC_RESTART_COUNT=0 SLURM_PROCID=1"));
    assert_int_not_equal(run, run_of(ALONE "TORCHELASTIC_RESTART_COUNT=1 SLURM_PROCID=0"));
    assert_int_equal(latest->env.restart, 1);
}

TEST(torchrun_is_known_by_its_program_and_not_by_an_argument)
{
    static const char *const agents[] = {TORCHRUN, "python3 -u -m torch.distributed.run x.py",
                                         "python3 -W ignore -mtorch.distributed.launch x.py"};
    process(10, 1, BASH, "bash torchrun", "");
    process(11, 10, PYTHON, "python3 train.py --launcher torchrun", "");
    auto_close int proc = open_proc();
    assert_false(framework_task_has_torchrun(proc, &tree, 10));
    for (size_t i = 0; i < COUNT(agents); i++) {
        write_words(11, "cmdline", agents[i]);
        assert_true(framework_task_has_torchrun(proc, &tree, 10));
    }
}

/* Two children of pid 10, the first with socket 101 and the second with 102, and 103 if `outside`
 * gives both a connection to another node. */
static void spawn_pair(int first, int second, const char *env, bool outside)
{
    process(10, 1, PYTHON, "python3 train.py", env);
    process(9, 10, PYTHON, "python3 -c resource_tracker", env);
    for (int i = 0; i < 2; i++) {
        int pid = i ? second : first;
        process(pid, 10, PYTHON, SPAWNED, env);
        scratch_write(format("proc/%d/maps", pid), "7f00-7f01 r-xp 0 8:1 5 /lib/libtorch_cpu.so\n");
        scratch_write(format("proc/%d/net/tcp", pid),
                      "  sl  local_address rem_address   st\n"
                      "0: 0100007F:9001 0100007F:733C 01 0:0 0:0 0 1000 0 102 1\n"
                      "1: 0A00000A:9002 0B00000A:8000 01 0:0 0:0 0 1000 0 201 1\n"
                      "2: 0A00000A:9003 0B00000A:8000 01 0:0 0:0 0 1000 0 202 1\n");
        scratch_write(format("proc/%d/net/tcp6", pid),
                      "0: FFFF0100007F:733C FFFF0100007F:9001 01 0:0 0:0 0 1000 0 101 1\n");
        for (int fd = 1; fd <= 1 + outside; fd++)
            assert_int_equal(symlink(format("socket:[%d0%d]", fd, i + 1),
                                     scratch(format("proc/%d/fd/%d", pid, fd))),
                             0);
    }
}

TEST(spawns_processes_are_numbered_as_they_started_even_if_pids_wrap)
{
    spawn_pair(32767, 300, "", false);
    assert_string_equal(find(), "0/2:32767 1/2:300");
    assert_contains(format("%s", framework_rank_world(latest).text), SPAWN_WORLD_PREFIX);
    write_stat(32767, 10, false, 1, 1001);
    assert_string_equal(find(), "0/2:300 1/2:32767");
}

TEST(spawns_numbers_span_tasks_only_if_its_processes_have_peers_elsewhere)
{
    spawn_pair(11, 12, "SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=3", false);
    assert_string_equal(find(), "0/2:11 1/2:12");
    scratch_remove("proc");
    spawn_pair(11, 12, "SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=3", true);
    assert_string_equal(find(), "4/6:11 5/6:12");
    scratch_remove("proc");
    spawn_pair(11, 12, "RANK=1 WORLD_SIZE=2", true);
    assert_string_equal(find(), "2/4:11 3/4:12");
}

TEST(a_pool_that_downloads_or_lacks_pytorch_has_no_ranks)
{
    spawn_pair(11, 12, "", true);
    scratch_remove("proc/12/fd/1");
    assert_string_equal(find(), "");
    scratch_remove("proc");
    spawn_pair(11, 12, "", false);
    scratch_write("proc/11/maps", "7f00-7f01 r-xp 0 8:1 5 /lib/libc.so.6\n");
    assert_string_equal(find(), "");
}

TEST(damaged_files_give_only_valid_ranks)
{
    spawn_pair(11, 12, "", true);
    process(20, 1, PYTHON, TORCHRUN, "");
    process(21, 20, PYTHON, "python3 train.py", "");
    for (int i = 0; i < 300; i++) {
        write_words(10, "environ", random_damage("SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=2000000"));
        write_words(20, "cmdline", random_damage(TORCHRUN));
        write_words(21, "environ", random_damage(ELASTIC "RANK=3"));
        scratch_write("proc/11/net/tcp6", random_damage("0: F:733C F:9001 01 0:0 0:0 0 1 0 101 1"));
        find();
    }
}
