/* Delta coding of a sequence of byte strings that resemble one another, such as the states of
 * consecutive ranks.
 *
 * A string is read as little-endian 32-bit words, padded with zeros. Each word is predicted to be
 * what it was in the string before, plus its last change if that equalled the change before it.
 * The code is varints: the length in bytes; then, until the words are used up, the number of words
 * that are as predicted, and the zigzag error of the next.
 */
#pragma once

#include "base/buf.h"

/* What the strings so far predict. Writer and reader each have one. Start it as {0}. */
struct delta_coder {
    struct delta_word {
        uint32_t value, change, step;
    } * at;
    size_t count;
};

/* Appends the code of the next string. */
void delta_write(struct delta_coder *coder, const char *bytes, size_t length, struct buf *out);

/* Appends the next string, and moves `*code` past it. False if the code is damaged, or if the
 * string is longer than `limit`. */
bool delta_read(struct delta_coder *coder, const char **code, const char *end, size_t limit,
                struct buf *out);

/* Frees the coder's memory. */
void delta_free(struct delta_coder *coder);
