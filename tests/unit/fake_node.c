#include "fake_node.h"

static void write_file(int pid, const char *name, const char *text)
{
    scratch_write(format("proc/%d/%s", pid, name), text);
}

void fake_process(struct fake_process process)
{
    const char *name = text_or(process.name, "solver");
    write_file(process.pid, "status",
               format("Name:\t%s\nState:\t%s\nUid:\t%u\t0\t0\t0\nVmRSS:\t%8lld kB\nThreads:\t1\n"
                      "SigPnd:\t0000000000000000\nShdPnd:\t%016x\nvoluntary_ctxt_switches:\t%d\n",
                      name, process.wait ? "D (disk sleep)" : "S (sleeping)", process.uid,
                      (long long)(process.resident / KB), process.killed ? 0x100 : 0,
                      process.switches));
    write_file(process.pid, "stat",
               format("%d (%s) S 1 1 1 0 -1 4194304 0 0\n", process.pid, name));
    write_file(process.pid, "wchan", text_or(process.wait, "0"));
    write_file(process.pid, "cmdline", text_or(process.title, name));

    char *environment = (char *)format("%s ", text_or(process.environment, "HOME=/"));
    size_t length = strlen(environment);
    for (size_t i = 0; i < length; i++)
        if (environment[i] == ' ')
            environment[i] = '\0';
    scratch_write_bytes(format("proc/%d/environ", process.pid), environment, length);
}

void fake_step(int job)
{
    fake_process((struct fake_process){
        .pid = 10000 + job, .name = "slurmstepd", .title = format("slurmstepd: [%d.0]", job)});
}

void fake_task(int pid, int job)
{
    fake_process(
        (struct fake_process){.pid = pid,
                              .uid = USER_ID,
                              .environment = format("SLURM_JOB_ID=%d SLURMD_NODENAME=n1", job)});
}

static const struct check_result *run(const char *root, const char *name,
                                      struct check_state *history, int64_t now)
{
    static struct check_result result;
    const struct check *check = check_find(name);
    assert_non_null(check);
    struct check_pass pass = {.config = &config, .state = history, .now = now};
    assert_int_equal(check_pass_open(&pass, root, root), 0);
    check_result_free(&result);
    check_run(check, &pass, &result);
    check_pass_close(&pass);
    /* A code that the descriptor lacks would be lost at a restart. Sites add their own log codes.
     */
    array_each (finding, &result.findings)
        assert_true(check_makes(check, finding->code) || !code_find(finding->code)->name ||
                    text_equal(finding->code, CODE_CHECK_UNKNOWN));
    return &result;
}

const struct check_result *look(const char *check)
{
    return run(scratch(""), check, NULL, 0);
}

const struct check_result *look_under(const char *root, const char *check)
{
    return run(root, check, NULL, 0);
}

const struct check_result *look_again(const char *check, struct check_state *history, int64_t now)
{
    return run(scratch(""), check, history, now);
}

const char *verdict(const struct check_result *result)
{
    struct buf text = {0};
    buf_puts(&text, check_status_names[result->status]);
    array_each (finding, &result->findings)
        buf_printf(&text, " %s/%s", finding->code, blame_names[finding->blame]);
    return kept(buf_take(&text));
}
