#include "lib/frame.h"

#include <arpa/inet.h>

struct header {
    uint32_t length;
    uint16_t id, code;
};

_Static_assert(sizeof(struct header) == FRAME_HEADER_BYTES, "the header has no padding");

void frame_write(struct buf *out, const struct frame *frame)
{
    struct header header = {htonl((uint32_t)frame->length), htons(frame->id), htons(frame->code)};
    buf_add(out, &header, sizeof header);
    buf_add(out, frame->body, frame->length);
}

int frame_read(const struct buf *in, size_t *offset, int64_t limit, struct frame *frame)
{
    struct header header;
    size_t left = in->length - *offset;
    if (left < sizeof header)
        return -EAGAIN;
    memcpy(&header, in->data + *offset, sizeof header);
    size_t length = ntohl(header.length);
    if ((int64_t)length > limit)
        return -EMSGSIZE;
    if (left - sizeof header < length)
        return -EAGAIN;
    *frame = (struct frame){ntohs(header.id), ntohs(header.code),
                            in->data + *offset + sizeof header, length};
    *offset += sizeof header + length;
    return 0;
}
