/* Can each NUMA node of an idle machine still give large contiguous blocks?
 *
 * Page cache fills a healthy node and leaves no such block free, but is reclaimed on demand. A job
 * can fragment memory, so it is a fault only once compaction has been tried and has not helped.
 */
#include <stdio.h>

#include "health/check.h"
#include "procfs/procfile.h"

#define FILE_NAME "proc/buddyinfo"
#define LARGE_ORDER 8
#define MAX_ORDERS 24
#define BLOCKS_WANTED 10

/* A NUMA node's free blocks. Larger blocks count as several of `order`. */
struct supply {
    int64_t node, order, blocks;
    bool only_dma;
};

struct supplies {
    struct supply *at;
    size_t count;
};

static bool take_zone(const char *line, struct supplies *supplies)
{
    int64_t node, counts[MAX_ORDERS], orders = 0, blocks = 0;
    char zone[16];
    int length = 0;
    const char *at = text_after(line, "Node");
    if (!procfile_take_number(&at, &node) || sscanf(at, ", zone %15s%n", zone, &length) != 1)
        return false;
    for (at += length; orders < MAX_ORDERS && procfile_take_number(&at, &counts[orders]);)
        orders++;
    if (*at || orders < 7)
        return false;
    /* Kernels with 64 kB pages have fewer orders. */
    int64_t large = min64(LARGE_ORDER, orders - 3);
    for (int64_t order = large; order < orders; order++)
        blocks += min64(counts[order], INT32_MAX) << (order - large);

    /* x86's DMA zone is 16 MB that nothing uses; on POWER it is all the memory. */
    bool dma = text_equal(zone, "DMA");
    struct supply *supply = supplies->count ? &supplies->at[supplies->count - 1] : NULL;
    if (supply && supply->node == node && !supply->only_dma)
        blocks += supply->blocks;
    if (!supply || supply->node != node)
        supply = array_push(supplies);
    *supply = (struct supply){node, large, blocks, dma};
    return true;
}

static bool parse(struct buf *text, struct supply *lowest, int64_t *nodes)
{
    struct supplies supplies = {0};
    bool whole = text->length > 0;
    for (char *rest = text->data, *line; whole && (line = strsep(&rest, "\n"));)
        whole = !*line || take_zone(line, &supplies);
    array_each (supply, &supplies)
        if (supply == supplies.at || supply->blocks < lowest->blocks)
            *lowest = *supply;
    *nodes = (int64_t)supplies.count;
    free(supplies.at);
    return whole && *nodes;
}

/* Whether users hold enough to have filled or pinned a NUMA node. */
static bool users_may_pin(struct check_pass *pass, const struct meminfo *memory, int64_t nodes)
{
    if (!memory)
        return true;
    int64_t held = memory->shared + memory->page_tables;
    array_each (process, check_processes(pass))
        held += process->uid ? process->resident : 0;
    return held > memory->total / nodes / 20;
}

static void run(struct check_pass *pass, struct check_result *result)
{
    auto_buf struct buf text = {0};
    struct supply lowest = {0};
    int64_t nodes;
    if (!check_read(pass, FILE_NAME, &text, result))
        return;
    if (!parse(&text, &lowest, &nodes)) {
        check_set_unknown(result, FILE_NAME, -EBADMSG);
        return;
    }
    check_measure(result, "memory_large_blocks", NULL, lowest.blocks);
    check_describe(result, "%lld free blocks of order %lld", (long long)lowest.blocks,
                   (long long)lowest.order);

    const struct meminfo *memory = lowest.blocks < BLOCKS_WANTED ? check_meminfo(pass, NULL) : NULL;
    bool cached = memory && memory->reclaimable >= memory->total / nodes / 4;
    if (cached)
        check_describe(result, "%s of page cache can give way",
                       text_size(memory->reclaimable).text);
    if (lowest.blocks >= BLOCKS_WANTED || cached || check_yields_to_job(pass, result)) {
        check_state_of(pass)->compacted = false;
        return;
    }

    bool compacted = pass->config->compact && check_state_of(pass)->compacted;
    bool fault = compacted && !users_may_pin(pass, memory, nodes);
    struct finding *finding =
        findings_add(&result->findings, CODE_MEMORY_FRAGMENTED,
                     fault ? SEVERITY_FAIL : SEVERITY_WARN, fault ? BLAME_NODE : BLAME_UNKNOWN,
                     "NUMA node %lld has only %lld free blocks of order %lld with no job running%s",
                     (long long)lowest.node, (long long)lowest.blocks, (long long)lowest.order,
                     compacted ? ", even after compaction" : "");
    finding_advise(finding, "Huge pages and drivers' buffers may be slow to get, or fail.");
    finding_advise(finding, "%s",
                   fault       ? "Reboot the node."
                   : compacted ? "Look for users' processes and files in tmpfs."
                               : "Try: echo 1 >/proc/sys/vm/compact_memory");
    finding_set_number(finding, "numa_node", lowest.node);
    finding_set_number(finding, "order", lowest.order);
    finding_set_number(finding, "blocks", lowest.blocks);
}

const struct check fragmentation_check = {
    .name = "fragmentation",
    .codes = CHECK_CODES(CODE_MEMORY_FRAGMENTED),
    .run = run,

};
