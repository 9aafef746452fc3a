/* A stand-in for libnvidia-ml.so.1, driven by the file $NVML_STAND_IN or /var/tmp/root/nvml.
 * tests/README.md describes the file. It is read at each nvmlInit_v2 and nvmlDeviceGetCount_v2.
 *
 * The functions are named stand_in_NAME and reached through indirect functions, so that the file
 * can also make one absent.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../../common/gpu/nvml_abi.h"

#define DRIVER (-1)
#define MAX_LINES 4096

static char text[1 << 18];
static struct line {
    int gpu;
    const char *key, *value;
} lines[MAX_LINES];
static int line_count;
static int open_file = -1; /* is open while NVML is initialized, as the GPUs' devices would be */

/* The defaults, which are a healthy H100. Any other number is 0. */
static const char *const healthy[][2] = {
    {"name", "NVIDIA H100 80GB HBM3"},
    {"vbios", "96.00.74.00.01"},
    {"driver_version", "570.133.20"},
    {"retired_pages", "none"},
    {"clock_reasons", "1"},
    {"clock_mhz", "1980"},
    {"max_clock_mhz", "1980"},
    {"memory_clock_mhz", "2619"},
    {"power_milliwatts", "70000"},
    {"power_limit_milliwatts", "700000"},
    {"default_power_limit_milliwatts", "700000"},
    {"temperature_celsius", "31"},
    {"links_present", "0x3ffff"},
    {"links_up", "0x3ffff"},
    {"pcie_width", "16"},
    {"pcie_max_width", "16"},
    {"pcie_generation", "5"},
    {"pcie_max_generation", "5"},
    {"fabric_state", "3"},
    {"memory_total_bytes", "85520809984"},
    {"memory_reserved_bytes", "486539264"},
    {"persistence", "1"},
};

static const char *file_path(void)
{
    const char *path = getenv("NVML_STAND_IN");
    return path ? path : "/var/tmp/root/nvml";
}

