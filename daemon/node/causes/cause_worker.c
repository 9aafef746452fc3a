#include "node/causes/cause_worker.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/io.h"
#include "node/causes/cause_rules.h"
#include "node/context/context.h"
#include "node/health/monitor.h"
#include "procfs/meminfo.h"

/* clang-format off */
static const struct schema measured_step_schema = SCHEMA(struct measured_step,
    {FIELD("stepd", NUMBER, struct measured_step, stepd)},
    {FIELD("causes", LIST, struct measured_step, causes), .schema = &slow_cause_schema});
const struct schema measurement_schema = SCHEMA(struct measurement,
    {FIELD("steps", LIST, struct measurement, at), .schema = &measured_step_schema});
/* clang-format on */

bool cause_is_watched(const struct rank *rank)
{
    return rank->step && rank->kind && !rank->progress.exited_at &&
           (rank_has_mpi_page(rank) || rank_has_nccl_page(rank));
}

static int64_t sleep_for(int64_t milliseconds)
{
    if (milliseconds)
        usleep((useconds_t)milliseconds * 1000);
    return clock_steady();
}

/* The value of a process's variable, which the caller frees, or NULL. It can block. */
static char *read_variable(int proc, int pid, const char *prefix)
{
    auto_free char *path = text_format("%d/environ", pid);
    auto_buf struct buf env = {0};
    file_read(proc, path, MAX_KERNEL_FILE_BYTES, &env);
    for (const char *at = env.data; at && at < env.data + env.length; at += strlen(at) + 1)
        if (text_after(at, prefix))
            return xstrdup(text_after(at, prefix));
    return NULL;
}

/* Without cgroups, only its variables show the job of a process that has been reparented. */
static int64_t job_of(int proc, const struct cpu_consumer *busy)
{
    const struct live_step *owner = steps_find_by_process(busy->pid);
    if (owner)
        return step_job(&owner->report.step);
    auto_free char *variable = read_variable(proc, busy->pid, "SLURM_JOB_ID=");
    int64_t claimed = 0;
    text_parse_number(text_or(variable, ""), &claimed);
    steps_each (live) {
        const struct step *step = &live->report.step;
        if (live->stepd == busy->pid ||
            (step->uid == busy->uid && (step->job == claimed || step_job(step) == claimed)))
            return step_job(step);
    }
    return 0;
}

static void judge_step(const struct cause_node *node, const struct live_step *live, int proc,
                       int64_t node_memory, struct slow_causes *out)
{
    const struct step *step = &live->report.step;
    struct cause_subject subject = {.job = step_job(step),
                                    .uid = step->uid,
                                    .memory_limit = step->memory ? step->memory : node_memory};
    auto_ranges struct ranges pids = {0};
    ranks_each (rank) {
        const struct rank_facts *facts = cause_facts_find(node->facts, rank->pid);
        if (!facts || rank->job != step_job(step) || ranges_has(&pids, (uint32_t)rank->pid))
            continue;
        ranges_add(&pids, (uint32_t)rank->pid, (uint32_t)rank->pid);
        subject.memory_used += facts->resident + facts->swapped;
    }
    ranks_each (rank) {
        if (rank->step != live || !cause_is_watched(rank))
            continue;
        if (!subject.pid) {
            auto_free char *frequency = read_variable(proc, rank->pid, "SLURM_CPU_FREQ_REQ=");
            subject.chose_frequency = frequency != NULL;
        }
        subject.pid = rank->pid;
        subject.number = (uint32_t)rank->number;
        subject.world = rank->world;
        subject.has_remote_peers =
            step->node_count > 1 || (uint64_t)rank->size > ranges_size(&pids);
        cause_rules_judge(node, &subject, out);
    }
}

void cause_worker_run(void *context)
{
    (void)context;
    auto_close int proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC), root = node_open_root();
    CLEANUP(cause_facts_free) struct cause_facts facts = {0};
    auto_findings struct findings health = {0};
    struct measurement measurement = {0};
    struct meminfo memory = {0};
    ranks_each (rank)
        if (cause_is_watched(rank) && !cause_facts_find(&facts, rank->pid))
            ((struct rank_facts *)xalloc(array_push(&facts.ranks)))->pid = rank->pid;
    cause_facts_gather(&facts, proc, root, sleep_for);
    array_each (busy, &facts.busy)
        busy->job = job_of(proc, busy);
    monitor_findings(&health);
    meminfo_read(NULL, root, &memory);
    steps_each (step) {
        struct measured_step *measured = xalloc(array_push(&measurement));
        measured->stepd = step->stepd;
        judge_step(&(struct cause_node){&facts, &health, monitor_gpus()}, step, proc, memory.total,
                   &measured->causes);
    }
    auto_free char *text = codec_print(&measurement_schema, &measurement);
    fputs(text, stdout);
    codec_free(&measurement_schema, &measurement);
}
