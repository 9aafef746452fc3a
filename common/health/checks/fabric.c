/* The state of InfiniBand and Omni-Path ports.
 *
 * A spare port without a cable is DOWN on a healthy node, and so is the RDMA side of an unplugged
 * Ethernet card. A port is at fault if it was up before, is cabled but not configured, or if the
 * node has no active port at all. A port that is still training makes the check unknown instead.
 *
 * Ethernet ports are left out: iWARP reports INIT for a carrier without an IPv4 address.
 * So are virtual functions beside a physical port: they are created, removed and given to
 * containers on a healthy node, and the physical port shows the state of their link.
 */
#include <stdio.h>
#include <unistd.h>

#include "health/adapter.h"
#include "procfs/sysfs.h"

/* From here up, one lane is also how a split cable or an Ethernet port shows. */
#define ONE_LANE_RATE 25000

static void report(struct findings *out, const char *port, const char *what, const char *advice)
{
    struct finding *finding =
        findings_add(out, CODE_FABRIC_LINK, SEVERITY_FAIL, BLAME_NODE, "port %s %s", port, what);
    finding_advise(finding, "%s", advice);
    finding_set_subject(finding, port);
    finding_set_text(finding, "port", port);
}

static void judge(struct check_pass *pass, const struct ports *ports, const struct names *seen_up,
                  struct check_result *result)
{
    static const char cable[] = "Check its cable and its switch port.";
    struct findings *out = &result->findings;
    auto_names struct names present = {0};
    const struct port *first = NULL, *awaited = NULL, *any_training = NULL;
    bool any_active = false;
    array_each (port, ports) {
        names_add(&present, port->name);
        if (port->ethernet)
            continue;
        bool active = port->state >= PORT_ACTIVE;
        bool training = adapter_link_is_training(pass, port->name,
                                                 adapter_instance(pass, port->folder), active);
        first = first ? first : port;
        any_active |= active;
        any_training = training && !any_training ? port : any_training;
        if (active || (port->state == PORT_DOWN && !names_has(seen_up, port->name)))
            continue;
        if (training)
            awaited = awaited ? awaited : port;
        else if (port->state == PORT_DOWN)
            report(out, port->name, "was active and is now DOWN", cable);
        else
            report(out, port->name,
                   port->state == PORT_INIT ? "is stuck in INIT" : "is stuck in ARMED",
                   "It has a link, but no subnet manager has configured it.");
    }
    array_each (name, seen_up)
        if (!names_has(&present, *name))
            report(out, *name, "was active and has vanished",
                   "See the kernel log for its adapter.");
    if (!awaited && !any_active)
        awaited = any_training;
    if (awaited) {
        result->status = CHECK_UNKNOWN;
        result->training = true;
        check_describe(result, "port %s is still coming up", awaited->name);
    } else if (first && !any_active && !out->count) {
        report(out, first->name, "is DOWN, and no other fabric port is active", cable);
    }
}

static void judge_rate(const struct port *port, struct gauges *gauges, struct findings *out)
{
    int64_t best = peak_raise(gauges, port->rate, "rate %s", port->name);
    struct label rate = port_rate_text(port->rate);
    struct finding *finding = NULL;
    if (port->rate < best)
        finding = findings_add(out, CODE_FABRIC_LINK, SEVERITY_FAIL, BLAME_NODE,
                               "port %s has slowed from %s to %s (%ldX)", port->name,
                               port_rate_text(best).text, rate.text, port->lanes);
    else if (port->lanes == 1 && port->rate < ONE_LANE_RATE)
        finding = findings_add(out, CODE_FABRIC_LINK, SEVERITY_WARN, BLAME_NODE,
                               "port %s runs on one lane, at %s", port->name, rate.text);
    finding_advise(finding, "Reseat or replace its cable, and reset the port.");
    finding_set_subject(finding, port->name);
    finding_set_text(finding, "port", port->name);
    finding_set_number(finding, "rate_mbps", port->rate);
}

