/* Parses a subcommand's options, and records its errors. */
#include "cli/lib/command.h"

/* What getopt_long returns for long options. These are above every letter. */
enum { OPTION_JSON = 256, OPTION_HELP, OPTION_FIRST_ROW };

/* The row of the command's options for what getopt_long returned, or -1. */
static int option_row(const struct command *command, int option)
{
    for (int i = 0; i < MAX_OPTIONS; i++)
        if (option == OPTION_FIRST_ROW + i || option == command->options[i].val)
            return i;
    return -1;
}

bool options_parse(struct invocation *call, int argc, char **argv)
{
    const struct command *command = call->command;
    struct option options[MAX_OPTIONS + 3] = {{"json", 0, NULL, OPTION_JSON},
                                              {"help", 0, NULL, OPTION_HELP}};
    auto_buf struct buf letters = {0};
    buf_puts(&letters, command->takes_command ? "+:h" : ":h");
    for (int i = 0; i < MAX_OPTIONS; i++) {
        const struct option *row = &command->options[i];
        options[i + 2] = (struct option){row->name, row->has_arg, NULL, OPTION_FIRST_ROW + i};
        if (row->val)
            buf_printf(&letters, "%c%s", row->val, row->has_arg ? ":" : "");
    }
    opterr = 0;
    for (int option; (option = getopt_long(argc, argv, letters.data, options, NULL)) != -1;) {
        if (option == 'h' || option == OPTION_HELP)
            return false;
        int row = option_row(command, option);
        if (row >= 0)
            call->values[row] = optarg ? optarg : "";
        else if (option != OPTION_JSON && !call->status)
            cli_fail(call, STATUS_USAGE, "%s %s; see rollcall %s --help", argv[optind - 1],
                     option == ':' ? "needs a value" : "is not an option", command->name);
    }
    call->arguments = argv + optind;
    call->argument_count = argc - optind;
    if (!call->status &&
        (call->argument_count < command->least || call->argument_count > command->most))
        cli_fail(call, STATUS_USAGE, "too %s arguments; usage: rollcall %s %s",
                 call->argument_count < command->least ? "few" : "many", command->name,
                 command->usage);
    return true;
}

const char *argument_first(const struct invocation *call)
{
    return call->argument_count ? call->arguments[0] : NULL;
}

const char *option_value(const struct invocation *call, const char *name)
{
    for (size_t i = 0; i < MAX_OPTIONS; i++)
        if (text_equal(call->command->options[i].name, name))
            return call->values[i];
    return NULL;
}

char *argument_list(const struct invocation *call)
{
    auto_buf struct buf list = {0};
    for (int i = 0; i < call->argument_count; i++)
        buf_printf(&list, "%s%s", i ? "," : "", call->arguments[i]);
    return call->argument_count ? buf_take(&list) : NULL;
}

void cli_fail(struct invocation *call, enum status status, const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    text_set_formatted(line, format, arguments);
    va_end(arguments);
    json_set_text(call->result, "error", line);
    call->status = status;
}
