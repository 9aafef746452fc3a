#include "client/base64.h"

#include <openssl/evp.h>

void base64url_encode(struct buf *out, const void *bytes, size_t length)
{
    for (size_t at = 0; at < length; at += 3) {
        unsigned char group[5];
        size_t count = length - at < 3 ? length - at : 3;
        EVP_EncodeBlock(group, (const unsigned char *)bytes + at, (int)count);
        for (size_t i = 0; i <= count; i++)
            buf_add(out, group[i] == '+' ? "-" : group[i] == '/' ? "_" : (char *)&group[i], 1);
    }
}

bool base64_decode(struct buf *out, const char *text, size_t length)
{
    while (length && text[length - 1] == '=')
        length--;
    for (size_t at = 0; at < length; at += 4) {
        unsigned char group[4] = {'A', 'A', 'A', 'A'}, bytes[3];
        size_t count = length - at < 4 ? length - at : 4;
        for (size_t i = 0; i < count; i++) {
            unsigned char digit = (unsigned char)text[at + i];
            group[i] = digit == '-' ? '+' : digit == '_' ? '/' : digit;
        }
        if (count == 1 || memchr(group, '=', 4) || EVP_DecodeBlock(bytes, group, 4) != 3)
            return false;
        buf_add(out, bytes, count - 1);
    }
    return !out->failed;
}
