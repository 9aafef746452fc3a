#include "node/hub_client/hub_address.h"

#include <netdb.h>
#include <stdio.h>

#include "base/lookup.h"
#include "base/text.h"

#define MAX_AGE HOUR
#define MAX_AGE_WHEN_DOWN (10 * SECOND)

char *hub_host(const struct config *config)
{
    const char *bracketed = text_after(config->hub, "[");
    return bracketed ? text_copy_prefix(bracketed, strcspn(bracketed, "]"))
                     : text_copy_prefix(config->hub, strcspn(config->hub, ":"));
}

static bool parse_address(const char *text, const char *port, union hub_address *out)
{
    struct addrinfo *found,
        hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    if (getaddrinfo(text, port, &hints, &found) != 0)
        return false;
    memcpy(out, found->ai_addr, (size_t)min64(found->ai_addrlen, sizeof *out));
    freeaddrinfo(found);
    return true;
}

/* getent prints "ADDRESS TYPE [NAME]" for each address and socket type. */
size_t hub_addresses(const struct config *config, bool hub_is_down, union hub_address *out)
{
    auto_free char *host = hub_host(config);
    auto_free char *port = text_format("%d", config_hub_port(config));
    if (parse_address(host, port, out))
        return 1;
    size_t count = 0;
    for (const char *line = lookup_get("ahosts", host, hub_is_down ? MAX_AGE_WHEN_DOWN : MAX_AGE);
         line && count < MAX_HUB_ADDRESSES; line = text_after(strchr(line, '\n'), "\n")) {
        char address[64], type[16];
        if (sscanf(line, "%63s %15s", address, type) == 2 && text_equal(type, "STREAM"))
            count += parse_address(address, port, &out[count]);
    }
    return count;
}
