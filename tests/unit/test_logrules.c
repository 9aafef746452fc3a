/* The built-in kernel log rules, on lines written from the drivers' format strings. */
#include <fcntl.h>

#include "fake_node.h"
#include "klog/classify.h"

#define QUIET ""
#define CORRECTED "warn hardware.corrected"
#define BAD_MEMORY "fail hardware.memory-error"
#define SHUT_DOWN "fail kernel.read-only"
#define DEAD_DISK "fail hardware.disk"
#define DEAD_ADAPTER "fail hardware.adapter"
#define DEAD_GPU "fail hardware.gpu"
#define GPU_WARNING "warn hardware.gpu"
#define JOB_FAULT "info kernel.gpu-fault"

#define APEI(number, text) "{" #number "}[Hardware Error]:  " text "\n"
#define SECTION(severity, type) APEI(7, "Error 0, type: " severity) APEI(7, " section_type: " type)
#define POISON(frame) "Memory failure: " frame ": recovery action for dirty LRU page: Recovered\n"
#define XFS_LOG(disk) "XFS (" disk "): Filesystem has been shut down due to log error (0x2).\n"
#define OFFLINED "sd 6:0:0:0: Device offlined - not ready after error recovery\n"
#define MEDIUM(disk) "critical medium error, dev " disk ", sector 8 op 0x0:(READ)\n"
#define MLX5 "mlx5_core 0000:c1:00.0: "
#define CXI "cxi_ss1 0000:21:00.0: cxi0[hsn0]: "
#define XID "NVRM: Xid (PCI:0000:17:00): "
#define ACTION XID "154, GPU recovery action changed from "
#define SXID "nvidia-nvswitch2: SXid (PCI:0000:86:00.0): "
#define AMD "amdgpu 0000:83:00.0: amdgpu: "

/* "SEVERITY CODE" of the first of the most severe lines, or "". */
static const char *worst_of(const char *lines)
{
    auto_close int root = open(scratch(""), O_PATH | O_CLOEXEC);
    auto_free char *copy = strdup(lines);
    struct log_reader reader = {.root = root};
    struct log_class class, worst = {0};
    char *rest = copy;
    for (char *line; (line = strsep(&rest, "\n"));)
        if (log_classify(&config, &reader, line, &class) &&
            (!worst.code[0] || class.severity > worst.severity))
            worst = class;
    return worst.code[0] ? format("%s %s", severity_names[worst.severity], worst.code) : "";
}

#define expect(class, lines) assert_string_equal(worst_of(lines), class)

static void sysfs_link(const char *class, const char *name, const char *target)
{
    scratch_write(format("sys/class/%s/.keep", class), "");
    assert_int_equal(symlink(target, scratch(format("sys/class/%s/%s", class, name))), 0);
}

TEST(test_a_firmware_record_is_judged_by_each_sections_severity_and_type)
{
    expect(BAD_MEMORY, SECTION("recoverable", "memory error"));
    expect(BAD_MEMORY, SECTION("fatal", "memory error"));
    expect(CORRECTED, SECTION("corrected", "memory error"));
    expect(QUIET, SECTION("info", "memory error"));
    expect("fail hardware.pcie", SECTION("fatal", "PCIe error"));
    expect("warn hardware.pcie", SECTION("recoverable", "PCIe error"));
    expect(CORRECTED, SECTION("corrected", "PCIe error"));
    expect("warn hardware.pcie", SECTION("recoverable", "CXL Protocol Error"));
    expect("fail hardware.machine-check", SECTION("fatal", "IA32/X64 processor error"));
    expect("warn hardware.machine-check", SECTION("recoverable", "ARM processor error"));
    expect(CORRECTED, SECTION("corrected", "general processor error"));
    expect("warn hardware.pcie",
           SECTION("recoverable", "PCIe error") SECTION("corrected", "memory error"));
    expect(CORRECTED, APEI(1, "Error 0, type: corrected") APEI(2, "Error 0, type: fatal")
                          APEI(1, " section_type: memory error"));
    expect(QUIET, APEI(1, "Error 0, type: fatal") APEI(5, " section_type: memory error"));
    expect(QUIET, "BERT: Error records from previous boot:\n[Hardware Error]:  Error 0, type: "
                  "fatal\n[Hardware Error]:   section_type: memory error");
}

