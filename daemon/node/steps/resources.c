#include "node/steps/resources.h"

#include "base/io.h"
#include "health/checks/list.h"

#define RANKS_PER_CONTEXT 8 /* the most that PSM2 lets share one */
#define SHM_PER_RANK (8 * MB)
#define MIN_SHM (32 * MB)

void node_resources_read(struct node_resources *supply, struct check_pass *pass)
{
    struct check_result memory, ecc, bigphys, shm, fabric;
    char line[16];
    check_run(check_find("memory"), pass, &memory);
    check_run(check_find("ecc"), pass, &ecc);
    check_run(check_find("bigphys"), pass, &bigphys);
    check_run(check_find("shm"), pass, &shm);
    check_run(check_find("fabric"), pass, &fabric);
    *supply = (struct node_resources){
        .memory_total = check_reading(&memory, "memory_total_bytes"),
        .memory_available = check_reading(&memory, "memory_available_bytes"),
        .overcommit = -1,
        .uncorrected = check_reading(&ecc, "ecc_uncorrected"),
        .pool = check_reading(&bigphys, "bigphys_pool_bytes"),
        .largest_block = check_reading(&bigphys, "bigphys_largest_free_bytes"),
        .shm_size = check_reading(&shm, "shm_size_bytes"),
        .shm_used = check_reading(&shm, "shm_used_bytes"),
        .ports_active = check_reading(&fabric, "fabric_ports_active"),
        .contexts_free = check_reading(&fabric, "fabric_contexts_free"),
    };
    if (file_read_line(pass->root, "proc/sys/vm/overcommit_memory", line, sizeof line) == 0)
        text_parse_number(line, &supply->overcommit);
    if (fabric.status == CHECK_FAIL)
        findings_append(&supply->links, &fabric.findings);
    else if (fabric.training)
        findings_add(&supply->links, CODE_FABRIC_LINK, SEVERITY_WARN, BLAME_NODE, "%s",
                     fabric.detail);
    check_result_free(&memory);
    check_result_free(&ecc);
    check_result_free(&bigphys);
    check_result_free(&shm);
    check_result_free(&fabric);
}

/* Sites give jobs nearly all of a node's memory, and the system always has a little of it. */
static void judge_memory(const struct node_resources *supply, const struct step_needs *demand,
                         struct findings *out)
{
    int64_t total = supply->memory_total, granted = demand->memory;
    int64_t expected = granted > total + total / 20 ? granted : min64(granted, total - total / 10);
    if (total <= 0 || demand->job_was_here || supply->memory_available >= expected)
        return;
    struct finding *finding =
        findings_add(out, CODE_LAUNCH_MEMORY, SEVERITY_WARN, BLAME_NODE,
                     "the step was granted %s of memory, but only %s is available",
                     text_size(granted).text, text_size(supply->memory_available).text);
    const char *mode = overcommit_name(supply->overcommit);
    if (mode)
        finding_advise(finding, "Memory overcommit is set to %lld (%s) there: past that much, %s.",
                       (long long)supply->overcommit, mode,
                       supply->overcommit == 2 ? "allocations fail" : "ranks are killed or swap");
    finding_advise(
        finding,
        "If the job needs it all, use other nodes or fewer ranks a node, and tell the admins.");
    finding_set_number(finding, "granted_bytes", granted);
    finding_set_number(finding, "available_bytes", supply->memory_available);
    if (mode)
        finding_set_number(finding, "overcommit", supply->overcommit);
}

PRINTF(6)
static void add_shortage(struct findings *out, const char *subject, enum severity severity,
                         enum blame blame, const char *advice, const char *format, ...)
{
    auto_buf struct buf summary = {0};
    va_list arguments;
    va_start(arguments, format);
    buf_vprintf(&summary, format, arguments);
    va_end(arguments);
    struct finding *finding =
        findings_add(out, CODE_LAUNCH_FABRIC, severity, blame, "%s", buf_text(&summary));
    finding_advise(finding, "%s", advice);
    finding_set_subject(finding, subject);
    finding_set_text(finding, "resource", subject);
}

