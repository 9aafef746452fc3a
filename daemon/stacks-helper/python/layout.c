#include "stacks-helper/python/layout.h"

#include "stacks-helper/python/symbols.h"

#define OLDEST 10
#define FIRST_WITH_DEBUG_OFFSETS 13
#define NEWEST 14

/* To 3.12 these are offsets. From 3.13, _PyRuntime starts with a table of offsets
 * (_Py_DebugOffsets), and these are indexes into that. tests/system/test_python_stacks.py compares
 * them with each version's headers. */
static const uint8_t members[MEMBERS][NEWEST - OLDEST + 1] = {
    /* clang-format off */
    /*                        3.10 3.11 3.12 3.13 3.14 */
    [RUNTIME_INTERPRETERS] = {  32,  40,  40,   5,   5},
    [INTERPRETER_NEXT]     = {   0,   0,   0,   8,   8},
    [INTERPRETER_THREADS]  = {   8,  16,  72,   9,   9},
    [THREAD_NEXT]          = {   8,   8,   8,  21,  24},
    [THREAD_NATIVE_ID]     = {   0, 160, 144,  25,  28},
    [THREAD_FRAME]         = {  24,   0,   0,  23,  26},
    [THREAD_CFRAME]        = {  48,  56,  56,   0,   0},
    [CFRAME_FRAME]         = {   0,   8,   0,   0,   0},
    [CFRAME_PREVIOUS]      = {   8,  16,   0,   0,   0},
    [FRAME_PREVIOUS]       = {  24,  48,   8,  29,  32},
    [FRAME_CODE]           = {  32,  32,   0,  30,  33},
    [FRAME_INSTRUCTION]    = {  96,  56,  56,  31,  34},
    [FRAME_IS_ENTRY]       = {   0,  68,   0,   0,   0},
    [FRAME_OWNER]          = {   0,   0,  70,  33,  36},
    [FRAME_TLBC_INDEX]     = {   0,   0,   0,   0,  38},
    [CODE_TLBC]            = {   0,   0,   0,   0,  49},
    [CODE_FILENAME]        = { 104, 112, 112,  35,  40},
    [CODE_NAME]            = { 112, 120, 120,  36,  41},
    [CODE_LINETABLE]       = { 120, 136, 136,  38,  43},
    [CODE_FIRSTLINENO]     = {  40,  72,  68,  39,  44},
    [CODE_BYTECODE]        = {   0, 184, 192,  43,  48},
    [OBJECT_TYPE]          = {   8,   8,   8,  45,  51},
    [BYTES_SIZE]           = {  16,  16,  16,  65,  75},
    [BYTES_DATA]           = {  32,  32,  32,  66,  76},
    [UNICODE_LENGTH]       = {  16,  16,  16,  69,  79},
    [UNICODE_STATE]        = {  32,  32,  32,  68,  78},
    [UNICODE_ASCII_DATA]   = {  48,  48,  40,  70,  80},
    /* clang-format on */
};

/* Py_NewRef came with 3.10, and Py_Version with 3.11. */
static int find_minor_version(struct memory *memory)
{
    const struct python_process *process = memory->process;
    for (size_t i = 0; i < process->image_count; i++) {
        if (!symbol_find(memory, process->images[i], "Py_NewRef"))
            continue;
        uint64_t symbol = symbol_find(memory, process->images[i], "Py_Version");
        uint64_t version = symbol ? memory_word(memory, symbol) : 0;
        return !symbol ? OLDEST : version >> 24 == 3 ? (int)(version >> 16 & 0xff) : 0;
    }
    return 0;
}

/* A program that uses one of libpython's variables may hold the copy that counts. */
static uint64_t find_variable(struct memory *memory, const char *name)
{
    uint64_t address = 0;
    for (size_t i = 0; !address && i < memory->process->image_count; i++)
        address = symbol_find(memory, memory->process->images[i], name);
    return address;
}

static bool read_debug_offsets(struct memory *memory, struct layout *layout)
{
    struct {
        char cookie[8];
        uint64_t version, free_threaded;
    } head;
    memory_read(memory, layout->runtime, &head, sizeof head);
    layout->free_threaded = head.free_threaded;
    for (uint64_t *offset = layout->offsets; offset < layout->offsets + MEMBERS; offset++)
        *offset = *offset ? memory_word(memory, layout->runtime + *offset * sizeof *offset) : 0;
    return memcmp(head.cookie, "xdebugpy", sizeof head.cookie) == 0;
}

bool layout_find(struct memory *memory, struct layout *layout)
{
    *layout = (struct layout){.minor = find_minor_version(memory)};
    if (layout->minor < OLDEST || layout->minor > NEWEST)
        return false;
    layout->runtime = find_variable(memory, "_PyRuntime");
    layout->code_type = find_variable(memory, "PyCode_Type");
    for (size_t i = 0; i < MEMBERS; i++)
        layout->offsets[i] = members[i][layout->minor - OLDEST];
    return layout->runtime && layout->code_type &&
           (layout->minor < FIRST_WITH_DEBUG_OFFSETS || read_debug_offsets(memory, layout));
}
