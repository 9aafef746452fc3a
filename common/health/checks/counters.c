/* The error counters of fabric ports.
 *
 * Only growth counts: a counter holds every error since some reset, may stick at its highest value,
 * and reads "N/A" on some adapters. Those that congestion raises are left out. Errors show under
 * load, where an idle node cannot prove them gone, so they warn. A link that flaps fails.
 */
#include <stdio.h>

#include "health/adapter.h"
#include "procfs/sysfs.h"

static const struct counter {
    const char *name;
    int64_t limit; /* in an hour */
    int64_t highest;
    enum severity severity;
} counters[] = {
    {"link_downed", 3, 255, SEVERITY_FAIL},
    {"link_error_recovery", 10, 255, SEVERITY_WARN},
    {"symbol_error", 120, 65535, SEVERITY_WARN},
    {"port_rcv_errors", 100, 65535, SEVERITY_WARN},
    {"local_link_integrity_errors", 10, 15, SEVERITY_WARN},
    {"excessive_buffer_overrun_errors", 10, 15, SEVERITY_WARN},
};

static void report(const struct port *port, const struct counter *counter, int64_t growth,
                   struct findings *out)
{
    struct finding *finding =
        findings_add(out, CODE_FABRIC_ERRORS, counter->severity, BLAME_NODE,
                     "port %s %s: %s rose by %lld within an hour", port->name,
                     counter->severity == SEVERITY_FAIL ? "flaps" : "has errors", counter->name,
                     (long long)growth);
    finding_advise(finding, "Reseat or replace its cable, and check its switch port.");
    finding_set_subject(finding, port->name);
    finding_set_text(finding, "port", port->name);
    finding_set_text(finding, "counter", counter->name);
    finding_set_number(finding, "growth", growth);
}

static void run(struct check_pass *pass, struct check_result *result)
{
    auto_ports struct ports ports = {0};
    adapter_read_ports(pass, &ports); /* the fabric check reports any error */
    int read = 0, saturated = 0;
    array_each (port, &ports) {
        bool used = port->state >= PORT_ACTIVE || adapter_link_was_up(pass, port->name);
        if (port->ethernet || !used)
            continue;
        size_t found = result->findings.count;
        for (const struct counter *counter = counters; counter < counters + COUNT(counters);
             counter++) {
            char name[GAUGE_NAME_SIZE], line[32];
            snprintf(name, sizeof name, "%s %s", port->name, counter->name);
            adapter_read(pass, line, sizeof line, "%s/counters/%s", port->folder, counter->name);
            int64_t value = sysfs_parse_number(line);
            int64_t growth = meter_read(check_gauges(pass), name, value, pass->now);
            read += value >= 0;
            saturated += value == counter->highest;
            if (growth >= counter->limit && result->findings.count == found)
                report(port, counter, growth, &result->findings);
        }
    }
    if (!read)
        result->status = CHECK_SKIPPED;
    else if (saturated)
        check_describe(result, "%d read; %d can rise no further until reset", read, saturated);
    else
        check_describe(result, "%d read", read);
}

const struct check counters_check = {
    .name = "counters",
    .codes = CHECK_CODES(CODE_FABRIC_ERRORS),
    .run = run,
    .schedule = CHECK_COSTLY,

};
