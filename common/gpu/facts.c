#include "gpu/facts.h"

#include <stdio.h>

#include "base/text.h"

void gpu_facts_clear(struct gpu_facts *facts)
{
    memset(facts, 0, offsetof(struct gpu_facts, at));
}

struct gpu *gpu_facts_add(struct gpu_facts *facts, enum gpu_vendor vendor)
{
    if (facts->count >= MAX_GPUS)
        return NULL;
    struct gpu *gpu = &facts->at[facts->count++];
    memset(gpu, 0, sizeof *gpu);
    gpu->vendor = vendor;
    /* All bits set is GPU_UNKNOWN. */
    memset((char *)gpu + offsetof(struct gpu, index), 0xff,
           offsetof(struct gpu, processes) - offsetof(struct gpu, index));
    return gpu;
}

const struct gpu *gpu_facts_find(const struct gpu_facts *facts, const char *pci)
{
    for (size_t i = 0; *pci && i < facts->count; i++)
        if (text_equal(facts->at[i].pci, pci))
            return &facts->at[i];
    return NULL;
}

void gpu_facts_copy(struct gpu_facts *to, const struct gpu_facts *from)
{
    size_t count = from->count < MAX_GPUS ? from->count : MAX_GPUS;
    memcpy(to, from, offsetof(struct gpu_facts, at) + count * sizeof *from->at);
    to->count = count;
}

struct gpu_label gpu_label(const struct gpu *gpu)
{
    struct gpu_label label;
    char number[24] = "";
    if (gpu->index >= 0)
        snprintf(number, sizeof number, " %lld", (long long)gpu->index);
    bool identified = *gpu->pci || *gpu->uuid;
    snprintf(label.text, sizeof label.text, "GPU%s%s%s%s%s%s", number, identified ? " (" : "",
             gpu->pci, *gpu->pci && *gpu->uuid ? ", " : "", gpu->uuid, identified ? ")" : "");
    return label;
}
