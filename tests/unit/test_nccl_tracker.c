/* The NCCL tracker's page, after jobs of the stand-in NCCL, with a process for each rank. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "../../spank/tracker/nccl/abi.h"
#include "base/clock.h"
#include "base/io.h"
#include "ipc/nccl_page.h"
#include "support.h"

#define RANKS 4
#define ODD 1
#define KERNELS (NCCL_SITE_MODE "=kernels")
#define FILE_BYTES (NCCL_PAGE_OFFSET + sizeof(struct nccl_page))

/* As measured on NCCL 2.30.7's headers. The stand-in shares these declarations. */
#define AT(member, offset) _Static_assert(offsetof(struct nccl_event, member) == (offset), #member)
AT(parent, 8);
AT(group_api.depth, 28);
AT(coll_api.count, 32);
AT(coll_api.type, 40);
AT(coll_api.root, 48);
AT(coll_api.captured, 64);
AT(p2p_api.captured, 56);
AT(coll.function, 32);
AT(coll.count, 56);
AT(coll.root, 64);
AT(coll.type, 72);
AT(coll.channels, 80);
AT(p2p.type, 40);
AT(p2p.count, 48);
AT(p2p.peer, 56);
AT(p2p.channels, 60);

#define await(condition)                                                                           \
    for (int64_t deadline = clock_steady() + MINUTE; !(condition); usleep(1000))                   \
        if (clock_steady() > deadline)                                                             \
    fail_msg("never true: %s", #condition)

static pid_t pids[RANKS];
static struct page *pages[RANKS];
static const char *folder;
static rlim_t file_limit = RLIM_INFINITY;

static void stop(void)
{
    for (int rank = 0; rank < RANKS; rank++) {
        if (pids[rank] > 0 && kill(pids[rank], SIGKILL) == 0)
            waitpid(pids[rank], NULL, 0);
        if (pages[rank])
            munmap(pages[rank], FILE_BYTES);
        pids[rank] = 0;
        pages[rank] = NULL;
    }
}

/* Each setting is a variable, or an option of the job. "RANK" numbers the ranks backwards. */
static void run_rank(int rank, const char *shape, const char *const *settings)
{
    const char *argv[8] = {NCCL_JOB}, **next = argv + 1;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(open(format("%s/out-%d", folder, rank), O_WRONLY | O_CREAT, 0600), STDOUT_FILENO);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){file_limit, file_limit});
    clearenv();
    setenv("HOME", scratch("home"), 1);
    setenv("NCCL_DEBUG", "INFO", 1);
    setenv(NCCL_PLUGIN_VARIABLE, NCCL_TRACKER, 1);
    setenv(TRACKER_SOCKET, scratch("no-daemon"), 1);
    setenv("SLURM_PROCID", format("%d", rank), 1);
    setenv("SLURM_NTASKS", format("%d", RANKS), 1);
    setenv("SLURM_STEP_NUM_TASKS", format("%d", RANKS), 1);
    for (; *settings; settings++) {
        if (**settings == '-')
            *next++ = *settings;
        else
            putenv(text_equal(*settings, "RANK") ? text_format("RANK=%d", RANKS - 1 - rank)
                                                 : text_copy(*settings));
    }
    *next++ = folder;
    *next = shape;
    execv(*argv, (char **)argv);
    _exit(127);
}

static void start_with(const char *const *words)
{
    static int runs;
    stop();
    scratch_mkdir(format("run-%d", ++runs));
    folder = scratch(format("run-%d", runs));
    for (int rank = 0; rank < RANKS; rank++) {
        assert_true((pids[rank] = fork()) >= 0);
        if (!pids[rank])
            run_rank(rank, words[0], words + 1);
    }
}

/* Takes a shape, and then settings. */
#define start(...) start_with((const char *[]){__VA_ARGS__, NULL})

static bool map_page(int rank)
{
    for (int fd = 0; !pages[rank] && fd < 16; fd++) {
        char path[64], target[64] = "";
        snprintf(path, sizeof path, "/proc/%d/fd/%d", pids[rank], fd);
        if (readlink(path, target, sizeof target - 1) < 0 || !strstr(target, "memfd:" PAGE_NAME))
            continue;
        auto_close int file = open(path, O_RDONLY);
        if (lseek(file, 0, SEEK_END) == FILE_BYTES)
            pages[rank] = mmap(NULL, FILE_BYTES, PROT_READ, MAP_SHARED, file, 0);
    }
    return pages[rank];
}