static void reload(void)
{
    int fd = open(file_path(), O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    if (fd >= 0)
        close(fd);
    text[length > 0 ? length : 0] = '\0';
    line_count = 0;
    char *rest = text;
    for (char *key; line_count < MAX_LINES && (key = strsep(&rest, "\r\n"));) {
        char *value = key + strcspn(key, " "), *dot;
        if (*value)
            *value++ = '\0';
        int gpu = (int)strtol(key, &dot, 10);
        lines[line_count++] =
            *dot == '.' ? (struct line){gpu, dot + 1, value} : (struct line){DRIVER, key, value};
    }
}

/* The last line for this GPU or for all, or else the default. */
static const char *setting(int gpu, const char *key)
{
    for (int i = line_count - 1; i >= 0; i--)
        if ((lines[i].gpu == gpu || lines[i].gpu == DRIVER) && !strcmp(lines[i].key, key))
            return lines[i].value;
    for (size_t i = 0; i < sizeof healthy / sizeof *healthy; i++)
        if (!strcmp(healthy[i][0], key))
            return healthy[i][1];
    return "";
}

static uint64_t number(int gpu, const char *key)
{
    return strtoull(setting(gpu, key), NULL, 0);
}

static bool lists(int gpu, const char *key, const char *function)
{
    for (const char *found = setting(gpu, key); (found = strstr(found, function)); found++)
        if (strchr(",", found[strlen(function)]))
            return true;
    return false;
}

/* What every function does first. `key` is the reading that it gives, or NULL. */
static int enter(const char *function, int gpu, const char *key)
{
    function += strlen("stand_in_");
    while (lists(gpu, "hang", function)) {
        usleep(50000);
        reload();
    }
    if (lists(gpu, "crash", function))
        raise(SIGKILL);
    if (open_file < 0)
        return NVML_UNINITIALIZED;
    if (gpu != DRIVER && number(gpu, "error"))
        return (int)number(gpu, "error");
    return key && !strcmp(setting(gpu, key), "none") ? NVML_UNSUPPORTED : NVML_OK;
}

static char handles[64];

/* Starts a function of one GPU, which it names `gpu`. */
#define ENTER(key)                                                                                 \
    int gpu = (int)((char *)handle - handles), status = enter(__func__, gpu, key);                 \
    if (status)                                                                                    \
    return status

static int give_text(char *out, uint32_t size, const char *value)
{
    return snprintf(out, size, "%s", value) < (int)size ? NVML_OK : NVML_TOO_SMALL;
}

static int stand_in_nvmlInit_v2(void)
{
    reload();
    enter(__func__, DRIVER, NULL);
    int status = (int)number(DRIVER, "init_error");
    if (!status && open_file < 0)
        open_file = open(file_path(), O_RDONLY | O_CLOEXEC);
    return status ? status : open_file < 0 ? NVML_NO_DRIVER : NVML_OK;
}

static int stand_in_nvmlShutdown(void)
{
    int status = enter(__func__, DRIVER, NULL);
    if (!status)
        close(open_file);
    open_file = -1;
    return status;
}

static int stand_in_nvmlSystemGetDriverVersion(char *out, uint32_t size)
{
    int status = enter(__func__, DRIVER, "driver_version");
    return status ? status : give_text(out, size, setting(DRIVER, "driver_version"));
}

static int stand_in_nvmlGetExcludedDeviceCount(uint32_t *count)
{
    *count = (uint32_t)number(DRIVER, "excluded");
    return enter(__func__, DRIVER, NULL);
}

static int stand_in_nvmlDeviceGetCount_v2(uint32_t *count)
{
    reload();
    int status = enter(__func__, DRIVER, NULL);
    *count = (uint32_t)number(DRIVER, "count");
    return status ? status : (int)number(DRIVER, "init_error");
}

static int stand_in_nvmlDeviceGetHandleByIndex_v2(uint32_t index, void **handle)
{
    if (index >= number(DRIVER, "count") || index >= sizeof handles)
        return NVML_BAD_ARGUMENT;
    *handle = &handles[index];
    return enter(__func__, (int)index, NULL);
}

static int stand_in_nvmlDeviceGetPciInfo_v3(void *handle, struct nvml_pci *pci)
{
    ENTER(NULL);
    *pci = (struct nvml_pci){.bus = *setting(gpu, "bus") ? (uint32_t)number(gpu, "bus")
                                                         : 0x18 + (uint32_t)gpu};
    snprintf(pci->address, sizeof pci->address, "00000000:%02X:00.0", pci->bus);
    return NVML_OK;
}

static int stand_in_nvmlDeviceGetUUID(void *handle, char *out, uint32_t size)
{
    ENTER("uuid");
    char uuid[48];
    snprintf(uuid, sizeof uuid, "GPU-5fd4a1c0-0000-4000-8000-%06x%06x",
             (unsigned)number(DRIVER, "node"), (unsigned)gpu);
    return give_text(out, size, *setting(gpu, "uuid") ? setting(gpu, "uuid") : uuid);
}

static int stand_in_nvmlDeviceGetSerial(void *handle, char *out, uint32_t size)
{
    ENTER("serial");
    char serial[32];
    snprintf(serial, sizeof serial, "1650%06u%03d", (unsigned)number(DRIVER, "node"), gpu);
    return give_text(out, size, *setting(gpu, "serial") ? setting(gpu, "serial") : serial);
}

static int stand_in_nvmlDeviceGetMinorNumber(void *handle, uint32_t *minor)
{
    ENTER("minor");
    *minor = *setting(gpu, "minor") ? (uint32_t)number(gpu, "minor") : (uint32_t)gpu;
    return NVML_OK;
}

#define TEXT(name, key)                                                                            \
    static int stand_in_##name(void *handle, char *out, uint32_t size)                             \
    {                                                                                              \
        ENTER(key);                                                                                \
        return give_text(out, size, setting(gpu, key));                                            \
    }

/* The parameters after `key` select the reading, and `key` may use them. */
#define NUMBER(name, bits, key, ...)                                                               \
    static int stand_in_##name(void *handle, ##__VA_ARGS__, uint##bits##_t *out)                   \
    {                                                                                              \
        ENTER(key);                                                                                \
        *out = (uint##bits##_t)number(gpu, key);                                                   \
        return NVML_OK;                                                                            \
    }

TEXT(nvmlDeviceGetName, "name")
TEXT(nvmlDeviceGetVbiosVersion, "vbios")
NUMBER(nvmlDeviceGetTotalEccErrors, 64,
       period != NVML_SINCE_LOAD  ? "ecc_lifetime"
       : kind == NVML_UNCORRECTED ? "ecc_uncorrected"
                                  : "ecc_corrected",
       uint32_t kind, uint32_t period)
NUMBER(nvmlDeviceGetCurrentClocksEventReasons, 64, "clock_reasons")
NUMBER(nvmlDeviceGetCurrentClocksThrottleReasons, 64, "clock_reasons")
NUMBER(nvmlDeviceGetClockInfo, 32, clock == NVML_MEMORY_CLOCK ? "memory_clock_mhz" : "clock_mhz",
       uint32_t clock)
NUMBER(nvmlDeviceGetMaxClockInfo, 32,
       clock == NVML_MEMORY_CLOCK ? "memory_clock_mhz" : "max_clock_mhz", uint32_t clock)
NUMBER(nvmlDeviceGetPowerUsage, 32, "power_milliwatts")
NUMBER(nvmlDeviceGetEnforcedPowerLimit, 32, "power_limit_milliwatts")
NUMBER(nvmlDeviceGetPowerManagementDefaultLimit, 32, "default_power_limit_milliwatts")
NUMBER(nvmlDeviceGetTemperature, 32, sensor == NVML_CORE_SENSOR ? "temperature_celsius" : "sensor",
       uint32_t sensor)
NUMBER(nvmlDeviceGetCurrPcieLinkWidth, 32, "pcie_width")
NUMBER(nvmlDeviceGetMaxPcieLinkWidth, 32, "pcie_max_width")
NUMBER(nvmlDeviceGetCurrPcieLinkGeneration, 32, "pcie_generation")
NUMBER(nvmlDeviceGetMaxPcieLinkGeneration, 32, "pcie_max_generation")
NUMBER(nvmlDeviceGetPersistenceMode, 32, "persistence")
NUMBER(nvmlDeviceGetComputeMode, 32, "compute_mode")

/* The key of a field, or NULL if this GPU lacks it. Link 0 has all of the links' errors. */
static const char *field_key(int gpu, const struct nvml_field *field)
{
    bool sums = number(gpu, "link_sums"),
         pages = strcmp(setting(gpu, "retired_pages"), "none") != 0;
    switch (field->id) {
    case NVML_FIELD_RECOVERY:
        return "recovery";
    case NVML_FIELD_PCIE_REPLAYS:
        return "pcie_replays";
    case NVML_FIELD_RETIRED_CORRECTED:
        return pages ? "zero" : NULL;
    case NVML_FIELD_RETIRED_UNCORRECTED:
        return "retired_pages";
    case NVML_FIELD_RETIRED_PENDING:
        return pages ? "remap_pending" : NULL;
    case NVML_FIELD_ALL_LINKS_CRC:
        return sums ? "link_crc_errors" : NULL;
    case NVML_FIELD_ALL_LINKS_REPLAYS:
        return sums ? "link_replays" : NULL;
    case NVML_FIELD_ALL_LINKS_RECOVERIES:
        return sums ? "link_recoveries" : NULL;
    case NVML_FIELD_LINK_CRC:
        return sums ? NULL : "link_crc_errors";
    case NVML_FIELD_LINK_REPLAYS:
        return sums ? NULL : "link_replays";
    case NVML_FIELD_LINK_RECOVERIES:
        return sums ? NULL : "link_recoveries";
    default:
        return NULL;
    }
}

static int stand_in_nvmlDeviceGetFieldValues(void *handle, int count, struct nvml_field *fields)
{
    ENTER(NULL);
    for (struct nvml_field *field = fields; field < fields + count; field++) {
        const char *key = field_key(gpu, field);
        field->status = key && strcmp(setting(gpu, key), "none") != 0 ? NVML_OK : NVML_UNSUPPORTED;
        field->value.s64 = field->status || field->scope ? 0 : (int64_t)number(gpu, key);
        field->type = NVML_U64;
        if (field->id == NVML_FIELD_RECOVERY) { /* a narrow value leaves the rest undefined */
            field->type = NVML_U32;
            field->value.s64 |= INT64_C(0x5a5a) << 32;
        }
    }
    return NVML_OK;
}

static int stand_in_nvmlDeviceGetRemappedRows(void *handle, uint32_t *corrected,
                                              uint32_t *uncorrected, uint32_t *pending,
                                              uint32_t *failed)
{
    ENTER("remapped_corrected");
    *corrected = (uint32_t)number(gpu, "remapped_corrected");
    *uncorrected = (uint32_t)number(gpu, "remapped_uncorrected");
    *pending = (uint32_t)number(gpu, "remap_pending");
    *failed = (uint32_t)number(gpu, "remap_failed");
    return NVML_OK;
}

static int stand_in_nvmlDeviceGetNvLinkState(void *handle, uint32_t link, uint32_t *up)
{
    ENTER("links_present");
    if (link >= NVML_LINKS || !(number(gpu, "links_present") >> link & 1))
        return NVML_BAD_ARGUMENT;
    *up = number(gpu, "links_up") >> link & 1;
    return NVML_OK;
}

static struct nvml_fabric fabric_of(int gpu)
{
    return (struct nvml_fabric){.status = (int)number(gpu, "fabric_status"),
                                .state = (uint8_t)number(gpu, "fabric_state")};
}

static int stand_in_nvmlDeviceGetGpuFabricInfo(void *handle, struct nvml_fabric *fabric)
{
    ENTER("fabric_state");
    *fabric = fabric_of(gpu);
    return NVML_OK;
}

static int stand_in_nvmlDeviceGetGpuFabricInfoV(void *handle, struct nvml_fabric_v2 *fabric)
{
    ENTER("fabric_state");
    fabric->info = fabric_of(gpu);
    return fabric->version == NVML_VERSION_OF(*fabric, 2) ? NVML_OK : NVML_WRONG_VERSION;
}

static int stand_in_nvmlDeviceGetUtilizationRates(void *handle, struct nvml_utilization *rates)
{
    ENTER("utilization_percent");
    *rates = (struct nvml_utilization){.gpu = (uint32_t)number(gpu, "utilization_percent")};
    return number(gpu, "mig") ? NVML_UNSUPPORTED : NVML_OK;
}

static int stand_in_nvmlDeviceGetMemoryInfo(void *handle, struct nvml_memory *memory)
{
    ENTER("memory_used_bytes");
    memory->total = number(gpu, "memory_total_bytes");
    memory->used = number(gpu, "memory_used_bytes") + number(gpu, "memory_reserved_bytes");
    memory->free = memory->total - memory->used;
    return NVML_OK;
}

static int stand_in_nvmlDeviceGetMemoryInfo_v2(void *handle, struct nvml_memory_v2 *memory)
{
    ENTER("memory_used_bytes");
    memory->total = number(gpu, "memory_total_bytes");
    memory->reserved = number(gpu, "memory_reserved_bytes");
    memory->used = number(gpu, "memory_used_bytes");
    memory->free = memory->total - memory->reserved - memory->used;
    return memory->version == NVML_VERSION_OF(*memory, 2) ? NVML_OK : NVML_WRONG_VERSION;
}

static int stand_in_nvmlDeviceGetMigMode(void *handle, uint32_t *current, uint32_t *pending)
{
    ENTER("mig");
    *current = *pending = (uint32_t)number(gpu, "mig");
    return NVML_OK;
}

/* Lists the entries of `processes`, each PID:BYTES and a suffix, that have this suffix. */
static int list_processes(int gpu, const char *suffix, uint32_t *count, struct nvml_process *list)
{
    uint32_t room = *count;
    *count = 0;
    for (const char *entry = setting(gpu, "processes"); *entry; entry += *entry == ',') {
        char *end;
        struct nvml_process process = {.pid = (uint32_t)strtoul(entry, &end, 10)};
        process.memory = *end == ':' ? strtoull(end + 1, &end, 10) : UINT64_MAX;
        size_t length = strcspn(end, ",");
        if (length == strlen(suffix) && !strncmp(end, suffix, length) && (*count)++ < room)
            list[*count - 1] = process;
        entry = end + length;
    }
    return *count > room ? NVML_TOO_SMALL : NVML_OK;
}

#define PROCESSES(name, suffix)                                                                    \
    static int stand_in_##name(void *handle, uint32_t *count, struct nvml_process *list)           \
    {                                                                                              \
        ENTER("processes");                                                                        \
        return list_processes(gpu, suffix, count, list);                                           \
    }

PROCESSES(nvmlDeviceGetComputeRunningProcesses_v2, "")
PROCESSES(nvmlDeviceGetComputeRunningProcesses_v3, "")
PROCESSES(nvmlDeviceGetMPSComputeRunningProcesses_v2, ":mps")
PROCESSES(nvmlDeviceGetMPSComputeRunningProcesses_v3, ":mps")
PROCESSES(nvmlDeviceGetGraphicsRunningProcesses_v2, ":graphics")
PROCESSES(nvmlDeviceGetGraphicsRunningProcesses_v3, ":graphics")

const char *nvmlErrorString(int status);

const char *nvmlErrorString(int status)
{
    return status == NVML_LOST          ? "GPU is lost"
           : status == NVML_NEEDS_RESET ? "GPU requires reset"
           : status == NVML_NO_DRIVER   ? "Driver Not Loaded"
           : status == NVML_MISMATCH    ? "Driver/library version mismatch"
           : status == NVML_DENIED      ? "Insufficient Permissions"
                                        : "Unknown Error";
}

__attribute__((constructor)) static void on_load(void)
{
    reload();
}

/* dlsym runs the resolver, and returns its NULL for a function that the file lists as missing. */
#define EXPORT(name, ...)                                                                          \
    __attribute__((used)) static int (*resolve_##name(void))(__VA_ARGS__)                          \
    {                                                                                              \
        return lists(DRIVER, "missing", #name) ? NULL : stand_in_##name;                           \
    }                                                                                              \
    int name(__VA_ARGS__) __attribute__((ifunc("resolve_" #name)));

NVML_FUNCTIONS(EXPORT)
