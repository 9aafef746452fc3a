/* libFuzzer's entry points. $FUZZ_TARGET names the target. */
#include <ctype.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const struct fuzz_target *target;
    for (size_t i = 0; !target && i < fuzz_target_count; i++)
        if (text_equal(fuzz_targets[i].name, getenv("FUZZ_TARGET")))
            target = &fuzz_targets[i];
    require(target);
    fuzz_run(target, bytes, size);
    return 0;
}

struct span {
    size_t start, end;
};

static bool is_in_word(uint8_t byte)
{
    return isalnum(byte) || byte == '-' || byte == '_' || byte == '.';
}

/* The word at a random place; or the next number after it. */
static struct span pick(const uint8_t *bytes, size_t size, bool number, unsigned *seed)
{
    size_t at = (size_t)rand_r(seed) % size;
    while (number && at < size && !isdigit(bytes[at]))
        at++;
    struct span word = {at, at};
    while (word.start && is_in_word(bytes[word.start - 1]))
        word.start--;
    while (word.end < size && is_in_word(bytes[word.end]))
        word.end++;
    return word;
}

/* Random bytes nearly always break JSON, and seldom make a huge number. So half of the changes
 * replace one word: with an extreme, or with another word of the input. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed)
{
    static const char *const extremes[] = {"0",
                                           "1",
                                           "2",
                                           "9",
                                           "-1",
                                           "65536",
                                           "2147483647",
                                           "4294967291",
                                           "4294967295",
                                           "9007199254740991",
                                           "9223372036854775807",
                                           "-9223372036854775808",
                                           "0-4294967295",
                                           "null",
                                           "[]",
                                           "{}",
                                           "",
                                           "\\u001b",
                                           "\033",
                                           "\xff"};
    int way = rand_r(&seed) % 8;
    if (way >= 4 || !size)
        return LLVMFuzzerMutate(bytes, size, room);
    struct span old = pick(bytes, size, way < 2, &seed), other = pick(bytes, size, false, &seed);
    auto_buf struct buf changed = {0};
    buf_add(&changed, bytes, old.start);
    if (way == 3)
        buf_add(&changed, bytes + other.start, other.end - other.start);
    else
        buf_puts(&changed, extremes[(size_t)rand_r(&seed) % COUNT(extremes)]);
    buf_add(&changed, bytes + old.end, size - old.end);
    if (changed.failed || changed.length > room)
        return size;
    memcpy(bytes, changed.data, changed.length);
    return changed.length;
}
