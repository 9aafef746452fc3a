/* Does the node have all its memory?
 *
 * Slurm judges a node's memory when it registers, with a tolerance that the site chooses (CLOUD
 * nodes, node_reg_mem_percent, config_overrides). So being under RealMemory is a fault here only if
 * the machine has had more. A NUMA node that is smaller than it was, or than its siblings, only
 * warns: machines are also built that way, and hypervisors take memory back.
 */
#include "base/io.h"
#include "health/check.h"
#include "procfs/numa.h"

/* The kernel's own reservations vary by this much between boots and releases. */
#define REAL_MEMORY_SLACK 50
/* The first NUMA node loses memory to the PCI hole and the crash kernel. One DIMM of 16 is over 6%.
 */
#define NUMA_SLACK 20
#define NUMA_SLACK_LEAST (4 * GB)

struct capacity {
    int64_t most_memory; /* the most that this machine has had */
    int64_t machine;     /* a hash of the DMI identity that `most_memory` belongs to */
};

/* A disk can move to another machine, and a cloud instance can change its type. */
static int64_t machine_identity(int root)
{
    static const char *const files[] = {"sys/class/dmi/id/product_uuid",
                                        "sys/class/dmi/id/product_name"};
    uint64_t hash = TEXT_HASH_START;
    for (size_t i = 0; i < COUNT(files); i++) {
        char line[96];
        file_read_line(root, files[i], line, sizeof line);
        hash = text_hash(hash, line, strlen(line));
    }
    return (int64_t)(hash % INT32_MAX);
}

static bool falls_short(int64_t installed, int64_t expected)
{
    return installed < expected - expected / REAL_MEMORY_SLACK;
}

static void judge_total(struct check_pass *pass, int64_t installed, struct findings *out)
{
    struct capacity *known = check_data(pass);
    int64_t machine = machine_identity(pass->root), real_memory = pass->state->real_memory;
    if (machine != known->machine || installed > known->most_memory) {
        known->machine = machine;
        known->most_memory = installed;
        check_data_changed(pass);
    }
    if (!falls_short(installed, real_memory) || !falls_short(installed, known->most_memory))
        return;
    struct finding *finding = findings_add(
        out, CODE_MEMORY_MISSING, SEVERITY_FAIL, BLAME_NODE,
        "there is %s of memory, down from %s, but Slurm's RealMemory is %s",
        text_size(installed).text, text_size(known->most_memory).text, text_size(real_memory).text);
    finding_advise(finding, "Look for a DIMM that was switched off at boot, or lower RealMemory.");
    finding_set_number(finding, "total_bytes", installed);
    finding_set_number(finding, "real_memory_bytes", real_memory);
}

static void judge_numa(const struct numa_nodes *nodes, struct gauges *gauges, struct findings *out)
{
    int64_t largest = 0;
    array_each (node, nodes)
        if (node->has_cpus)
            largest = max64(largest, node->bytes);
    array_each (node, nodes) {
        if (!node->has_cpus)
            continue;
        int64_t had = peak_raise(gauges, node->bytes, "numa %lld", (long long)node->id);
        bool shrunk = had - node->bytes > had / NUMA_SLACK;
        /* Some CPUs have dies with no memory channel. */
        bool smaller =
            node->bytes && largest - node->bytes > max64(largest / NUMA_SLACK, NUMA_SLACK_LEAST);
        if (!shrunk && !smaller)
            continue;
        struct finding *finding =
            findings_add(out, CODE_MEMORY_MISSING, SEVERITY_WARN, BLAME_NODE,
                         "NUMA node %lld has %s of memory, but %s %s", (long long)node->id,
                         text_size(node->bytes).text, shrunk ? "it had" : "another has",
                         text_size(shrunk ? had : largest).text);
        finding_advise(finding, "Ranks there get less memory and bandwidth. Check its DIMMs.");
        finding_set_subject(finding, "numa");
        finding_set_number(finding, "numa_node", node->id);
        finding_set_number(finding, "total_bytes", node->bytes);
        finding_set_number(finding, "expected_bytes", shrunk ? had : largest);
        return;
    }
}

static void run(struct check_pass *pass, struct check_result *result)
{
    const struct meminfo *memory = check_meminfo(pass, result);
    if (!memory)
        return;
    struct numa_nodes nodes = {0};
    numa_nodes_read(pass->root_files, pass->root, &nodes);
    if (nodes.count > 1)
        check_describe(result, "%s in %zu NUMA nodes", text_size(memory->installed).text,
                       nodes.count);
    else
        check_describe(result, "%s", text_size(memory->installed).text);
    if (pass->state)
        judge_total(pass, memory->installed, &result->findings);
    judge_numa(&nodes, check_gauges(pass), &result->findings);
    free(nodes.at);
}

static void save(const void *data, json_object *saved)
{
    const struct capacity *known = data;
    json_set_number(saved, "most_memory", known->most_memory);
    json_set_number(saved, "machine", known->machine);
}

/* Firmware disables a bad DIMM at boot, so this state is kept across reboots. */
static void restore(void *data, json_object *saved, bool same_boot)
{
    (void)same_boot;
    *(struct capacity *)data = (struct capacity){max64(json_number(saved, "most_memory", 0), 0),
                                                 json_number(saved, "machine", 0)};
}

const struct check capacity_check = {
    .name = "capacity",
    .codes = CHECK_CODES(CODE_MEMORY_MISSING),
    .run = run,
    .data_size = sizeof(struct capacity),
    .save = save,
    .restore = restore,
};
