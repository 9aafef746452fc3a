/* The part of NVML's binary interface that Rollcall uses, so that the build needs no header of
 * NVIDIA's. tests/system/test_nvml_abi.py compares it with that header. */
#pragma once

#include <stdint.h>

#define NVML_LIBRARY "libnvidia-ml.so.1"

/* What a function returns. */
enum {
    NVML_OK = 0,
    NVML_UNINITIALIZED = 1,
    NVML_BAD_ARGUMENT = 2,
    NVML_UNSUPPORTED = 3,
    NVML_DENIED = 4,
    NVML_TOO_SMALL = 7,
    NVML_NO_DRIVER = 9,
    NVML_NO_FUNCTION = 13,
    NVML_LOST = 15,
    NVML_NEEDS_RESET = 16,
    NVML_BLOCKED = 17,
    NVML_MISMATCH = 18,
    NVML_NO_MEMORY = 20,
    NVML_NO_RESOURCES = 23,
    NVML_WRONG_VERSION = 25,
    NVML_UNKNOWN_ERROR = 999
};

/* Arguments that select a reading. */
enum {
    NVML_CORRECTED = 0,
    NVML_UNCORRECTED = 1,
    NVML_SINCE_LOAD = 0,
    NVML_SM_CLOCK = 1,
    NVML_MEMORY_CLOCK = 2,
    NVML_CORE_SENSOR = 0,
    NVML_LINKS = 18
};

/* Ids for nvmlDeviceGetFieldValues. Those of one link take its number as their scope. */
enum {
    NVML_FIELD_RETIRED_CORRECTED = 29,
    NVML_FIELD_RETIRED_UNCORRECTED = 30,
    NVML_FIELD_RETIRED_PENDING = 31,
    NVML_FIELD_ALL_LINKS_CRC = 38,
    NVML_FIELD_ALL_LINKS_REPLAYS = 52,
    NVML_FIELD_ALL_LINKS_RECOVERIES = 59,
    NVML_FIELD_PCIE_REPLAYS = 94,
    NVML_FIELD_LINK_REPLAYS = 161,
    NVML_FIELD_LINK_RECOVERIES = 162,
    NVML_FIELD_LINK_CRC = 163,
    NVML_FIELD_RECOVERY = 230
};

/* The types of a field's value. */
enum { NVML_U32 = 1, NVML_ULONG = 2, NVML_U64 = 3, NVML_S64 = 4, NVML_S32 = 5, NVML_U16 = 6 };

/* The `version` of a struct that has one. */
#define NVML_VERSION_OF(type, number) ((uint32_t)sizeof(type) | (number) << 24)

/* From nvmlDeviceGetPciInfo_v3. */
struct nvml_pci {
    char short_address[16];
    uint32_t domain, bus, device, ids[2];
    char address[32];
};

/* From nvmlDeviceGetMemoryInfo. */
struct nvml_memory {
    uint64_t total, free, used;
};

/* From nvmlDeviceGetMemoryInfo_v2. */
struct nvml_memory_v2 {
    uint32_t version;
    uint64_t total, reserved, free, used;
};

/* From nvmlDeviceGetUtilizationRates. */
struct nvml_utilization {
    uint32_t gpu, memory;
};

/* From versions 2 and 3 of the lists of running processes. */
struct nvml_process {
    uint32_t pid;
    uint64_t memory; /* all bits set if it is unknown */
    uint32_t instances[2];
};

/* For nvmlDeviceGetFieldValues: the caller sets `id` and `scope`. */
struct nvml_field {
    uint32_t id, scope;
    int64_t times[2];
    int type, status;
    union {
        uint16_t u16;
        uint32_t u32;
        int32_t s32;
        int64_t s64;
    } value;
};

/* From nvmlDeviceGetGpuFabricInfo. */
struct nvml_fabric {
    uint8_t cluster[16];
    int status;
    uint32_t clique;
    uint8_t state;
};

/* From nvmlDeviceGetGpuFabricInfoV. */
struct nvml_fabric_v2 {
    uint32_t version;
    struct nvml_fabric info;
    uint32_t health;
};

