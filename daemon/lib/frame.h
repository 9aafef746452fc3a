/* The messages on a link, the one standing TLS connection between a node's daemon and the hub.
 *
 * A frame is a header of three big-endian numbers, and then a body:
 *
 *   length (4 bytes)  of the body
 *   id     (2)        chosen by the node for a request, and repeated in the hub's reply
 *   code   (2)        an enum link_request from the node; an HTTP status from the hub
 *
 * Several requests may be open at once, and their replies come in any order.
 */
#pragma once

#include "base/buf.h"

#define LINK_PROTOCOL "rollcall/1" /* in ALPN */
#define FRAME_HEADER_BYTES 8

/* How many requests may be open on one link. */
#define LINK_MAX_REQUESTS 32

/* From the TCP connection to the end of the login. A restarted hub may have a long queue. */
#define LINK_SETUP_DEADLINE (20 * SECOND)

/* What a node asks. The hub answers an unknown code with status 404. */
enum link_request {
    LINK_KEY = 1, /* as GET /v1/key; the body is its Authorization header, or empty */
    LINK_LOGIN,   /* the body is an Authorization header for auth_link_claim(); see proto/login.h */
    LINK_REPORT,  /* as POST /v1/report */
    LINK_HEARTBEAT, /* as POST /v1/heartbeat */
    LINK_ANSWER,    /* as POST /v1/answer */
};

/* One message. It borrows its body. */
struct frame {
    uint16_t id, code;
    const char *body;
    size_t length;
};

/* Appends a frame. */
void frame_write(struct buf *out, const struct frame *frame);

/* Reads the frame that starts at `*offset`, and moves that past it. -EAGAIN if it is incomplete,
 * and -EMSGSIZE as soon as its header shows a body of more than `limit` bytes. */
int frame_read(const struct buf *in, size_t *offset, int64_t limit, struct frame *frame);
