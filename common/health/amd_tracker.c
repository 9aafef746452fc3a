/* Finds AMD GPUs on the PCI bus, samples each in a probe, and makes the facts. */
#include "health/amd_tracker.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/io.h"
#include "gpu/overdue.h"
#include "health/adapter.h"

#define DEVICES "sys/bus/pci/devices"
#define DRIVER "sys/bus/pci/drivers/amdgpu"
#define MAX_WAIT_PER_PASS (SECOND / 20)
/* The processes are read at once when KFD's list of them changes, and otherwise this often. */
#define PROCESS_INTERVAL (10 * SECOND)

static int open_device(int root, const char *pci)
{
    char path[64];
    snprintf(path, sizeof path, DEVICES "/%.15s", pci);
    return openat(root, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static bool is_address(const char *name)
{
    size_t length = strspn(name, "0123456789abcdef:.");
    return !name[length] && length >= 12 && length <= 15 && name[length - 2] == '.';
}

static bool is_known(const struct amd_tracker *tracker, const char *pci)
{
    array_each (gpu, tracker)
        if (text_equal(gpu->identity.pci, pci))
            return true;
    return false;
}

/* Inserts a GPU in PCI order. NULL if there is no room. */
static struct amd_gpu *add(struct amd_tracker *tracker, const char *pci, bool instinct)
{
    if (tracker->count == MAX_GPUS)
        return NULL;
    struct amd_gpu *gpu = array_push(tracker);
    for (; gpu > tracker->at && strcmp(gpu[-1].identity.pci, pci) > 0; gpu--)
        *gpu = gpu[-1];
    memset(gpu, 0, sizeof *gpu);
    gpu->instinct = instinct;
    text_set(gpu->identity.pci, pci);
    tracker->processes_due = INT64_MIN;
    return gpu;
}

static bool has(int device, const char *name)
{
    return faccessat(device, name, F_OK, 0) == 0;
}

/* Adds the new GPUs in a folder of PCI addresses. A host's virtual functions come and go. */
static void discover(struct amd_tracker *tracker, struct check_pass *pass, const char *path)
{
    bool bound = text_equal(path, DRIVER);
    auto_closedir DIR *folder = dir_open(pass->root, path);
    for (struct dirent *entry; folder && (entry = dir_next(folder));) {
        if (!is_address(entry->d_name) || is_known(tracker, entry->d_name))
            continue;
        auto_close int device = open_device(pass->root, entry->d_name);
        bool instinct = device >= 0 && amdgpu_is_instinct(device);
        bool wanted = bound ? instinct || (device >= 0 && amdgpu_is_spare_radeon(device))
                            : instinct && !has(device, "driver");
        if (wanted && !has(device, "physfn") && add(tracker, entry->d_name, instinct))
            check_data_changed(pass);
    }
}

/* Sets the GPU's state, and reads its identity when the driver is new to it. Returns false if
 * another driver has it, as vfio-pci does for a virtual machine. */
static bool locate(struct amd_gpu *gpu, struct check_pass *pass)
{
    char path[64];
    snprintf(path, sizeof path, DRIVER "/%s", gpu->identity.pci);
    auto_close int device = open_device(pass->root, gpu->identity.pci);
    if (device < 0 && errno != ENOENT)
        return true;
    if (device < 0 || !has(pass->root, path)) {
        gpu->state = device < 0 ? AMD_GONE : AMD_UNBOUND;
        gpu->sampled = false;
        gpu->instance = 0;
        gpu->access = AMDGPU_ACTIVE;
        return device < 0 || !has(device, "driver");
    }
    if (gpu->state != AMD_HUNG)
        gpu->state = AMD_BOUND;
    /* The driver makes hwmon late in its set-up. unique_id cannot be read during a reset. */
    snprintf(path, sizeof path, DEVICES "/%s/hwmon", gpu->identity.pci);
    int64_t instance = adapter_instance(pass, path) + 1;
    if (instance != gpu->instance || (!*gpu->identity.uuid && has(device, "unique_id"))) {
        bool had_uuid = *gpu->identity.uuid;
        amdgpu_read_identity(pass->root, device, &gpu->identity);
        gpu->instance = instance;
        if (!had_uuid && *gpu->identity.uuid)
            check_data_changed(pass);
    }
    return true;
}

static int take_sample(int root, const char *path, int64_t timeout, void *sample)
{
    (void)root, (void)timeout;
    auto_close int device = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (device < 0)
        return -errno;
    amdgpu_read_sample(device, sample);
    return 0;
}

/* A program can hang a GPU, and queries may then wait for the reset, even if the job has ended. */
static bool is_hung(struct amd_gpu *gpu, struct check_pass *pass, bool late)
{
    bool in_use = pass->job_running || (!pass->state && check_processes(pass)->job_running);
    const struct gpu_facts *facts = check_state_of(pass)->amd_gpus;
    for (size_t i = 0; facts && i < facts->count; i++)
        in_use |= facts->at[i].processes.count > 0;
    gpu->in_use = in_use || (late && gpu->in_use);
    gpu->late_since = !late ? 0 : gpu->late_since ? gpu->late_since : pass->now;
    return late &&
           (gpu->state == AMD_HUNG || !gpu->in_use ||
            pass->now - gpu->late_since >= (GPU_BUSY_TIMEOUTS - 1) * pass->config->probe_timeout);
}

/* Takes the GPU's latest answer, and requests another if one is due. Returns how many there have
 * been. */
static uint64_t ask(struct amd_gpu *gpu, struct check_pass *pass, int64_t now)
{
    auto_free char *path = text_format("%s/" DEVICES "/%s", pass->root_path, gpu->identity.pci);
    struct probe_request request = {
        take_sample, path, .interval = pass->state ? 4 * MAX_WAIT_PER_PASS : HOUR,
        .timeout = pass->config->probe_timeout, .answer_size = sizeof(struct amdgpu_sample)};
    struct probe *probe = probes_ask(&check_state_of(pass)->adapter_probes, &request, now);
    if (!probe || !probe->answers)
        return 0;
    gpu->state = is_hung(gpu, pass, probe->error == -ETIME) ? AMD_HUNG : AMD_BOUND;
    const struct amdgpu_sample *sample = probe->answer;
    if (probe->error)
        return probe->answers;
    if (sample->access != gpu->access)
        gpu->access_since = pass->now;
    gpu->access = sample->access;
    if (sample->access == AMDGPU_ACTIVE) {
        /* The power limit is not read while the GPU is about to suspend. */
        int64_t limit = gpu->sampled ? gpu->sample.power_limit_milliwatts : GPU_UNKNOWN;
        gpu->sample = *sample;
        gpu->sampled = true;
        if (sample->power_limit_milliwatts < 0)
            gpu->sample.power_limit_milliwatts = limit;
    }
    return probe->answers;
}

static bool is_bound(const struct amd_gpu *gpu)
{
    return gpu->state == AMD_BOUND || gpu->state == AMD_HUNG;
}

static void sample_all(struct amd_tracker *tracker, struct check_pass *pass)
{
    int64_t start = clock_steady(), now = pass->now;
    int64_t limit = pass->state ? MAX_WAIT_PER_PASS : pass->config->probe_timeout + SECOND;
    array_each (gpu, tracker)
        if (is_bound(gpu))
            gpu->answers = ask(gpu, pass, now);
    bool waiting = true;
    for (int64_t pause = 2000; waiting && now - pass->now < limit; pause = min64(2 * pause, 8000)) {
        probes_start(check_state_of(pass)->adapter_probes, pass->live, now, now - HOUR);
        usleep((useconds_t)pause);
        now = pass->now + min64(clock_steady() - start, limit);
        waiting = false;
        array_each (gpu, tracker) {
            uint64_t answers = is_bound(gpu) ? ask(gpu, pass, now) : 0;
            waiting |= gpu->state == AMD_BOUND && answers == gpu->answers;
        }
    }
}

static void copy_sample(struct gpu *to, const struct amdgpu_sample *from, bool current)
{
    to->ecc_corrected = from->ecc.corrected;
    to->ecc_uncorrected = from->ecc.uncorrected;
    to->link_crc_errors = from->xgmi.corrected;
    to->retired_pages = from->retired_pages;
    to->remap_pending = min64(from->pending_pages, 1);
    to->remap_failed = min64(from->failed_pages, 1);
    to->pcie_max_generation = from->pcie_max_generation;
    to->pcie_replays = from->pcie_replays;
    to->memory_total_bytes = from->memory_total_bytes;
    to->power_limit_milliwatts = from->power_limit_milliwatts;
    to->default_power_limit_milliwatts = from->default_power_limit_milliwatts;
    if (!current)
        return;
    to->pcie_width = from->pcie_width;
    to->pcie_max_width = from->pcie_max_width;
    to->utilization_percent = from->utilization_percent;
    to->memory_used_bytes = from->memory_used_bytes;
    to->temperature_celsius = from->temperature_celsius;
    to->power_milliwatts = from->power_milliwatts;
    to->clock_mhz = from->clock_mhz;
    to->memory_clock_mhz = from->memory_clock_mhz;
}

/* Rewrites all of a GPU's facts but its processes, which are read less often. */
static void add_facts(struct gpu_facts *facts, const struct amd_gpu *from, int64_t index)
{
    struct gpu before = facts->at[facts->count];
    struct gpu *gpu = gpu_facts_add(facts, GPU_AMD);
    memcpy(gpu->pci, from->identity.pci, offsetof(struct gpu, index) - offsetof(struct gpu, pci));
    gpu->index = index;
    gpu->mig = before.mig;
    gpu->process_total = before.process_total;
    gpu->processes = before.processes;
    if (from->state == AMD_GONE || from->access == AMDGPU_NO_ANSWER)
        gpu->state = GPU_LOST;
    else if (from->state == AMD_UNBOUND)
        gpu->state = GPU_UNLISTED;
    else if (from->state == AMD_HUNG)
        gpu->state = GPU_HUNG;
    if (from->sampled)
        copy_sample(gpu, &from->sample, from->state == AMD_BOUND && from->access == AMDGPU_ACTIVE);
    /* A Radeon gives up lanes when it idles. */
    if (!from->instinct && gpu->utilization_percent < 50)
        gpu->pcie_width = GPU_UNKNOWN;
}

static void publish(struct amd_tracker *tracker, struct check_pass *pass)
{
    if (!tracker->facts)
        tracker->facts = xcalloc(1, sizeof *tracker->facts);
    struct gpu_facts *facts = tracker->facts;
    /* NVIDIA's GPUs come first on a node with both, so that no two have one number. */
    int64_t index = check_gpus(pass)->on_bus;
    facts->read_at = pass->now;
    facts->count = 0;
    array_each (gpu, tracker)
        add_facts(facts, gpu, index++);
    uint64_t stamp = kfd_process_stamp(pass->root);
    if (stamp != tracker->process_stamp || pass->now >= tracker->processes_due) {
        kfd_read_processes(pass->root, &tracker->kfd_nodes, facts);
        tracker->process_stamp = stamp;
        tracker->processes_due = pass->now + PROCESS_INTERVAL;
    }
    check_state_of(pass)->amd_gpus = facts;
}

void amd_tracker_update(struct amd_tracker *tracker, struct check_pass *pass)
{
    discover(tracker, pass, DRIVER);
    if (!tracker->bus_scanned)
        discover(tracker, pass, DEVICES);
    tracker->bus_scanned = true;
    size_t kept = 0;
    array_each (gpu, tracker)
        if (locate(gpu, pass) && gpu != &tracker->at[kept++])
            tracker->at[kept - 1] = *gpu;
    if (kept < tracker->count) {
        tracker->count = kept;
        tracker->processes_due = INT64_MIN;
        check_data_changed(pass);
    }
    if (tracker->count)
        sample_all(tracker, pass);
    if (tracker->count || tracker->facts)
        publish(tracker, pass);
}

void amd_tracker_save(const struct amd_tracker *tracker, json_object *saved)
{
    json_object *list = json_set_list(saved, "amd_gpus");
    array_each (gpu, tracker) {
        json_object *item = json_append_object(list);
        json_set_text(item, "pci", gpu->identity.pci);
        json_set_text(item, "uuid", gpu->identity.uuid);
        json_set_flag(item, "instinct", gpu->instinct);
    }
}

void amd_tracker_restore(struct amd_tracker *tracker, json_object *saved)
{
    json_object *list = json_list(saved, "amd_gpus");
    json_each (item, list) {
        const char *pci = text_or(json_text(item, "pci"), "");
        if (!is_address(pci) || is_known(tracker, pci))
            continue;
        struct amd_gpu *gpu = add(tracker, pci, json_flag(item, "instinct"));
        if (gpu)
            text_set(gpu->identity.uuid, text_or(json_text(item, "uuid"), ""));
    }
}

void amd_tracker_free(struct amd_tracker *tracker)
{
    kfd_nodes_free(&tracker->kfd_nodes);
    free(tracker->facts);
    free(tracker->at);
}
