/* The Python reader on made-up memory, damaged as a job or a race could damage it. Real
 * interpreters are in tests/system/test_python_stacks.py. */
#include <elf.h>

#include "base/text.h"
#include "stacks-helper/python/layout.h"
#include "support.h"

#define START 0x1000
#define OBJECT_SIZE 208
#define UNMAPPED 0x7000000

/* A process whose one thread is in step(), which main() has called. */
static struct {
    uint8_t bytes[16 * KB];
    size_t used, reads;
    struct layout layout;
    uint64_t version, thread, inner, outer, code;
} fake;

static struct python_stacks stacks;

static bool read_block(void *context, uint64_t address, void *out)
{
    (void)context;
    fake.reads++;
    return address - START < sizeof fake.bytes &&
           memcpy(out, fake.bytes + (address - START), PYTHON_BLOCK);
}

static const struct python_process process = {read_block, NULL, {START}, 1};

static void write_bytes(uint64_t address, const void *bytes, size_t size)
{
    assert_true(address - START + size <= sizeof fake.bytes);
    memcpy(fake.bytes + (address - START), bytes, size);
}

static uint64_t add(const void *bytes, size_t size)
{
    uint64_t address = START + fake.used;
    fake.used += (size + 7) / 8 * 8;
    if (bytes)
        write_bytes(address, bytes, size);
    return address;
}

static void set(uint64_t object, enum member member, uint64_t value)
{
    write_bytes(object + fake.layout.offsets[member], &value, sizeof value);
}

/* An object whose data come last. */
static uint64_t add_with_data(enum member data, const void *bytes, size_t size)
{
    uint64_t object = add(NULL, fake.layout.offsets[data]);
    add(bytes, size);
    return object;
}

static uint64_t add_string(const char *text)
{
    enum { COMPACT_ASCII = 0x64 };
    uint64_t string = add_with_data(UNICODE_ASCII_DATA, text, strlen(text));
    set(string, UNICODE_LENGTH, strlen(text));
    set(string, UNICODE_STATE, COMPACT_ASCII);
    return string;
}

/* Its first instruction is on line 11, and its second on line 13. */
static uint64_t add_code(const char *name)
{
    const char *lines = fake.layout.minor == 10 ? "\x02\x01\x02\x02" : "\xe8\x02\xe8\x04";
    uint64_t code = add(NULL, OBJECT_SIZE), table = add_with_data(BYTES_DATA, lines, 4);
    set(table, BYTES_SIZE, 4);
    set(code, OBJECT_TYPE, fake.layout.code_type);
    set(code, CODE_FIRSTLINENO, 10);
    set(code, CODE_LINETABLE, table);
    set(code, CODE_NAME, add_string(name));
    set(code, CODE_FILENAME, add_string("/home/ada/train.py"));
    return code;
}

static uint64_t add_frame(uint64_t code, uint64_t instruction, uint64_t previous)
{
    uint64_t frame = add(NULL, OBJECT_SIZE);
    uint64_t pointer = code + fake.layout.offsets[CODE_BYTECODE] + 2 * instruction;
    set(frame, FRAME_CODE, code);
    set(frame, FRAME_INSTRUCTION, fake.layout.minor == 10 ? instruction : pointer);
    set(frame, FRAME_PREVIOUS, previous);
    return frame;
}

/* A program that exports the interpreter's symbols through a System V hash table. */
static void add_image(int minor)
{
    static const char names[] = "\0Py_NewRef\0_PyRuntime\0PyCode_Type\0Py_Version";
    struct {
        Elf64_Ehdr file;
        Elf64_Phdr segments[2];
    } head = {{.e_ident = ELFMAG "\2", .e_phoff = sizeof head.file, .e_phnum = 2},
              {{.p_type = PT_LOAD, .p_vaddr = START}, {.p_type = PT_DYNAMIC}}};
    uint64_t runtime[88], version = 3 << 24 | (uint64_t)minor << 16;
    add(NULL, sizeof head);
    /* As a table of debug offsets, this keeps the members of each structure apart. */
    for (size_t i = 0; i < COUNT(runtime); i++)
        runtime[i] = i % 18 * 8;
    memcpy(runtime, "xdebugpy", sizeof *runtime);
    runtime[2] = false; /* free_threaded */
    runtime[5] = 8;     /* interpreters_head, which takes the version's place */
    fake.version = add(&version, sizeof version);
    Elf64_Sym symbols[] = {{0},
                           {1, .st_shndx = 1, .st_value = START},
                           {11, .st_shndx = 1, .st_value = add(runtime, sizeof runtime)},
                           {22, .st_shndx = 1, .st_value = add(NULL, 8)},
                           {34, .st_shndx = minor > 10, .st_value = fake.version}};
    uint32_t hash[] = {1, COUNT(symbols), 4, 0, 0, 1, 2, 3};
    Elf64_Dyn dynamic[] = {{DT_SYMTAB, {add(symbols, sizeof symbols)}},
                           {DT_STRTAB, {add(names, sizeof names)}},
                           {DT_HASH, {add(hash, sizeof hash)}},
                           {DT_NULL}};
    head.segments[1].p_vaddr = add(dynamic, sizeof dynamic);
    write_bytes(START, &head, sizeof head);
}

