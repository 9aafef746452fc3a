/* `rollcall untold`: srun and salloc fetch the messages that the job's output has not shown. */
#include "cli/commands/commands.h"
#include "job/check_in.h"
#include "job/performance.h"
#include "launch/blocked.h"
#include "launch/forwarded.h"
#include "proto/job_name.h"

static struct node_facts no_facts(void *context, const char *name)
{
    (void)context, (void)name;
    return (struct node_facts){0};
}

/* Without the hub, explains what srun itself has seen. */
static void explain_without_hub(struct invocation *call, const struct untold_request *asked)
{
    CLEANUP(missing_nodes_free) struct missing_nodes missing = {0};
    auto_findings struct findings findings = {0};
    struct config config;
    missing_nodes_from_request(&missing, asked, NULL);
    missing_nodes_explain(&missing, &(struct node_lookup){no_facts}, &findings);
    if (text_equal(asked->nested, "blocked"))
        blocked_explain(text_or(asked->srun, "?"), asked->resource, text_or(asked->holder, "?"),
                        true, &findings);
    if (!findings.count)
        return;
    call->status = STATUS_OK;
    json_object_object_del(call->result, "error");
    if (!load_config(call, &config, true))
        return;
    if (config_speaks_to(&config, getuid(), asked->partition))
        json_set_findings(call->result, &findings);
    config_free(&config);
}

/* srun and salloc pass on when the job was submitted, so that the hub does not answer for an
 * earlier job with its id. A shell inside another job has that job's time, which is left out. */
static int64_t submit_time(const char *job)
{
    struct job_name name;
    int64_t submitted, own_job;
    if (job && job_name_parse(&name, job) == 0 &&
        text_parse_number(getenv(FORWARDED_SUBMITTED), &submitted) == 0 &&
        (text_parse_number(getenv("SLURM_JOB_ID"), &own_job) < 0 || own_job == name.job))
        return submitted;
    return 0;
}

/* An option's value, borrowed; NULL if it is empty. */
static char *given(const struct invocation *call, const char *option)
{
    return (char *)text_or(option_value(call, option), NULL);
}

static void run(struct invocation *call)
{
    struct untold_request asked = {.job = call->arguments[0],
                                   .submitted = submit_time(call->arguments[0]),
                                   .allocation = given(call, "allocation"),
                                   .partition = given(call, "partition"),
                                   .absent = given(call, "absent"),
                                   .present = given(call, "present"),
                                   .nodes = given(call, "nodes"),
                                   .nested = given(call, "nested"),
                                   .srun = given(call, "srun"),
                                   .holder = given(call, "holder"),
                                   .resource = given(call, "resource"),
                                   .report = option_value(call, "report")};
    if (text_parse_duration(text_or(option_value(call, "waited"), "0s"), &asked.waited) < 0) {
        cli_fail(call, STATUS_USAGE, "--waited takes a time such as 30s");
        return;
    }
    auto_json json_object *body = codec_encode(&untold_request_schema, &asked);
    ask_hub_within(call, "/v1/untold", body, EXPLAIN_DEADLINE * 4 / 5);
    if (call->status == STATUS_UNKNOWN)
        explain_without_hub(call, &asked);
}

static void show(const struct invocation *call)
{
    auto_buf struct buf text = {0};
    DECODED(untold_reply, reply, call->result);
    performance_render(&reply.performance, call->arguments[0], &text);
    fputs(buf_text(&text), stdout);
}

const struct command untold_command = {
    "untold",
    "JOB",
    "What has a job's output not shown yet? srun and salloc ask this by themselves.",
    "What it prints counts as shown, and is not printed again. `rollcall why` shows everything.\n"
    "\n"
    "  --report             also say how the step used its time, CPUs, GPUs and memory\n"
    "  --allocation NODES   say instead which of these nodes are unhealthy\n"
    "  --partition NAME     the job's, for the site's choice of who sees messages\n"
    "  --absent RANKS       these ranks of the step have not started; with it:\n"
    "  --present NODES      the nodes that have answered srun\n"
    "  --nodes NODES        all the step's nodes, if srun knows them\n"
    "  --waited TIME        how long srun has waited\n"
    "  --nested STATE       an srun inside this step is blocked, waiting or started; with it:\n"
    "  --srun HOST:PID      that srun\n"
    "  --holder STEP        the step that holds what it needs\n"
    "  --resource NAME      what that is: CPUs, memory or GPUs\n"
    "\n"
    "Example:\n"
    "  rollcall untold 4711.0\n",
    .options = {{"report", no_argument},
                {"allocation", required_argument},
                {"partition", required_argument},
                {"absent", required_argument},
                {"present", required_argument},
                {"nodes", required_argument},
                {"waited", required_argument},
                {"nested", required_argument},
                {"srun", required_argument},
                {"holder", required_argument},
                {"resource", required_argument}},
    .least = 1,
    .most = 1,
    .run = run,
    .show = show,
};
