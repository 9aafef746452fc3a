#include "launch/slurm_lines.h"

#include <fcntl.h>
#include <glob.h>
#include <strings.h>

#include "base/hostlist.h"
#include "base/io.h"
#include "base/text.h"

#define MAX_INCLUDES 256
#define MAX_SLURM_CONF_BYTES (64 * MB)

char *path_beside(const char *file, const char *path)
{
    return text_format("%.*s%s", *path == '/' ? 0 : (int)(text_basename(file) - file), file, path);
}

static void add_included(struct names *files, const char *from, char *pattern)
{
    glob_t found;
    pattern += strspn(pattern, " \t");
    pattern[strcspn(pattern, " \t")] = '\0';
    auto_free char *whole = path_beside(from, pattern);
    if (!whole || glob(whole, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc && files->count < MAX_INCLUDES; i++)
        if (!names_has(files, found.gl_pathv[i]))
            names_add(files, found.gl_pathv[i]);
    globfree(&found);
}

int slurm_read_lines(const char *path, line_reader *take, void *context)
{
    auto_names struct names files = {0};
    int error = 0;
    names_add(&files, path);
    for (size_t i = 0; i < files.count; i++) {
        auto_buf struct buf text = {0};
        int failure = file_read(AT_FDCWD, files.at[i], MAX_SLURM_CONF_BYTES, &text), number = 0;
        error = error ? error : failure;
        for (char *rest = failure ? NULL : text.data, *line; (line = strsep(&rest, "\n"));) {
            number++;
            line += strspn(line, " \t");
            line[strcspn(line, "#\r")] = '\0';
            if (strncasecmp(line, "include", 7) == 0 && (line[7] == ' ' || line[7] == '\t') &&
                !strchr(line, '%'))
                add_included(&files, files.at[i], line + 7);
            else if (*line)
                take(context, files.at[i], number, line);
        }
    }
    return error;
}

static void note_task_prolog(void *found, const char *path, int number, char *line)
{
    (void)path, (void)number;
    if (strcasestr(line, "TaskProlog") || strncasecmp(line, "include", 7) == 0)
        *(bool *)found = true;
}

bool slurm_may_have_task_prolog(const char *path)
{
    bool found = false;
    unsigned failures = alloc_failures();
    return !path || slurm_read_lines(path, note_task_prolog, &found) < 0 || found ||
           alloc_failures() != failures;
}
