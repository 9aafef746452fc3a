/* A node's parts: read from a fixture tree, remembered when lost, and named by a fault. */
#include <fcntl.h>

#include "base/text.h"
#include "health/part_list.h"
#include "health/parts.h"
#include "health/smbios.h"
#include "support.h"

#define BRIDGE "sys/devices/pci0000:3a/0000:3a:00.0"
#define GPU BRIDGE "/0000:3b:00.0"
#define CARD "sys/devices/pci0000:5d/0000:5d:02.0/0000:5e:00.0"
#define SSD "sys/devices/pci0000:80/0000:80:01.0/0000:81:00.0"
#define EDAC "sys/devices/system/edac/mc/"
#define auto_parts CLEANUP(hardware_parts_free)

static void add_structure(struct buf *table, const unsigned char *fields, const char *strings)
{
    buf_add(table, fields, fields[1]);
    for (const char *at = strings; *at; at++)
        buf_add(table, *at == '|' ? "" : at, 1);
    buf_add(table, "\0", 2);
}

static void add_dimm(struct buf *table, unsigned char size_high, const char *strings)
{
    add_structure(table,
                  (unsigned char[0x22]){17, 0x22, [0x0c] = size_high ? 0xff : 0,
                                        size_high, [0x10] = 1, 2, [0x17] = 3,
                                        4, [0x1a] = 5, [0x1e] = 1},
                  strings);
}

static struct buf smbios_table(void)
{
    struct buf table = {0};
    add_structure(&table,
                  (unsigned char[0x23]){4, 0x23, [4] = 1, [0x10] = 2, [0x18] = 0x41, [0x20] = 3},
                  "CPU 1|Xeon|Not Specified");
    add_structure(&table, (unsigned char[0x11]){9, 0x11, [4] = 1, [0x0f] = 0x5d, 2 << 3},
                  "Riser 2");
    add_dimm(&table, 0x7f, "A1|P0|Samsung|S-A1|M393A8G40AB2   ");
    add_dimm(&table, 0x7f, "A10|P0|Samsung|S-A10|M393A8G40AB2");
    add_dimm(&table, 0, "A2|P0|NO DIMM|NO DIMM|NO DIMM");
    return table;
}

static void link_to(const char *target, const char *folder, const char *name)
{
    scratch_mkdir(target);
    scratch_mkdir(folder);
    assert_int_equal(symlink(scratch(target), scratch(format("%s/%s", folder, name))), 0);
}

static void read_node(struct hardware_parts *parts)
{
    static const char vpd[] = "\x82\x04\0CX-6\x90\x17\0PN\x08MCX653  SN\x09MT2012X01\x78";
    auto_buf struct buf table = smbios_table();
    scratch_write_bytes("sys/firmware/dmi/tables/DMI", table.data, table.length);
    scratch_write("sys/class/dmi/id/sys_vendor", "Acme\n");
    scratch_write("sys/class/dmi/id/product_name", "R1\x1b[2J\n");
    scratch_write("sys/class/dmi/id/product_serial", "SYS1\n");
    scratch_write("sys/class/dmi/id/chassis_serial", "To be filled by O.E.M.\n");
    scratch_write("sys/bus/pci/slots/7/address", "0000:3b:00\n");
    scratch_write("sys/bus/pci/slots/9/address", "0000:81\n");
    link_to(GPU, "sys/bus/pci/devices", "0000:3b:00.0");
    link_to(CARD, "sys/class/infiniband/mlx5_1", "device");
    scratch_write_bytes(CARD "/vpd", vpd, sizeof vpd - 1);
    scratch_write("sys/class/infiniband/mlx5_1/board_id", "MT_0000000223\n");
    scratch_write("sys/class/infiniband/mlx5_1/node_guid", "b859:9f03:00d4:1a2c\n");
    scratch_mkdir("sys/class/infiniband/mlx5_9/device/physfn");
    scratch_write("sys/class/net/lo/type", "772\n");
    link_to(SSD, "sys/class/nvme/nvme0", "device");
    scratch_write("sys/class/nvme/nvme0/serial", "S4EV   \n");
    scratch_write_bytes("sys/block/sda/device/vpd_pg80", "\0\x80\0\x06  ZA1B", 10);
    scratch_mkdir("sys/block/sda/device/enclosure_device:Slot 04");

    auto_free struct gpu_facts *gpus = xcalloc(1, sizeof *gpus);
    struct gpu *gpu = gpu_facts_add(gpus, GPU_NVIDIA);
    gpu->index = 3;
    text_set(gpu->pci, "0000:3b:00.0");
    text_set(gpu->serial, "165003");
    auto_close int root = open(scratch("."), O_RDONLY | O_CLOEXEC);
    parts_read(root, gpus, parts);
}

static const char *describe(const struct hardware_parts *parts)
{
    struct buf text = {0};
    buf_puts(&text, "");
    array_each (part, parts)
        buf_printf(&text, "%s|%s|%s|%s|%s|%s\n", part->kind, part->name, part->address, part->slot,
                   part->model, part->serial);
    return kept(buf_take(&text));
}

