#include "proto/login.h"

/* clang-format off */
const struct schema link_ticket_schema = SCHEMA(struct link_ticket,
    {FIELD("ticket", TEXT, struct link_ticket, name)},
    {FIELD("key", TEXT, struct link_ticket, key)});
/* clang-format on */

void link_ticket_free(struct link_ticket *ticket)
{
    codec_free(&link_ticket_schema, ticket);
    *ticket = (struct link_ticket){0};
}
