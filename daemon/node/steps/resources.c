#include "node/steps/resources.h"

#include "base/io.h"
#include "health/checks/list.h"

#define RANKS_PER_CONTEXT 8 /* the most that PSM2 lets share one */
#define SHM_PER_RANK (8 * MB)
#define MIN_SHM (32 * MB)

void node_resources_read(struct node_resources *resources, struct check_pass *pass)
{
    struct check_result memory, ecc, bigphys, shm, fabric;
    char line[16];
    check_run(check_find("memory"), pass, &memory);
    check_run(check_find("ecc"), pass, &ecc);
    check_run(check_find("bigphys"), pass, &bigphys);
    check_run(check_find("shm"), pass, &shm);
    check_run(check_find("fabric"), pass, &fabric);
    *resources = (struct node_resources){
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
        text_parse_number(line, &resources->overcommit);
    if (fabric.status == CHECK_FAIL)
        findings_append(&resources->links, &fabric.findings);
    else if (fabric.training)
        findings_add(&resources->links, CODE_FABRIC_LINK, SEVERITY_WARN, BLAME_NODE, "%s",
                     fabric.detail);
    check_result_free(&memory);
    check_result_free(&ecc);
    check_result_free(&bigphys);
    check_result_free(&shm);
    check_result_free(&fabric);
}

/* A grant of all of a node's memory counts as 90% of it, since the system holds the rest. The check
 * is skipped once the job has run on the node, since the job itself may hold the memory. */
static void judge_memory(const struct node_resources *resources, const struct step_needs *needs,
                         struct findings *out)
{
    int64_t total = resources->memory_total, granted = needs->memory;
    int64_t expected = granted > total + total / 20 ? granted : min64(granted, total - total / 10);
    if (total <= 0 || needs->job_was_here || resources->memory_available >= expected)
        return;
    struct finding *finding =
        findings_add(out, CODE_LAUNCH_MEMORY, SEVERITY_WARN, BLAME_NODE,
                     "the step was granted %s of memory, but only %s is available",
                     text_size(granted).text, text_size(resources->memory_available).text);
    const char *mode = overcommit_name(resources->overcommit);
    if (mode)
        finding_advise(finding, "Memory overcommit is set to %lld (%s) there: past that much, %s.",
                       (long long)resources->overcommit, mode,
                       resources->overcommit == 2 ? "allocations fail"
                                                  : "ranks are killed or swap");
    finding_advise(
        finding,
        "If the job needs it all, use other nodes or fewer ranks a node, and tell the admins.");
    finding_set_number(finding, "granted_bytes", granted);
    finding_set_number(finding, "available_bytes", resources->memory_available);
    if (mode)
        finding_set_number(finding, "overcommit", resources->overcommit);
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

static void judge_between_nodes(const struct node_resources *resources,
                                const struct step_needs *needs, const struct config *config,
                                struct findings *out)
{
    int64_t wanted = config_bigphys_block(config, resources->pool);
    if (resources->pool >= 0 && resources->pool < config->bigphys_need)
        add_shortage(out, "bigphys", SEVERITY_FAIL, BLAME_NODE, advice_exclude,
                     "MPI may need %s of fabric buffers, but the bigphys pool is %s",
                     text_size(config->bigphys_need).text, text_size(resources->pool).text);
    else if (resources->pool >= 0 && resources->largest_block < wanted && !needs->others_are_here)
        add_shortage(out, "bigphys", SEVERITY_FAIL, BLAME_NODE, advice_exclude,
                     "MPI may need %s of fabric buffers, but the largest free bigphys block is %s",
                     text_size(wanted).text, text_size(resources->largest_block).text);
    if (resources->links.count)
        add_shortage(out, "link", resources->ports_active > 0 ? SEVERITY_WARN : SEVERITY_FAIL,
                     BLAME_NODE, advice_exclude, "fabric %s", resources->links.at[0].summary);
    if (resources->ports_active > 0 && needs->memlock >= 0 && needs->memlock < config->memlock_min)
        add_shortage(out, "memlock", SEVERITY_WARN, BLAME_UNKNOWN,
                     "Run ulimit -l unlimited before srun, or add --propagate=NONE. If that fails, "
                     "slurmd's own limit is low: tell the admins.",
                     "MPI must lock memory for the fabric, but the memlock limit is %s",
                     text_size(needs->memlock).text);
    if (resources->contexts_free >= 0 && needs->ranks > resources->contexts_free)
        add_shortage(out, "contexts",
                     needs->ranks > resources->contexts_free * RANKS_PER_CONTEXT ? SEVERITY_FAIL
                                                                                 : SEVERITY_WARN,
                     resources->contexts_free ? BLAME_UNKNOWN : BLAME_NODE,
                     resources->contexts_free ? advice_fewer_ranks : advice_exclude,
                     "%lld %s an hfi1 context, but %lld %s free", (long long)needs->ranks,
                     text_plural((uint64_t)needs->ranks, "rank needs", "ranks each need"),
                     (long long)resources->contexts_free,
                     text_plural((uint64_t)resources->contexts_free, "is", "are"));
}

void resources_judge(const struct node_resources *resources, const struct step_needs *needs,
                     const struct config *config, struct findings *out)
{
    judge_memory(resources, needs, out);
    bool has_fabric = resources->pool > 0 || resources->ports_active > 0 || resources->links.count;
    if (!has_fabric || !needs->uses_fabric || !needs->ranks)
        return;
    if (needs->nodes > 1)
        judge_between_nodes(resources, needs, config, out);
    if (config->fabric_max_ranks && needs->ranks > config->fabric_max_ranks)
        add_shortage(out, "ranks", SEVERITY_FAIL, BLAME_JOB, advice_fewer_ranks,
                     "the fabric here serves %lld %s a node, but the step has %lld",
                     (long long)config->fabric_max_ranks,
                     text_plural((uint64_t)config->fabric_max_ranks, "rank", "ranks"),
                     (long long)needs->ranks);
    int64_t shm_free = resources->shm_size - resources->shm_used;
    if (resources->shm_size > 0 && (needs->nodes > 1 || needs->ranks > 1) &&
        resources->shm_used >= share_of(resources->shm_size, config->shm_full) &&
        shm_free < max64(MIN_SHM, SHM_PER_RANK * needs->ranks))
        add_shortage(out, "shm", SEVERITY_WARN, BLAME_UNKNOWN,
                     "If the files there are not yours, tell the admins.",
                     "MPI needs shared memory, but /dev/shm has only %s of %s free",
                     text_size(shm_free).text, text_size(resources->shm_size).text);
}
