/* Parses the "Name:   value" files of /proc. */
#include "procfs/procfile.h"

#include <strings.h>

#include "base/io.h"

const char *procfile_field(const char *text, const char *name)
{
    size_t length = strlen(name);
    for (const char *line = text; line; line = strchr(line, '\n')) {
        while (*line == '\n' || *line == ' ' || *line == '\t')
            line++;
        /* The first letter, in either case, rules out most lines. */
        if ((*line | ' ') == (*name | ' ') && strncasecmp(line, name, length) == 0 &&
            line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
    }
    return NULL;
}

bool procfile_take_number(const char **at, int64_t *number)
{
    if (!*at)
        return false;
    const char *start = *at + strspn(*at, " \t");
    size_t digits = strspn(start, "0123456789");
    if (!digits || digits > 14)
        return false;
    *number = strtoll(start, NULL, 10);
    *at = start + digits + strspn(start + digits, " \t");
    if (strncasecmp(*at, "kB", 2) == 0) {
        *number *= KB;
        *at += 2 + strspn(*at + 2, " \t");
    }
    return true;
}

int procfile_number(const char *text, const char *name, int64_t *number)
{
    const char *at = procfile_field(text, name);
    int64_t value;
    if (!at)
        return -ENOENT;
    if (!procfile_take_number(&at, &value) || !strchr("\r\n", *at))
        return -EINVAL;
    *number = value;
    return 0;
}

bool procfile_booted_within(int root, int64_t duration)
{
    char line[64];
    return file_read_line(root, "proc/uptime", line, sizeof line) == 0 && *line &&
           strtod(line, NULL) * SECOND < (double)duration;
}