TEST(test_a_poisoned_page_fails_unless_it_was_asked_for)
{
    expect(BAD_MEMORY, POISON("0x4a21f"));
    expect(BAD_MEMORY, "MCE 0x4a21f: dirty LRU page recovery: Recovered");
    expect(QUIET, "Injecting memory failure for pfn 0x4a21f at process virtual address "
                  "0x7f0000000000\n" POISON("0x4a21f"));
    expect(QUIET, "Injecting memory failure at pfn 0x4a21f\n" POISON("0x4a21f"));
    expect(BAD_MEMORY, "Injecting memory failure at pfn 0x4a21f\n" POISON("0x99"));
    expect(QUIET, "soft offline: 0x4a21f: page migration failed 1, type 0x800");
    expect(QUIET, "MCE: Killing a.out:77 due to hardware memory corruption fault at 7f0000000000");
}

TEST(test_a_filesystem_that_shuts_down_fails_only_on_the_nodes_own_disk)
{
    static const char *const lines[][2] = {
        {"XFS (", "): I/O Error Detected. Shutting down filesystem"},
        {"XFS (", "): Log I/O Error Detected.  Shutting down filesystem"},
        {"XFS (", "): Corruption of in-memory data (0x8) detected at xfs_trans_cancel+0x12/0x40 "
                  "[xfs] (fs/xfs/xfs_trans.c:1097).  Shutting down filesystem."},
        {"XFS (", "): Filesystem has been shut down due to log error (0x2)."},
        {"EXT4-fs (", "): Remounting filesystem read-only"},
        {"Aborting journal on device ", "-8."},
        {"BTRFS info (device ", "): forced readonly"},
        {"BTRFS info (device ", " state EA): forced readonly"},
        {"F2FS-fs (", "): Stopped filesystem due to reason: 3"}};
    static const char *const own[] = {"sda3", "nvme0n1p2", "dm-0", "dm-1", "md127", "vda"},
                             *const others[] = {"loop4", "nbd0", "sdc1", "dm-2", "dm-3"};
    sysfs_link("block", "sdc", "../../devices/pci0000:00/0000:00:14.0/usb1/1-3/host6/block/sdc");
    scratch_write("sys/class/block/dm-1/slaves/sda3", "");
    scratch_write("sys/class/block/dm-2/slaves/loop4", "");
    scratch_write("sys/class/block/dm-3/slaves/dm-2", "");
    for (size_t i = 0; i < COUNT(lines); i++) {
        for (size_t j = 0; j < COUNT(own); j++)
            expect(SHUT_DOWN, format("%s%s%s", lines[i][0], own[j], lines[i][1]));
        for (size_t j = 0; j < COUNT(others); j++)
            expect(QUIET, format("%s%s%s", lines[i][0], others[j], lines[i][1]));
    }
    expect("warn kernel.filesystem", "XFS (sda3): Metadata CRC error detected at xfs_agf_read");
    expect("warn kernel.filesystem", "EXT4-fs error (device sda3): ext4_lookup:1: comm ls: bad");
    expect(QUIET, "EXT4-fs error (device loop1): ext4_lookup:1: comm ls: bad");
    expect(QUIET, "overlayfs: failed to create directory /w/work (errno: 30); mounting read-only");
}

TEST(test_a_deliberate_shutdown_is_quiet_until_the_next_mount)
{
    expect(QUIET, "XFS (sdb): Log I/O Error (0x6) detected at xfs_fs_goingdown+0x55/0xb0 "
                  "(fs/xfs/xfs_fsops.c:452).  Shutting down filesystem.");
    expect(QUIET, "XFS (sdb): User initiated shutdown received.\n" XFS_LOG("sdb"));
    expect(SHUT_DOWN, "XFS (sdb): User initiated shutdown received.\n" XFS_LOG("sda"));
    expect(SHUT_DOWN, "XFS (sdb): User initiated shutdown received.\n"
                      "XFS (sdb): Mounting V5 Filesystem\n" XFS_LOG("sdb"));
    expect(QUIET, "EXT4-fs (dm-1): shut down requested (1)\nAborting journal on device dm-1-8.");
    expect(QUIET, "F2FS-fs (sdb): Stopped filesystem due to reason: 0");
}

