#include "node/causes/cause_rules.h"

#include "procfs/processes.h"

#define MIN_MAJOR_FAULTS 20      /* per second */
#define MIN_OWN_PERCENT 5        /* of a CPU; a launcher uses less */
#define BUSY_PERCENT 80          /* a CPU that idles more lowers its clock by design */
#define LOW_CLOCK_PERCENT 70     /* of the base frequency; AVX-512 stays above it */
#define LOW_TURBO_PERCENT 45     /* of the turbo frequency; the base frequency is above it */
#define WITHIN_MEMORY_PERCENT 75 /* leaves room for the job's other processes and its files */
#define GPU_SLOWED                                                                                 \
    (GPU_CLOCK_HW_SLOWDOWN | GPU_CLOCK_SW_THERMAL | GPU_CLOCK_HW_THERMAL | GPU_CLOCK_HW_POWER_BRAKE)

struct judge {
    const struct cause_node *node;
    const struct cause_subject *subject;
    const struct rank_facts *rank;
    struct slow_causes *out;
};

/* Takes `text`. The worst rank's text and share stand for all. */
static struct slow_cause *add(const struct judge *judge, enum slow_cause_kind kind, bool outside,
                              int64_t percent, char *text)
{
    struct slow_cause *cause = NULL;
    array_each (known, judge->out)
        if (known->kind == kind && known->outside == outside &&
            text_equal(known->world, judge->subject->world))
            cause = known;
    if (!cause) {
        cause = xalloc(array_push(judge->out));
        *cause = (struct slow_cause){kind, xstrdup(judge->subject->world), .outside = outside};
    }
    ranges_add(&cause->ranks, judge->subject->number, judge->subject->number);
    if (!cause->text || percent > cause->percent) {
        text_replace(&cause->text, text);
        cause->percent = percent;
    }
    free(text);
    return cause;
}

/* The delay alone proves nothing: the job's own threads and a cgroup's CPU quota cause it too. */
static void judge_competitor(const struct judge *judge)
{
    const struct rank_facts *rank = judge->rank;
    const struct cpu_consumer *top = NULL;
    int64_t taken = 0, own = 0;
    array_each (busy, &judge->node->facts->busy) {
        if (busy->cpu != rank->cpu || busy->pid == rank->pid)
            continue;
        if (busy->job == judge->subject->job) {
            own += busy->running;
            continue;
        }
        taken += busy->running;
        if (!top || busy->running > top->running)
            top = busy;
    }
    int64_t percent = min64(taken, rank->delayed);
    if (!top || percent < CAUSE_MIN_PERCENT)
        return;
    bool by_user = process_is_of_user(&(struct process){.uid = (uid_t)top->uid});
    auto_free char *who =
        top->uid == judge->subject->uid
            ? text_format("your process %s (pid %d), which is not part of this job,", top->name,
                          top->pid)
        : by_user ? xstrdup("another user's process")
                  : text_format("the system process %s (pid %d)", top->name, top->pid);
    struct slow_cause *cause =
        add(judge, CAUSE_COMPETITOR, true, percent,
            text_format("%s takes %d%% of CPU %d", who, (int)top->running, rank->cpu));
    cause->by_user |= by_user;
    cause->oversubscribed |= own >= MIN_OWN_PERCENT || 4 * taken < 3 * rank->delayed;
}

static void judge_clock(const struct judge *judge)
{
    const struct rank_facts *rank = judge->rank;
    bool known = rank->clock_khz && rank->rated_khz;
    int64_t speed = known ? 100 * rank->clock_khz / rank->rated_khz : 100;
    if (rank->running < BUSY_PERCENT)
        return;
    /* A CPU that is throttled only out of its turbo range runs as it was sold. */
    if (rank->throttles && (!known || speed <= 100 - CAUSE_MIN_PERCENT))
        add(judge, CAUSE_THROTTLING, true, 100 - speed,
            text_format("CPU %d is throttled for overheating", rank->cpu));
    else if (speed < (rank->rated_is_turbo ? LOW_TURBO_PERCENT : LOW_CLOCK_PERCENT))
        add(judge, CAUSE_LOW_CLOCK, !judge->subject->chose_frequency, 100 - speed,
            text_format("CPU %d runs at %d of its %d MHz%s", rank->cpu,
                        (int)(rank->clock_khz / 1000), (int)(rank->rated_khz / 1000),
                        judge->subject->chose_frequency ? ", under --cpu-freq" : ""));
}

