/* Base64, with OpenSSL. */
#pragma once

#include "base/buf.h"

/* Appends the bytes in base64url, without padding. */
void base64url_encode(struct buf *out, const void *bytes, size_t length);

/* Appends what the text encodes, in either alphabet, padded or not. False if it is not base64. */
bool base64_decode(struct buf *out, const char *text, size_t length);
