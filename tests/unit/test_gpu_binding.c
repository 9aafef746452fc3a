/* Verdicts on ranks' GPUs, and on the GPUs that a job has not used. */
#include <fcntl.h>

#include "base/alloc.h"
#include "binding/gpu_survey.h"
#include "launch/gpu_request.h"
#include "support.h"

#define STEPD 100
#define OTHER_STEPD 200

static struct gpu_facts facts;
static struct gpu_owners owners;
static struct gpu_allocation allocation;
static struct gpu_history history;
static struct gpu_topology topology;
static struct gpu_placement world;
static struct findings found;

static void reset_topology(void)
{
    for (size_t i = 0; i < MAX_GPUS; i++)
        ranges_free(&topology.cpus[i]);
    array_each (nic, &topology.nics)
        ranges_free(&nic->cpus);
    free(topology.nics.at);
    topology = (struct gpu_topology){0};
}

/* A node of four GPUs, of which a step has Slurm's `numbers`, having asked for `requested`. */
static void allocate(const char *numbers, int64_t requested)
{
    gpu_placement_free(&world);
    reset_topology();
    ranges_free(&allocation.numbers);
    ranges_free(&history.own);
    allocation = (struct gpu_allocation){.requested = requested};
    history = (struct gpu_history){.read_at = facts.read_at};
    ranges_parse(&allocation.numbers, numbers);
    facts.driver = GPU_DRIVER_OK;
    facts.count = 0;
    for (int i = 0; i < 4; i++) {
        struct gpu *gpu = gpu_facts_add(&facts, GPU_NVIDIA);
        gpu->index = gpu->minor = i;
        gpu->process_total = gpu->utilization_percent = 0;
        text_set(gpu->pci, format("0000:0%d:00.0", i));
    }
}

static struct gpu_process *open_context(int index, int pid, int stepd, int64_t bytes)
{
    struct gpu *gpu = &facts.at[index];
    owners.at[index][gpu->processes.count] = stepd;
    gpu->processes.at[gpu->processes.count] = (struct gpu_process){pid, .memory_bytes = bytes};
    gpu->process_total++;
    gpu->utilization_percent = 90;
    return &gpu->processes.at[gpu->processes.count++];
}

/* Adds a rank for each digit, on that GPU; "-" is a rank with none. A rank's pid is its number. */
static void start(const char *gpus)
{
    for (const char *gpu = gpus; *gpu; gpu++) {
        array_push(&world)->rank = (uint32_t)(gpu - gpus);
        if (*gpu != '-')
            open_context(*gpu - '0', (int)(gpu - gpus), STEPD, 8 * GB);
    }
}

static void run_for(int64_t time)
{
    for (int64_t end = facts.read_at + time; facts.read_at < end;) {
        facts.read_at += 5 * SECOND;
        gpu_use_observe(&world.use, &history, &allocation, STEPD, &facts, &owners);
    }
}

static const char *summaries(void)
{
    struct buf text = {0};
    buf_puts(&text, "");
    array_each (finding, &found) {
        buf_separate(&text, "; ");
        buf_puts(&text, finding->summary);
        assert_non_null(finding->advice);
    }
    return kept(buf_take(&text));
}

static const char *verdict(void)
{
    run_for(5 * SECOND);
    ranges_free(&world.busy);
    gpu_history_busy(&history, &world.busy);
    array_each (rank, &world) {
        struct member member = {{.pid = (int)rank->rank}};
        ranges_free(&rank->gpus);
        gpu_rank_find_gpus(rank, &facts, &(struct members){&member, 1}, 0);
    }
    findings_free(&found);
    gpu_binding_judge(&topology, &world, &found);
    return summaries();
}

static const char *verdict_on(const char *numbers, int64_t requested, const char *gpus)
{
    allocate(numbers, requested);
    start(gpus);
    return verdict();
}

static const char *idle_after(int64_t time)
{
    run_for(time);
    findings_free(&found);
    gpu_use_judge(&world.use, &found);
    return summaries();
}

TEST(test_ranks_piled_on_one_gpu_while_others_idle_are_warned)
{
    assert_string_equal(verdict_on("0-3", 4, "0000"),
                        "ranks 0-3 share GPU 0 while allocated GPUs 1-3 idle");
    assert_int_equal(found.at[0].severity, SEVERITY_WARN);
    assert_false(binding_is_sustained(&found.at[0], 29 * SECOND));
    assert_true(binding_is_sustained(&found.at[0], 30 * SECOND));
    assert_string_equal(verdict_on("2-3", 0, "2222"),
                        "ranks 0-3 share GPU 2 while allocated GPU 3 idles");
}

TEST(test_more_ranks_than_gpus_and_a_slow_start_are_quiet)
{
    assert_string_equal(verdict_on("0-3", 4, "00112233"), "");
    assert_string_equal(verdict_on("1", 1, "1111"), "");
    assert_string_equal(verdict_on("0-1", 2, "0001"), "");
    assert_string_equal(verdict_on("0-3", 4, "00------"), "");
    allocate("0-1", 2);
    start("00");
    facts.at[0].utilization_percent = 0;
    assert_string_equal(verdict(), "");
}

