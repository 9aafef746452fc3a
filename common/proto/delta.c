#include "proto/delta.h"

#include <endian.h>

#include "base/alloc.h"

#define WORD sizeof(uint32_t)
#define CHUNK 256 /* words that are appended at once */

static void write_varint(uint32_t value, struct buf *out)
{
    unsigned char bytes[5];
    size_t length = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[length++] = (unsigned char)(value | 0x80);
    bytes[length++] = (unsigned char)value;
    buf_add(out, bytes, length);
}

static bool read_varint(const char **code, const char *end, uint32_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 32 && *code < end; shift += 7) {
        uint32_t byte = (unsigned char)*(*code)++;
        *value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Returns the number of words in a string of this length. */
static size_t reserve(struct delta_coder *coder, size_t length)
{
    size_t words = (length + WORD - 1) / WORD;
    while (coder->count < words)
        xalloc(array_push(coder));
    return words;
}

static inline void advance(struct delta_word *word, uint32_t error)
{
    uint32_t change = word->step + error;
    *word = (struct delta_word){word->value + change, change, change == word->change ? change : 0};
}

void delta_write(struct delta_coder *coder, const char *bytes, size_t length, struct buf *out)
{
    size_t words = reserve(coder, length);
    uint32_t run = 0;
    write_varint((uint32_t)length, out);
    for (size_t i = 0; i < words; i++) {
        uint32_t little = 0;
        if (i < length / WORD)
            memcpy(&little, bytes + i * WORD, WORD);
        else
            memcpy(&little, bytes + i * WORD, length % WORD);
        uint32_t error = le32toh(little) - coder->at[i].value - coder->at[i].step;
        advance(&coder->at[i], error);
        if (error) {
            write_varint(run, out);
            write_varint(error << 1 ^ (0U - (error >> 31)), out);
        }
        run = error ? 0 : run + 1;
    }
    if (run)
        write_varint(run, out);
}

static void append_values(const struct delta_coder *coder, size_t length, struct buf *out)
{
    uint32_t chunk[CHUNK];
    for (size_t done = 0; done < length; done += sizeof chunk) {
        size_t size = length - done < sizeof chunk ? length - done : sizeof chunk;
        for (size_t i = 0; i * WORD < size; i++)
            chunk[i] = htole32(coder->at[done / WORD + i].value);
        buf_add(out, chunk, size);
    }
}

bool delta_read(struct delta_coder *coder, const char **code, const char *end, size_t limit,
                struct buf *out)
{
    uint32_t length, run, zigzag;
    if (!read_varint(code, end, &length) || length > limit)
        return false;
    for (size_t i = 0, words = reserve(coder, length); i < words;) {
        if (!read_varint(code, end, &run) || run > words - i)
            return false;
        while (run-- > 0)
            advance(&coder->at[i++], 0);
        if (i == words)
            break;
        if (!read_varint(code, end, &zigzag))
            return false;
        advance(&coder->at[i++], zigzag >> 1 ^ (0U - (zigzag & 1)));
    }
    append_values(coder, length, out);
    return !out->failed;
}

void delta_free(struct delta_coder *coder)
{
    free(coder->at);
    *coder = (struct delta_coder){0};
}
