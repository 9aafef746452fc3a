#include "gpu/nvml.h"

#include <dlfcn.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "gpu/nvml_abi.h"

#define MAX_LISTED_PROCESSES 1024
/* A GPU that has stopped answers most calls with an unknown error; a healthy one may answer one. */
#define UNKNOWN_ERRORS_OF_FAILED_GPU 8

static struct {
#define MEMBER(name, ...) int (*name)(__VA_ARGS__);
    NVML_FUNCTIONS(MEMBER)
    const char *(*describe)(int status);
    void *library;
    bool attached;
    struct nvml_progress *progress;

    void *handles[MAX_GPUS];
    struct gpu identities[MAX_GPUS]; /* what is read once for each handle */

    /* The GPU that is being read, or NULL. */
    struct gpu *gpu;
    void *handle;
    int unknown_errors;
} nvml;

static const char *describe(int status)
{
    return text_or(nvml.describe ? nvml.describe(status) : NULL, "unknown error");
}

/* By the device files' permissions, or by a cgroup. */
static bool is_denied(int status)
{
    return status == NVML_DENIED || status == NVML_BLOCKED;
}

static bool is_exhausted(int status)
{
    return status == NVML_NO_MEMORY || status == NVML_NO_RESOURCES;
}

static void set_state(enum gpu_state state, int status)
{
    nvml.gpu->state = state;
    text_set(nvml.gpu->error, describe(status));
}

static void begin_call(const char *function)
{
    char *name = nvml.progress->call.function;
    *(char *)mempcpy(name, function, strnlen(function, sizeof nvml.progress->call.function - 1)) =
        0;
    nvml.progress->since = clock_steady();
}

static int end_call(int status)
{
    nvml.progress->since = 0;
    if (!nvml.gpu)
        return status;
    if (status == NVML_LOST)
        set_state(GPU_LOST, status);
    else if (status == NVML_NEEDS_RESET)
        set_state(GPU_RESET_REQUIRED, status);
    else if (status == NVML_UNKNOWN_ERROR &&
             ++nvml.unknown_errors == UNKNOWN_ERRORS_OF_FAILED_GPU &&
             nvml.gpu->state == GPU_PRESENT)
        set_state(GPU_INIT_FAILED, status);
    return status;
}