TEST(test_a_controller_that_is_gone_fails_and_one_that_recovers_does_not)
{
    expect(DEAD_DISK, "nvme nvme1: Disabling device after reset failure: -19");
    expect(DEAD_DISK, "nvme nvme1: Removing after probe failure status: -19");
    expect(CORRECTED, "nvme nvme1: I/O 12 QID 3 timeout, reset controller");
    expect(CORRECTED, "nvme nvme1: controller is down; will reset: CSTS=0x3, PCI_STATUS=0x10");
    expect(QUIET, "nvme nvme2: starting error recovery\nnvme nvme2: Reconnecting in 10 seconds...\n"
                  "nvme nvme2: Failed reconnect attempt 1");
    expect(QUIET, " connection1:0: detected conn error (1020)");
    expect(DEAD_DISK, "megaraid_sas 0000:18:00.0: Reset failed, killing adapter scsi0.");
    expect(QUIET, "megaraid_sas 0000:18:00.0: Reset successful for scsi0.");
    expect(DEAD_DISK,
           "mpt3sas_cm0: _base_fault_reset_work: Running mpt3sas_dead_ioc thread success !!!!");
    expect("warn hardware.disk", "mpt3sas_cm0: SAS host is non-operational !!!!");
    expect(DEAD_DISK, "smartpqi 0000:23:00.0: controller is offline: status code 0x6100c");
    expect(DEAD_DISK, "hpsa 0000:02:00.0: Controller lockup detected: 0x00130000 after 30");
    expect(DEAD_DISK, "md/raid0:md0: Disk failure on nvme1n1 detected, failing array.");
    expect("warn hardware.disk", "md/raid1:md0: Disk failure on sdb1, disabling device.");
}

TEST(test_usb_disks_are_quiet_and_remote_disks_only_warn)
{
    expect(DEAD_DISK, OFFLINED);
    expect(DEAD_DISK, MEDIUM("sdd"));
#define USB_DISK "scsi host6: usb-storage 1-3:1.0\nsd 6:0:0:0: [sdd] Attached SCSI removable disk\n"
    expect(QUIET, USB_DISK OFFLINED MEDIUM("sdd") XFS_LOG("sdd1"));
    expect(DEAD_DISK, USB_DISK "sd 0:0:1:0: [sdd] Attached SCSI disk\n" MEDIUM("sdd"));
    expect(DEAD_DISK, USB_DISK "scsi host6: ahci\n" OFFLINED);
    sysfs_link("iscsi_host", "host6", "../../devices/platform/host6/iscsi_host/host6");
    sysfs_link("block", "sdd", "../../devices/platform/host6/session1/target6:0:0/block/sdd");
    sysfs_link("nvme", "nvme2", "../../devices/virtual/nvme-fabrics/ctl/nvme2");
    expect("warn hardware.disk", OFFLINED MEDIUM("sdd") MEDIUM("nvme2n1"));
    expect(DEAD_DISK, MEDIUM("nvme20n1"));
    expect(SHUT_DOWN, XFS_LOG("sdd"));
}