static void make_process(int minor)
{
    memset(&fake, 0, sizeof fake);
    add_image(minor);
    assert_true(layout_find(&(struct memory){&process}, &fake.layout));
    uint64_t interpreter = add(NULL, OBJECT_SIZE), cframe = add(NULL, 24);
    fake.thread = add(NULL, OBJECT_SIZE);
    uint64_t entry = minor >= 12 ? add(NULL, OBJECT_SIZE) : 0;
    fake.outer = add_frame(add_code("main"), 0, entry);
    if (entry)
        write_bytes(entry + fake.layout.offsets[FRAME_OWNER], "\3", 1);
    if (minor == 11)
        write_bytes(fake.outer + fake.layout.offsets[FRAME_IS_ENTRY], "\1", 1);
    fake.code = add_code("step");
    fake.inner = add_frame(fake.code, 1, fake.outer);
    if (minor <= 11) { /* the last cframe is inside the thread state; 3.10 has one for each frame */
        uint64_t outer_cframe = minor == 10 ? add(NULL, 24) : cframe;
        set(cframe, CFRAME_PREVIOUS, outer_cframe);
        set(outer_cframe, CFRAME_PREVIOUS, fake.thread + 168);
    }
    set(fake.layout.runtime, RUNTIME_INTERPRETERS, interpreter);
    set(interpreter, INTERPRETER_THREADS, fake.thread);
    if (minor <= 12)
        set(fake.thread, THREAD_CFRAME, cframe);
    if (minor == 11 || minor == 12)
        set(cframe, CFRAME_FRAME, fake.inner);
    else
        set(fake.thread, THREAD_FRAME, fake.inner);
}

/* The main thread, as "main:11 step:13". It starts with "?" if callers are missing. */
static const char *main_stack(void)
{
    python_read(&process, true, &stacks);
    if (!stacks.thread_count)
        return "none";
    const char *text = stacks.threads[0].whole ? "" : "?";
    for (size_t i = 0; i < stacks.threads[0].count; i++)
        text = format("%s%s%s:%d", text, *text ? " " : "", stacks.frames[i].function,
                      stacks.frames[i].line);
    return text;
}

TEST(test_each_version_gives_function_file_and_line)
{
    for (int minor = 10; minor <= 14; minor++) {
        make_process(minor);
        assert_string_equal(main_stack(), "main:11 step:13");
        assert_string_equal(stacks.frames[1].file, "/home/ada/train.py");
        assert_int_equal(stacks.minor, minor);
    }
}

TEST(test_an_unknown_version_is_not_guessed_at)
{
    make_process(14);
    write_bytes(fake.version + 2, "\x0f", 1);
    assert_string_equal(main_stack(), "none");
    assert_int_equal(stacks.minor, 0);
    make_process(14);
    write_bytes(fake.layout.runtime, "y", 1);
    assert_string_equal(main_stack(), "none");
}

TEST(test_a_broken_chain_keeps_the_innermost_frames_and_says_so)
{
    for (int minor = 10; minor <= 14; minor++) {
        make_process(minor);
        set(fake.inner, FRAME_PREVIOUS, UNMAPPED);
        assert_string_equal(main_stack(), "? step:13");
        set(fake.inner, FRAME_PREVIOUS, 0);
        assert_string_equal(main_stack(), "? step:13");
        make_process(minor);
        set(fake.outer, FRAME_CODE, add_string("no code object"));
        assert_string_equal(main_stack(), "? step:13");
    }
}

TEST(test_a_cycle_of_frames_or_threads_ends)
{
    make_process(12);
    set(fake.outer, FRAME_PREVIOUS, fake.inner);
    assert_int_equal(*main_stack(), '?');
    assert_int_equal(stacks.frame_count, MAX_PYTHON_DEPTH);
    set(fake.thread, THREAD_NEXT, fake.thread);
    assert_string_equal(main_stack(), "none");
}

TEST(test_huge_lengths_are_not_followed)
{
    make_process(11);
    uint64_t huge = add_string("x");
    set(huge, BYTES_SIZE, INT64_MAX); /* also a string's length */
    set(fake.code, CODE_LINETABLE, huge);
    assert_string_equal(main_stack(), "main:11 step:0");
    set(fake.code, CODE_NAME, huge);
    assert_string_equal(main_stack(), "?");
    assert_true(fake.reads < 200);
}

TEST(test_names_are_safe_on_a_terminal_and_a_long_path_keeps_its_end)
{
    make_process(13);
    set(fake.code, CODE_NAME, add_string("a\033[2J"));
    set(fake.code, CODE_FILENAME, add_string(format("/%05000d/model.py", 0)));
    assert_string_equal(main_stack(), "main:11 a\\x1b[2J:13");
    assert_memory_equal(stacks.frames[1].file, "...000", 6);
    assert_string_equal(text_basename(stacks.frames[1].file), "model.py");
}

TEST(test_random_damage_gives_bounded_and_clean_frames)
{
    for (int round = 0; round < 1000; round++) {
        make_process(10 + round % 5);
        for (int i = 0; i < 8; i++)
            fake.bytes[random_below((uint32_t)fake.used)] = (uint8_t)random_below(256);
        python_read(&process, true, &stacks);
        assert_true(stacks.frame_count <= MAX_PYTHON_FRAMES);
        for (size_t i = 0; i < stacks.frame_count; i++) {
            char clean[MAX_PYTHON_PATH];
            text_set(clean, stacks.frames[i].file);
            assert_string_equal(clean, stacks.frames[i].file);
        }
    }
}
