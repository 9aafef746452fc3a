/* What a node makes of a rank's Python frames and counters. The stacks have the shapes seen with
 * PyTorch 1.13 and 2.10. */
#include "node/ranks/python_place.h"
#include "node/ranks/python_progress.h"
#include "support.h"

#define TORCH "/opt/lib/python3.12/site-packages/torch/"
#define MAIN "/home/ada/torch/train.py:40:<module> /home/ada/torch/train.py:31:main "
#define C10D TORCH "distributed/distributed_c10d.py"
#define LOGGER TORCH "distributed/c10d_logger.py:83:wrapper "
#define DDP TORCH "nn/parallel/distributed.py"
#define CALL TORCH "nn/modules/module.py:1787:_call_impl "
#define BACKWARD MAIN TORCH "_tensor.py:630:backward " TORCH "autograd/__init__.py:364:backward "
#define BARRIER MAIN LOGGER C10D ":4976:barrier"
#define LOADER MAIN TORCH "utils/data/dataloader.py:628:__next__ "
#define FETCH TORCH "utils/data/_utils/fetch.py:58:fetch "
#define RENDEZVOUS MAIN LOGGER C10D ":1806:init_process_group "
#define STALL_AFTER (2 * MINUTE)
#define INTERVAL (15 * SECOND)

/* Frames are file:line:function, outermost first. "|" starts another thread. */
static void parse(const char *text, struct stack_process *process)
{
    auto_free char *copy = xstrdup(text);
    struct stack_thread *thread = array_push(&process->threads);
    thread->main = true;
    process->pid = 77;
    for (char *rest = copy, *word; (word = strsep(&rest, " "));) {
        if (*word == '|')
            thread = array_push(&process->threads);
        if (!strchr(word, ':'))
            continue;
        struct stack_frame *frame = array_push(&thread->frames);
        frame->file = xstrdup(strsep(&word, ":"));
        frame->line = (int)strtol(text_or(strsep(&word, ":"), ""), NULL, 10);
        frame->function = xstrdup(text_or(word, ""));
    }
}

static struct python_rank seen;

static uint64_t read_stack(const char *text)
{
    struct stack_process process = {0};
    parse(text, &process);
    uint64_t stack = python_place_read(&process, &seen);
    codec_free(&stack_process_schema, &process);
    return stack;
}

static void add_worker(const char *text)
{
    struct stack_process process = {0};
    parse(text, &process);
    python_place_add_worker(&process, &seen);
    codec_free(&stack_process_schema, &process);
}

