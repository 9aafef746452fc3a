/* What of the kernel's log and of a finding may leave the site, and which lines are kept. */
#include "base/text.h"
#include "hub/api/anonymize.h"
#include "klog/excerpt.h"
#include "klog/scrub.h"
#include "klog/summary.h"
#include "support.h"

#define XID "NVRM: Xid (PCI:0000:3b:00): "
#define FALLEN XID "79, GPU has fallen off the bus."

static const char *scrub(const char *message)
{
    char *line = log_scrub(message);
    return line ? kept(line) : "";
}

static void assert_lacks(const char *text, const char *secret)
{
    const char *found = strstr(text, secret);
    if (found)
        fail_msg("a private text remains: \"%s\"", found);
}

/* Each has a process's name where the @ is. */
/* NOLINTBEGIN(bugprone-suspicious-missing-comma) */
static const char *const naming_lines[] = {
    XID "79, pid=4242, name=@, GPU has fallen off the bus.",
    XID "31, pid=4242, name=@, Ch 00000008, intr 00000000. MMU Fault: ENGINE GRAPHICS",
    XID "48, pid='<unknown>', name=@, An uncorrectable double bit error (DBE) has been detected",
    XID "79, pid=4242, name=@",
    "NVRM: API mismatch: the client '@' (pid 4242) has the version 550.1",
    "CPU: 3 PID: 4242 Comm: @ Tainted: P OE 5.14.0 #1",
    "CPU: 3 UID: 4242 PID: 4242 Comm: @ Not tainted 6.12.0 #1",
    "@[4242]: segfault at 0 ip 00007f sp 00007f error 4 in libzq.so[7f00+1000]",
    "traps: @[4242] general protection fault ip:7f sp:7f error:0 in libzq.so[7f00+1000]",
    "@ invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=0",
    "@: page allocation failure: order:4, mode:0x40dc0, cpuset=/slurm/uid_4242/job_7",
    "[   4242]  4242  4242  1234  567  8192  0  0 @",
    "Out of memory: Killed process 4242 (@) total-vm:1kB, UID:4242",
    "Memory cgroup out of memory: Killed process 4242 (@) total-vm:1kB, UID:4242",
    "oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg=/slurm/uid_4242/job_7,task=@,pid=4242",
    "INFO: task @:4242 blocked for more than 120 seconds.",
    "task:@ state:D stack:0 pid:4242 ppid:1 flags:0x4000",
    "watchdog: BUG: soft lockup - CPU#18 stuck for 27s! [@:4242]",
    "audit: type=1400 audit(1.2:3): apparmor=\"DENIED\" name=\"/home/zq\" pid=4242 comm=\"@\"",
    "EXT4-fs error (device sda1): ext4_lookup:1701: inode #2: comm @: bad path /home/zq",
    "Memory failure: 0x3c4d5: Sending SIGBUS to @:4242 due to hardware memory corruption",
    "MCE: Killing @:4242 due to hardware memory corruption fault at 7f00",
    "amdgpu 0000:c1:00.0: amdgpu: [gfxhub0] no-retry page fault (src_id:0 ring:0 vmid:8 "
    "pasid:32770, for process @ pid 4242 thread @ pid 4242)",
    "amdgpu 0000:c1:00.0: amdgpu:  in process @ pid 4242 thread @ pid 4242",
    "amdgpu 0000:c1:00.0: amdgpu: Process information: process @ pid 4242",
    "nvme nvme0: @: nsid (2) in cmd does not match nsid (1) of namespace",
    "pci 0000:3b:00.0: @: Unexpected write to kernel-exclusive config offset 4",
    "mlx5_core 0000:5e:00.0: print_health_info:423:(pid 4242): synd 0x8: unrecoverable",
    "LustreError: 4242:0:(file.c:1:ll_close()) fs: /lustre/zq/@ jobid @.4242: rc = -5",
    "NFS: open file(zq/@) failed",
};
/* NOLINTEND(bugprone-suspicious-missing-comma) */

static const char *const names[] = {
    "zq",
    "zq, zq, zq",
    "a, zq",
    ", , , , , , zq",
    "zqzqzqzqzqzqzqz",
    "a\" zq '",
    "a) zq (",
    "] zq [",
    "\\x1b\\x0a, zq",
    "\\xc3\\xa9\\xc3\\xa9\\xc3\\xa9, zq",
    "NVRM: Xid zq",
    "EDAC MC0: zq",
    "ata1: zq",
    "mce: zq",
    "a, name=zq",
    "AER: zq",
};