/* Calls a function if the library has it, and gives its status. */
#define CALL(name, ...)                                                                            \
    (nvml.name ? (begin_call(#name), end_call(nvml.name(__VA_ARGS__))) : NVML_NO_FUNCTION)

/* Whether a call about the current GPU succeeds. A lost GPU is asked nothing more. */
#define ASK(name, ...) (nvml.gpu->state != GPU_LOST && !CALL(name, nvml.handle, __VA_ARGS__))

/* Sets `fact` from a function whose last parameter points to a number of this type. */
#define READ(fact, type, name, ...)                                                                \
    do {                                                                                           \
        type value_ = 0;                                                                           \
        if (ASK(name, ##__VA_ARGS__, &value_))                                                     \
            (fact) = (int64_t)value_;                                                              \
    } while (0)

/* Sets the array `fact` from a function that fills a buffer. */
#define READ_TEXT(fact, name)                                                                      \
    do {                                                                                           \
        char text_[97] = "";                                                                       \
        if (ASK(name, text_, sizeof text_ - 1))                                                    \
            text_set(fact, text_);                                                                 \
    } while (0)

/* Directs the calls that follow to a GPU, or with NULL to none. */
static void select_gpu(struct gpu *gpu)
{
    struct gpu_call *call = &nvml.progress->call;
    nvml.gpu = gpu;
    nvml.handle = gpu ? nvml.handles[gpu->index] : NULL;
    nvml.unknown_errors = 0;
    call->index = gpu ? gpu->index : GPU_UNKNOWN;
    text_set(call->pci, gpu ? gpu->pci : "");
    text_set(call->uuid, gpu ? gpu->uuid : "");
}

static int64_t field_value(const struct nvml_field *field)
{
    if (field->status != NVML_OK)
        return GPU_UNKNOWN;
    switch (field->type) {
    case NVML_U16:
        return field->value.u16;
    case NVML_U32:
        return field->value.u32;
    case NVML_S32:
        return max64(field->value.s32, GPU_UNKNOWN);
    case NVML_ULONG:
    case NVML_U64:
    case NVML_S64:
        return max64(field->value.s64, GPU_UNKNOWN);
    default:
        return GPU_UNKNOWN;
    }
}

/* Fields that are read in one call. Each is added to its fact. */
struct field_list {
    int count;
    struct nvml_field at[3 * NVML_LINKS];
    int64_t *facts[3 * NVML_LINKS];
};

static void want_field(struct field_list *list, uint32_t id, uint32_t scope, int64_t *fact)
{
    list->at[list->count] = (struct nvml_field){id, scope, .status = NVML_UNSUPPORTED};
    list->facts[list->count++] = fact;
}

static void read_fields(struct field_list *list)
{
    if (!list->count || !ASK(nvmlDeviceGetFieldValues, list->count, list->at))
        return;
    for (int i = 0; i < list->count; i++) {
        int64_t value = field_value(&list->at[i]), *fact = list->facts[i];
        if (value >= 0 && __builtin_add_overflow(max64(*fact, 0), value, fact))
            *fact = INT64_MAX;
    }
}

static void read_memory_errors(struct gpu *gpu, struct field_list *fields)
{
    READ(gpu->ecc_corrected, uint64_t, nvmlDeviceGetTotalEccErrors, NVML_CORRECTED,
         NVML_SINCE_LOAD);
    READ(gpu->ecc_uncorrected, uint64_t, nvmlDeviceGetTotalEccErrors, NVML_UNCORRECTED,
         NVML_SINCE_LOAD);
    uint32_t corrected = 0, uncorrected = 0, pending = 0, failed = 0;
    if (ASK(nvmlDeviceGetRemappedRows, &corrected, &uncorrected, &pending, &failed)) {
        gpu->remapped_corrected = corrected;
        gpu->remapped_uncorrected = uncorrected;
        gpu->remap_pending = pending != 0;
        gpu->remap_failed = failed != 0;
    } else { /* GPUs before Ampere retire pages instead. */
        want_field(fields, NVML_FIELD_RETIRED_CORRECTED, 0, &gpu->retired_pages);
        want_field(fields, NVML_FIELD_RETIRED_UNCORRECTED, 0, &gpu->retired_pages);
        want_field(fields, NVML_FIELD_RETIRED_PENDING, 0, &gpu->remap_pending);
    }
}

static void read_clocks_and_power(struct gpu *gpu)
{
    READ(gpu->clock_reasons, uint64_t, nvmlDeviceGetCurrentClocksEventReasons);
    if (!nvml.nvmlDeviceGetCurrentClocksEventReasons)
        READ(gpu->clock_reasons, uint64_t, nvmlDeviceGetCurrentClocksThrottleReasons);
    READ(gpu->clock_mhz, uint32_t, nvmlDeviceGetClockInfo, NVML_SM_CLOCK);
    READ(gpu->memory_clock_mhz, uint32_t, nvmlDeviceGetClockInfo, NVML_MEMORY_CLOCK);
    READ(gpu->power_milliwatts, uint32_t, nvmlDeviceGetPowerUsage);
    READ(gpu->power_limit_milliwatts, uint32_t, nvmlDeviceGetEnforcedPowerLimit);
    READ(gpu->temperature_celsius, uint32_t, nvmlDeviceGetTemperature, NVML_CORE_SENSOR);
}

/* Older GPUs give sums over their links, and newer ones only each link's counts. */
static void read_nvlinks(struct gpu *gpu)
{
    for (uint32_t link = 0; link < NVML_LINKS; link++) {
        uint32_t up = 0;
        if (!ASK(nvmlDeviceGetNvLinkState, link, &up))
            continue;
        gpu->links_present = max64(gpu->links_present, 0) | 1 << link;
        gpu->links_up = max64(gpu->links_up, 0) | (up != 0) << link;
    }
    if (gpu->links_present <= 0)
        return;
    struct field_list sums = {0}, each = {0};
    want_field(&sums, NVML_FIELD_ALL_LINKS_CRC, 0, &gpu->link_crc_errors);
    want_field(&sums, NVML_FIELD_ALL_LINKS_REPLAYS, 0, &gpu->link_replays);
    want_field(&sums, NVML_FIELD_ALL_LINKS_RECOVERIES, 0, &gpu->link_recoveries);
    read_fields(&sums);
    static const uint32_t ids[] = {NVML_FIELD_LINK_CRC, NVML_FIELD_LINK_REPLAYS,
                                   NVML_FIELD_LINK_RECOVERIES};
    for (size_t i = 0; i < COUNT(ids); i++)
        for (uint32_t link = 0; *sums.facts[i] < 0 && link < NVML_LINKS; link++)
            if (gpu->links_present >> link & 1)
                want_field(&each, ids[i], link, sums.facts[i]);
    read_fields(&each);
}

static void read_fabric(struct gpu *gpu)
{
    struct nvml_fabric_v2 fabric = {.version = NVML_VERSION_OF(fabric, 2)};
    if (!ASK(nvmlDeviceGetGpuFabricInfoV, &fabric) &&
        !ASK(nvmlDeviceGetGpuFabricInfo, &fabric.info))
        return;
    gpu->fabric_state = fabric.info.state;
    if (gpu->fabric_state == GPU_FABRIC_DONE)
        gpu->fabric_status = fabric.info.status;
}

static void read_use(struct gpu *gpu)
{
    struct nvml_utilization utilization = {0};
    if (ASK(nvmlDeviceGetUtilizationRates, &utilization))
        gpu->utilization_percent = utilization.gpu;
    struct nvml_memory_v2 memory = {.version = NVML_VERSION_OF(memory, 2)};
    struct nvml_memory older = {0};
    if (ASK(nvmlDeviceGetMemoryInfo_v2, &memory)) {
        gpu->memory_total_bytes = (int64_t)memory.total;
        gpu->memory_used_bytes = (int64_t)memory.used;
        gpu->memory_reserved_bytes = (int64_t)memory.reserved;
    } else if (ASK(nvmlDeviceGetMemoryInfo, &older)) {
        gpu->memory_total_bytes = (int64_t)older.total;
        gpu->memory_used_bytes = (int64_t)older.used;
    }
    uint32_t mig = 0, next_mig = 0;
    if (ASK(nvmlDeviceGetMigMode, &mig, &next_mig))
        gpu->mig = mig;
    READ(gpu->persistence, uint32_t, nvmlDeviceGetPersistenceMode);
    READ(gpu->compute_mode, uint32_t, nvmlDeviceGetComputeMode);
}

/* A process may be in several of NVML's lists. `kind` has the flags of this one. */
static void add_processes(struct gpu *gpu, const struct nvml_process *list, uint32_t count,
                          struct gpu_process kind)
{
    gpu->process_total = max64(gpu->process_total, 0);
    for (uint32_t i = 0; i < count && i < MAX_LISTED_PROCESSES; i++) {
        kind.pid = (pid_t)list[i].pid;
        kind.memory_bytes = max64((int64_t)list[i].memory, GPU_UNKNOWN);
        bool known = false;
        array_each (process, &gpu->processes)
            known |= process->pid == kind.pid;
        gpu->process_total += !known;
        if (!known && gpu->processes.count < MAX_GPU_PROCESSES)
            gpu->processes.at[gpu->processes.count++] = kind;
    }
}

static void read_processes(struct gpu *gpu)
{
    static struct nvml_process list[MAX_LISTED_PROCESSES];
    uint32_t count;
#define LIST(name)                                                                                 \
    (count = MAX_LISTED_PROCESSES,                                                                 \
     nvml.name##_v3 ? ASK(name##_v3, &count, list) : ASK(name##_v2, &count, list))
    if (LIST(nvmlDeviceGetMPSComputeRunningProcesses) && count)
        add_processes(gpu, list, count, (struct gpu_process){.mps = true});
    if (LIST(nvmlDeviceGetComputeRunningProcesses))
        add_processes(gpu, list, count, (struct gpu_process){0});
    if (LIST(nvmlDeviceGetGraphicsRunningProcesses) && count)
        add_processes(gpu, list, count, (struct gpu_process){.graphics = true});
}

static void read_gpu(struct gpu *gpu)
{
    struct field_list fields = {0};
    want_field(&fields, NVML_FIELD_RECOVERY, 0, &gpu->recovery);
    want_field(&fields, NVML_FIELD_PCIE_REPLAYS, 0, &gpu->pcie_replays);
    read_memory_errors(gpu, &fields);
    read_fields(&fields);
    read_clocks_and_power(gpu);
    read_nvlinks(gpu);
    READ(gpu->pcie_width, uint32_t, nvmlDeviceGetCurrPcieLinkWidth);
    READ(gpu->pcie_generation, uint32_t, nvmlDeviceGetCurrPcieLinkGeneration);
    read_fabric(gpu);
    read_use(gpu);
    read_processes(gpu);
}

static void read_identity(struct gpu *gpu)
{
    READ_TEXT(gpu->name, nvmlDeviceGetName);
    READ_TEXT(gpu->serial, nvmlDeviceGetSerial);
    READ_TEXT(gpu->vbios, nvmlDeviceGetVbiosVersion);
    READ(gpu->minor, uint32_t, nvmlDeviceGetMinorNumber);
    READ(gpu->max_clock_mhz, uint32_t, nvmlDeviceGetMaxClockInfo, NVML_SM_CLOCK);
    READ(gpu->default_power_limit_milliwatts, uint32_t, nvmlDeviceGetPowerManagementDefaultLimit);
    READ(gpu->pcie_max_width, uint32_t, nvmlDeviceGetMaxPcieLinkWidth);
    READ(gpu->pcie_max_generation, uint32_t, nvmlDeviceGetMaxPcieLinkGeneration);
}

/* Gets the GPU's handle and identity. The status is that of the handle. */
static int open_gpu(struct gpu *gpu)
{
    void *handle = NULL;
    select_gpu(gpu);
    int status = CALL(nvmlDeviceGetHandleByIndex_v2, (uint32_t)gpu->index, &handle);
    if (status && gpu->state == GPU_PRESENT)
        set_state(GPU_INIT_FAILED, status);
    if (status)
        return status;
    nvml.handle = nvml.handles[gpu->index] = handle;
    struct nvml_pci pci = {0};
    if (ASK(nvmlDeviceGetPciInfo_v3, &pci))
        snprintf(gpu->pci, sizeof gpu->pci, "%04x:%02x:%02x.0", pci.domain & 0xfffff,
                 pci.bus & 0xff, pci.device & 0x1f);
    READ_TEXT(gpu->uuid, nvmlDeviceGetUUID);
    select_gpu(gpu);
    read_identity(gpu);
    return NVML_OK;
}

static bool load(struct gpu_facts *facts)
{
    if (nvml.library)
        return true;
    begin_call("dlopen");
    nvml.library = dlopen(NVML_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    end_call(NVML_OK);
    if (!nvml.library) {
        facts->driver = GPU_DRIVER_NO_LIBRARY;
        text_set(facts->driver_error, text_or(dlerror(), NVML_LIBRARY));
        return false;
    }
#define RESOLVE(name, ...) nvml.name = dlsym(nvml.library, #name);
    NVML_FUNCTIONS(RESOLVE)
    nvml.describe = dlsym(nvml.library, "nvmlErrorString");
    return true;
}

static int attach(void)
{
    int status = nvml.attached ? NVML_OK : CALL(nvmlInit_v2);
    nvml.attached = !status;
    return status;
}

void nvml_read(struct nvml_progress *progress, bool module_loaded, struct gpu_facts *facts)
{
    gpu_facts_clear(facts);
    facts->read_at = clock_steady();
    nvml.progress = progress;
    select_gpu(NULL);
    progress->call.attaching = !nvml.attached;
    if (!load(facts))
        return;
    uint32_t count = 0, excluded = 0;
    int status = module_loaded ? attach() : NVML_NO_DRIVER;
    if (!status)
        status = CALL(nvmlDeviceGetCount_v2, &count);
    if (status) {
        facts->driver = status == NVML_NO_DRIVER  ? GPU_DRIVER_NOT_LOADED
                        : status == NVML_MISMATCH ? GPU_DRIVER_MISMATCH
                        : is_denied(status)       ? GPU_DRIVER_DENIED
                                                  : GPU_DRIVER_FAILED;
        facts->exhausted = is_exhausted(status);
        text_set(facts->driver_error, describe(status));
        return;
    }
    facts->driver = GPU_DRIVER_OK;
    char version[sizeof facts->at->driver_version] = "";
    (void)CALL(nvmlSystemGetDriverVersion, version, sizeof version - 1);
    facts->excluded = CALL(nvmlGetExcludedDeviceCount, &excluded) ? 0 : excluded;

    for (uint32_t index = 0; index < count && index < MAX_GPUS; index++) {
        struct gpu *gpu = gpu_facts_add(facts, GPU_NVIDIA), *identity = &nvml.identities[index];
        gpu->index = index;
        text_set(gpu->driver_version, version);
        if (!nvml.handles[index]) {
            progress->call.attaching = true;
            status = open_gpu(gpu);
            facts->exhausted |= is_exhausted(status);
            facts->count -= is_denied(status);
            facts->confined |= is_denied(status);
            if (status)
                continue;
            *identity = *gpu;
        }
        *gpu = *identity;
        progress->call.attaching = false;
        select_gpu(gpu);
        read_gpu(gpu);
        if (gpu->state != GPU_PRESENT)
            nvml.handles[index] = NULL;
    }
    select_gpu(NULL);
}

void nvml_detach(void)
{
    if (!nvml.attached)
        return;
    nvml.progress->call.attaching = true;
    (void)CALL(nvmlShutdown);
    nvml.attached = false;
    memset(nvml.handles, 0, sizeof nvml.handles);
}