TEST(each_stack_gets_its_place_and_call_and_the_users_line)
{
    /* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order of reading */
    static const struct {
        const char *stack;
        enum python_place place;
        const char *call;
        int line;
    } cases[] = {
        {BARRIER, PYTHON_COLLECTIVE, "barrier", 31},
        {MAIN LOGGER C10D ":9:all_gather_object " LOGGER C10D ":7:all_gather", PYTHON_COLLECTIVE,
         "all_gather_object", 31},
        {MAIN CALL DDP ":1662:forward " DDP ":1551:_pre_forward", PYTHON_COLLECTIVE,
         "DistributedDataParallel.forward", 31},
        {MAIN DDP ":655:__init__ " TORCH "distributed/utils.py:112:_verify", PYTHON_COLLECTIVE,
         "DistributedDataParallel.__init__", 31},
        {BACKWARD, PYTHON_IMPLICIT, "backward", 31},
        {BACKWARD TORCH "autograd/graph.py:865:_engine_run_backward", PYTHON_IMPLICIT, "backward",
         31},
        {RENDEZVOUS C10D ":450:_store_based_barrier", PYTHON_RENDEZVOUS, "init_process_group", 31},
        {LOADER "/usr/lib/python3.11/selectors.py:415:select", PYTHON_LOADER, "", 31},
        {LOADER FETCH "/home/ada/data.py:8:__getitem__", PYTHON_LOADER, "", 8},
        {MAIN TORCH "serialization.py:600:save", PYTHON_CHECKPOINT, "", 31},
        {MAIN TORCH "distributed/checkpoint/utils.py:9:gather " C10D ":7:gather", PYTHON_COLLECTIVE,
         "gather", 31},
        {MAIN TORCH "utils/cpp_extension.py:9:load /opt/lib/python3.12/subprocess.py:9:wait",
         PYTHON_COMPILER, "", 31},
        {BACKWARD "| " TORCH "_inductor/compile_fx.py:9:bw_compiler", PYTHON_COMPILER, "", 31},
        {MAIN "/opt/lib/python3.12/bdb.py:90:trace_dispatch", PYTHON_DEBUGGER, "", 31},
        {MAIN "/opt/lib/python3.12/asyncio/base_events.py:9:_run_once "
              "/opt/lib/python3.12/selectors.py:415:select",
         PYTHON_SERVER, "", 31},
        {MAIN "/opt/lib/python3.12/socketserver.py:9:serve_forever "
              "/opt/lib/python3.12/selectors.py:415:select",
         PYTHON_SERVER, "", 31},
        /* A notebook's cell runs inside the event loop. */
        {"/opt/lib/python3.12/asyncio/base_events.py:9:_run_once " MAIN, PYTHON_ELSEWHERE, "", 31},
        /* The model runs inside the wrapper's forward. */
        {MAIN CALL DDP ":1:forward " CALL "/home/ada/net.py:5:forward", PYTHON_ELSEWHERE, "", 5},
        {MAIN CALL DDP ":1:forward " TORCH "nn/functional.py:9:linear", PYTHON_ELSEWHERE, "", 31},
        {MAIN "/opt/lib/python3.12/site-packages/lightning/fit.py:70:run " C10D ":7:barrier",
         PYTHON_COLLECTIVE, "barrier", 31},
        /* The program is an installed package. */
        {"/opt/bin/fit:8:<module> /opt/lib/python3.12/site-packages/fit/cli.py:70:run " C10D
         ":7:barrier",
         PYTHON_COLLECTIVE, "barrier", 70},
        {"<string>:3:<module> " C10D ":7:barrier", PYTHON_COLLECTIVE, "barrier", 3},
        {"", PYTHON_ELSEWHERE, "", 0},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_true(read_stack(cases[i].stack));
        assert_string_equal(
            format("%zu %d %s %d", i, seen.place, seen.call, seen.line.number),
            format("%zu %d %s %d", i, cases[i].place, cases[i].call, cases[i].line));
    }
}

TEST(one_helper_function_called_from_two_lines_is_two_places)
{
    read_stack(MAIN "/home/ada/util.py:3:sync " C10D ":7:barrier");
    int64_t first = seen.callers;
    read_stack("/home/ada/train.py:50:<module> /home/ada/util.py:3:sync " C10D ":7:barrier");
    assert_true(seen.callers != first);
}

TEST(the_worker_that_fetches_is_followed_and_an_idle_one_is_not)
{
    read_stack(LOADER);
    add_worker(LOADER TORCH "utils/data/_utils/worker.py:275:_worker_loop");
    assert_int_equal(seen.worker_pid, 0);
    add_worker(LOADER FETCH "/home/ada/data.py:8:__getitem__ "
                            "/opt/lib/python3.12/site-packages/PIL/Image.py:3000:open");
    assert_int_equal(seen.worker_pid, 77);
    assert_string_equal(seen.worker.file, "/home/ada/data.py");
    assert_int_equal(seen.worker.number, 8);
}

TEST(damaged_stacks_are_read_safely)
{
    for (int i = 0; i < 2000; i++) {
        read_stack(random_damage(LOADER CALL DDP ":1:forward " LOGGER C10D ":7:barrier | " MAIN));
        add_worker(random_damage(LOADER FETCH MAIN));
        assert_true(strlen(seen.call) < sizeof seen.call);
    }
}