static const char *with_name(const char *line, const char *name)
{
    struct buf text = {0};
    for (; *line; line++)
        *line == '@' ? buf_puts(&text, name) : buf_add(&text, line, 1);
    return kept(buf_take(&text));
}

/* The summary that a ticket gives for the finding which a line makes. */
static const char *finding_of(const char *message)
{
    static struct klog_summary summary;
    auto_findings struct findings findings = {0}, plain = {0};
    struct log_class class;
    summary = (struct klog_summary){.reader.root = -1};
    if (log_classify(&config, &summary.reader, message, &class))
        klog_summary_take(&summary, &class, message, 0);
    klog_summary_findings(&summary, INT64_MIN, 0, &findings);
    return findings.count ? format("%s", finding_anonymize(findings.at, &plain)->summary) : "";
}

TEST(no_name_of_a_process_survives_in_a_line_or_its_finding)
{
    for (size_t i = 0; i < COUNT(naming_lines); i++) {
        for (size_t j = 0; j < COUNT(names); j++) {
            const char *line = with_name(naming_lines[i], names[j]);
            const char *told = format("%s %s", scrub(line), finding_of(line));
            assert_lacks(told, "zq");
            assert_lacks(told, "4242");
        }
    }
}

TEST(an_xid_keeps_its_text_whatever_the_process_is_called)
{
    for (size_t i = 0; i < COUNT(names); i++) {
        const char *line = with_name(naming_lines[0], names[i]);
        assert_string_equal(scrub(line), FALLEN);
        assert_string_equal(finding_of(line), "the kernel logged \"" FALLEN "\"");
    }
    assert_string_equal(scrub("watchdog: BUG: soft lockup - CPU#18 stuck for 27s! [a:1]"),
                        "watchdog: BUG: soft lockup - CPU#18 stuck for 27s! [...]");
}

TEST(the_lines_that_a_vendor_asks_for_pass_whole)
{
    static const char *const lines[] = {
        "NVRM: GPU at PCI:0000:3b:00: GPU-5fd4a1c0-0000-4000-8000-000001000003",
        "NVRM: GPU Board Serial Number: 1650000001003",
        "NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.",
        "pcieport 0000:3a:00.0:   device [8086:2030] error status/mask=00004000/00000000",
        "pcieport 0000:3a:00.0: AER:    [14] CmpltTO                (First)",
        "pcieport 0000:3a:00.0:    [ 0] RxErr",
        "pcieport 0000:3a:00.0: AER:   TLP Header: 34000000 01000010 00000000 00000000",
        "pcieport 0000:3a:00.0: pciehp: Slot(3): Link Down",
        "mce: [Hardware Error]: TSC 0 ADDR 1f2e3d4c0 MISC 86",
        "{1}[Hardware Error]:   DIMM location: P0_Node0_Channel2_Dimm0 DIMM_C1",
        "EDAC skx MC0: TSC 0x3c1a ",
        "mlx5_core 0000:5e:00.0 ib0: Link down",
        "nvme nvme0: I/O 12 QID 3 timeout, aborting",
        "nvme nvme0: I/O tag 12 (100c) opcode 0x2 (Read) QID 3 timeout, aborting req_op:READ(0)",
        "sd 0:0:1:0: [sdb] tag#4 Sense Key : Medium Error [current]",
        "ata1.00: error: { UNC }",
        "amdgpu 0000:c1:00.0: amdgpu: GPU reset begin!",
    };
    for (size_t i = 0; i < COUNT(lines); i++)
        assert_string_equal(scrub(lines[i]), lines[i]);
}

TEST_UNLESS(data_missing, real_lines_of_hardware_pass_and_those_of_processes_do_not)
{
    int passed = 0, withheld = 0;
    auto_free char *text = xstrdup(data_text("kmsg/lines.tsv"));
    for (char *rest = text, *row; (row = strsep(&rest, "\n")) && *row;) {
        const char *class = strsep(&row, "\t"), *line = strsep(&row, "\t"), *told = scrub(line);
        if (text_after(class, "oom-") ||
            text_in_list("page-alloc-failure,hung-task,user-segfault", class)) {
            assert_string_equal(told, "");
            withheld++;
        } else if (!text_in_list("class,harmless", class)) {
            if (!*told || (strstr(told, "[...]") && !text_equal(class, "soft-lockup")))
                fail_msg("\"%s\" became \"%s\"", line, told);
            passed++;
        }
        assert_lacks(told, "pid");
        assert_lacks(told, "python");
    }
    assert_true(passed > 40 && withheld > 10);
}

