#include "node/hub_client/hub_address.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "base/lookup.h"
#include "base/text.h"

#define MAX_AGE HOUR
#define MAX_AGE_WHEN_DOWN (10 * SECOND)

/* getent prints "ADDRESS TYPE [NAME]" for each address and socket type. */
static void append_addresses(const char *lines, struct buf *out, size_t limit)
{
    const char *separator = "";
    for (const char *line = lines; line; line = text_after(strchr(line, '\n'), "\n")) {
        char address[64], type[16];
        if (sscanf(line, "%63[0-9a-f.:] %15s", address, type) != 2 || !text_equal(type, "STREAM") ||
            out->length + sizeof address + 3 >= limit)
            continue;
        buf_printf(out, strchr(address, ':') ? "%s[%s]" : "%s%s", separator, address);
        separator = ",";
    }
}

int hub_address_apply(struct call *call, const struct config *config, bool hub_is_down)
{
    /* libcurl keeps the pointer. The first item removes its cached entry, the second adds one. */
    static char removal[512], addition[2048];
    static struct curl_slist second = {addition, NULL}, first = {removal, &second};
    auto_free char *host = text_format("%.*s", (int)strcspn(config->hub, ":"), config->hub);
    if (*host == '[' || inet_aton(host, &(struct in_addr){0}))
        return 0;
    const char *lines = lookup_get("ahosts", host, hub_is_down ? MAX_AGE_WHEN_DOWN : MAX_AGE);
    if (!lines) {
        buf_printf(&call->error, "cannot resolve the hub's host name %s", host);
        return -EHOSTUNREACH;
    }
    auto_buf struct buf entry = {0};
    buf_printf(&entry, "%s:%d:", host, config_hub_port(config));
    append_addresses(lines, &entry, sizeof addition);
    snprintf(removal, sizeof removal, "-%s:%d", host, config_hub_port(config));
    snprintf(addition, sizeof addition, "%s", buf_text(&entry));
    curl_easy_setopt(call->curl, CURLOPT_RESOLVE, &first);
    return 0;
}