static struct python_progress progress;
static struct python_counters counters;
static int reads, reports;

static void begin(bool has_gpu)
{
    progress = (struct python_progress){0};
    counters = (struct python_counters){.at = HOUR, .has_gpu = has_gpu, .has_peers = true};
    reads = reports = 0;
}

/* Polls as the daemon does. `each` is what the counters gain in an interval. */
static void run(const char *stack, struct python_counters each, int64_t duration)
{
    for (; duration > 0; duration -= INTERVAL) {
        counters.at += INTERVAL;
        counters.cpu += each.cpu;
        counters.wakeups += each.wakeups;
        counters.io += each.io;
        counters.faults += each.faults;
        counters.all_cpu += each.cpu + each.all_cpu;
        counters.all_io += each.io + each.all_io;
        counters.running = each.running;
        counters.paused = each.paused;
        counters.traces += each.traces;
        counters.tracing = each.tracing;
        bool needed = python_progress_needs_frames(&progress, &counters);
        uint64_t hash = needed ? read_stack(stack) : 0;
        python_progress_take(&progress, &counters, needed ? &seen : NULL, hash, STALL_AFTER);
        reads += needed;
        reports += python_progress_should_report(&progress, STALL_AFTER);
    }
}

#define GAINS(...) ((struct python_counters){__VA_ARGS__})
#define IDLE GAINS(.all_cpu = 100) /* Gloo's event loop */
#define SPIN GAINS(.cpu = INTERVAL, .all_cpu = INTERVAL, .faults = 40, .running = true)
#define TRAINS GAINS(.cpu = INTERVAL / 2, .wakeups = 900)

TEST(what_stays_in_one_place_is_told_from_what_only_seems_to)
{
    /* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order of reading */
    const struct {
        const char *stack;
        bool has_gpu;
        struct python_counters each;
        enum python_motion motion;
    } cases[] = {
        {BARRIER, false, IDLE, PYTHON_SLEEPS},
        {BARRIER, false, GAINS(.wakeups = 1), PYTHON_MOVES},            /* slow steps */
        {BARRIER, false, GAINS(.all_cpu = INTERVAL / 4), PYTHON_MOVES}, /* a long transfer */
        {BARRIER, false, GAINS(.wakeups = 3, .traces = 1, .tracing = true), PYTHON_MOVES},
        {BARRIER, false, SPIN, PYTHON_SPINS},
        {BARRIER, true, SPIN, PYTHON_SPINS},
        {BARRIER, true, GAINS(.wakeups = 1400, .cpu = 50, .all_cpu = INTERVAL), PYTHON_SPINS},
        {BARRIER, true, GAINS(.wakeups = 30, .all_cpu = INTERVAL), PYTHON_MOVES},
        {BACKWARD, false, IDLE, PYTHON_SLEEPS},
        {BACKWARD, false, SPIN, PYTHON_MOVES}, /* it computes */
        {BACKWARD, true, GAINS(.all_cpu = INTERVAL), PYTHON_SPINS},
        {BACKWARD, true, GAINS(.wakeups = 1400, .all_cpu = INTERVAL), PYTHON_MOVES},
        {RENDEZVOUS, false, GAINS(.wakeups = 3000, .cpu = 100, .io = 250), PYTHON_SLEEPS},
        {RENDEZVOUS, true, GAINS(.wakeups = 90000, .cpu = INTERVAL / 2), PYTHON_SPINS},
        {MAIN, false, SPIN, PYTHON_MOVES},
        {MAIN, true, SPIN, PYTHON_SPINS},
        {MAIN, true, GAINS(.cpu = INTERVAL, .running = true, .faults = 90000), PYTHON_MOVES},
        {MAIN, true, GAINS(.cpu = INTERVAL, .running = true, .wakeups = 2), PYTHON_MOVES},
        {MAIN, false, GAINS(.wakeups = 15), PYTHON_SLEEPS},             /* it polls for a file */
        {MAIN, false, GAINS(.wakeups = 15, .io = 100), PYTHON_MOVES},   /* it writes slowly */
        {MAIN, false, GAINS(.all_cpu = INTERVAL), PYTHON_MOVES},        /* its child works */
        {MAIN, false, GAINS(.all_io = 10 * MB), PYTHON_MOVES},          /* its child copies */
        {MAIN, false, GAINS(.running = true, .cpu = 10), PYTHON_MOVES}, /* it lacks a CPU */
        {LOADER, false, GAINS(.wakeups = 3), PYTHON_SLEEPS},
        {LOADER, false, GAINS(.wakeups = 3, .io = 800), PYTHON_MOVES},
        {BARRIER, false, GAINS(.paused = true), PYTHON_MOVES},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        begin(cases[i].has_gpu);
        run(cases[i].stack, cases[i].each, 3 * STALL_AFTER);
        assert_string_equal(
            format("%zu %d %d", i, progress.seen.motion, progress.seen.still >= STALL_AFTER),
            format("%zu %d %d", i, cases[i].motion, cases[i].motion != PYTHON_MOVES));
    }
}

