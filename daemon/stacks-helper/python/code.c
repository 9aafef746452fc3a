#include "stacks-helper/python/code.h"

#include <stdio.h>

#include "base/text.h"

#define MAX_LINE_TABLE (8 * MB)
#define MAX_CHARACTERS MAX_PYTHON_PATH
#define MAX_UTF8_BYTES 4
#define MAX_ESCAPED_BYTES 16 /* for one character, after text_clean */

/* The unread part of a line table. It is fetched piece by piece, as far as it is needed. */
struct table {
    struct memory *memory;
    uint64_t address, left;
    size_t next, filled;
    uint8_t piece[PYTHON_BLOCK];
};

static bool has_more(const struct table *table)
{
    return table->left && !table->memory->failed;
}

static uint8_t next_byte(struct table *table)
{
    if (!has_more(table))
        return 0;
    if (table->next == table->filled) {
        table->next = 0;
        table->filled = PYTHON_BLOCK - table->address % PYTHON_BLOCK;
        memory_read(table->memory, table->address, table->piece, table->filled);
        table->address += table->filled;
    }
    table->left--;
    return table->piece[table->next++];
}

/* Six bits to a byte, the lowest first; bit 6 means that more follow. */
static int64_t next_varint(struct table *table)
{
    int64_t value = 0;
    for (int shift = 0, byte = 64; byte & 64 && shift < 36; shift += 6) {
        byte = next_byte(table);
        value |= (int64_t)(byte & 63) << shift;
    }
    return value;
}

/* 3.10 has pairs: a number of bytes of code, and the change in line, or -128 for no line. */
static int64_t line_change_in_pairs(struct table *table, int64_t instruction)
{
    int64_t change = 0;
    for (int64_t end = 0; end / 2 <= instruction && has_more(table);) {
        end += next_byte(table);
        int step = next_byte(table);
        change += step < 128 ? step : step > 128 ? step - 256 : 0;
    }
    return change;
}

/* From 3.11 an entry starts with the only kind of byte that has bit 7 set. That byte has the
 * entry's form and its number of instructions. Columns follow, which are skipped. */
static int64_t line_change_in_locations(struct table *table, int64_t instruction)
{
    enum { SAME_LINE = 10, TWO_LINES_ON = 12, NO_COLUMNS = 13, LONG_FORM = 14 };
    int64_t change = 0;
    for (int64_t end = 0; end <= instruction && has_more(table);) {
        int byte = next_byte(table), form = byte >> 3 & 15;
        if (!(byte & 128))
            continue;
        end += (byte & 7) + 1;
        if (form >= SAME_LINE && form <= TWO_LINES_ON) {
            change += form - SAME_LINE;
        } else if (form == NO_COLUMNS || form == LONG_FORM) {
            int64_t step = next_varint(table);
            change += step & 1 ? -(step >> 1) : step >> 1;
        }
    }
    return change;
}

/* An instruction that has no line gets that of the one before it. */
static int read_line(struct memory *memory, const struct layout *layout, uint64_t code,
                     int64_t instruction)
{
    const uint64_t *at = layout->offsets;
    uint64_t bytes = memory_word(memory, code + at[CODE_LINETABLE]);
    struct table table = {memory, bytes + at[BYTES_DATA],
                          memory_word(memory, bytes + at[BYTES_SIZE])};
    if (table.left > MAX_LINE_TABLE)
        return 0;
    int64_t line = (int64_t)memory_number(memory, code + at[CODE_FIRSTLINENO], sizeof(int32_t));
    line += layout->minor == 10 ? line_change_in_pairs(&table, instruction)
                                : line_change_in_locations(&table, instruction);
    return line > 0 && line <= INT32_MAX ? (int)line : 0;
}

static char *put_utf8(char *out, uint32_t character)
{
    /* U+DC80 to U+DCFF stand for the bytes of a file name that is not UTF-8. */
    if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
        *out++ = (char)character;
        return out;
    }
    int more = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    *out++ = (char)(0xff80 >> more | character >> 6 * more);
    while (more--)
        *out++ = (char)(0x80 | (character >> 6 * more & 0x3f));
    return out;
}

/* Copies a str as clean UTF-8. If it does not fit, "..." replaces its start. */
static bool read_string(struct memory *memory, const struct layout *layout, uint64_t string,
                        char *out, size_t size)
{
    const uint64_t *at = layout->offsets;
    uint64_t length = memory_word(memory, string + at[UNICODE_LENGTH]);
    uint64_t state = memory_number(memory, string + at[UNICODE_STATE], sizeof(uint32_t)) >>
                     (layout->free_threaded && layout->minor >= 14 ? 8 : 2);
    size_t width = state & 7;
    bool compact = state & 8, ascii = state & 16;
    if (width != 1 && width != 2 && width != 4)
        return false;
    /* All but compact ASCII strings have a longer header. */
    uint64_t data = string + at[UNICODE_ASCII_DATA];
    data += compact && ascii ? 0 : layout->minor < 12 ? 24 : 16;
    data = compact ? data : memory_word(memory, data);

    uint8_t raw[MAX_CHARACTERS * sizeof(uint32_t)];
    char utf8[MAX_CHARACTERS * MAX_UTF8_BYTES + 1], *end = utf8;
    char clean[MAX_CHARACTERS * MAX_ESCAPED_BYTES + 1];
    size_t count = length < MAX_CHARACTERS ? length : MAX_CHARACTERS;
    memory_read(memory, data + (length - count) * width, raw, count * width);
    for (size_t i = 0; i < count; i++) {
        uint32_t character = 0;
        memcpy(&character, raw + i * width, width);
        end = put_utf8(end, character);
    }
    *end = '\0';
    text_set(clean, utf8);
    size_t whole = strlen(clean), start = whole < size ? 0 : whole - size + sizeof "...";
    while ((clean[start] & 0xc0) == 0x80)
        start++;
    return snprintf(out, size, "%s%s", start ? "..." : "", clean + start) >= 0;
}

bool code_describe(struct memory *memory, const struct layout *layout, uint64_t code,
                   int64_t instruction, struct python_frame *frame)
{
    const uint64_t *at = layout->offsets;
    frame->line = read_line(memory, layout, code, instruction);
    return read_string(memory, layout, memory_word(memory, code + at[CODE_NAME]), frame->function,
                       sizeof frame->function) &&
           read_string(memory, layout, memory_word(memory, code + at[CODE_FILENAME]), frame->file,
                       sizeof frame->file) &&
           !memory->failed;
}