TEST(test_an_adapter_fails_when_its_firmware_no_longer_answers)
{
    expect(DEAD_ADAPTER, MLX5 "wait_func:1137:(pid 81): CREATE_QP(0x500) timeout. Will cause a "
                              "leak of a command resource");
    expect(DEAD_ADAPTER, MLX5 "poll_health:819:(pid 0): Fatal error 1 detected");
    expect(DEAD_ADAPTER, MLX5 "poll_health:834:(pid 0): device's health compromised - reached");
    expect(DEAD_ADAPTER, MLX5 "mlx5_health_try_recover:338:(pid 5): health recovery failed");
    expect(DEAD_ADAPTER, MLX5 "Firmware over 120000 MS in pre-initializing state, aborting");
    expect(QUIET, MLX5 "mlx5_health_try_recover:345:(pid 5): health recovery succeeded");
    expect(QUIET, MLX5 "mlx5_cmd_out_err:805:(pid 9): CREATE_MKEY(0x200) op_mod(0x0) failed, "
                       "status bad parameter(0x3), syndrome (0x1), err(-22)");
    expect(DEAD_ADAPTER, "mlx4_core 0000:05:00.0: command 0x49 timed out (go bit not cleared)");
    expect(QUIET, "mlx4_core 0000:05:00.0: command 0x19 failed: fw status = 0x9");
    expect(DEAD_ADAPTER, "hfi1 0000:18:00.0: hfi1_0: Previous 8051 host command timed out, "
                         "skipping command 3");
    expect("warn hardware.adapter", "hfi1 0000:18:00.0: hfi1_0: 8051 host command 3 timeout");
    expect(DEAD_ADAPTER, "bnxt_en 0000:41:00.0 ens1f0np0: Firmware reset aborted");
    expect(DEAD_ADAPTER, "bnxt_en 0000:41:00.0: QPLIB: bnxt_re_is_fw_stalled: FW STALL Detected. "
                         "cmdq[0x2]=0x3 waited (40100 > 40000) msec active 1");
    expect(QUIET, "bnxt_en 0000:41:00.0 ens1f0np0: Firmware non-fatal reset event received");
    expect(DEAD_ADAPTER, "efa 0000:10:1b.0 rdmap16s27: The device didn't send any completion for "
                         "admin cmd REG_MR(7) status 0");
    expect(DEAD_ADAPTER, "infiniband efa_0: Admin queue is closed");
    expect(QUIET, "infiniband efa_0: Failed to process command REG_MR (opcode 7) err -12");
    expect("warn hardware.adapter", "ice 0000:4b:00.0 irdma0: critical PE Error, GLPE_CRITERR=0x1");
    expect(DEAD_ADAPTER, "ice 0000:4b:00.0: Rebuild failed, unload and reload driver");
    expect(QUIET, "ice 0000:4b:00.0 irdma0: Q1 Resource Check");
    expect(DEAD_ADAPTER, CXI "C_EC_CRIT: C_PI error: some_flag (3) ");
    expect("warn hardware.adapter", CXI "C_EC_UNCOR_NS: C_IXE error: some_flag (3) ");
    expect(QUIET, CXI "C_EC_UNCOR_NS: C1_HNI error: llr_eopb (3) ");
    expect(QUIET, CXI "C_EC_SFTWR: C_ATU error: some_flag (3) ");
}

TEST(test_a_lost_file_server_warns_and_a_crashed_client_fails)
{
    expect("warn kernel.lustre",
           "Lustre: work-OST0002-osc-ffff01: Connection to work-OST0002 (at 192.0.2.1@o2ib) was "
           "lost; in progress operations using this service will wait for recovery to complete");
    expect("warn kernel.lustre",
           "LustreError: 166-1: MGC192.0.2.1@o2ib: Connection to MGS (at 192.0.2.1@o2ib) was lost; "
           "in progress operations using this service will fail");
    expect("warn kernel.lustre",
           "LustreError: work-MDT0000-mdc-ffff01: This client was evicted by work-MDT0000; in");
    expect("fail kernel.lustre", "LustreError: 912:0:(osc_cache.c:1140:osc_extent_make()) LBUG");
    expect(QUIET, "Lustre: work-OST0002-osc-ffff01: Connection restored to 192.0.2.1@o2ib");
    expect(QUIET, "LustreError: 11-0: work-OST0002-osc-ffff01: operation ost_write to node "
                  "192.0.2.1@o2ib failed: rc = -122");
    expect("warn kernel.gpfs", "GPFS Deadman Switch timer [0] has expired; IOs in progress: 0");
    expect(QUIET, "mmfs26: module license 'unspecified' taints kernel.");
    expect("warn kernel.nfs", "nfs: server fd00::1 not responding, still trying");
    expect("warn kernel.nfs", "NFS: home1: lost 2 locks");
    expect("warn kernel.nfs", "NFS: __nfs4_reclaim_open_state: Lock reclaim failed!");
    expect(QUIET, "nfs: server home1 OK");
}

TEST(test_xids_follow_the_catalogue_with_and_without_mig)
{
    static const char *const instances[] = {"", " GPU-I:05", " GPU-I:05 GPU-CI:01"};
    static const struct {
        const char *class;
        int xids[16];
    } kinds[] = {{JOB_FAULT, {11, 13, 25, 31, 32, 43, 45, 69, 80}},
                 {GPU_WARNING, {8, 63, 68, 92, 94, 109, 137, 155, 480}},
                 {DEAD_GPU, {46, 48, 62, 64, 74, 79, 95, 110, 119, 120, 136, 140, 143, 156, 158}},
                 {QUIET, {106, 107}}};
    for (size_t i = 0; i < COUNT(kinds); i++)
        for (const int *xid = kinds[i].xids; *xid; xid++)
            for (size_t j = 0; j < COUNT(instances); j++)
                expect(kinds[i].class, format("NVRM: Xid (PCI:0000:17:00%s): %d, pid=7, name=a, b",
                                              instances[j], *xid));
}

