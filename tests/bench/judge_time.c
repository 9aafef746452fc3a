/* Times binding_judge on made-up nodes with 512 CPUs and 512 ranks. Prints a line for each case:
 * the median CPU time in microseconds, and the case's name. */
#include <stdio.h>
#include <time.h>

#include "base/text.h"
#include "binding/binding.h"

#define CPUS 512
#define DOMAINS 8
#define REPEATS 101

static void pinned(const struct machine *machine, uint32_t rank, struct ranges *cpus)
{
    (void)machine;
    ranges_add(cpus, rank, rank);
}

static void by_domain(const struct machine *machine, uint32_t rank, struct ranges *cpus)
{
    array_each (core, &machine->cores)
        if (core->domain == (int)(rank % DOMAINS))
            ranges_add_all(cpus, &core->cpus);
}

static void floating(const struct machine *machine, uint32_t rank, struct ranges *cpus)
{
    (void)rank;
    machine_all_cpus(machine, cpus);
}

static void doubled_up(const struct machine *machine, uint32_t rank, struct ranges *cpus)
{
    pinned(machine, rank / 2 * 2, cpus);
}

static void on_one_cpu(const struct machine *machine, uint32_t rank, struct ranges *cpus)
{
    (void)rank;
    pinned(machine, 0, cpus);
}

static void on_one_socket(const struct machine *machine, uint32_t rank, struct ranges *cpus)
{
    (void)rank;
    array_each (core, &machine->cores)
        if (core->package == 0)
            ranges_add_all(cpus, &core->cpus);
}

static const struct layout {
    const char *name;
    void (*place)(const struct machine *machine, uint32_t rank, struct ranges *cpus);
    const char *bind;
    bool faulty;
} layouts[] = {
    {"pinned", pinned, "threads", false},
    {"pinned by a list of masks", pinned, "mask_cpu:", false},
    {"bound to NUMA nodes", by_domain, "ldoms", false},
    {"floating", floating, "none", false},
    {"doubled up", doubled_up, "cores", true},
    {"on one CPU", on_one_cpu, "threads", true},
    {"on one socket", on_one_socket, "sockets", true},
};

/* In hwloc's notation. Hyperthreads are numbered as Linux does on x86: CPUs 0 and 256 are a core.
 */
static const char *const machines[][2] = {
    {"512 cores", "pack:2 numa:4 core:64 pu:1"},
    {"256 cores", "pack:2 numa:4 core:32 pu:2(indexes=2*256:1*2)"}};

static void place(const struct machine *machine, const struct layout *layout,
                  struct placement *placement)
{
    machine_all_cpus(machine, &placement->allocated);
    machine_all_cpus(machine, &placement->job_cpus);
    for (uint32_t number = 0; number < CPUS; number++) {
        struct placed_rank *rank = array_push(placement);
        if (!rank)
            abort();
        rank->rank = number;
        layout->place(machine, number, &rank->cpus);
        if (!placement->observed)
            continue;
        struct busy_thread *thread = array_push(&rank->busy);
        struct residence *memory = array_push(&rank->memory);
        if (!thread || !memory)
            abort();
        ranges_add_all(&thread->cpus, &rank->cpus);
        ranges_add_all(&rank->launched, &rank->cpus);
        int core = machine->core_of[rank->cpus.at[0].first];
        *memory = (struct residence){(uint32_t)machine->cores.at[core].domain, 100 * MB};
    }
}

static int64_t cpu_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* Negative if the verdict is wrong, since then the time means nothing. */
static int64_t time_verdict(const struct machine *machine, const struct layout *layout,
                            bool observed)
{
    CLEANUP(placement_free) struct placement placement = {.observed = observed};
    auto_buf struct buf bind = {0};
    int64_t times[REPEATS];
    buf_puts(&bind, layout->bind);
    for (int cpu = 0; text_after(layout->bind, "mask_") && cpu < CPUS; cpu++)
        buf_printf(&bind, "%s0x%x%.*d", cpu ? "," : "", 1 << cpu % 4, cpu / 4, 0);
    placement.asked.bind = buf_text(&bind);
    place(machine, layout, &placement);
    for (size_t i = 0; i < REPEATS; i++) {
        auto_findings struct findings found = {0};
        int64_t started = cpu_nanoseconds();
        binding_judge(machine, &placement, &found);
        times[i] = cpu_nanoseconds() - started;
        if (findings_reach(&found, SEVERITY_WARN) != layout->faulty)
            return -1;
    }
    qsort(times, REPEATS, sizeof *times, compare_times);
    return times[REPEATS / 2] / 1000;
}

static bool time_machine(const struct machine *machine, const char *name)
{
    for (size_t i = 0; i < 2 * COUNT(layouts); i++) {
        const struct layout *layout = &layouts[i / 2];
        int64_t time = time_verdict(machine, layout, i % 2);
        printf("%lld %s, %s, %s\n", (long long)time, layout->name, name,
               i % 2 ? "surveyed" : "at launch");
        if (time < 0)
            return false;
    }
    return true;
}

int main(void)
{
    for (size_t i = 0; i < COUNT(machines); i++) {
        CLEANUP(machine_free) struct machine machine = {0};
        setenv("HWLOC_SYNTHETIC", machines[i][1], 1);
        if (machine_load(&machine, NULL) < 0 || machine.cpu_limit != CPUS ||
            machine.domains.count != DOMAINS) {
            fprintf(stderr, "hwloc does not make a machine of \"%s\"\n", machines[i][1]);
            return 1;
        }
        if (!time_machine(&machine, machines[i][0])) {
            fputs("the last case got the wrong verdict\n", stderr);
            return 1;
        }
    }
    return 0;
}