static const struct nccl_page *record_of(int rank)
{
    await(map_page(rank));
    const struct nccl_page *record = (void *)((char *)pages[rank] + NCCL_PAGE_OFFSET);
    await(record->comm_count);
    return record;
}

static const struct nccl_comm *world_of(int rank)
{
    return &record_of(rank)->comms[0];
}

static const struct nccl_call *call_of(int rank, uint32_t number)
{
    await(nccl_reached(world_of(rank)->called, number));
    return &record_of(rank)->history[0][number % NCCL_HISTORY];
}

static enum nccl_state state_of(int rank, uint32_t number)
{
    return nccl_call_state(world_of(rank), call_of(rank, number), record_of(rank)->kernels);
}

/* Lets what is held go on, and returns the output of rank 0 once all have ended well. */
static const char *finish(void)
{
    struct buf output = {0};
    assert_int_equal(file_replace(format("%s/go", folder), "", 0), 0);
    for (int rank = 0, status; rank < RANKS; pids[rank++] = 0) {
        await(waitpid(pids[rank], &status, WNOHANG) > 0);
        assert_int_equal(status, 0);
    }
    assert_int_equal(file_read(AT_FDCWD, format("%s/out-0", folder), KB, &output), 0);
    const char *text = format("%s", buf_text(&output));
    buf_free(&output);
    return text;
}

TEST(a_healthy_jobs_calls_are_all_recorded_and_done)
{
    static const uint8_t functions[] = {NCCL_ALL_GATHER, NCCL_BROADCAST, NCCL_RECV, NCCL_SEND,
                                        NCCL_REDUCE_SCATTER};
    start("resting", KERNELS);
    await(world_of(2)->done == 8);
    const struct nccl_comm *world = world_of(2);
    assert_true(world->id == 0x1000 && world->rank == 2 && world->size == RANKS);
    assert_true(world->called == 8 && world->started == 8 && world->collectives == 6);
    assert_int_equal(world->doubts, 0);
    for (uint32_t number = 4; number <= 8; number++) {
        const struct nccl_call *call = call_of(2, number);
        assert_int_equal(call->function, functions[number - 4]);
        assert_int_equal(call->count * nccl_types[call->type].bytes, 4096);
        assert_int_equal(call->root, number == 5 ? RANKS - 1 : ANYONE);
        assert_int_equal(call->group, number == 7 ? 6 : number);
        assert_int_equal(state_of(2, number), NCCL_STATE_DONE);
    }
    assert_true(call_of(2, 6)->peer == 1 && call_of(2, 7)->peer == 3 && call_of(2, 8)->seq == 6);
    const struct nccl_peer *peers = &record_of(2)->peers[world->first_peer];
    assert_true(peers[1].receives == 1 && !peers[1].sends && peers[3].sends == 1);
    assert_int_equal(((struct page_legend *)(pages[2] + 1))->kind, PAGE_NCCL);
    assert_true(pages[2]->head.phase == PHASE_RUN && !pages[2]->head.exited && !world->closed);
    finish();
    assert_true(pages[2]->head.phase == PHASE_DONE && pages[2]->head.exited && world->closed);
}

TEST(kernel_events_are_off_unless_the_site_or_the_user_asks)
{
    start("stuck");
    await(state_of(0, 4) == NCCL_STATE_LAUNCHED);
    assert_true(!record_of(0)->kernels && !world_of(0)->started && !world_of(0)->doubts);
    start("stuck", KERNELS, NCCL_USER_MODE "=calls");
    assert_false(record_of(0)->kernels);
    start("stuck", NCCL_SITE_MODE "=calls", NCCL_USER_MODE "=Kernels");
    for (int rank = 0; rank < RANKS; rank++)
        await(state_of(rank, 4) == NCCL_STATE_RUNNING);
    finish();
}

TEST(a_rank_that_is_late_on_the_host_differs_from_one_held_on_its_gpu)
{
    start("late", KERNELS);
    await(state_of(0, 4) == NCCL_STATE_RUNNING && world_of(ODD)->done == 3);
    assert_int_equal(world_of(ODD)->called, 3);
    start("held", KERNELS);
    await(state_of(0, 4) == NCCL_STATE_RUNNING && state_of(ODD, 4) == NCCL_STATE_QUEUED);
    assert_int_equal(world_of(ODD)->started, 3);
    finish();
}

