#include "proto/reply_web.h"

/* clang-format off */
const struct schema pass_reply_schema = SCHEMA(struct pass_reply,
    {MEMBER(pass_reply, TEXT, pass)},
    {MEMBER(pass_reply, TEXT, user)},
    {MEMBER(pass_reply, TEXT, fingerprint)},
    {MEMBER(pass_reply, FLAG, site_certificate)},
    {MEMBER(pass_reply, NUMBER, expires)},
    {MEMBER(pass_reply, TEXT, url), .omit_default = true});
/* clang-format on */