/* A finding with an owner has details that are private to that user. */
static const char *public_text(const struct finding *finding)
{
    return finding_evidence(finding, "uid") ? code_find(finding->code)->meaning : finding->summary;
}

static const struct finding *storage_fault(const struct findings *health)
{
    const char *const faults[] = {CODE_FS_STALE, CODE_HARDWARE_DISK, CODE_KERNEL_NFS,
                                  CODE_KERNEL_LUSTRE, CODE_KERNEL_GPFS};
    array_each (finding, health)
        if (finding->severity > SEVERITY_INFO &&
            text_choose(finding->code, faults, COUNT(faults)) >= 0)
            return finding;
    return NULL;
}

/* Reading a mapped file also makes major faults, and a rank that writes the output also waits. */
static void judge_blocked(const struct judge *judge)
{
    const struct rank_facts *rank = judge->rank;
    const struct cause_subject *subject = judge->subject;
    const struct finding *fault = storage_fault(judge->node->health);
    if (rank->blocked < CAUSE_MIN_PERCENT)
        return;
    if (rank->swapped && rank->major_faults >= MIN_MAJOR_FAULTS) {
        bool within = subject->memory_used < subject->memory_limit / 100 * WITHIN_MEMORY_PERCENT;
        add(judge, CAUSE_SWAP, within, rank->blocked,
            text_format("%s of a rank's memory is swapped out, %s", text_size(rank->swapped).text,
                        within ? "though the job is well within its memory"
                               : "and the job uses most of its memory or more"));
    } else {
        add(judge, CAUSE_IO_WAIT, fault != NULL, rank->blocked,
            text_format("%d%% of the time goes to I/O wait%s%s", (int)rank->blocked,
                        fault ? ", and " : "", fault ? public_text(fault) : ""));
    }
}

/* A port that is down carries none of a running job's traffic. */
static void judge_link(const struct judge *judge)
{
    array_each (finding, judge->node->health) {
        const struct evidence *rate = finding_evidence(finding, "rate_mbps");
        if (judge->subject->has_remote_peers && finding->severity > SEVERITY_INFO &&
            ((text_equal(finding->code, CODE_FABRIC_LINK) && rate && rate->number > 0) ||
             text_equal(finding->code, CODE_FABRIC_ERRORS) ||
             text_equal(finding->code, CODE_HARDWARE_LINK_RATE)))
            add(judge, CAUSE_LINK, true, 0, xstrdup(public_text(finding)));
    }
}

/* A power cap is normal under load. */
static void judge_gpu(const struct judge *judge, const struct gpu *gpu)
{
    const char *const faults[] = {CODE_GPU_SLOWDOWN, CODE_GPU_PCIE, CODE_GPU_NVLINK};
    if (gpu->clock_reasons > 0 && (gpu->clock_reasons & GPU_SLOWED) && gpu->clock_mhz > 0 &&
        100 * gpu->clock_mhz <= (100 - CAUSE_MIN_PERCENT) * gpu->max_clock_mhz) {
        add(judge, CAUSE_GPU, true, 100 - 100 * gpu->clock_mhz / gpu->max_clock_mhz,
            text_format("%s is slowed by heat or by its power supply, to %d of its %d MHz",
                        gpu_label(gpu).text, (int)gpu->clock_mhz, (int)gpu->max_clock_mhz));
        return;
    }
    array_each (finding, judge->node->health) {
        const struct evidence *pci = finding_evidence(finding, "pci");
        if (pci && text_equal(pci->text, gpu->pci) && finding->severity > SEVERITY_INFO &&
            text_choose(finding->code, faults, COUNT(faults)) >= 0)
            add(judge, CAUSE_GPU, true, 0, xstrdup(public_text(finding)));
    }
}

void cause_rules_judge(const struct cause_node *node, const struct cause_subject *subject,
                       struct slow_causes *out)
{
    struct judge judge = {node, subject, cause_facts_find(node->facts, subject->pid), out};
    if (!judge.rank || judge.rank->cpu < 0)
        return;
    judge_competitor(&judge);
    judge_clock(&judge);
    judge_blocked(&judge);
    judge_link(&judge);
    for (const struct gpu *gpu = node->gpus->at; gpu < node->gpus->at + node->gpus->count; gpu++)
        for (size_t i = 0; i < gpu->processes.count; i++)
            if (gpu->processes.at[i].pid == subject->pid)
                judge_gpu(&judge, gpu);
}