/* The answer is remembered, because a removal deletes the physfn link before the ports. */
static bool is_virtual(struct check_pass *pass, const struct port *port)
{
    char path[160], key[GAUGE_NAME_SIZE];
    snprintf(path, sizeof path, PORTS_FOLDER "/%.*s/device/physfn", (int)strcspn(port->name, ":"),
             port->name);
    snprintf(key, sizeof key, "virtual %s", port->name);
    int64_t instance = adapter_instance(pass, port->folder);
    if (faccessat(pass->root, path, F_OK, 0) == 0) {
        peak_set(check_gauges(pass), key, instance);
        return true;
    }
    int64_t known = peak_get(check_gauges(pass), "%s", key);
    return known && (known == instance || !instance);
}

static void forget_port(struct check_pass *pass, struct names *seen_up, const char *port)
{
    array_each (name, seen_up)
        if (text_equal(*name, port)) {
            free(*name);
            *name = seen_up->at[--seen_up->count];
            check_data_changed(pass);
            return;
        }
}

static void drop_virtual_ports(struct check_pass *pass, struct ports *ports, struct names *seen_up)
{
    bool any_physical = false;
    array_each (port, ports)
        any_physical |= !port->ethernet && !is_virtual(pass, port);
    if (!any_physical)
        return;
    size_t kept = 0;
    array_each (port, ports) {
        if (!port->ethernet && is_virtual(pass, port))
            forget_port(pass, seen_up, port->name);
        else
            ports->at[kept++] = *port;
    }
    ports->count = kept;
}

static void run(struct check_pass *pass, struct check_result *result)
{
    auto_ports struct ports ports = {0};
    struct names *seen_up = check_data(pass); /* the ports that have been active since boot */
    int error = adapter_read_ports(pass, &ports);
    /* The folder disappears when the drivers are unloaded; ports seen before are then missing. */
    if (error && !(error == -ENOENT && seen_up->count)) {
        check_set_unknown(result, ports.last_path, error);
        return;
    }
    drop_virtual_ports(pass, &ports, seen_up);
    judge(pass, &ports, seen_up, result);

    int active = 0;
    array_each (port, &ports) {
        active += port->state >= PORT_ACTIVE;
        /* Ethernet ports are not tracked: virtual functions move in and out of containers. */
        if (port->state >= PORT_ACTIVE && !port->ethernet && !names_has(seen_up, port->name)) {
            names_add(seen_up, port->name);
            check_data_changed(pass);
        }
        if (port->rate)
            judge_rate(port, check_gauges(pass), &result->findings);
    }
    findings_sort(&result->findings);
    check_measure(result, "fabric_ports", NULL, (int64_t)ports.count);
    check_measure(result, "fabric_ports_active", NULL, active);
    if (!result->training)
        check_describe(result, "%d of %zu ports active", active, ports.count);

    /* Each rank on Omni-Path takes one of its adapter's contexts. */
    int64_t contexts = -1;
    array_each (device, &ports.devices) {
        int64_t count = sysfs_number(pass->root, PORTS_FOLDER "/%s/nfreectxts", *device);
        if (count >= 0)
            contexts = max64(contexts, 0) + min64(count, INT32_MAX);
    }
    if (contexts >= 0)
        check_measure(result, "fabric_contexts_free", NULL, contexts);
}

static void free_data(void *seen_up)
{
    names_free(seen_up);
}

static void save(const void *seen_up, json_object *saved)
{
    json_set_names(saved, "ports_seen_up", seen_up);
}

static void restore(void *seen_up, json_object *saved, bool same_boot)
{
    if (same_boot)
        json_names(saved, "ports_seen_up", seen_up);
}

const struct check fabric_check = {
    .name = "fabric",
    .codes = CHECK_CODES(CODE_FABRIC_LINK),
    .run = run,
    .data_size = sizeof(struct names),
    .free = free_data,
    .save = save,
    .restore = restore,
};