/* Each function, as ROW(name, parameters...). All return a status. A `void *` is a GPU's handle. */
/* clang-format off */
#define NVML_FUNCTIONS(ROW) \
    ROW(nvmlInit_v2, void) \
    ROW(nvmlShutdown, void) \
    ROW(nvmlSystemGetDriverVersion, char *, uint32_t) \
    ROW(nvmlGetExcludedDeviceCount, uint32_t *) \
    ROW(nvmlDeviceGetCount_v2, uint32_t *) \
    ROW(nvmlDeviceGetHandleByIndex_v2, uint32_t, void **) \
    ROW(nvmlDeviceGetPciInfo_v3, void *, struct nvml_pci *) \
    ROW(nvmlDeviceGetUUID, void *, char *, uint32_t) \
    ROW(nvmlDeviceGetName, void *, char *, uint32_t) \
    ROW(nvmlDeviceGetSerial, void *, char *, uint32_t) \
    ROW(nvmlDeviceGetVbiosVersion, void *, char *, uint32_t) \
    ROW(nvmlDeviceGetMinorNumber, void *, uint32_t *) \
    ROW(nvmlDeviceGetFieldValues, void *, int, struct nvml_field *) \
    ROW(nvmlDeviceGetTotalEccErrors, void *, uint32_t, uint32_t, uint64_t *) \
    ROW(nvmlDeviceGetRemappedRows, void *, uint32_t *, uint32_t *, uint32_t *, uint32_t *) \
    ROW(nvmlDeviceGetCurrentClocksEventReasons, void *, uint64_t *) \
    ROW(nvmlDeviceGetCurrentClocksThrottleReasons, void *, uint64_t *) \
    ROW(nvmlDeviceGetClockInfo, void *, uint32_t, uint32_t *) \
    ROW(nvmlDeviceGetMaxClockInfo, void *, uint32_t, uint32_t *) \
    ROW(nvmlDeviceGetPowerUsage, void *, uint32_t *) \
    ROW(nvmlDeviceGetEnforcedPowerLimit, void *, uint32_t *) \
    ROW(nvmlDeviceGetPowerManagementDefaultLimit, void *, uint32_t *) \
    ROW(nvmlDeviceGetTemperature, void *, uint32_t, uint32_t *) \
    ROW(nvmlDeviceGetNvLinkState, void *, uint32_t, uint32_t *) \
    ROW(nvmlDeviceGetCurrPcieLinkWidth, void *, uint32_t *) \
    ROW(nvmlDeviceGetMaxPcieLinkWidth, void *, uint32_t *) \
    ROW(nvmlDeviceGetCurrPcieLinkGeneration, void *, uint32_t *) \
    ROW(nvmlDeviceGetMaxPcieLinkGeneration, void *, uint32_t *) \
    ROW(nvmlDeviceGetGpuFabricInfo, void *, struct nvml_fabric *) \
    ROW(nvmlDeviceGetGpuFabricInfoV, void *, struct nvml_fabric_v2 *) \
    ROW(nvmlDeviceGetUtilizationRates, void *, struct nvml_utilization *) \
    ROW(nvmlDeviceGetMemoryInfo, void *, struct nvml_memory *) \
    ROW(nvmlDeviceGetMemoryInfo_v2, void *, struct nvml_memory_v2 *) \
    ROW(nvmlDeviceGetMigMode, void *, uint32_t *, uint32_t *) \
    ROW(nvmlDeviceGetPersistenceMode, void *, uint32_t *) \
    ROW(nvmlDeviceGetComputeMode, void *, uint32_t *) \
    ROW(nvmlDeviceGetComputeRunningProcesses_v2, void *, uint32_t *, struct nvml_process *) \
    ROW(nvmlDeviceGetComputeRunningProcesses_v3, void *, uint32_t *, struct nvml_process *) \
    ROW(nvmlDeviceGetMPSComputeRunningProcesses_v2, void *, uint32_t *, struct nvml_process *) \
    ROW(nvmlDeviceGetMPSComputeRunningProcesses_v3, void *, uint32_t *, struct nvml_process *) \
    ROW(nvmlDeviceGetGraphicsRunningProcesses_v2, void *, uint32_t *, struct nvml_process *) \
    ROW(nvmlDeviceGetGraphicsRunningProcesses_v3, void *, uint32_t *, struct nvml_process *)
/* clang-format on */
