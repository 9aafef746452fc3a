/* The carrier of Ethernet links.
 *
 * A port that never had a carrier is a spare. Losing it is a fault if the link has carried a route;
 * otherwise, as for one member of a bond, the node still works and it only warns. A BMC's USB link
 * has a route and drops whenever the BMC restarts, so on such a link only the default route counts.
 */
#include <stdio.h>

#include "base/io.h"
#include "health/check.h"
#include "procfs/sysfs.h"

#define FOLDER "sys/class/net"
#define FLAPS_AN_HOUR 3

enum use { NEVER_UP, WAS_UP, WAS_ROUTED };

static bool has_route(const struct buf *routes, const char *name)
{
    char start[80];
    snprintf(start, sizeof start, "\n%.64s\t", name);
    return strstr(buf_text(routes), start) != NULL;
}

/* The kernel lists the preferred default route first, below the heading. */
static bool has_default_route(const struct buf *routes, const char *name)
{
    char start[80];
    snprintf(start, sizeof start, "\n%.64s\t00000000", name);
    return text_after(strchr(buf_text(routes), '\n'), start) != NULL;
}

/* A BMC presents its link to the host as a generic USB network device. */
static bool may_lead_to_bmc(int folder, const char *name)
{
    char path[96], driver[512] = "";
    snprintf(path, sizeof path, "%.64s/device/driver", name);
    return readlinkat(folder, path, driver, sizeof driver - 1) > 0 &&
           (strstr(driver, "/drivers/cdc_") || strstr(driver, "/drivers/rndis_host"));
}

static void judge(struct check_pass *pass, int folder, const char *name, bool carrier, bool routed,
                  struct findings *out)
{
    char meter[GAUGE_NAME_SIZE];
    snprintf(meter, sizeof meter, "carrier %.64s", name);
    enum use now = !carrier ? NEVER_UP : routed ? WAS_ROUTED : WAS_UP;
    int64_t use = peak_raise(check_gauges(pass), now, "%s", meter);
    /* A link goes up and down while it is configured at boot, before it has a route. */
    int64_t changes = use == WAS_ROUTED ? sysfs_number(folder, "%s/carrier_changes", name) : -1;
    int64_t flaps = meter_read(check_gauges(pass), meter, changes, pass->now) / 2;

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

static void run(struct check_pass *pass, struct check_result *result)
{
    auto_closedir DIR *folder = dir_open(pass->root, FOLDER);
    auto_buf struct buf routes = {0};
    int links = 0, up = 0;
    if (folder)
        file_cache_read(pass->root_files, pass->root, "proc/net/route", MAX_KERNEL_FILE_BYTES,
                        &routes);
    for (struct dirent *entry; folder && (entry = dir_next(folder));) {
        const char *name = entry->d_name;
        /* The carrier of a link that an admin has set down cannot be read. */
        int64_t carrier = sysfs_is_wired_ethernet(dirfd(folder), name)
                              ? sysfs_number(dirfd(folder), "%s/carrier", name)
                              : -1;
        if (carrier < 0)
            continue;
        links++;
        up += carrier > 0;
        bool routed = may_lead_to_bmc(dirfd(folder), name) ? has_default_route(&routes, name)
                                                           : has_route(&routes, name);
        judge(pass, dirfd(folder), name, carrier > 0, routed, &result->findings);
    }
    array_sort(&result->findings, compare_subjects);
    if (links) {
        check_describe(result, "%d of %d links up", up, links);
    } else {
        result->status = CHECK_SKIPPED;
    }
}

const struct check ethernet_check = {
    .name = "ethernet",
    .codes = CHECK_CODES(CODE_FABRIC_CARRIER),
    .run = run,

};