TEST(every_kind_of_part_has_its_slot_and_serial)
{
    auto_parts struct hardware_parts parts = {0};
    read_node(&parts);
    assert_string_equal(describe(&parts),
                        "system||||Acme R1\\x1b[2J|SYS1\n"
                        "cpu|CPU 1|||Xeon|\n"
                        "dimm|P0 A1||A1|Samsung M393A8G40AB2 64.0 GB|S-A1\n"
                        "dimm|P0 A10||A10|Samsung M393A8G40AB2 64.0 GB|S-A10\n"
                        "gpu|GPU 3|0000:3b:00.0|7||165003\n"
                        "adapter|mlx5_1|0000:5e:00.0|Riser 2|MT_0000000223 MCX653|MT2012X01\n"
                        "disk|nvme0|0000:81:00.0|9||S4EV\n"
                        "disk|sda||Slot 04||ZA1B\n");
}

TEST(a_fault_names_its_part_and_no_other)
{
    static const char *const cases[][2] = {
        {"NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus", "165003"},
        {"port mlx5_1:1 is down", "MT2012X01"},
        {"port mlx5_10:1 is down", NULL},
        {"critical medium error, dev nvme0n1, sector 1", "S4EV"},
        {"I/O error, dev sda1, sector 1", "ZA1B"},
        {"I/O error, dev sdab, sector 1", NULL},
        {"EDAC MC0: 1 UE Multi-bit ECC on P0 A10 (node:0)", "S-A10"},
        {"mce: [Hardware Error]: CPU 1: Machine Check Exception", NULL}};
    auto_parts struct hardware_parts parts = {0};
    read_node(&parts);
    for (size_t i = 0; i < COUNT(cases); i++) {
        auto_findings struct findings findings = {0};
        CLEANUP(fault_capture_free) struct fault_capture capture = {0};
        findings_add(&findings, CODE_HARDWARE_PCIE, SEVERITY_FAIL, BLAME_NODE, "%s", cases[i][0]);
        part_list_pick(&parts, &findings, &capture);
        assert_int_equal(capture.parts.count, cases[i][1] != NULL);
        if (cases[i][1])
            assert_string_equal(capture.parts.at->serial, cases[i][1]);
    }
}

static void add_gpu(struct hardware_parts *parts, const char *address, const char *serial)
{
    struct hardware_part *part = part_list_add(parts, "gpu", "GPU");
    text_set(part->address, address);
    text_set(part->serial, serial);
}

TEST(a_lost_part_keeps_its_serial_and_a_replaced_one_does_not)
{
    auto_parts struct hardware_parts before = {0}, now = {0}, later = {0};
    add_gpu(&before, "a", "MUTE");
    add_gpu(&before, "b", "OLD");
    add_gpu(&before, "c", "GONE");
    add_gpu(&now, "a", "");
    add_gpu(&now, "b", "NEW");
    part_list_remember(&now, &before, 5);
    assert_string_equal(describe(&now), "gpu|GPU|a|||MUTE\ngpu|GPU|b|||NEW\ngpu|GPU|c|||GONE\n");
    add_gpu(&later, "a", "");
    part_list_remember(&later, &now, 9);
    assert_int_equal(later.at[0].missing_since, 0);
    assert_int_equal(later.at[1].missing_since, 9);
    assert_int_equal(later.at[2].missing_since, 5);
}

TEST(edac_counts_name_the_dimm)
{
    auto_names struct names errors = {0};
    scratch_write(EDAC "mc0/dimm0/dimm_label", "P0 A1\n");
    scratch_write(EDAC "mc0/dimm0/dimm_ce_count", "0\n");
    scratch_write(EDAC "mc0/dimm1/dimm_label", "P0 A10\n");
    scratch_write(EDAC "mc0/dimm1/dimm_ue_count", "2\n");
    scratch_write(EDAC "mc1/csrow0/ch1_dimm_label", "B1\n");
    scratch_write(EDAC "mc1/csrow0/ch1_ce_count", "7\n");
    auto_close int root = open(scratch("."), O_RDONLY | O_CLOEXEC);
    parts_read_memory_errors(root, &errors);
    assert_int_equal(errors.count, 2);
    assert_string_equal(errors.at[0], "P0 A10 (mc0/dimm1): 0 corrected, 2 uncorrected");
    assert_string_equal(errors.at[1], "B1 (mc1/csrow0): 7 corrected, 0 uncorrected");
}

TEST_UNLESS(data_missing, a_captured_node_gives_its_adapters_and_memory_errors)
{
    auto_parts struct hardware_parts parts = {0};
    auto_names struct names errors = {0};
    auto_free struct gpu_facts *gpus = xcalloc(1, sizeof *gpus);
    auto_close int root = open(data_path("nodes/mlx4-edac-3numa"), O_RDONLY | O_CLOEXEC);
    parts_read(root, gpus, &parts);
    parts_read_memory_errors(root, &errors);
    assert_contains(describe(&parts), "adapter|mlx4_0|||MT4099");
    assert_true(errors.count > 0);
}

TEST(a_damaged_smbios_table_gives_no_more_parts_than_it_has_room_for)
{
    auto_buf struct buf whole = smbios_table();
    for (int round = 0; round < 3000; round++) {
        auto_parts struct hardware_parts parts = {0};
        struct buf table = {.length = 1 + random_below((uint32_t)whole.length)};
        auto_free char *bytes = table.data = xcalloc(table.length, 1);
        memcpy(bytes, whole.data, table.length);
        for (int i = 0; i < 4; i++)
            bytes[random_below((uint32_t)table.length)] = (char)random_below(256);
        smbios_add_parts(&table, &parts);
        smbios_slot(&table, "0000:5d:02.0");
        assert_true(parts.count <= table.length / 16);
    }
}
