/* Has the node the CPUs, GPUs and memory that the site expects, and is its load within bounds? */
#include <ctype.h>
#include <stdio.h>

#include "base/io.h"
#include "health/site.h"
#include "procfs/meminfo.h"
#include "procfs/procfile.h"

#define CPU_FOLDER "sys/devices/system/cpu"

static bool read_topology(int root, uint32_t cpu, const char *name, long *first)
{
    char path[96], line[64];
    snprintf(path, sizeof path, CPU_FOLDER "/cpu%u/topology/%s", cpu, name);
    bool readable = file_read_line(root, path, line, sizeof line) == 0 && *line;
    *first = strtol(line, NULL, 10);
    return readable;
}

/* The topology takes two files for each CPU, so it is read again only when the CPUs change. */
static bool count_cpus(int root, struct cpu_counts *counts)
{
    auto_buf struct buf online = {0};
    if (file_read(root, CPU_FOLDER "/online", MAX_KERNEL_FILE_BYTES, &online) < 0 || !online.length)
        return false;
    uint64_t stamp = text_hash(TEXT_HASH_START, online.data, online.length);
    if (stamp == counts->stamp)
        return true;
    online.data[strcspn(online.data, "\n")] = '\0';
    struct ranges cpus = {0};
    auto_names struct names sockets = {0};
    bool readable = ranges_parse(&cpus, online.data) == 0, whole = true;
    *counts = (struct cpu_counts){0};
    for (uint32_t cpu = 0; readable && cpu < MAX_CPUS; cpu++) {
        long socket, sibling;
        char name[24];
        if (!ranges_has(&cpus, cpu))
            continue;
        counts->cpus++;
        whole = whole && read_topology(root, cpu, "physical_package_id", &socket) &&
                read_topology(root, cpu, "thread_siblings_list", &sibling);
        if (!whole)
            continue;
        counts->cores += sibling == (long)cpu;
        snprintf(name, sizeof name, "%ld", socket);
        if (!names_has(&sockets, name))
            names_add(&sockets, name);
    }
    ranges_free(&cpus);
    counts->sockets = whole ? (int64_t)sockets.count : -1;
    counts->cores = whole ? counts->cores : -1;
    counts->stamp = readable && whole ? stamp : 0;
    return readable;
}

/* A GPU without its driver is of no use to a job, and a management board's display has another. */
static int64_t count_gpus(int root)
{
    static const char *const drivers[] = {"nvidia", "amdgpu", "i915", "xe"};
    int64_t count = 0;
    for (size_t i = 0; i < COUNT(drivers); i++) {
        char path[64];
        snprintf(path, sizeof path, "sys/bus/pci/drivers/%s", drivers[i]);
        auto_closedir DIR *devices = dir_open(root, path);
        for (struct dirent *entry; devices && (entry = dir_next(devices));)
            count += strchr(entry->d_name, ':') != NULL;
    }
    return count;
}

static void judge_count(struct check_result *result, const char *code, const char *things,
                        int64_t count, int64_t wanted)
{
    if (wanted < 0 || count == wanted)
        return;
    if (count < 0) {
        site_doubt(result, "the %s cannot be counted", things);
        return;
    }
    struct finding *finding =
        site_report(result, code, SEVERITY_FAIL, things, "the number of %s is %lld, not %lld",
                    things, (long long)count, (long long)wanted);
    finding_advise(finding, "See the kernel log and the firmware's settings.");
    finding_set_number(finding, "count", count);
    finding_set_number(finding, "expected", wanted);
}

static void judge_size(struct check_result *result, const char *meminfo, const char *field,
                       const char *code, int64_t wanted, int64_t tolerance)
{
    const char *thing = text_after(code, "hardware.");
    int64_t size;
    if (wanted < 0)
        return;
    if (procfile_number(meminfo, field, &size) < 0) {
        site_doubt(result, "/proc/meminfo gives no %s", field);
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
    const char *text = buf_text(&pass->meminfo_text);
    judge_size(result, text, "MemTotal", CODE_HARDWARE_MEMORY, wanted->memory, wanted->tolerance);
    judge_size(result, text, "SwapTotal", CODE_HARDWARE_SWAP, wanted->swap, wanted->tolerance);

    int64_t swap = 0;
    if (wanted->free_min < 0 || pass->job_running)
        return;
    procfile_number(text, "SwapFree", &swap);
    if (!memory)
        site_doubt(result, "/proc/meminfo is not in the expected form");
    else if (memory->available + swap < wanted->free_min && !check_processes(pass)->job_running)
        site_report(result, CODE_HARDWARE_FREE_MEMORY, SEVERITY_WARN, NULL,
                    "only %s of memory and swap is free with no job running, under %s",
                    text_size(memory->available + swap).text, text_size(wanted->free_min).text);
}

static void judge_load(int root, struct check_result *result, int64_t hundredths)
{
    char line[96];
    double most = (double)hundredths / 100;
    if (file_read_line(root, "proc/loadavg", line, sizeof line) < 0 ||
        !isdigit((unsigned char)*line))
        site_doubt(result, "/proc/loadavg cannot be read");
    else if (strtod(line, NULL) > most)
        site_report(result, CODE_HARDWARE_LOAD, SEVERITY_WARN, NULL, "the load is %.2f, over %g",
                    strtod(line, NULL), most);
}

void hardware_check(struct check_pass *pass, struct check_result *result)
{
    struct cpu_counts once = {0}, *counts = pass->memory ? &pass->memory->cpu_counts : &once;
    size_t count = 0;
    blocks_each (struct hardware_block, wanted, pass->config, &hardware_kind) {
        if (max64(wanted->sockets, max64(wanted->cores, wanted->cpus)) >= 0 &&
            !count_cpus(pass->root, counts))
            *counts = (struct cpu_counts){.sockets = -1, .cores = -1, .cpus = -1};
        judge_count(result, CODE_HARDWARE_CPUS, "sockets", counts->sockets, wanted->sockets);
        judge_count(result, CODE_HARDWARE_CPUS, "cores", counts->cores, wanted->cores);
        judge_count(result, CODE_HARDWARE_CPUS, "CPUs", counts->cpus, wanted->cpus);
        if (wanted->gpus >= 0)
            judge_count(result, CODE_HARDWARE_GPUS, "GPUs", count_gpus(pass->root), wanted->gpus);
        if (max64(wanted->memory, max64(wanted->swap, wanted->free_min)) >= 0)
            judge_memory(pass, result, wanted);
        if (wanted->load_max >= 0)
            judge_load(pass->root, result, wanted->load_max);
        count++;
    }
    site_conclude(result, count, "block matches", "blocks match");
}