TEST(test_a_small_context_on_the_first_gpu_is_not_the_ranks_gpu)
{
    allocate("0-3", 4);
    start("01--");
    for (int pid = 1; pid < 4; pid++)
        open_context(0, pid, STEPD, 400 * MB);
    assert_string_equal(verdict(), "");
    assert_string_equal(ranges_label(&world.at[1].gpus).text, "1");
}

TEST(test_sharing_on_purpose_is_quiet)
{
    allocate("0-1", 2);
    start("00");
    facts.at[0].processes.at[0].mps = facts.at[0].processes.at[1].mps = true;
    assert_string_equal(verdict(), "");
    allocate("0-1", 2);
    start("00");
    allocation.fractional = true;
    assert_string_equal(verdict(), "");
    allocation.fractional = false;
    facts.at[0].mig = 1;
    assert_string_equal(verdict(), "");
    assert_string_equal(idle_after(10 * MINUTE), "");
}

TEST(test_gpus_that_came_unasked_with_a_whole_node_are_not_missed)
{
    for (int requested = 0; requested <= 1; requested++) {
        assert_string_equal(verdict_on("0-3", requested, "0000"), "");
        assert_string_equal(idle_after(10 * MINUTE), "");
    }
    assert_string_equal(verdict_on("0-3", 2, "00"),
                        "ranks 0-1 share GPU 0 while 1 of the 2 allocated GPUs idles");
}

