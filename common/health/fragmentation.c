/* Can each NUMA node of an idle machine still give large contiguous blocks?
 *
 * Page cache fills a healthy node and leaves no such block free, but gives way on demand. A job can
 * leave memory in pieces, so it is a fault only once compaction has been tried and has not helped.
 */
#include <stdio.h>

#include "health/check.h"
#include "procfs/procfile.h"

#define FILE_NAME "proc/buddyinfo"
#define LARGE_ORDER 8
#define MAX_ORDERS 24
#define BLOCKS_WANTED 10

/* Larger blocks count as several of `order`. */
struct stock {
    int64_t node, order, blocks;
    bool only_dma;
};

struct stocks {
    struct stock *at;
    size_t count;
};

static bool take_zone(const char *line, struct stocks *stocks)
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
    struct stock *stock = stocks->count ? &stocks->at[stocks->count - 1] : NULL;
    if (stock && stock->node == node && !stock->only_dma)
        blocks += stock->blocks;
    if (!stock || stock->node != node)
        stock = array_push(stocks);
    if (stock)
        *stock = (struct stock){node, large, blocks, dma};
    return stock != NULL;
}

static bool parse(struct buf *text, struct stock *poorest, int64_t *nodes)
{
    struct stocks stocks = {0};
    bool whole = text->length > 0;
    for (char *rest = text->data, *line; whole && (line = strsep(&rest, "\n"));)
        whole = !*line || take_zone(line, &stocks);
    array_each (stock, &stocks)
        if (stock == stocks.at || stock->blocks < poorest->blocks)
            *poorest = *stock;
    *nodes = (int64_t)stocks.count;
    free(stocks.at);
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

void fragmentation_check(struct check_pass *pass, struct check_result *result)
{
    auto_buf struct buf text = {0};
    struct stock poorest = {0};
    int64_t nodes;
    if (!check_read(pass, FILE_NAME, &text, result))
        return;
    if (!parse(&text, &poorest, &nodes)) {
        check_malformed(result, FILE_NAME);
        return;
    }
    check_measure(result, "memory_large_blocks", poorest.blocks);
    check_describe(result, "%lld free blocks of order %lld", (long long)poorest.blocks,
                   (long long)poorest.order);

    const struct meminfo *memory =
        poorest.blocks < BLOCKS_WANTED ? check_meminfo(pass, NULL) : NULL;
    bool cached = memory && memory->reclaimable >= memory->total / nodes / 4;
    if (cached)
        check_describe(result, "%s of page cache can give way",
                       text_size(memory->reclaimable).text);
    if (poorest.blocks >= BLOCKS_WANTED || cached || check_yields_to_job(pass, result)) {
        if (pass->memory)
            pass->memory->compacted = false;
        return;
    }

    bool compacted = pass->config->compact && pass->memory && pass->memory->compacted;
    bool fault = compacted && !users_may_pin(pass, memory, nodes);
    struct finding *finding =
        findings_add(&result->findings, CODE_MEMORY_FRAGMENTED,
                     fault ? SEVERITY_FAIL : SEVERITY_WARN, fault ? BLAME_NODE : BLAME_UNKNOWN,
                     "NUMA node %lld has only %lld free blocks of order %lld with no job running%s",
                     (long long)poorest.node, (long long)poorest.blocks, (long long)poorest.order,
                     compacted ? ", even after compaction" : "");
    finding_advise(finding, "Huge pages and drivers' buffers may be slow to get, or fail.");
    finding_advise(finding, "%s",
                   fault       ? "Reboot the node."
                   : compacted ? "Look for users' processes and files in tmpfs."
                               : "Try: echo 1 >/proc/sys/vm/compact_memory");
    finding_set_number(finding, "numa_node", poorest.node);
    finding_set_number(finding, "order", poorest.order);
    finding_set_number(finding, "blocks", poorest.blocks);
}
