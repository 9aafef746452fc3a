/* stragglers-score SIZE JOBS: judges simulated jobs, and prints how many had a straggler, how many
 * findings there were, how many of those were right, and the median microseconds for one job.
 * stragglers-score cost SECONDS: samples 128 pages and polls 128 processes' run-queue delay as
 * rollcalld does, and prints its CPU share. */
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/timerfd.h>

#include "base/alloc.h"
#include "node/causes/cause_facts.h"
#include "node/ranks/wait_counts.h"
#include "slow_jobs.h"

#define COST_RANKS 128
#define DELAY_POLL_US 5000000

static int64_t microseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* A finding is right if it has most of the slow ranks, and nine in ten of its ranks are slow. */
static bool is_right(const struct slow_job *job, const struct straggler *straggler)
{
    struct range slow = job->slow;
    struct ranges truth = {&slow, 1};
    uint64_t both = ranges_overlap(&truth, &straggler->ranks);
    return job->shape < SHAPE_BALANCED && 2 * both > ranges_size(&truth) &&
           10 * both >= 9 * ranges_size(&straggler->ranks);
}

static int score(int size, int jobs)
{
    auto_free int64_t *times = xcalloc((size_t)jobs, sizeof *times);
    size_t slow = 0, named = 0, right = 0;
    for (int i = 0; i < jobs; i++) {
        CLEANUP(slow_job_free)
        struct slow_job job = slow_job_random(i % SHAPE_COUNT, size, (uint64_t)size + (uint64_t)i);
        CLEANUP(stragglers_free) struct stragglers found = {0};
        slow_job_run(&job);
        int64_t began = microseconds(CLOCK_PROCESS_CPUTIME_ID);
        stragglers_find(&job.world, &found);
        times[i] = microseconds(CLOCK_PROCESS_CPUTIME_ID) - began;
        slow += job.shape < SHAPE_BALANCED;
        named += found.count;
        array_each (straggler, &found)
            right += is_right(&job, straggler);
    }
    qsort(times, (size_t)jobs, sizeof *times, compare_times);
    printf("%zu %zu %zu %lld\n", slow, named, right, (long long)times[jobs / 2]);
    return 0;
}

/* Starts a process that lasts until this one exits. */
static int start_sleeper(const int pipe_ends[2])
{
    char byte;
    pid_t pid = fork();
    if (pid)
        return pid;
    close(pipe_ends[1]);
    _exit(read(pipe_ends[0], &byte, 1) != 0);
}

static int cost(int seconds)
{
    int pipe_ends[2], pids[COST_RANKS], files[COST_RANKS];
    if (pipe(pipe_ends) < 0)
        return 1;
    for (int i = 0; i < COST_RANKS; i++)
        pids[i] = start_sleeper(pipe_ends);
    for (int i = 0; i < COST_RANKS; i++) {
        files[i] = -1;
        if (cause_facts_delay(pids[i], &files[i]) < 0)
            return 1;
    }
    struct wait_counts counts = {0};
    struct epoll_event event = {.events = EPOLLIN};
    int timer = timerfd_create(CLOCK_REALTIME, 0), loop = epoll_create1(0);
    epoll_ctl(loop, EPOLL_CTL_ADD, timer, &event);
    for (int i = 0; i < COST_RANKS; i++) {
        struct page_head *page =
            mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (page == MAP_FAILED)
            return 1;
        *page = (struct page_head){.phase = PHASE_RUN, .calls = {{.state = (uint8_t)(i % 2)}}};
        *(struct rank_counts *)xalloc(array_push(&counts.ranks)) = (struct rank_counts){page, i};
    }
    int64_t began = microseconds(CLOCK_PROCESS_CPUTIME_ID);
    while (counts.samples * SAMPLE_SLOT_US < seconds * INT64_C(1000000)) {
        int64_t due = wait_counts_next_sample(microseconds(CLOCK_REALTIME));
        struct itimerspec when = {.it_value = {due / 1000000, due % 1000000 * 1000}};
        timerfd_settime(timer, TFD_TIMER_ABSTIME, &when, NULL);
        epoll_wait(loop, &event, 1, -1);
        wait_counts_sample(&counts, due / 1000, 0);
        if (counts.samples * SAMPLE_SLOT_US % DELAY_POLL_US < SAMPLE_SLOT_US)
            for (int i = 0; i < COST_RANKS; i++)
                cause_facts_delay(pids[i], &files[i]);
    }
    printf("%f\n", (double)(microseconds(CLOCK_PROCESS_CPUTIME_ID) - began) / 1e6 / seconds);
    free(counts.ranks.at);
    return 0;
}

int main(int argc, char **argv)
{
    int count = argc == 3 ? (int)strtol(argv[2], NULL, 10) : 0;
    if (count < 1)
        return 2;
    return text_equal(argv[1], "cost") ? cost(count) : score((int)strtol(argv[1], NULL, 10), count);
}