static const char advice_exclude[] =
    "This is not your program's fault. Leave the node out with --exclude, and tell the admins.";
static const char advice_fewer_ranks[] = "Run fewer ranks a node, with --ntasks-per-node.";

static void judge_between_nodes(const struct node_resources *supply,
                                const struct step_needs *demand, const struct config *config,
                                struct findings *out)
{
    int64_t wanted = config_bigphys_block(config, supply->pool);
    if (supply->pool >= 0 && supply->pool < config->bigphys_need)
        add_shortage(out, "bigphys", SEVERITY_FAIL, BLAME_NODE, advice_exclude,
                     "MPI may need %s of fabric buffers, but the bigphys pool is %s",
                     text_size(config->bigphys_need).text, text_size(supply->pool).text);
    else if (supply->pool >= 0 && supply->largest_block < wanted && !demand->others_are_here)
        add_shortage(out, "bigphys", SEVERITY_FAIL, BLAME_NODE, advice_exclude,
                     "MPI may need %s of fabric buffers, but the largest free bigphys block is %s",
                     text_size(wanted).text, text_size(supply->largest_block).text);
    if (supply->links.count)
        add_shortage(out, "link", supply->ports_active > 0 ? SEVERITY_WARN : SEVERITY_FAIL,
                     BLAME_NODE, advice_exclude, "fabric %s", supply->links.at[0].summary);
    if (supply->ports_active > 0 && demand->memlock >= 0 && demand->memlock < config->memlock_min)
        add_shortage(out, "memlock", SEVERITY_WARN, BLAME_UNKNOWN,
                     "Run ulimit -l unlimited before srun, or add --propagate=NONE. If that fails, "
                     "slurmd's own limit is low: tell the admins.",
                     "MPI must lock memory for the fabric, but the memlock limit is %s",
                     text_size(demand->memlock).text);
    if (supply->contexts_free >= 0 && demand->ranks > supply->contexts_free)
        add_shortage(out, "contexts",
                     demand->ranks > supply->contexts_free * RANKS_PER_CONTEXT ? SEVERITY_FAIL
                                                                               : SEVERITY_WARN,
                     supply->contexts_free ? BLAME_UNKNOWN : BLAME_NODE,
                     supply->contexts_free ? advice_fewer_ranks : advice_exclude,
                     "%lld %s an hfi1 context, but %lld %s free", (long long)demand->ranks,
                     text_plural((uint64_t)demand->ranks, "rank needs", "ranks each need"),
                     (long long)supply->contexts_free,
                     text_plural((uint64_t)supply->contexts_free, "is", "are"));
}

void resources_judge(const struct node_resources *supply, const struct step_needs *demand,
                     const struct config *config, struct findings *out)
{
    judge_memory(supply, demand, out);
    bool has_fabric = supply->pool > 0 || supply->ports_active > 0 || supply->links.count;
    if (!has_fabric || !demand->uses_fabric || !demand->ranks)
        return;
    if (demand->nodes > 1)
        judge_between_nodes(supply, demand, config, out);
    if (config->fabric_max_ranks && demand->ranks > config->fabric_max_ranks)
        add_shortage(out, "ranks", SEVERITY_FAIL, BLAME_JOB, advice_fewer_ranks,
                     "the fabric here serves %lld %s a node, but the step has %lld",
                     (long long)config->fabric_max_ranks,
                     text_plural((uint64_t)config->fabric_max_ranks, "rank", "ranks"),
                     (long long)demand->ranks);
    int64_t shm_free = supply->shm_size - supply->shm_used;
    if (supply->shm_size > 0 && (demand->nodes > 1 || demand->ranks > 1) &&
        supply->shm_used >= share_of(supply->shm_size, config->shm_full) &&
        shm_free < max64(MIN_SHM, SHM_PER_RANK * demand->ranks))
        add_shortage(out, "shm", SEVERITY_WARN, BLAME_UNKNOWN,
                     "If the files there are not yours, tell the admins.",
                     "MPI needs shared memory, but /dev/shm has only %s of %s free",
                     text_size(shm_free).text, text_size(supply->shm_size).text);
}