TEST(a_damaged_line_is_printable_or_withheld)
{
    for (int round = 0; round < 3000; round++) {
        const char *line = with_name(naming_lines[random_below(COUNT(naming_lines))], "\x1b[2J");
        for (const char *at = scrub(random_damage(line)); *at; at++)
            assert_true((unsigned char)*at >= ' ');
    }
}

TEST(only_a_finding_known_to_be_plain_keeps_its_summary)
{
    static const char *const private[] = {
        CODE_PROCESS_STRAY, CODE_PROCESS_UNKILLABLE, CODE_GPU_LEFTOVER, CODE_FABRIC_SHM_FULL,
        CODE_FS_STALE,      CODE_SCRIPT_FAILED,      CODE_NODE_FAILING, CODE_ADMIN_DRAIN,
        "kernel.site",      "later.release"};
    auto_findings struct findings findings = {0}, plain = {0};
    for (size_t i = 0; i < COUNT(private); i++) {
        struct finding *finding = findings_add(&findings, private[i], SEVERITY_FAIL, BLAME_NODE,
                                               "the kernel logged \"zq\"");
        finding_advise(finding, "zq");
        finding_set_subject(finding, "zq");
        finding_set_text(finding, "owner", "zq");
        finding_set_number(finding, "log_lines", 1);
        auto_json json_object *told = finding_to_json(finding_anonymize(finding, &plain));
        assert_lacks(json_write(told), "zq");
    }
    struct finding *lost =
        findings_add(&findings, CODE_GPU_LOST, SEVERITY_FAIL, BLAME_NODE, "GPU 3");
    assert_string_equal(finding_anonymize(lost, &plain)->summary, "GPU 3");
}

static void take_many(struct log_excerpt *excerpt, int count, int64_t time)
{
    for (int i = 0; i < count; i++)
        log_excerpt_take(excerpt, format("nvme nvme0: I/O %d QID 3 timeout, aborting", i), time);
}

TEST(an_excerpt_has_the_fault_between_floods_and_counts_the_rest)
{
    auto_findings struct findings findings = {0};
    CLEANUP(fault_capture_free) struct fault_capture capture = {0};
    findings_add(&findings, CODE_HARDWARE_GPU, SEVERITY_FAIL, BLAME_NODE, "x");
    struct log_excerpt excerpt = {&config, &findings, DAY, .reader.root = -1};
    log_excerpt_take(&excerpt, XID "48, an earlier fault", HOUR);
    log_excerpt_take(&excerpt, "an old line", HOUR);
    take_many(&excerpt, 500, DAY - MINUTE);
    log_excerpt_take(&excerpt, "zq[1]: segfault", DAY);
    log_excerpt_take(&excerpt, "zq[2]: segfault", DAY);
    for (int i = 0; i < 3; i++)
        log_excerpt_take(&excerpt, FALLEN, DAY);
    take_many(&excerpt, 500, DAY + SECOND);
    log_excerpt_finish(&excerpt, &capture);

    assert_int_equal(capture.lines.count, MAX_CAPTURED_LINES);
    assert_string_equal(capture.lines.at[25].text, FALLEN);
    assert_true(capture.lines.at[25].fault && !capture.lines.at[24].fault);
    assert_int_equal(capture.lines.at[25].repeats, 2);
    assert_contains(capture.lines.at[MAX_CAPTURED_LINES - 1].text, "I/O 499 ");
    assert_int_equal(capture.withheld, 2);
    assert_int_equal(capture.dropped, 1001 - MAX_CAPTURED_LINES);
}

TEST(a_fault_with_no_line_gets_the_latest_lines)
{
    CLEANUP(fault_capture_free) struct fault_capture capture = {0};
    struct log_excerpt excerpt = {&config, &(struct findings){0}, DAY, .reader.root = -1};
    take_many(&excerpt, 5, DAY - HOUR);
    take_many(&excerpt, 100, DAY - MINUTE);
    log_excerpt_finish(&excerpt, &capture);
    assert_contains(capture.lines.at[0].text, "I/O 20 ");
    assert_int_equal(capture.dropped, 20);
}
