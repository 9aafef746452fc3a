/* Kernel log rules for fabric adapters, links and the clients of network filesystems. An adapter
 * fails the node when its firmware no longer answers. A command that the firmware rejects has no
 * rule, since a program can cause that. */
#include "klog/rules.h"

#define MLX DEVICE("mlx[45]_core") "?(" WORD ":" NUMBER ":[(]pid " NUMBER "[)]: )"
#define HFI1 DEVICE("hfi1") "hfi1_" NUMBER ": "
#define BNXT DEVICE("bnxt_en|bnxt_re")
#define EFA "@(efa " ADDRESS "?( " WORD ")|infiniband " WORD "): "
#define IRDMA "@(@(ice|i40e|irdma) " ADDRESS " " WORD "|infiniband " WORD "): "
#define CXI DEVICE("cxi_core|cxi_ss1") "cxi" NUMBER "\\[*([A-Za-z0-9_.-])]: "
#define LUSTRE_ERROR "LustreError: ?(+([0-9a-f])-[0-9a-f]: )"
/* "PID:CPU:(FILE:LINE:FUNCTION()) " */
#define LUSTRE_SOURCE NUMBER ":" NUMBER ":[(]" WORD ":" NUMBER ":" WORD "[(][)][)] "
#define LUSTRE_TARGET "+([A-Za-z0-9_.@-])"
#define NFS_SERVER "+([][A-Za-z0-9_.:%-])"

#define DEAD FATAL(CODE_HARDWARE_ADAPTER)
#define DEGRADED WARNING(CODE_HARDWARE_ADAPTER)

const struct log_rule log_network_rules[] = {
    {MLX, "Internal error detected", "*", DEAD},
    {MLX, "device is going to be reset", "*", DEAD},
    {MLX, "device's health compromised", "*", DEAD},
    {MLX, "health recovery f", "@(ailed|low aborted)*", DEAD},
    {MLX, "Fatal error ", NUMBER " detected*", DEAD},
    {MLX, "mlx5_load_one failed", "*", DEAD},
    {MLX "Firmware over " NUMBER " MS in ?(pre-)", "initializing state, aborting", "*", DEAD},
    {MLX "+([A-Za-z0-9_ ])(" HEX ")", " timeout. Will cause a leak of a command resource", "*",
     DEAD},
    {MLX "command " HEX, " timed out (go bit not cleared)", "*", DEAD},
    {MLX, "Health issue observed", "*", DEGRADED},
    {"mlx5_@(core |port_module_event:)*", "Port module event[error]", "*", DEGRADED},

    /* The driver restarts the 8051 after one timeout, and gives up after the second. */
    {HFI1, "Previous 8051 host command timed out", "*", DEAD},
    {HFI1, "8051 host command ", NUMBER " timeout*", DEGRADED},
    {DEVICE("hfi1") "*", "engine error", "*", DEGRADED},
    {DEVICE("hfi1") "*", "FREEZE", "*", DEGRADED},

    {BNXT, "Firmware reset aborted", "*", DEAD},
    {BNXT "?(QPLIB: )" WORD ": ", "FW STALL Detected", "*", DEAD},

    {EFA, "The device didn't send any completion for admin cmd", "*", DEAD},
    {EFA, "The device sent a completion but the driver didn't receive", "*", DEAD},
    {EFA, "Admin queue is closed", "*", DEAD},

    /* irdma resets the function after these. The Ethernet driver reports a reset that failed. */
    {IRDMA, "critical PE Error", "*", DEGRADED},
    {IRDMA, "HMC Error", "", DEGRADED},
    {DEVICE("ice"), "Rebuild failed, unload and reload driver", "*", DEAD},

    {CXI, "C_EC_CRIT: ", WORD " error: *", DEAD},
    {CXI, "C_EC_UNCOR_", "?(N)S: " WORD " error: llr_eopb *", HARMLESS},
    {CXI, "C_EC_UNCOR_", "?(N)S: " WORD " error: *", DEGRADED},
    {CXI, "C_EC_DEGRD_NS: ", WORD " error: *", DEGRADED},

    {DEVICE(WORD) "?(" WORD ": )", "NIC Link is Down", "*", WARNING(CODE_KERNEL_LINK_DOWN)},
    {"?(bonding: )bond" NUMBER ": *", "link status definitely down", "*",
     WARNING(CODE_KERNEL_LINK_DOWN)},

    /* A failed assertion blocks its thread until the node reboots. */
    {"LustreError: " LUSTRE_SOURCE, "LBUG", "", FATAL(CODE_KERNEL_LUSTRE)},
    {LUSTRE_ERROR "?(" LUSTRE_TARGET ": )", "This client was evicted by ", "*",
     UNATTRIBUTED(CODE_KERNEL_LUSTRE)},
    {LUSTRE_ERROR "?(" LUSTRE_TARGET ": )operation " WORD, " to node ",
     "* failed: rc = -@(107|110)", UNATTRIBUTED(CODE_KERNEL_LUSTRE)},
    {"Lustre?(Error): ?(166-1: )" LUSTRE_TARGET, ": Connection to ", "* was lost; in progress *",
     UNATTRIBUTED(CODE_KERNEL_LUSTRE)},
    {"LNet?(Error): ?(" LUSTRE_SOURCE ")", "Timed out ", "@(tx|RDMA)*",
     UNATTRIBUTED(CODE_KERNEL_LUSTRE)},

    {"", "GPFS Deadman Switch timer", "* has expired*", UNATTRIBUTED(CODE_KERNEL_GPFS)},

    {"nfs: server " NFS_SERVER, " not responding", "*", UNATTRIBUTED(CODE_KERNEL_NFS)},
    {"NFS: ?(_)?(_)", "nfs4_reclaim_open_state: Lock reclaim failed", "*",
     UNATTRIBUTED(CODE_KERNEL_NFS)},
    {"NFS: " NFS_SERVER, ": lost ", NUMBER " locks", UNATTRIBUTED(CODE_KERNEL_NFS)},
    {0},
};