TEST(test_nvlink_xids_and_recovery_actions_are_decoded)
{
    expect(DEAD_GPU, XID "149, NETIR_INT  Fatal   XC0 i0 Link -1 (0x00000018 0x00000000)");
    expect(DEAD_GPU, XID "145, pid=7, name=a, b, RLW_REMAP Fatal XC1 i0 Link 02 (0x4 0x40)");
    expect(GPU_WARNING, XID "145, RLW_REMAP Nonfatal XC0 i0 Link 02 (0x4 0x1)");
    expect(GPU_WARNING, XID "144, SAW_MVB Fatal XC0 i1 Link 02 (0x1 0x2)");
    expect(DEAD_GPU, ACTION "0x0 (None) to 0x1 (GPU Reset Required)");
    expect(DEAD_GPU, ACTION "0x0 (None) to 0x2 (Node Reboot Required)");
    expect(DEAD_GPU, ACTION "0x0 (None) to 0x4 (Drain and Reset)");
    expect(GPU_WARNING, ACTION "0x0 (None) to 0x3 (Drain P2P)");
    expect(QUIET, ACTION "0x1 (GPU Reset Required) to 0x0 (None)");
}

TEST(test_a_gpu_off_the_bus_or_a_fatal_sxid_fails)
{
    expect(DEAD_GPU, "NVRM: The NVIDIA GPU 0000:17:00.0\\x0aNVRM: (PCI ID: 10de:20b0) installed in "
                     "this system has\\x0aNVRM: fallen off the bus and is not responding to "
                     "commands.");
    expect(DEAD_GPU, "NVRM: fallen off the bus and is not responding to commands.");
    expect(DEAD_GPU, "NVRM: GPU 0000:17:00.0: GPU has fallen off the bus.");
    expect(DEAD_GPU, "NVRM: GPU at 0000:17:00.0 has fallen off the bus.");
    expect(GPU_WARNING, "NVRM: GPU 0000:17:00.0: RmInitAdapter failed! (0x25:0x51:1)");
    expect(QUIET, "NVRM: The NVIDIA GPU 0000:17:00.0 (PCI ID: 10de:102d)\\x0aNVRM: installed in "
                  "this system is not supported");
    expect(DEAD_GPU, SXID "20034, Fatal, Link 12 LTSSM Fault Up");
    expect(GPU_WARNING, SXID "12028, Non-fatal, Link 12 egress non-posted PRIV error");
    expect(CORRECTED, SXID "19049, Non-fatal, Link 12 RX Header RAM ECC Limit Error");
    expect(QUIET, SXID "22013, Non-fatal, Link 12 Minion Link DLREQ interrupt");
    expect(QUIET, SXID "20034, Severity 1 Engine instance 12 Sub-engine instance 00");
}

TEST(test_an_amd_gpu_fails_for_ras_errors_and_failed_resets_but_not_for_a_job)
{
    expect(DEAD_GPU, AMD "uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!");
    expect(DEAD_GPU, "amdgpu 0000:83:00.0: {4}socket: 1, die: 0, 2 new uncorrectable hardware "
                     "errors detected in umc block");
    expect(DEAD_GPU, AMD "10 uncorrectable hardware errors detected in gfx block");
    expect(QUIET, AMD "0 uncorrectable hardware errors detected in gfx block");
    expect(QUIET, AMD "2 uncorrectable hardware errors detected in total in umc block");
    expect(CORRECTED, AMD "3 correctable hardware errors detected in umc block");
    expect(DEAD_GPU, AMD "GPU reset(2) failed");
    expect(DEAD_GPU, AMD "GPU reset end with ret = -110");
    expect(DEAD_GPU, AMD "ASIC reset failed with error, -62 for drm dev, 0000:83:00.0");
    expect(DEAD_GPU, AMD "device lost from bus!");
    expect(DEAD_GPU, "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* GPU Recovery Failed: -110");
    expect(JOB_FAULT, "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring sdma0 timeout, signaled");
    expect(JOB_FAULT, AMD "ring comp_1.0.0 timeout, signaled seq=1, emitted seq=3\n" AMD
                          "GPU reset begin!\n" AMD "GPU reset(1) succeeded!");
    expect(JOB_FAULT, AMD "[gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:8 pasid:32770)");
}

