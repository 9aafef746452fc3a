/* rollcall, the command: finds the subcommand, runs it and prints its result. */
#include "cli/commands/commands.h"

static const struct command *const commands[] = {
    &why_command,      &watch_command,    &stacks_command,    &binding_command, &preflight_command,
    &check_command,    &status_command,   &node_command,      &history_command, &report_command,
    &evidence_command, &drain_command,    &resume_command,    &mute_command,    &hunt_command,
    &sweep_command,    &suspects_command, &inventory_command, &web_command,     &doctor_command,
    &gate_command,     &untold_command,
};

static const char statuses[] = "Exit status: 0 nothing fails, 1 something fails, 2 wrong call or "
                               "config, 3 could not find out.\n";

static void print_overview(FILE *to)
{
    fputs("Usage: rollcall COMMAND [--json] [ARGUMENTS]\n"
          "Says why a Slurm job failed, and which nodes are unhealthy.\n\n",
          to);
    for (size_t i = 0; i < COUNT(commands); i++)
        fprintf(to, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fprintf(to,
            "\nExamples:\n"
            "  rollcall why              explain my last job\n"
            "  rollcall status m2        how module m2 is\n"
            "  rollcall status --help    a command's options\n\n%s",
            statuses);
}

static void print_help(const struct command *command)
{
    printf("Usage: rollcall %s [--json] %s\n%s\n\n%s\n%s", command->name, command->usage,
           command->summary, command->help, statuses);
}

static void out_of_memory(void)
{
    fputs("rollcall: out of memory\n", stderr);
    abort();
}

static void choose_command(struct invocation *call, const char *name)
{
    const struct command *nearest = commands[0];
    for (size_t i = 0; i < COUNT(commands); i++)
        if (text_distance(name, commands[i]->name) < text_distance(name, nearest->name))
            nearest = commands[i];
    if (text_equal(name, nearest->name))
        call->command = nearest;
    else if (text_distance(name, nearest->name) <= 2)
        cli_fail(call, STATUS_USAGE, "there is no command %s; did you mean %s?", name,
                 nearest->name);
    else
        cli_fail(call, STATUS_USAGE, "there is no command %s; see rollcall --help", name);
}

static enum status finish(struct invocation *call)
{
    auto_findings struct findings findings = {0};
    auto_buf struct buf lines = {0};
    const char *error = json_text(call->result, "error");
    if (!json_list(call->result, "findings"))
        json_set_list(call->result, "findings");
    json_findings(call->result, &findings);
    bool fails = findings_reach(&findings, SEVERITY_FAIL);
    if (call->as_json) {
        puts(json_write(call->result));
    } else if (!error && call->command) {
        call->command->show(call);
        if (call->command->condense)
            call->command->condense(&findings);
        findings_render(&findings, &lines);
        fputs(buf_text(&lines), stdout);
    }
    if (error)
        fprintf(stderr, "rollcall: %s\n", error);
    if (fflush(stdout) != 0) {
        perror("rollcall: cannot write the answer");
        return STATUS_UNKNOWN;
    }
    return fails ? STATUS_FAIL : call->status;
}

int main(int argc, char **argv)
{
    alloc_set_handler(out_of_memory);
    bool as_json = false;
    for (int i = 1; i < argc && !text_equal(argv[i], "--"); i++)
        as_json |= text_equal(argv[i], "--json");
    if (argc > 2 && text_equal(argv[1], "--json"))
        argc--, argv++;
    if (argc < 2) {
        print_overview(stderr);
        return STATUS_USAGE;
    }
    if (text_equal(argv[1], "--version") || text_equal(argv[1], "-V")) {
        puts("rollcall " VERSION);
        return STATUS_OK;
    }
    bool wants_help = text_in_list("--help,-h,help", argv[1]);
    if (wants_help && argc == 2) {
        print_overview(stdout);
        return STATUS_OK;
    }

    struct invocation call = {.as_json = as_json, .result = json_object_new_object()};
    choose_command(&call, argv[wants_help ? 2 : 1]);
    if (call.command && (wants_help || !options_parse(&call, argc - 1, argv + 1))) {
        print_help(call.command);
        json_object_put(call.result);
        return STATUS_OK;
    }
    if (call.command && !call.status)
        call.command->run(&call);
    enum status status = finish(&call);
    json_object_put(call.result);
    return (int)status;
}
