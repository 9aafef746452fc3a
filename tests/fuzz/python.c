/* The Python reader, on a process whose whole memory is the input. */
#include "stacks-helper/python/python.h"
#include "fuzz.h"

/* The address of the input, which starts with the interpreter's ELF header. */
#define START 0x1000

struct input {
    const char *bytes;
    size_t size;
};

static bool read_block(void *context, uint64_t address, void *out)
{
    const struct input *input = context;
    uint64_t offset = address - START;
    require(address % PYTHON_BLOCK == 0);
    if (offset >= input->size)
        return false;
    memset(out, 0, PYTHON_BLOCK);
    memcpy(out, input->bytes + offset,
           (size_t)min64((int64_t)(input->size - offset), PYTHON_BLOCK));
    return true;
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
void fuzz_python(char *input, size_t size)
{
    static struct python_stacks stacks;
    struct python_process process = {read_block, &(struct input){input, size}, {START}, 1};
    size_t frames = 0;
    python_read(&process, true, &stacks);
    require(stacks.thread_count <= MAX_PYTHON_THREADS && stacks.frame_count <= MAX_PYTHON_FRAMES);
    for (size_t i = 0; i < stacks.thread_count; i++) {
        require(stacks.threads[i].first == frames && stacks.threads[i].count <= MAX_PYTHON_DEPTH);
        frames += stacks.threads[i].count;
    }
    require(frames == stacks.frame_count);
    for (size_t i = 0; i < frames; i++) {
        require(stacks.frames[i].line >= 0);
        require_clean(stacks.frames[i].function);
        require_clean(stacks.frames[i].file);
    }
}