static const char *const faults[] = {
    "EDAC MC0: 1 UE memory read error on DIMM#0",
    "MCE 0x4a21f: dirty LRU page recovery: Recovered",
    "Memory failure: 0x1: recovery action for free buddy page: Recovered",
    "XFS (sda): I/O Error Detected. Shutting down filesystem",
    "EXT4-fs (sda): Remounting filesystem read-only",
    "BTRFS info (device sda): forced readonly",
    "Aborting journal on device dm-0-8.",
    "sd 6:0:0:0: Device offlined - not ready after error recovery",
    "nvme nvme1: Disabling device after reset failure: -19",
    MLX5 "Internal error detected",
    "LustreError: 9:0:(a.c:1:f()) LBUG",
    XID "79, GPU has fallen off the bus",
    XID "149, NETIR Fatal XC0 i0 Link 00 (0x1 0x0)",
    ACTION "0x0 (None) to 0x1 (GPU Reset Required)",
    "NVRM: GPU 0000:17:00.0: GPU has fallen off the bus.",
    AMD "GPU reset(2) failed"};

TEST(test_text_that_a_user_controls_never_fails_the_node)
{
    /* Lines that go on with a path or an option, and lines that start with a process name. */
    static const char *const before[] = {
        "XFS (sda): unknown mount option [",
        "EXT4-fs (sda): Unrecognized mount option \"",
        "BTRFS info (device sda): unrecognized mount option '",
        "EXT4-fs error (device sda): ext4_lookup:1: path /tmp/a\\x0a",
        "overlayfs: failed to resolve '",
        "LustreError: 9:0:(namei.c:1:ll_lookup()) name ",
        "audit: type=1400 name=",
        MLX5 "mlx5_cmd_check:1:(pid 1): process ",
        AMD " in process ",
        XID "13, pid=7, name="};
    static const char *const after[] = {
        "[7]: segfault at 0 ip 0 sp 0 error 4 in lib on x", " (7): drop_caches: 3",
        " uses obsolete (PF_INET,SOCK_PACKET)", ": vmalloc error: size 1, cpuset=a on b",
        "/7: potentially unexpected fatal signal 11."};
    for (size_t i = 0; i < COUNT(faults); i++) {
        assert_non_null(text_after(worst_of(faults[i]), "fail"));
        for (const char *part = faults[i]; *part; part++)
            for (size_t j = 0; j < COUNT(before); j++)
                assert_null(text_after(worst_of(format("%s%s", before[j], part)), "fail"));
        for (int length = 1; length <= 15; length++)
            for (size_t j = 0; j < COUNT(after); j++)
                assert_null(
                    text_after(worst_of(format("%.*s%s", length, faults[i], after[j])), "fail"));
    }
    expect(GPU_WARNING, XID "145, pid=7, name=,A Fatal XC0 i0, RLW Nonfatal XC0 i0 Link 00 (0x1)");
}

TEST(test_damaged_lines_get_a_known_class_or_none)
{
    struct log_reader reader = {.root = -1};
    struct log_class class;
    int classified = 0;
    for (size_t i = 0; i < 5000; i++) {
        if (!log_classify(&config, &reader, random_damage(faults[i % COUNT(faults)]), &class))
            continue;
        assert_true(text_after(class.code, "hardware.") || text_after(class.code, "kernel."));
        classified++;
    }
    assert_in_range(classified, 1, 4999);
}

TEST(test_the_check_reads_a_record_of_several_lines)
{
    scratch_write("dev/kmsg", "4,1,1,-;" APEI(7, "Error 0, type: corrected") "4,2,1,-;" APEI(
                                  7, " section_type: memory error"));
    assert_verdict(look("kernel-log"), "ok");
    scratch_write("dev/kmsg", "0,1,1,-;" APEI(8, "Error 0, type: recoverable") "0,2,1,-;" APEI(
                                  8, " section_type: memory error"));
    assert_verdict(look("kernel-log"), "fail hardware.memory-error/node");
}
