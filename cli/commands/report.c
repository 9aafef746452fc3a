/* rollcall report. */
#include "base/clock.h"
#include "base/slurm_time.h"
#include "cli/commands/commands.h"
#include "proto/cluster_report.h"

static void run(struct invocation *call)
{
    const char *when = option_value(call, "since");
    int64_t now = clock_wall(), since = 0;
    if (when && slurm_time_parse(when, now, &since) < 0) {
        cli_fail(call, STATUS_USAGE,
                 "--since is \"%.80s\", but must be a time as sacct takes it, such as now-2days, "
                 "today, 14:30, 12/24 or 2026-12-24T18:00",
                 when);
    } else if (since > now) {
        cli_fail(call, STATUS_USAGE, "--since %.80s means %s, which is in the future", when,
                 text_time(since).text);
    } else {
        auto_free char *target =
            when ? text_format("/v1/report?since=%lld", (long long)max64(since, 0))
                 : xstrdup("/v1/report");
        ask_hub_within(call, target, NULL, REPORT_DEADLINE + HUB_DEADLINE);
    }
}

static void show(const struct invocation *call)
{
    CLEANUP(cluster_report_free) struct cluster_report report = {0};
    auto_buf struct buf text = {0};
    codec_decode(&cluster_report_schema, &report, call->result, NULL);
    cluster_report_render(&report, &text);
    fputs(buf_text(&text), stdout);
}

const struct command report_command = {
    "report",
    "[--since WHEN]",
    "What happened, and what waits for a person?",
    "  --since WHEN   from this time on, written as for sacct (now-1day)\n"
    "\n"
    "Examples:\n"
    "  rollcall report\n"
    "  rollcall report --since now-7days\n"
    "  rollcall report --json --since midnight\n",
    .options = {{"since", required_argument}},
    .run = run,
    .show = show,
    .condense = findings_free, /* its sections have shown them */
};
