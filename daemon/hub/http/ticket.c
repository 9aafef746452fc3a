#include "hub/http/ticket.h"

#include <openssl/rand.h>

#include "base/alloc.h"

struct label ticket_key(const struct certificate *certificate, const char *name)
{
    auto_free char *text = text_format("rollcall ticket %s %s", name, certificate->pin.text);
    return auth_seal(certificate->ticket_secret, text);
}

struct link_ticket ticket_issue(const struct certificate *certificate, int64_t now)
{
    unsigned long long random[2];
    if (RAND_bytes((unsigned char *)random, sizeof random) != 1)
        return (struct link_ticket){0};
    int64_t expires = now + AUTH_TOKEN_LIFETIME;
    char *name = text_format("%lld.%016llx%016llx", (long long)expires, random[0], random[1]);
    return (struct link_ticket){name, xstrdup(ticket_key(certificate, name).text)};
}

/* A clock that was set back must not lengthen a ticket's life. */
int64_t ticket_time_left(const char *name, int64_t now)
{
    int64_t expires = strtoll(text_or(name, ""), NULL, 10);
    return expires > now && expires - now <= AUTH_TOKEN_LIFETIME ? expires - now : 0;
}
