/* Gives the Python reader a process's memory. It runs in that process's tracer. */
#include <limits.h>

#include "stacks.h"

void python_find_images(int process, const char *maps, struct python_process *python)
{
    char program[PATH_MAX] = "";
    auto_free char *copy = xstrdup(maps);
    if (readlinkat(process, "exe", program, sizeof program - 1) < 0)
        return;
    python->image_count = 1; /* the program's place */
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        char *at, *path = strchr(line, '/');
        uint64_t start = strtoull(line, &at, 16);
        if (!path || strtoull(at + strcspn(at, " ") + strlen(" r--p "), NULL, 16) != 0)
            continue;
        if (text_equal(path, program))
            python->images[0] = python->images[0] ? python->images[0] : start;
        else if (python_is_interpreter(text_basename(path)) &&
                 python->image_count < MAX_PYTHON_IMAGES)
            python->images[python->image_count++] = start;
    }
}

bool python_is_interpreter(const char *file_name)
{
    const char *rest = text_after(file_name, "libpython");
    rest = rest ? rest : text_after(file_name, "python");
    return rest && (*rest == '3' || *rest == '\0');
}

static bool read_block(void *context, uint64_t address, void *out)
{
    return pread(*(const int *)context, out, PYTHON_BLOCK, (off_t)address) == PYTHON_BLOCK;
}

void python_capture(struct python_process *python, int memory,
                    const struct capture_options *options, struct snapshot *snapshot)
{
    if (snapshot->python_done)
        return;
    python->read_block = read_block;
    python->context = &memory;
    if (python->image_count && drop_privileges(options->uid, snapshot->pid))
        python_read(python, options->all_threads, &snapshot->python);
    python->context = NULL;
    snapshot->python_done = true;
}
