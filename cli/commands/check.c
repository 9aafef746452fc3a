/* rollcall check: runs the node checks once, in this process. */
#include "base/clock.h"
#include "cli/commands/commands.h"
#include "config/blocks.h"
#include "finding/merge.h"
#include "gpu/reader.h"
#include "health/checks/list.h"
#include "health/debounce.h"

static void run_checks(struct invocation *call, struct check_pass *pass, const char *host)
{
    struct debounced_result results[MAX_CHECKS] = {0};
    auto_findings struct findings found = {0}, placed = {0};
    for (size_t i = 0; i < check_count; i++) {
        check_run(checks[i], pass, &results[i].result);
        findings_append(&found, &results[i].result.findings);
        if (results[i].result.status == CHECK_UNKNOWN)
            call->status = STATUS_UNKNOWN;
    }
    json_set_text(call->result, "node", host);
    health_to_json(checks, results, call->result);
    health_readings_to_json(checks, results, call->result);
    if (option_value(call, "root"))
        findings_append(&placed, &found);
    else
        merge_one_node(&found, host, &placed);
    findings_sort(&placed);
    json_set_findings(call->result, &placed);
    for (size_t i = 0; i < check_count; i++)
        check_result_free(&results[i].result);
}

static void run(struct invocation *call)
{
    struct config config;
    if (!load_config(call, &config, false))
        return;
    char host[MAX_HOST_NAME + 1] = "";
    gethostname(host, sizeof host - 1);
    auto_free char *short_name = xalloc(strndup(host, strcspn(host, ".")));
    blocks_select(&config, text_or(getenv("SLURMD_NODENAME"), short_name));
    const char *root = option_value(call, "root");
    struct check_pass pass = {.config = &config};
    /* The config's root is for compute nodes, and this may be a login node. */
    const char *hardware = root ? root : access(config.root, F_OK) == 0 ? config.root : "/";
    int error = check_pass_open(&pass, hardware, root ? root : "/");
    struct gpu_reader *gpus = gpu_reader_new(config.socket);
    if (!error && !root)
        gpu_reader_read_once(gpus, pass.root, check_processes(&pass)->job_running,
                             config.probe_timeout);
    pass.gpus = gpu_reader_facts(gpus);
    pass.now = clock_steady();
    if (error)
        cli_fail(call, STATUS_USAGE, "cannot read the folder %s: %s", hardware, strerror(-error));
    else
        run_checks(call, &pass, host);
    check_pass_close(&pass);
    gpu_reader_free(gpus);
    config_free(&config);
}

static void show(const struct invocation *call)
{
    show_checks(call->result, stdout);
}

const struct command check_command = {
    "check",
    "[--root DIR]",
    "Is this node healthy? Needs no config, daemon, Slurm or root.",
    "  --root DIR   read DIR/proc, DIR/sys and DIR/dev/shm; an absent file skips its check,\n"
    "               and NVIDIA's driver is not asked\n"
    "\n"
    "Examples:\n"
    "  rollcall check\n"
    "  srun -w n3 rollcall check --json\n",
    .options = {{"root", required_argument}},
    .run = run,
    .show = show,
};
