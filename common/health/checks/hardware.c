/* Has the node the CPUs, GPUs and memory that the site expects, and is its load within bounds? */
#include <ctype.h>

#include "base/io.h"
#include "health/site.h"
#include "procfs/sysfs.h"

/* The topology takes two files for each CPU, so it is cached until the online CPUs change. */
struct cpu_cache {
    struct ranges online;
    struct cpu_topology topology;
};

static void judge_count(struct check_result *result, const char *code, const char *things,
                        int64_t count, int64_t wanted)
{
    if (wanted < 0 || count == wanted)
        return;
    if (count < 0) {
        site_unknown(result, "the %s cannot be counted", things);
        return;
    }
    struct finding *finding =
        site_report(result, code, SEVERITY_FAIL, things, "the number of %s is %lld, not %lld",
                    things, (long long)count, (long long)wanted);
    finding_advise(finding, "See the kernel log and the firmware's settings.");
    finding_set_number(finding, "count", count);
    finding_set_number(finding, "expected", wanted);
}

static void judge_size(struct check_result *result, int64_t size, const char *field,
                       const char *code, int64_t wanted, int64_t tolerance)
{
    const char *thing = text_after(code, "hardware.");
    if (wanted < 0)
        return;
    if (size < 0) {
        site_unknown(result, "/proc/meminfo gives no %s", field);
    } else if (llabs(size - wanted) > share_of(wanted, tolerance)) {
        struct finding *finding =
            site_report(result, code, SEVERITY_FAIL, thing, "there is %s of %s, not %s",
                        text_size(size).text, thing, text_size(wanted).text);
        finding_advise(finding, "Look for a device that has dropped out, or correct the hardware "
                                "block in rollcall.conf.");
        finding_set_number(finding, "total_bytes", size);
        finding_set_number(finding, "expected_bytes", wanted);
    }
}

static void judge_memory(struct check_pass *pass, struct check_result *result,
                         const struct hardware_block *wanted)
{
    const struct meminfo *memory = check_meminfo(pass, NULL);
    judge_size(result, pass->meminfo.installed, "MemTotal", CODE_HARDWARE_MEMORY, wanted->memory,
               wanted->tolerance);
    judge_size(result, pass->meminfo.swap_total, "SwapTotal", CODE_HARDWARE_SWAP, wanted->swap,
               wanted->tolerance);

    int64_t swap = pass->meminfo.swap_free;
    if (wanted->free_min < 0 || pass->job_running)
        return;
    if (!memory)
        site_unknown(result, "/proc/meminfo is not in the expected form");
    else if (memory->available + swap < wanted->free_min && !check_processes(pass)->job_running)
        site_report(result, CODE_HARDWARE_FREE_MEMORY, SEVERITY_WARN, NULL,
                    "only %s of memory and swap is free with no job running, under %s",
                    text_size(memory->available + swap).text, text_size(wanted->free_min).text);
}

static void judge_load(struct check_pass *pass, struct check_result *result, int64_t hundredths)
{
    char line[96];
    double most = (double)hundredths / 100;
    if (file_cache_read_line(pass->root_files, pass->root, "proc/loadavg", line, sizeof line) < 0 ||
        !isdigit((unsigned char)*line))
        site_unknown(result, "/proc/loadavg cannot be read");
    else if (strtod(line, NULL) > most)
        site_report(result, CODE_HARDWARE_LOAD, SEVERITY_WARN, NULL, "the load is %.2f, over %g",
                    strtod(line, NULL), most);
}

static void judge_cpus(struct check_pass *pass, struct check_result *result,
                       const struct hardware_block *wanted)
{
    struct cpu_cache *cache = check_data(pass);
    struct ranges online = {0};
    int64_t cpus = sysfs_online_cpus(pass->root_files, pass->root, &online);
    if (cache->topology.cores <= 0 || !ranges_equal(&online, &cache->online))
        cache->topology = sysfs_cpu_topology(pass->root, &online);
    ranges_free(&cache->online);
    cache->online = online;
    judge_count(result, CODE_HARDWARE_CPUS, "sockets", cache->topology.sockets, wanted->sockets);
    judge_count(result, CODE_HARDWARE_CPUS, "cores", cache->topology.cores, wanted->cores);
    judge_count(result, CODE_HARDWARE_CPUS, "CPUs", cpus, wanted->cpus);
}

static void run(struct check_pass *pass, struct check_result *result)
{
    size_t count = 0;
    blocks_each (struct hardware_block, wanted, pass->config, &hardware_kind) {
        if (max64(wanted->sockets, max64(wanted->cores, wanted->cpus)) >= 0)
            judge_cpus(pass, result, wanted);
        if (wanted->gpus >= 0)
            judge_count(result, CODE_HARDWARE_GPUS, "GPUs", sysfs_count_gpus(pass->root),
                        wanted->gpus);
        if (max64(wanted->memory, max64(wanted->swap, wanted->free_min)) >= 0)
            judge_memory(pass, result, wanted);
        if (wanted->load_max >= 0)
            judge_load(pass, result, wanted->load_max);
        count++;
    }
    site_summarize(result, count, "block matches", "blocks match");
}

static void free_data(void *data)
{
    ranges_free(&((struct cpu_cache *)data)->online);
}

const struct check hardware_check = {
    .name = "hardware",
    .codes = CHECK_CODES(CODE_HARDWARE_CPUS, CODE_HARDWARE_GPUS, CODE_HARDWARE_MEMORY,
                         CODE_HARDWARE_SWAP, CODE_HARDWARE_FREE_MEMORY, CODE_HARDWARE_LOAD),
    .run = run,
    .data_size = sizeof(struct cpu_cache),
    .free = free_data,
};