TEST(a_first_use_waits_on_the_host_and_names_no_peer)
{
    start("late-first");
    await(state_of(0, 1) == NCCL_STATE_ON_HOST);
    assert_int_equal(world_of(ODD)->called, 0);
    start("cycle-first");
    await(state_of(0, 4) == NCCL_STATE_ON_HOST);
    assert_true(call_of(0, 4)->function == NCCL_RECV && call_of(0, 4)->launched != 4);
    start("open-group");
    await(state_of(ODD, 4) == NCCL_STATE_GROUPED);
    finish();
}

TEST(different_calls_share_a_sequence_number_however_far_the_hosts_have_run)
{
    start("ahead-different");
    call_of(0, 304);
    call_of(ODD, 304);
    assert_true(call_of(0, 4)->seq == 4 && call_of(0, 4)->function == NCCL_ALL_REDUCE);
    assert_true(call_of(ODD, 4)->seq == 4 && call_of(ODD, 4)->function == NCCL_ALL_GATHER);
    start("size");
    assert_true(call_of(0, 4)->count == 1024 && call_of(ODD, 4)->count == 2048);
    stop();
}

TEST(completions_stay_exact_when_the_history_has_been_overwritten)
{
    start("far-ahead", KERNELS);
    await(call_of(0, 1504) && world_of(0)->started == 4);
    assert_true(world_of(0)->done == 3 && call_of(0, 4)->number == 4 + NCCL_HISTORY);
    await(state_of(0, 4 + NCCL_HISTORY) == NCCL_STATE_QUEUED);
    finish();
    assert_true(world_of(0)->done == 1504 && !world_of(0)->doubts);
}

TEST(a_cycle_has_numbered_messages_in_separate_groups)
{
    start("cycle", KERNELS);
    await(state_of(0, 6) == NCCL_STATE_RUNNING && state_of(0, 7) == NCCL_STATE_QUEUED);
    const struct nccl_call *receive = call_of(0, 6), *send = call_of(0, 7);
    assert_true(receive->peer == RANKS - 1 && receive->message == 2 && receive->group == 6);
    assert_true(send->peer == 1 && send->message == 2 && send->group == 7);
    stop();
}

TEST(a_nested_group_is_one_group_and_a_last_broadcast_is_not_taken_for_held)
{
    start("groups", KERNELS);
    await(world_of(ODD)->done == 9 && state_of(ODD, 10) == NCCL_STATE_UNSEEN);
    assert_true(call_of(ODD, 4)->count == 1024 && call_of(ODD, 5)->group == 4);
    for (uint32_t number = 6; number <= 9; number++)
        assert_int_equal(call_of(ODD, number)->group, 6);
    assert_true(call_of(ODD, 10)->group == 10 && !world_of(ODD)->doubts);
    finish();
}

TEST(a_sub_communicator_has_its_own_ranks_and_counts)
{
    start("sub");
    call_of(3, 4);
    const struct nccl_comm *half = &record_of(3)->comms[1];
    assert_true(half->id == 0x1002 && half->rank == 1 && half->size == 2 && half->called == 2);
    assert_true(half->first_peer == RANKS && pages[3]->head.rank == 3);
    assert_true(record_of(3)->history[1][2].order == 5 && call_of(3, 4)->order == 6);
    stop();
}

TEST(captured_calls_are_left_out_and_prove_nothing)
{
    start("graphs", KERNELS);
    await(world_of(0)->replayed == 2 && world_of(0)->replay_channels == 2);
    assert_true(world_of(0)->called == 3 && world_of(0)->doubts == NCCL_DOUBT_GRAPHS);
    finish();
    assert_int_equal(world_of(0)->replay_channels, 0);
    start("graphs");
    await(world_of(0)->doubts == NCCL_DOUBT_GRAPHS);
    finish();
}

TEST(v4_is_recorded_and_proves_nothing_from_order)
{
    start("groups", "-4", KERNELS);
    await(world_of(ODD)->done == 10);
    assert_true(record_of(ODD)->interface == 4 && world_of(ODD)->doubts == NCCL_DOUBT_ORDER);
    assert_true(call_of(ODD, 4)->count == 2048 && call_of(ODD, 9)->group == 6);
    finish();
    start("late", "-4");
    assert_int_equal(world_of(0)->doubts, NCCL_DOUBT_ORDER | NCCL_DOUBT_GRAPHS);
    finish();
}

static unsigned doubts_at_end(int rank)
{
    const struct nccl_comm *world = world_of(rank);
    finish();
    return world->doubts;
}

TEST(a_call_that_was_never_launched_spoils_the_sequence_numbers)
{
    start("simulated");
    assert_int_equal(doubts_at_end(ODD), NCCL_DOUBT_UNLAUNCHED);
}

