#include "lib/log.h"

#include <stdio.h>

#include "base/text.h"

static int level = LOG_INFO;

void log_set_level(int priority)
{
    level = priority;
}

void log_write(int priority, const char *format, ...)
{
    char line[2048], prefix[8] = "";
    va_list arguments;
    if (priority > level)
        return;
    va_start(arguments, format);
    text_set_formatted(line, format, arguments);
    va_end(arguments);
    if (getenv("JOURNAL_STREAM") && !isatty(STDERR_FILENO))
        snprintf(prefix, sizeof prefix, "<%d>", priority);
    fprintf(stderr, "%s%s: %s\n", prefix, program_invocation_short_name, line);
}
