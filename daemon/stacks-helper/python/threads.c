/* Walks from the runtime to the main interpreter, its threads and their frames.
 *
 * A thread's chain of frames is read first, and the names afterwards, so that a running thread has
 * little time to change the chain.
 */
#include "base/text.h"
#include "stacks-helper/python/code.h"

#define MAX_LIST 4096    /* interpreters, or threads */
#define MAX_CHAIN 100000 /* frames; Python's default limit is 1000 */
#define MAX_THREAD_STATE_BYTES 512
#define ATTEMPTS 3
#define FIRST_C_OWNER 3 /* FRAME_OWNED_BY_CSTACK, or in 3.14 FRAME_OWNED_BY_INTERPRETER */
#define REFERENCE_TAGS UINT64_C(3)

struct reader {
    struct memory memory;
    struct layout layout;
};

struct call {
    uint64_t code, c_stack;
    int64_t instruction;
};

/* The innermost first. */
struct calls {
    struct call *at;
    size_t count;
};

static uint64_t read_member(struct reader *reader, uint64_t object, enum member member)
{
    return memory_word(&reader->memory, object + reader->layout.offsets[member]);
}

static uint64_t read_small_member(struct reader *reader, uint64_t object, enum member member,
                                  size_t size)
{
    return memory_number(&reader->memory, object + reader->layout.offsets[member], size);
}

static int64_t read_instruction(struct reader *reader, uint64_t frame, uint64_t code)
{
    const struct layout *layout = &reader->layout;
    if (layout->minor == 10)
        return (int32_t)read_small_member(reader, frame, FRAME_INSTRUCTION, sizeof(int32_t));
    uint64_t bytecode = code + layout->offsets[CODE_BYTECODE];
    if (layout->free_threaded && layout->minor >= 14) {
        /* co_tlbc points to a size, and then to each thread's copy. */
        uint64_t index = read_small_member(reader, frame, FRAME_TLBC_INDEX, sizeof(int32_t));
        bytecode = memory_word(&reader->memory, read_member(reader, code, CODE_TLBC) +
                                                    (1 + index) * sizeof(uint64_t));
    }
    return (int64_t)(read_member(reader, frame, FRAME_INSTRUCTION) - bytecode) / 2;
}

/* Each native call of the interpreter runs one or more frames, and keeps a record on the C stack:
 * a cframe, or from 3.12 an entry frame. Its address places those frames among the native ones.
 * False if the chain broke, or ended before the outermost record, as it does at a generator that
 * has yielded meanwhile. */
static bool read_calls(struct reader *reader, uint64_t thread, struct calls *calls)
{
    int minor = reader->layout.minor;
    uint64_t cframe = minor <= 12 ? read_member(reader, thread, THREAD_CFRAME) : 0;
    uint64_t frame = minor == 11 || minor == 12 ? read_member(reader, cframe, CFRAME_FRAME)
                                                : read_member(reader, thread, THREAD_FRAME);
    size_t placed = 0;
    bool at_base = true;
    for (size_t i = 0; frame && i < MAX_CHAIN; i++) {
        at_base = minor >= 12 && read_small_member(reader, frame, FRAME_OWNER, 1) >= FIRST_C_OWNER;
        if (at_base) {
            while (placed < calls->count)
                calls->at[placed++].c_stack = frame;
        } else {
            uint64_t code = read_member(reader, frame, FRAME_CODE) & ~REFERENCE_TAGS;
            int64_t instruction = read_instruction(reader, frame, code);
            struct call *call = read_member(reader, code, OBJECT_TYPE) == reader->layout.code_type
                                    ? array_push(calls)
                                    : NULL;
            if (!call)
                return false;
            *call = (struct call){code, minor <= 11 ? cframe : 0, instruction};
        }
        if (minor == 10 || (minor == 11 && read_small_member(reader, frame, FRAME_IS_ENTRY, 1))) {
            /* The last cframe is inside the thread state. Extensions can add frames that have none.
             */
            uint64_t outer = read_member(reader, cframe, CFRAME_PREVIOUS);
            at_base = outer - thread < MAX_THREAD_STATE_BYTES;
            cframe = at_base ? cframe : outer;
        }
        frame = read_member(reader, frame, FRAME_PREVIOUS);
    }
    return !frame && at_base && !reader->memory.failed;
}

/* From 3.13 the interpreter puts a frame of its own between a constructor's caller and __init__. */
static bool is_trampoline(const struct python_frame *frame)
{
    return frame->line == 0 &&
           (text_equal(frame->file, "__init__") || text_equal(frame->file, "<shim>"));
}

static void read_frames(struct reader *reader, uint64_t address, struct python_thread *thread,
                        struct python_frame *frames)
{
    struct calls calls = {0};
    memory_refresh(&reader->memory);
    thread->whole = read_calls(reader, address, &calls);
    thread->count = 0;
    for (size_t i = calls.count; i-- > 0;) {
        const struct call *call = &calls.at[i];
        if (i >= MAX_PYTHON_DEPTH / 2 && calls.count - i > MAX_PYTHON_DEPTH / 2)
            continue;
        struct python_frame *frame = &frames[thread->count];
        frame->c_stack = call->c_stack;
        reader->memory.failed = false;
        if (code_describe(&reader->memory, &reader->layout, call->code, call->instruction, frame)) {
            thread->count += !is_trampoline(frame);
        } else {
            thread->whole = false;
            thread->count = 0;
        }
    }
    free(calls.at);
}

static void add_thread(struct reader *reader, uint64_t address, struct python_stacks *stacks)
{
    if (stacks->thread_count == MAX_PYTHON_THREADS ||
        stacks->frame_count + MAX_PYTHON_DEPTH > MAX_PYTHON_FRAMES)
        return;
    struct python_thread *thread = &stacks->threads[stacks->thread_count++];
    *thread = (struct python_thread){.first = stacks->frame_count};
    if (reader->layout.minor >= 11)
        thread->tid = read_member(reader, address, THREAD_NATIVE_ID);
    for (int i = 0; i < ATTEMPTS && !thread->whole; i++)
        read_frames(reader, address, thread, stacks->frames + thread->first);
    stacks->frame_count += thread->count;
}

/* Copies the addresses in a linked list, and returns their number; 0 if it has no end. */
static size_t read_list(struct reader *reader, uint64_t owner, enum member head, enum member next,
                        uint64_t *items)
{
    for (int i = 0; i < ATTEMPTS; i++) {
        size_t count = 0;
        memory_refresh(&reader->memory);
        uint64_t item = read_member(reader, owner, head);
        for (; item && count < MAX_LIST; item = read_member(reader, item, next))
            items[count++] = item;
        if (!item && !reader->memory.failed)
            return count;
    }
    return 0;
}

void python_read(const struct python_process *process, bool all_threads,
                 struct python_stacks *stacks)
{
    struct reader reader = {.memory = {process}};
    uint64_t items[MAX_LIST];
    stacks->thread_count = stacks->frame_count = 0;
    stacks->minor = layout_find(&reader.memory, &reader.layout) ? reader.layout.minor : 0;
    if (!stacks->minor)
        return;
    /* Both lists have the newest first, so the main interpreter and its main thread come last. */
    size_t count =
        read_list(&reader, reader.layout.runtime, RUNTIME_INTERPRETERS, INTERPRETER_NEXT, items);
    if (count)
        count = read_list(&reader, items[count - 1], INTERPRETER_THREADS, THREAD_NEXT, items);
    for (size_t i = 0; i < count && (all_threads || i == 0); i++)
        add_thread(&reader, items[count - 1 - i], stacks);
}