TEST(kernel_events_are_doubted_where_nccl_miscounts_them)
{
    start("self", KERNELS);
    assert_int_equal(doubts_at_end(0), NCCL_DOUBT_SHIFTED);
    start("roots", KERNELS);
    assert_int_equal(doubts_at_end(0), NCCL_DOUBT_SHIFTED);
    start("resting", KERNELS, "STAND_IN_NCCL_VERSION=23102");
    assert_int_equal(doubts_at_end(0), NCCL_DOUBT_SHIFTED);
    start("resting", KERNELS, "STAND_IN_NCCL_VERSION=23102", "NCCL_ALLGATHERV_ENABLE=0");
    assert_int_equal(doubts_at_end(0), 0);
}

TEST(the_rank_is_the_frameworks_or_the_tasks_or_else_a_guess)
{
    start("late", "RANK", "WORLD_SIZE=4", "TORCHELASTIC_RESTART_COUNT=2");
    assert_true(record_of(0)->rank_source == NCCL_RANK_OF_FRAMEWORK && record_of(0)->restart == 2);
    assert_true(pages[0]->head.rank == 3 && pages[0]->head.size == 4 && *pages[0]->world);
    start("late");
    assert_true(record_of(2)->rank_source == NCCL_RANK_OF_LAUNCHER && pages[2]->head.rank == 2);
    start("late", "SLURM_STEP_NUM_TASKS=1");
    assert_true(record_of(2)->rank_source == NCCL_RANK_GUESSED && pages[2]->head.size == RANKS);
    stop();
}

TEST(closed_entries_are_reused_and_a_full_table_makes_the_rank_inexact)
{
    start("churn", KERNELS);
    const struct nccl_comm *reused = &record_of(0)->comms[1];
    finish();
    assert_true(reused->id == 0x1000 + NCCL_COMMS && !reused->called && !pages[0]->head.inexact);
    assert_true(!record_of(0)->history[1][1].launched && reused->first_peer == RANKS);
    start("crowd", KERNELS);
    await(world_of(0)->done == 4);
    assert_true(pages[0]->head.inexact);
    finish();
}

TEST(the_page_outlives_nccls_unloading_of_the_plugin)
{
    start("reload");
    await(record_of(0)->comms[1].called == 1);
    assert_true(world_of(0)->closed && pages[0]->head.phase == PHASE_RUN && !pages[0]->head.exited);
    finish();
}

TEST(a_job_runs_as_usual_where_it_can_have_no_page)
{
    file_limit = MB;
    start("healthy", KERNELS);
    file_limit = RLIM_INFINITY;
    assert_string_equal(finish(), "profiler: Rollcall\nrank 0 ready\nrank 0 done\n");
}

static void assert_profiler(const char *name, const char *setting)
{
    start("healthy", setting);
    assert_contains(finish(), format("profiler: %s\n", name));
}

TEST(it_yields_to_a_profiler_that_nccl_would_have_loaded)
{
    const char *path = format("LD_LIBRARY_PATH=%s", scratch("lib"));
    scratch_mkdir("lib");
    assert_profiler("none", NCCL_USER_MODE "=off");
    scratch_write("home/.nccl.conf", "#NCCL_PROFILER_PLUGIN=" OTHER_PROFILER "\nNCCL_ALGO=Ring\n");
    assert_profiler("Rollcall", path);
    scratch_write("own.conf", "NCCL_ALGO=Ring\r\nNCCL_PROFILER_PLUGIN=" OTHER_PROFILER "\r\n");
    assert_profiler("other", format("NCCL_CONF_FILE=%s", scratch("own.conf")));
    scratch_write("home/.nccl.conf", "NCCL_PROFILER_PLUGIN=none");
    assert_profiler("none", path);
    scratch_write("home/.nccl.conf", "NCCL_PROFILER_PLUGIN=" NCCL_TRACKER);
    assert_profiler("Rollcall", path);
    scratch_write("home/.nccl.conf", "NCCL_PROFILER_PLUGIN=site\n");
    assert_int_equal(symlink(OTHER_PROFILER, scratch("lib/libnccl-profiler-site.so")), 0);
    assert_profiler("other", path);
    scratch_remove("home/.nccl.conf");
    assert_int_equal(symlink(OTHER_PROFILER, scratch("lib/libnccl-profiler.so")), 0);
    assert_profiler("other", path);
    assert_profiler("other", "LD_PRELOAD=" OTHER_PROFILER);
}
