/* rollcall preflight: runs the launch check in this environment. */
#include "base/clock.h"
#include "cli/commands/commands.h"
#include "launch/launch.h"

static void report(struct invocation *call, const struct message *fields)
{
    auto_findings struct findings findings = {0};
    message_findings(fields, MAX_LAUNCH_FINDINGS, &findings);
    findings_sort(&findings);
    bool fails = findings_reach(&findings, SEVERITY_FAIL),
         clean = message_number(fields, "clean", 0);
    json_set_text(call->result, "verdict", fails ? "fails" : clean ? "starts" : "unknown");
    json_set_text(call->result, "program",
                  text_or(message_text(fields, "program"), call->arguments[0]));
    json_set_text(call->result, "path", message_text(fields, "path"));
    json_set_text(call->result, "mpi", message_text(fields, "mpi"));
    json_set_number(call->result, "libraries", message_number(fields, "libraries", 0));
    json_set_findings(call->result, &findings);
    if (!fails && !clean)
        call->status = STATUS_UNKNOWN;
}

static void run(struct invocation *call)
{
    if (!*call->arguments[0]) {
        cli_fail(call, STATUS_USAGE, "the program's name is empty");
        return;
    }
    if (text_equal(call->arguments[call->argument_count - 1], "--json") && call->argument_count > 1)
        call->arguments[--call->argument_count] = NULL;
    auto_buf struct buf fields = {0};
    struct launch_request request = {.argv = call->arguments,
                                     .env = environ,
                                     .quick = option_value(call, "quick"),
                                     .step.task_count = 1};
    launch_check(&request, clock_steady() + LAUNCH_DEADLINE, &fields);
    report(call, &(struct message){MESSAGE_LAUNCH, fields.data, fields.length});
}

static void show(const struct invocation *call)
{
    const char *verdict = json_text(call->result, "verdict");
    int64_t libraries = json_number(call->result, "libraries", 0);
    if (text_equal(verdict, "unknown"))
        printf("%s could not be fully examined, so it may or may not start.\n",
               safe_text(json_text(call->result, "program")));
    if (!text_equal(verdict, "starts"))
        return;
    printf("%s should start here", safe_text(json_text(call->result, "program")));
    if (libraries)
        printf(": it finds its %lld %s", (long long)libraries,
               text_plural((uint64_t)libraries, "library", "libraries"));
    if (json_text(call->result, "mpi"))
        printf(", and uses %s", safe_text(json_text(call->result, "mpi")));
    puts(".");
}

const struct command preflight_command = {
    "preflight",
    "[--quick] PROGRAM [ARG...]",
    "Would this start here, in this environment? Needs no config, daemon or Slurm.",
    "Finds PROGRAM as srun would, follows wrappers such as env and mpirun, and checks its\n"
    "interpreter and libraries. PROGRAM is not run.\n"
    "\n"
    "  --quick   as at a launch: run the loader only if the libraries are not plainly in order\n"
    "\n"
    "Examples:\n"
    "  rollcall preflight ./solver\n"
    "  rollcall preflight env LD_LIBRARY_PATH=/opt/fftw/lib ./solver\n"
    "  rollcall preflight mpirun -n 4 ./solver\n"
    "  srun -w n3 rollcall preflight --json ./solver\n",
    .options = {{"quick", no_argument}},
    .least = 1,
    .most = ANY_NUMBER,
    .run = run,
    .show = show,
    .takes_command = true,
};
