/* What is known of a node's GPUs, of any vendor. The facts hold no pointer and no judgement.
 *
 * A number is GPU_UNKNOWN, and a text is empty, if the GPU or its driver does not give it.
 */
#pragma once

#include <sys/types.h>

#include "base/base.h"

#define MAX_GPUS 64
#define MAX_GPU_PROCESSES 128
#define GPU_UNKNOWN (-1)

enum gpu_vendor { GPU_NVIDIA, GPU_AMD };

/* The state of NVIDIA's driver. */
enum gpu_driver {
    GPU_DRIVER_UNUSED,      /* the bus has no GPU for it, or it was not asked */
    GPU_DRIVER_STARTING,    /* there is no reading yet */
    GPU_DRIVER_OK,          /* it answered */
    GPU_DRIVER_NO_LIBRARY,  /* libnvidia-ml.so.1 cannot be loaded */
    GPU_DRIVER_NOT_LOADED,  /* the kernel module is absent */
    GPU_DRIVER_MISMATCH,    /* the library and the kernel module differ in version */
    GPU_DRIVER_DENIED,      /* this user may not use it, which is no fault of the node */
    GPU_DRIVER_FAILED,      /* any other error, or the library crashed */
    GPU_DRIVER_UNRESPONSIVE /* a call is overdue; the GPUs are those of the last reading */
};

/* Whether one GPU can be reached. */
enum gpu_state {
    GPU_PRESENT,
    GPU_LOST,           /* the driver says so, or it has left the bus since it was read */
    GPU_RESET_REQUIRED, /* calls fail until it is reset */
    GPU_INIT_FAILED,    /* the driver lists it and cannot open it */
    GPU_HUNG,           /* a query of this AMD GPU is overdue */
    GPU_UNLISTED        /* it is on the bus, and the driver does not list it */
};

/* What the driver says must be done. The values are NVML's. */
enum gpu_recovery {
    GPU_RECOVERY_NONE,
    GPU_RECOVERY_RESET,
    GPU_RECOVERY_REBOOT,
    GPU_RECOVERY_DRAIN_P2P,
    GPU_RECOVERY_DRAIN_AND_RESET
};

/* Bits of the reasons for reduced clocks. The values are NVML's. */
enum gpu_clock_reason {
    GPU_CLOCK_IDLE = 0x1,
    GPU_CLOCK_POWER_CAP = 0x4,
    GPU_CLOCK_HW_SLOWDOWN = 0x8,
    GPU_CLOCK_SW_THERMAL = 0x20,
    GPU_CLOCK_HW_THERMAL = 0x40,
    GPU_CLOCK_HW_POWER_BRAKE = 0x80
};

/* The GPU's registration with the fabric manager. The values are NVML's. */
enum gpu_fabric {
    GPU_FABRIC_NONE,
    GPU_FABRIC_NOT_STARTED,
    GPU_FABRIC_IN_PROGRESS,
    GPU_FABRIC_DONE
};

/* Who may compute on the GPU. The values are NVML's. */
enum gpu_compute_mode {
    GPU_COMPUTE_DEFAULT,
    GPU_COMPUTE_PROHIBITED = 2,
    GPU_COMPUTE_EXCLUSIVE_PROCESS
};

/* A process that has a context on a GPU. */
struct gpu_process {
    pid_t pid;
    bool mps;      /* it is a client of an MPS server */
    bool graphics; /* it has only a graphics context, as a display server does */
    int64_t memory_bytes;
};

/* One GPU. Unless it is GPU_PRESENT, it may have no more than its PCI address. */
struct gpu {
    enum gpu_vendor vendor;
    enum gpu_state state;
    char error[64]; /* the driver's words for a state other than GPU_PRESENT */

    /* Identity, which is kept from earlier readings when the GPU is lost. */
    char pci[16]; /* as in sysfs: 0000:3b:00.0 */
    char uuid[96], name[96], serial[32], vbios[32], driver_version[80];
    int64_t index; /* as the vendor's tool shows it; the first of the numbers */
    int64_t minor; /* N of /dev/nvidiaN */

