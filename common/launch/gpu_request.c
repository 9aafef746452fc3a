#include "launch/gpu_request.h"

#include "base/text.h"

#define MAX_REQUEST 1000000

/* The count that ends an item such as "gpu:a100:2" or "gpu=2". Slurm's default is 1. */
static int64_t count_of(const char *item, size_t length)
{
    size_t start = length;
    while (start && item[start - 1] >= '0' && item[start - 1] <= '9')
        start--;
    if (start == length || (start && !strchr(":=", item[start - 1])))
        return 1;
    return min64(strtoll(item + start, NULL, 10), MAX_REQUEST);
}

/* Slurm writes "gres:gpu" before 23.11, and "gres/gpu" since. */
static bool is_gpu(const char *item)
{
    const char *name = text_after(item, "gres:") || text_after(item, "gres/") ? item + 5 : item;
    return text_after(name, "gpu") && strchr(":=,", name[3]);
}

int64_t gpu_request_on_node(const char *request, int64_t nodes, int64_t tasks)
{
    const char *list = request ? strchr(request, '=') : NULL;
    int64_t count = 0;
    if (!list)
        return 0;
    bool only_gpus = text_after(request, "gpus");
    for (const char *item = list + 1; *item; item += *item != '\0') {
        size_t length = strcspn(item, ",");
        count += only_gpus || is_gpu(item) ? count_of(item, length) : 0;
        item += length;
    }
    if (text_after(request, "gpus-per-task=") || text_after(request, "tres-per-task="))
        return min64(count, MAX_REQUEST) * tasks;
    return text_after(request, "gpus=") && nodes > 1 ? (count + nodes - 1) / nodes : count;
}