TEST(test_an_idle_gpu_is_named_only_if_slurms_order_is_certain)
{
    static const char *const cases[][2] = {{"0", " (GPU 1)"}, {"3", " (GPU 2)"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        allocate("0-1", 2);
        array_each (gpu, &facts)
            gpu->minor = 3 - gpu->index;
        start(cases[i][0]);
        assert_string_equal(idle_after(2 * MINUTE),
                            format("the job has not used 1 of its 2 GPUs%s", cases[i][1]));
    }
    allocate("0-1", 2);
    start("2"); /* gres.conf leaves out a GPU */
    assert_string_equal(idle_after(2 * MINUTE), "the job has not used 1 of its 2 GPUs");
    open_context(1, 9, STEPD, GB);
    assert_string_equal(idle_after(2 * MINUTE), "");
}

TEST(test_a_gpu_is_idle_only_after_time_to_start_and_until_it_is_used)
{
    allocate("0-1", 2);
    open_context(0, 8, 0, MB)->graphics = true;
    facts.at[0].utilization_percent = 0;
    open_context(2, 9, OTHER_STEPD, GB);
    assert_string_equal(idle_after(4 * MINUTE), "");
    assert_string_equal(idle_after(MINUTE), "the job has not used 2 of its 2 GPUs (GPUs 0-1)");
    start("01");
    assert_string_equal(idle_after(5 * SECOND), "");
    facts.at[1].processes.count = 0;
    facts.at[1].process_total = facts.at[1].utilization_percent = 0;
    assert_string_equal(idle_after(10 * MINUTE), "");
    assert_int_equal(world.use.peak_memory, 8 * GB);
}

TEST(test_use_that_cannot_be_traced_to_a_step_counts)
{
    allocate("0-2", 3);
    open_context(0, 9, 0, GB);
    facts.at[1].utilization_percent = 3;
    facts.at[2].process_total = GPU_UNKNOWN;
    assert_string_equal(idle_after(10 * MINUTE), "");
}

TEST(test_a_shell_a_gap_in_the_readings_and_another_steps_gpu_are_not_idle)
{
    allocate("0-1", 2);
    allocation.interactive = true;
    assert_string_equal(idle_after(10 * MINUTE), "");
    allocate("0-1", 2);
    facts.driver = GPU_DRIVER_UNRESPONSIVE;
    run_for(10 * MINUTE);
    facts.driver = GPU_DRIVER_OK;
    assert_string_equal(idle_after(10 * MINUTE), "");

    allocate("0-1", 2);
    start("00");
    run_for(2 * MINUTE);
    gpu_use_add(&world.use, &(struct gpu_use){1, 1, .used = {&(struct range){1, 1}, 1}});
    assert_string_equal(verdict(), "");
    assert_string_equal(idle_after(0), "");
}

/* Two sockets with the CPU numbers of a hyperthreaded Xeon, each with two GPUs and a NIC. */
static void place(const char *gpus, const char *allocated, const char *first, const char *second)
{
    static const char *const sockets[] = {"0-7,16-23\n", "8-15,24-31\n"};
    allocate("0,2", 2);
    start(gpus);
    for (int i = 0; i < 4; i++)
        scratch_write(format("sys/bus/pci/devices/0000:0%d:00.0/local_cpulist", i), sockets[i / 2]);
    for (int i = 0; i < 2; i++) {
        scratch_write(format("sys/class/infiniband/mlx5_%d/device/local_cpulist", i), sockets[i]);
        scratch_write(format("sys/class/infiniband/mlx5_%d/ports/1/state", i), "4: ACTIVE\n");
    }
    auto_close int root = open(scratch("."), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    gpu_topology_read(root, &facts, &topology);
    ranges_parse(&world.allocated, allocated);
    ranges_parse(&world.at[0].cpus, first);
    ranges_parse(&world.at[1].cpus, second);
}

TEST(test_a_rank_is_far_from_its_gpu_only_if_it_could_have_been_nearer)
{
    place("20", "0-3,8-11", "0-3", "8-11");
    assert_string_equal(verdict(), "ranks 0-1 run on CPUs far from their GPUs");
    assert_contains(found.at[0].advice, "its GPU 2 is near CPUs 8-15,24-31");
    assert_int_equal(found.at[0].severity, SEVERITY_INFO);
    place("02", "0-3,8-11", "0-3", "8-11");
    assert_string_equal(verdict(), "");
    place("02", "0-8", "0-3", "4-7");
    assert_string_equal(verdict(), "");
    place("02", "0-31", "0-31", "0-31");
    assert_string_equal(verdict(), "");
    scratch_write("sys/bus/pci/devices/0000:02:00.0/numa_node", "-1\n");
    place("02", "0-31", "0-3", "4-7");
    assert_string_equal(verdict(), "");
}

TEST(test_a_nic_is_far_only_if_a_like_one_is_nearer_and_excluded)
{
    static const char *const far = "rank 1 is restricted to NICs far from its GPU",
                             *const cases[][2] = {{"mlx5_0:1", far},         {"^mlx5_1", far},
                                                  {"=mlx5_0", far},          {"mlx5", ""},
                                                  {"mlx5_0:1,mlx5_1:1", ""}, {"all", ""}};
    place("02", "0-31", "0-3", "8-11");
    world.several_nodes = true;
    for (size_t i = 0; i < COUNT(cases); i++) {
        text_replace(&world.at[1].nics, cases[i][0]);
        assert_string_equal(verdict(), cases[i][1]);
    }
    text_replace(&world.at[1].nics, "mlx5_0");
    world.several_nodes = false;
    assert_string_equal(verdict(), "");
    world.several_nodes = true;
    text_set(topology.nics.at[0].kind, "Ethernet 25 Gb/sec");
    assert_string_equal(verdict(), "");
}

static const char *seen_as(const char *gpus, const char *library, const char *first,
                           const char *second)
{
    allocate("0-1", 2);
    start(gpus);
    array_each (rank, &world) {
        const char *visible = rank->rank ? second : first;
        char *variables =
            (char *)format("CUDA_VISIBLE_DEVICES=%s SLURM_STEP_GPUS=%s ", visible, visible);
        size_t length = strlen(variables);
        for (char *rest = variables; strsep(&rest, " ");)
            continue;
        scratch_write_bytes("proc/7/environ", variables, length);
        scratch_write("proc/7/maps", format("0-1 r-xp 0 0:0 1 /usr/lib/%s\n", library));
        auto_close int proc = open(scratch("proc"), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        gpu_rank_read_process(rank, proc, 7, false);
    }
    return verdict();
}

TEST(test_hidden_gpus_are_reported_only_for_confined_ranks_that_copy_between_them)
{
    const char *hidden = "Slurm hides the GPUs of ranks 0-1 from one another";
    assert_string_equal(seen_as("01", "libuct_cuda.so.0", "0", "0"), hidden);
    assert_string_equal(seen_as("--", "librollcall-nccl.so", "0", "0"), hidden);
    assert_string_equal(seen_as("01", "libnccl.so.2", "0", "0"), ""); /* independent tasks */
    assert_string_equal(seen_as("01", "libuct_cuda.so.0", "0", "1"), "");
    assert_string_equal(seen_as("01", "libuct_cuda.so.0", "0,1", "0,1"), "");
    assert_string_equal(seen_as("00", "libuct_cuda.so.0", "0", "0"),
                        "ranks 0-1 share GPU 0 while allocated GPU 1 idles");
}

TEST(test_each_way_to_ask_for_gpus_gives_the_count_on_a_node)
{
    static const struct {
        const char *request;
        int64_t count;
    } cases[] = {{"gres=gres:gpu:2", 2},
                 {"gres=gres/gpu:a100:2,gres/gpu:v100", 3},
                 {"gres=gpu", 1},
                 {"gres=gres/gpumem:8,gres/shard:4", 0},
                 {"gres=none", 0},
                 {"gpus-per-node=h100:4", 4},
                 {"gpus=7", 4},
                 {"gpus-per-task=2", 6},
                 {"tres-per-task=cpu=8,gres/gpu=1", 3},
                 {"gpus", 0},
                 {NULL, 0}};
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_int_equal(gpu_request_on_node(cases[i].request, 2, 3), cases[i].count);
    for (size_t i = 0; i < 2000; i++)
        assert_true(gpu_request_on_node(random_damage(cases[i % 9].request), 2, 3) >= 0);
}
