/* The carrier of Ethernet links.
 *
 * A port that never had a carrier is a spare. Losing it is a fault if the link has carried a route;
 * otherwise, as for one member of a bond, the node still works and it only warns.
 */
#include <fcntl.h>
#include <net/if_arp.h>
#include <stdio.h>

#include "base/io.h"
#include "health/check.h"

#define FOLDER "sys/class/net"
#define FLAPS_AN_HOUR 3

enum use { NEVER_UP, WAS_UP, WAS_ROUTED };

/* Containers and users make and unmake virtual links at will. */
bool ethernet_is_wired(int folder, const char *name)
{
    char path[512] = "";
    if (readlinkat(folder, name, path, sizeof path - 1) > 0 && strstr(path, "/virtual/")) {
        snprintf(path, sizeof path, "%s/bonding", name);
        if (faccessat(folder, path, F_OK, 0) < 0)
            return false;
    }
    int64_t type = gauge_file(folder, "%s/type", name);
    snprintf(path, sizeof path, "%s/wireless", name);
    return (type < 0 || type == ARPHRD_ETHER) && faccessat(folder, path, F_OK, 0) < 0;
}

static bool has_route(const struct buf *routes, const char *name)
{
    char start[80];
    snprintf(start, sizeof start, "\n%.64s\t", name);
    return strstr(buf_text(routes), start) != NULL;
}

static void judge(struct check_pass *pass, int folder, const char *name, bool carrier, bool routed,
                  struct findings *out)
{
    char meter[GAUGE_NAME_SIZE];
    snprintf(meter, sizeof meter, "carrier %.64s", name);
    enum use now = !carrier ? NEVER_UP : routed ? WAS_ROUTED : WAS_UP;
    int64_t use = peak_raise(check_peaks(pass), now, "%s", meter);
    /* A link goes up and down while it is configured at boot, before it has a route. */
    int64_t changes = use == WAS_ROUTED ? gauge_file(folder, "%s/carrier_changes", name) : -1;
    int64_t flaps = meter_read(check_meters(pass), meter, changes, pass->now) / 2;

    struct finding *finding = NULL;
    if (!carrier && use != NEVER_UP)
        finding = findings_add(out, CODE_FABRIC_CARRIER,
                               use == WAS_ROUTED ? SEVERITY_FAIL : SEVERITY_WARN, BLAME_NODE,
                               "%s has lost its carrier", name);
    else if (!carrier && routed)
        finding = findings_add(out, CODE_FABRIC_CARRIER, SEVERITY_WARN, BLAME_NODE,
                               "%s has a route but no carrier", name);
    else if (flaps >= FLAPS_AN_HOUR)
        finding = findings_add(out, CODE_FABRIC_CARRIER, SEVERITY_WARN, BLAME_NODE,
                               "%s has lost its carrier %lld times within an hour", name,
                               (long long)flaps);
    finding_advise(
        finding, "Check its cable and its switch port, or if it is not needed: ip link set %s down",
        name);
    finding_set_subject(finding, name);
    finding_set_text(finding, "link", name);
}

static int compare_subjects(const void *a, const void *b)
{
    return strcmp(text_or(((const struct finding *)a)->subject, ""),
                  text_or(((const struct finding *)b)->subject, ""));
}

void ethernet_check(struct check_pass *pass, struct check_result *result)
{
    auto_closedir DIR *folder = dir_open(pass->root, FOLDER);
    auto_buf struct buf routes = {0};
    int links = 0, up = 0;
    if (folder)
        file_read(pass->root, "proc/net/route", MAX_KERNEL_FILE_BYTES, &routes);
    for (struct dirent *entry; folder && (entry = dir_next(folder));) {
        const char *name = entry->d_name;
        /* That of a link which an admin has set down cannot be read. */
        int64_t carrier = ethernet_is_wired(dirfd(folder), name)
                              ? gauge_file(dirfd(folder), "%s/carrier", name)
                              : -1;
        if (carrier < 0)
            continue;
        links++;
        up += carrier > 0;
        judge(pass, dirfd(folder), name, carrier > 0, has_route(&routes, name), &result->findings);
    }
    array_sort(&result->findings, compare_subjects);
    if (links) {
        check_describe(result, "%d of %d links up", up, links);
    } else {
        result->status = CHECK_SKIPPED;
    }
}
