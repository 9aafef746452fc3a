/* Masks that differ from what --cpu-bind, --cpus-per-task or --hint asked for. */
#include <ctype.h>

#include "binding/judge.h"

/* SLURM_CPU_BIND reads "quiet,cores" or "verbose,map_cpu:0,4". */
static const char *list_in(const struct asked *asked, const char *kind)
{
    return text_after(strstr(text_or(asked->bind, ""), kind), kind);
}

enum grain asked_grain(const struct asked *asked)
{
    static const struct {
        const char *word;
        enum grain grain;
    } words[] = {{"none", GRAIN_NONE},       {"map_", GRAIN_LIST},       {"mask_", GRAIN_LIST},
                 {"rank", GRAIN_LIST},       {"threads", GRAIN_THREADS}, {"cores", GRAIN_CORES},
                 {"sockets", GRAIN_SOCKETS}, {"ldoms", GRAIN_DOMAINS}};
    for (size_t i = 0; i < COUNT(words); i++)
        if (list_in(asked, words[i].word))
            return words[i].grain;
    return GRAIN_ANY;
}

/* Parses the list's next item and advances, wrapping to the start after the last. */
static void take_item(const char *list, const char **at, bool is_mask, struct ranges *cpus)
{
    const char *digits = text_or(text_after(*at, "0x"), *at);
    size_t length = strspn(digits, "0123456789abcdefABCDEF");
    unsigned long cpu =
        is_mask || !length ? MAX_CPUS : strtoul(digits, NULL, digits > *at ? 16 : 10);
    if (cpu < MAX_CPUS)
        ranges_add(cpus, (uint32_t)cpu, (uint32_t)cpu);
    for (uint32_t bit = 0; is_mask && bit < 4 * length && bit < MAX_CPUS; bit++) {
        int digit = tolower((unsigned char)digits[length - 1 - bit / 4]);
        if ((isdigit(digit) ? digit - '0' : digit - 'a' + 10) >> bit % 4 & 1)
            ranges_add(cpus, bit, bit);
    }
    *at = text_or(text_after(strchr(*at, ','), ","), list);
}

/* The number of packages or NUMA domains that the cores span. Cores are sorted by both. */
static int64_t groups_under(const struct judge *judge, const uint64_t *cores, enum grain grain)
{
    int64_t count = 0;
    int last = -1;
    for (size_t i = 0; i < judge->words; i++) {
        for (uint64_t left = cores[i]; left; left &= left - 1) {
            const struct core *core =
                &judge->machine->cores.at[i * WORD_BITS + (size_t)__builtin_ctzll(left)];
            int group = grain == GRAIN_SOCKETS ? core->package : core->domain;
            count += group != last && group >= 0;
            last = group;
        }
    }
    return count;
}

/* A task that is bound to cores, sockets or domains gets no more of them than it has CPUs. */
static bool is_too_wide(const struct judge *judge, const struct placed_rank *rank, enum grain grain)
{
    const uint64_t *cores = cores_of(judge, rank);
    int64_t most = max64(judge->placement->asked.cpus_per_task, 1);
    if (grain == GRAIN_THREADS || grain == GRAIN_CORES)
        return (int64_t)bits_common(cores, cores, judge->words) > most;
    return grain > GRAIN_CORES && groups_under(judge, cores, grain) > most;
}

struct mismatch {
    struct ranges ranks;
    char first[320]; /* what is wrong with the first of them */
    const char *advice;
};

PRINTF(4)
static void add_mismatch(struct mismatch *mismatch, const struct placed_rank *rank,
                         const char *advice, const char *format, ...)
{
    if (!mismatch->ranks.count) {
        auto_buf struct buf text = {0};
        va_list arguments;
        buf_printf(&text, "rank %u is on %.100s, but ", rank->rank,
                   counted("CPU", &rank->cpus).text);
        va_start(arguments, format);
        buf_vprintf(&text, format, arguments);
        va_end(arguments);
        text_set(mismatch->first, buf_text(&text));
        mismatch->advice = advice;
    }
    ranges_add(&mismatch->ranks, rank->rank, rank->rank);
}