    int64_t recovery; /* an enum gpu_recovery */

    /* Memory errors since the driver was loaded, and the repairs of the GPU's whole life. */
    int64_t ecc_corrected, ecc_uncorrected;
    int64_t remapped_corrected, remapped_uncorrected; /* rows */
    int64_t remap_pending, remap_failed;              /* 0 or 1; of rows, or of retired pages */
    int64_t retired_pages;

    int64_t clock_reasons; /* bits of enum gpu_clock_reason */
    int64_t clock_mhz, max_clock_mhz, memory_clock_mhz;
    int64_t power_milliwatts, power_limit_milliwatts, default_power_limit_milliwatts;
    int64_t temperature_celsius;

    /* NVLink or XGMI. Bit N of a mask is link N, and the counts are sums over the links. */
    int64_t links_present, links_up;
    int64_t link_crc_errors, link_replays, link_recoveries;

    int64_t pcie_width, pcie_max_width, pcie_generation, pcie_max_generation, pcie_replays;

    int64_t fabric_state;  /* an enum gpu_fabric */
    int64_t fabric_status; /* once GPU_FABRIC_DONE: 0, or the driver's error number */

    int64_t utilization_percent;
    int64_t memory_total_bytes;
    int64_t memory_used_bytes;     /* without what the driver reserves, if that is known */
    int64_t memory_reserved_bytes; /* if unknown, memory_used_bytes includes it */

    int64_t mig, persistence; /* 0 or 1 */
    int64_t compute_mode;     /* an enum gpu_compute_mode */

    int64_t process_total; /* may exceed the list's length; the last of the numbers */
    struct {
        size_t count;
        struct gpu_process at[MAX_GPU_PROCESSES];
    } processes;
};

/* A call into the driver that has not returned. */
struct gpu_call {
    char function[64];
    int64_t index;          /* of the GPU, or GPU_UNKNOWN for a call about none */
    char pci[16], uuid[96]; /* of that GPU, if they are known */
    bool attaching;         /* it opens or closes GPUs, which may have to be initialized */
    int64_t since;          /* on the steady clock */
    pid_t helper;           /* the process that makes it */
};

/* One reading of all the GPUs. It is too large for the stack. */
struct gpu_facts {
    int64_t read_at; /* when it began, on the steady clock; 0 if there has been none */
    enum gpu_driver driver;
    char driver_error[160];  /* the loader's or the driver's words */
    int64_t on_bus;          /* NVIDIA's GPUs on the PCI bus that no other driver has bound */
    int64_t display_on_bus;  /* how many of those are display cards, and not 3D controllers */
    int64_t excluded;        /* how many of them the driver is configured to leave alone */
    bool confined;           /* read by a user or in a job, which may be denied some GPUs */
    bool exhausted;          /* the driver lacked memory or another resource to open a GPU */
    struct gpu_call overdue; /* with GPU_DRIVER_UNRESPONSIVE */
    size_t count;
    struct gpu at[MAX_GPUS];
};

/* Empties the facts. */
void gpu_facts_clear(struct gpu_facts *facts);

/* Appends a GPU of which nothing is known. NULL if there is no room. */
struct gpu *gpu_facts_add(struct gpu_facts *facts, enum gpu_vendor vendor);

/* The GPU at a PCI address, or NULL. */
const struct gpu *gpu_facts_find(const struct gpu_facts *facts, const char *pci);

/* Copies the facts, touching no more memory than their GPUs take. */
void gpu_facts_copy(struct gpu_facts *to, const struct gpu_facts *from);

/* A text that is returned by value. */
struct gpu_label {
    char text[144];
};

/* Names a GPU by what is known of it: "GPU 3 (0000:3b:00.0, GPU-5fd4...)". */
struct gpu_label gpu_label(const struct gpu *gpu);