TEST(a_wait_is_reported_at_the_timeout_and_then_ever_less_often)
{
    begin(false);
    run(BACKWARD, TRAINS, HOUR);
    assert_in_range(reads, 1, HOUR / STALL_AFTER);
    reads = 0;
    run(BARRIER, GAINS(.wakeups = 5), INTERVAL);
    run(BARRIER, IDLE, STALL_AFTER - INTERVAL);
    assert_int_equal(reports, 0);
    run(BARRIER, IDLE, INTERVAL);
    assert_int_equal(reports, 1);
    run(BARRIER, IDLE, HOUR);
    assert_in_range(reports, 5, 20);
    assert_int_equal(reads, 2);
}

TEST(a_task_that_only_computes_is_seldom_read_and_never_waits)
{
    begin(false);
    run(MAIN, SPIN, HOUR);
    assert_in_range(reads, 1, HOUR / STALL_AFTER);
    begin(true);
    counters.has_peers = false;
    run(MAIN, SPIN, HOUR);
    assert_int_equal(reports, 0);
}

TEST(a_wait_that_begins_just_after_the_frames_were_read_is_reported)
{
    begin(false);
    run(MAIN, GAINS(.wakeups = 5, .io = 9), MINUTE);
    run(BARRIER, IDLE, STALL_AFTER);
    assert_int_equal(reports, 1);
}

TEST(a_changed_line_or_a_suspension_starts_the_wait_again)
{
    begin(true);
    run(BARRIER, SPIN, HOUR);
    run(MAIN C10D ":7:all_reduce", SPIN, INTERVAL);
    assert_int_equal(progress.seen.still, 0);
    run(BARRIER, GAINS(.paused = true), HOUR);
    run(BARRIER, IDLE, INTERVAL);
    assert_int_equal(progress.seen.still, 0);
}

TEST(reading_a_waiting_ranks_stack_is_not_taken_for_progress)
{
    begin(false);
    run(BARRIER, IDLE, MINUTE);
    run(BARRIER, GAINS(.wakeups = 6, .traces = 3), INTERVAL);
    run(BARRIER, GAINS(.wakeups = 1, .traces = 1, .tracing = true), INTERVAL);
    run(BARRIER, GAINS(.wakeups = 1), INTERVAL);
    assert_true(progress.seen.still >= MINUTE);
    run(BARRIER, IDLE, STALL_AFTER);
    run(BARRIER, GAINS(.wakeups = 2), INTERVAL); /* by another tool */
    assert_true(progress.seen.still >= STALL_AFTER);
    run(BARRIER, GAINS(.wakeups = 2), INTERVAL);
    assert_int_equal(progress.seen.still, 0);
}
