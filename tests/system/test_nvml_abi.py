"""Compares the declarations that Rollcall and the stand-in NVML share with NVIDIA's header."""
import re

import pytest

from harness import CHECKOUT, call
from pythons import environment

OURS = (CHECKOUT / "common/gpu/nvml_abi.h").read_text()

CONSTANTS = dict(pair.split("=") for pair in """
    NVML_OK=NVML_SUCCESS NVML_UNINITIALIZED=NVML_ERROR_UNINITIALIZED
    NVML_BAD_ARGUMENT=NVML_ERROR_INVALID_ARGUMENT NVML_UNSUPPORTED=NVML_ERROR_NOT_SUPPORTED
    NVML_DENIED=NVML_ERROR_NO_PERMISSION NVML_TOO_SMALL=NVML_ERROR_INSUFFICIENT_SIZE
    NVML_NO_DRIVER=NVML_ERROR_DRIVER_NOT_LOADED NVML_NO_FUNCTION=NVML_ERROR_FUNCTION_NOT_FOUND
    NVML_LOST=NVML_ERROR_GPU_IS_LOST NVML_NEEDS_RESET=NVML_ERROR_RESET_REQUIRED
    NVML_MISMATCH=NVML_ERROR_LIB_RM_VERSION_MISMATCH NVML_UNKNOWN_ERROR=NVML_ERROR_UNKNOWN
    NVML_BLOCKED=NVML_ERROR_OPERATING_SYSTEM NVML_NO_MEMORY=NVML_ERROR_MEMORY
    NVML_NO_RESOURCES=NVML_ERROR_INSUFFICIENT_RESOURCES
    NVML_WRONG_VERSION=NVML_ERROR_ARGUMENT_VERSION_MISMATCH
    NVML_CORRECTED=NVML_MEMORY_ERROR_TYPE_CORRECTED NVML_SINCE_LOAD=NVML_VOLATILE_ECC
    NVML_UNCORRECTED=NVML_MEMORY_ERROR_TYPE_UNCORRECTED NVML_SM_CLOCK=NVML_CLOCK_SM
    NVML_MEMORY_CLOCK=NVML_CLOCK_MEM NVML_CORE_SENSOR=NVML_TEMPERATURE_GPU
    NVML_LINKS=NVML_NVLINK_MAX_LINKS
    NVML_FIELD_RETIRED_CORRECTED=NVML_FI_DEV_RETIRED_SBE
    NVML_FIELD_RETIRED_UNCORRECTED=NVML_FI_DEV_RETIRED_DBE
    NVML_FIELD_RETIRED_PENDING=NVML_FI_DEV_RETIRED_PENDING
    NVML_FIELD_ALL_LINKS_CRC=NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL
    NVML_FIELD_ALL_LINKS_REPLAYS=NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL
    NVML_FIELD_ALL_LINKS_RECOVERIES=NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL
    NVML_FIELD_PCIE_REPLAYS=NVML_FI_DEV_PCIE_REPLAY_COUNTER
    NVML_FIELD_LINK_REPLAYS=NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY
    NVML_FIELD_LINK_RECOVERIES=NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY
    NVML_FIELD_LINK_CRC=NVML_FI_DEV_NVLINK_ERROR_DL_CRC
    NVML_FIELD_RECOVERY=NVML_FI_DEV_GET_GPU_RECOVERY_ACTION
    NVML_U32=NVML_VALUE_TYPE_UNSIGNED_INT NVML_ULONG=NVML_VALUE_TYPE_UNSIGNED_LONG
    NVML_U64=NVML_VALUE_TYPE_UNSIGNED_LONG_LONG NVML_S64=NVML_VALUE_TYPE_SIGNED_LONG_LONG
    NVML_S32=NVML_VALUE_TYPE_SIGNED_INT NVML_U16=NVML_VALUE_TYPE_UNSIGNED_SHORT
    GPU_RECOVERY_NONE=NVML_GPU_RECOVERY_ACTION_NONE
    GPU_RECOVERY_RESET=NVML_GPU_RECOVERY_ACTION_GPU_RESET
    GPU_RECOVERY_REBOOT=NVML_GPU_RECOVERY_ACTION_NODE_REBOOT
    GPU_RECOVERY_DRAIN_P2P=NVML_GPU_RECOVERY_ACTION_DRAIN_P2P
    GPU_RECOVERY_DRAIN_AND_RESET=NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET
    GPU_CLOCK_IDLE=nvmlClocksEventReasonGpuIdle GPU_CLOCK_POWER_CAP=nvmlClocksEventReasonSwPowerCap
    GPU_CLOCK_HW_SLOWDOWN=nvmlClocksThrottleReasonHwSlowdown
    GPU_CLOCK_SW_THERMAL=nvmlClocksEventReasonSwThermalSlowdown
    GPU_CLOCK_HW_THERMAL=nvmlClocksThrottleReasonHwThermalSlowdown
    GPU_CLOCK_HW_POWER_BRAKE=nvmlClocksThrottleReasonHwPowerBrakeSlowdown
    GPU_FABRIC_NONE=NVML_GPU_FABRIC_STATE_NOT_SUPPORTED
    GPU_FABRIC_NOT_STARTED=NVML_GPU_FABRIC_STATE_NOT_STARTED
    GPU_FABRIC_IN_PROGRESS=NVML_GPU_FABRIC_STATE_IN_PROGRESS
    GPU_FABRIC_DONE=NVML_GPU_FABRIC_STATE_COMPLETED GPU_COMPUTE_DEFAULT=NVML_COMPUTEMODE_DEFAULT
    GPU_COMPUTE_PROHIBITED=NVML_COMPUTEMODE_PROHIBITED
    GPU_COMPUTE_EXCLUSIVE_PROCESS=NVML_COMPUTEMODE_EXCLUSIVE_PROCESS""".split())