static void judge_launch(const struct judge *judge, struct mismatch *mismatch)
{
    static const char ignored_advice[] =
        "Slurm honours --cpu-bind only with the task/affinity plugin, and for CPUs of the "
        "allocation: try srun --exclusive, or tell the admins.";
    const struct placement *placement = judge->placement;
    const struct asked *asked = &placement->asked;
    const char *masks = list_in(asked, "mask_cpu:"),
               *list = masks ? masks : list_in(asked, "map_cpu:"), *item = list;
    const struct finding *unbound = findings_find(judge->out, CODE_BINDING_UNBOUND);
    enum grain grain = asked_grain(asked);
    /* A step that splits its job's CPUs more finely does not mean the job's --cpus-per-task. */
    bool counts = grain != GRAIN_LIST && !asked->overcommit && asked->cpus_per_task <= MAX_CPUS &&
                  asked->cpus_per_task * (int64_t)placement->count <=
                      (int64_t)ranges_size(placement->job_cpus.count ? &placement->job_cpus
                                                                     : &placement->allocated);
    bool too_wide = false;
    array_each (rank, placement) {
        auto_ranges struct ranges listed = {0};
        const uint64_t *cores = cores_of(judge, rank);
        if (rank == placement->at || !ranges_equal(&rank->cpus, &rank[-1].cpus))
            too_wide = !unbound && !asked->overcommit && is_too_wide(judge, rank, grain);
        if (list)
            take_item(list, &item, masks, &listed);
        if (listed.count && !ranges_equal(&listed, &rank->cpus))
            add_mismatch(mismatch, rank, ignored_advice, "--cpu-bind asked for %.100s",
                         counted("CPU", &listed).text);
        else if (too_wide)
            add_mismatch(mismatch, rank, ignored_advice, "--cpu-bind=%s was asked for",
                         text_or(text_after(strchr(asked->bind, ','), ","), asked->bind));
        else if (counts && (int64_t)ranges_size(&rank->cpus) < asked->cpus_per_task)
            add_mismatch(
                mismatch, rank,
                "srun may not take --cpus-per-task from the allocation: repeat it there, or "
                "set SRUN_CPUS_PER_TASK.",
                "--cpus-per-task asked for %lld", (long long)asked->cpus_per_task);
        else if (counts && asked->one_thread_per_core &&
                 (int64_t)bits_common(cores, cores, judge->words) < asked->cpus_per_task)
            add_mismatch(
                mismatch, rank, "Give --hint=nomultithread to the allocation as well as to srun.",
                "--hint=nomultithread asked for %lld whole cores", (long long)asked->cpus_per_task);
    }
}

/* A program may spread its threads within its mask as it likes. */
static void judge_later(const struct judge *judge, struct mismatch *mismatch)
{
    if (asked_grain(&judge->placement->asked) < GRAIN_LIST)
        return;
    array_each (rank, judge->placement)
        if (!rank->other_step && rank->launched.count &&
            ranges_overlap(&rank->cpus, &rank->launched) < ranges_size(&rank->cpus))
            add_mismatch(
                mismatch, rank,
                "It was moved after the launch: look for taskset, numactl, GOMP_CPU_AFFINITY, "
                "KMP_AFFINITY or I_MPI_PIN.",
                "--cpu-bind put it on %.100s", counted("CPU", &rank->launched).text);
}

void asked_judge(const struct judge *judge)
{
    struct mismatch mismatch = {0};
    (judge->placement->observed ? judge_later : judge_launch)(judge, &mismatch);
    if (!mismatch.ranks.count)
        return;
    uint64_t more = ranges_size(&mismatch.ranks) - 1;
    struct finding *finding = findings_add(judge->out, CODE_BINDING_NOT_AS_ASKED, SEVERITY_WARN,
                                           BLAME_JOB, "%s", mismatch.first);
    if (more)
        finding_summarize(finding, "%s; so too for %llu more %s", mismatch.first,
                          (unsigned long long)more, text_plural(more, "rank", "ranks"));
    finding_advise(finding, "%s", mismatch.advice);
    finding_set_ranks(finding, &mismatch.ranks);
    ranges_free(&mismatch.ranks);
}