# For each struct, NVIDIA's name for it, and its members as OURS=THEIRS or as the name in both.
STRUCTS = {
    "nvml_pci": ("nvmlPciInfo_t", "domain bus device address=busId"),
    "nvml_memory": ("nvmlMemory_t", "total free used"),
    "nvml_memory_v2": ("nvmlMemory_v2_t", "version total reserved free used"),
    "nvml_utilization": ("nvmlUtilization_t", "gpu memory"),
    "nvml_process": ("nvmlProcessInfo_v2_t", "pid memory=usedGpuMemory"),
    "nvml_field": ("nvmlFieldValue_t", "id=fieldId scope=scopeId type=valueType status=nvmlReturn "
                   "value value.u16=value.usVal value.u32=value.uiVal value.s32=value.siVal "
                   "value.s64=value.sllVal"),
    "nvml_fabric": ("nvmlGpuFabricInfo_t", "status state"),
    "nvml_fabric_v2": ("nvmlGpuFabricInfo_v2_t", "version info.status=status info.state=state"),
}


@pytest.fixture
def compiles(tmp_path):
    """Compiles lines of C after both headers."""
    header = next(environment("nvml").glob("targets/*/include/nvml.h"))

    def run(lines):
        source = tmp_path / "abi.c"
        source.write_text("\n".join([
            "#define NVML_NO_UNVERSIONED_FUNC_DEFS", f'#include "{header}"',
            '#include "gpu/facts.h"', '#include "gpu/nvml_abi.h"', *lines]))
        call("gcc", "-fsyntax-only", "-D_GNU_SOURCE", "-Wno-deprecated-declarations",
             "-Werror=incompatible-pointer-types", f"-I{CHECKOUT}/common", source).ok()
    return run


def equal(ours, theirs):
    return f'_Static_assert((long long)({ours}) == (long long)({theirs}), "{ours}");'


def test_the_constants_are_nvidias(compiles):
    assert set(re.findall(r"\b(NVML_\w+) = ", OURS)) <= set(CONSTANTS)
    compiles([*(equal(ours, theirs) for ours, theirs in CONSTANTS.items() if ours != "NVML_LINKS"),
              equal("NVML_LINKS <= NVML_NVLINK_MAX_LINKS", 1),
              equal("NVML_VERSION_OF(struct nvml_memory_v2, 2)", "nvmlMemory_v2"),
              equal("NVML_VERSION_OF(struct nvml_fabric_v2, 2)", "nvmlGpuFabricInfo_v2")])


def test_the_structs_have_nvidias_layouts(compiles):
    assert set(re.findall(r"^struct (\w+) \{", OURS, re.MULTILINE)) == set(STRUCTS)
    lines = []
    for ours, (theirs, members) in STRUCTS.items():
        lines.append(equal(f"sizeof(struct {ours})", f"sizeof({theirs})"))
        for member in members.split():
            a, b = member.split("=")[0], member.split("=")[-1]
            lines += [equal(f"offsetof(struct {ours}, {a})", f"offsetof({theirs}, {b})"),
                      equal(f"sizeof(((struct {ours} *)0)->{a})", f"sizeof((({theirs} *)0)->{b})")]
    compiles(lines)


def test_the_functions_take_nvidias_parameters(compiles):
    """An enum is compatible with uint32_t, so only handles and structs need NVIDIA's names."""
    names = {f"struct {ours} ": f"{theirs} " for ours, (theirs, _) in STRUCTS.items()} | {
        "struct nvml_fabric_v2 ": "nvmlGpuFabricInfoV_t ", "void *": "nvmlDevice_t ",
        "uint64_t": "unsigned long long"}
    functions = re.findall(r"^ +ROW\((\w+), (.*)\)", OURS, re.MULTILINE)
    assert len(functions) > 40
    lines = []
    for function, parameters in functions:
        for ours, theirs in names.items():
            parameters = parameters.replace(ours, theirs)
        lines.append(f"nvmlReturn_t (*use_{function})({parameters}) = {function};")
    compiles(lines)
