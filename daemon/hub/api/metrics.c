/* GET /metrics, in Prometheus' text format. Anyone may ask, so the page is cached, and no label
 * holds a user, a job or a finding's text. Only unhealthy nodes and modules get series of their
 * own, up to a limit. */
#include <fcntl.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/map.h"
#include "finding/codes.h"
#include "hub/api/routes.h"
#include "hub/api/status.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/cluster/outliers.h"
#include "hub/core/service.h"
#include "hub/db/actions.h"
#include "hub/db/db.h"
#include "hub/db/outbox.h"
#include "hub/drain/controller.h"
#include "hub/http/request.h"
#include "hub/jobs/user_messages.h"
#include "hub/notify/notifier.h"
#include "hub/policy/quota.h"
#include "hub/slurm/view.h"
#include "job/gpu_fault.h"

#define CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"
#define MAX_TALLIES 256

struct writer {
    struct buf *text;
    size_t max_named; /* nodes, and modules */
    const char *name; /* of the metric being written */
};

static struct {
    struct buf page;
    int64_t good_until; /* on the steady clock */
} metrics;

static void begin(struct writer *writer, const char *name, const char *help)
{
    const char *end = strrchr(name, '_');
    writer->name = name;
    buf_printf(writer->text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
               text_equal(end, "_total") ? "counter" : "gauge");
}

/* The labels are names and values in turn. */
#define sample(writer, value, ...)                                                                 \
    write_sample(writer, (double)(value), (const char *const[]){__VA_ARGS__, NULL})

static void write_sample(struct writer *writer, double value, const char *const *labels)
{
    buf_puts(writer->text, writer->name);
    for (size_t i = 0; labels[i]; i += 2) {
        char clean[128];
        text_set(clean, labels[i + 1]);
        buf_printf(writer->text, "%c%s=\"", i ? ',' : '{', labels[i]);
        for (const char *at = clean; *at; at++) {
            if (*at == '"' || *at == '\\')
                buf_puts(writer->text, "\\");
            buf_add(writer->text, at, 1);
        }
        buf_puts(writer->text, labels[i + 2] ? "\"" : "\"}");
    }
    buf_printf(writer->text, " %.15g\n", value);
}

static void single(struct writer *writer, const char *name, const char *help, double value)
{
    begin(writer, name, help);
    sample(writer, value, NULL);
}

/* The number of findings with one code and severity. */
struct tally {
    struct tally_key {
        char code[CODE_SIZE];
        enum severity severity;
    } key;
    size_t count;
    UT_hash_handle hh;
};

static void tally(struct tally **tallies, const char *code, enum severity severity)
{
    struct tally *found;
    struct tally_key key;
    memset(&key, 0, sizeof key);
    text_set(key.code, code);
    key.severity = severity;
    HASH_FIND(hh, *tallies, &key, sizeof key, found);
    if (!found && HASH_COUNT(*tallies) < MAX_TALLIES) {
        found = xcalloc(1, sizeof *found);
        memcpy(&found->key, &key, sizeof key);
        HASH_ADD(hh, *tallies, key, sizeof key, found);
    }
    if (found)
        found->count++;
}

/* Also frees them. */
static void write_tallies(struct writer *writer, struct tally **tallies)
{
    struct tally *each = *tallies;
    HASH_CLEAR(hh, *tallies);
    for (struct tally *next; each; each = next) {
        next = each->hh.next;
        sample(writer, each->count, "code", each->key.code, "severity",
               severity_names[each->key.severity]);
        free(each);
    }
}

static const char *const healths[] = {"fail", "silent", "warn", "ok"}; /* the most severe first */

static void write_unhealthy(struct writer *writer, const char *const *health)
{
    const struct cluster *cluster = node_table();
    auto_free size_t *in_module = xcalloc(cluster->modules.count + 1, sizeof *in_module);
    size_t named = 0, modules = 0;
    begin(writer, "rollcall_node_unwell", "1 for each node whose health is not ok.");
    for (size_t grade = 0; grade + 1 < COUNT(healths); grade++) {
        array_each (node, &cluster->nodes) {
            if (!text_equal(health[node - cluster->nodes.at], healths[grade]))
                continue;
            if (node->module != NO_MODULE)
                in_module[node->module]++;
            if (named++ < writer->max_named)
                sample(writer, 1, "node", node->name, "module", node_table_module(node), "health",
                       healths[grade], "state", node_state_name(node_state_of(node)));
        }
    }
    begin(writer, "rollcall_module_unwell_nodes",
          "Nodes that are not ok, in each module with any.");
    for (size_t i = 0; i < cluster->modules.count; i++)
        if (in_module[i] && modules++ < writer->max_named)
            sample(writer, in_module[i], "module", cluster->modules.at[i].name.text);
    single(writer, "rollcall_series_left_out", "Unhealthy nodes and modules that have no series.",
           (double)(max64((int64_t)named - (int64_t)writer->max_named, 0) +
                    max64((int64_t)modules - (int64_t)writer->max_named, 0)));
}

static void write_nodes(struct writer *writer)
{
    const struct cluster *cluster = node_table();
    size_t counts[COUNT(healths)][NODE_STATES] = {{0}};
    auto_free struct peer *peers = outliers_find();
    auto_free const char **health = xcalloc(cluster->nodes.count + 1, sizeof *health);
    array_each (node, &cluster->nodes) {
        size_t i = (size_t)(node - cluster->nodes.at);
        health[i] = status_health(node, peers[i].odd);
        counts[max64(text_choose(health[i], healths, COUNT(healths)), 0)][node_state_of(node)]++;
    }
    begin(writer, "rollcall_nodes", "Nodes by health and state, as in rollcall status.");
    for (size_t i = 0; i < COUNT(healths); i++)
        for (size_t j = 0; j < NODE_STATES; j++)
            sample(writer, counts[i][j], "health", healths[i], "state",
                   node_state_name((enum node_state)j));
    write_unhealthy(writer, health);
}

static bool repeats_earlier(const struct findings *findings, const struct finding *finding)
{
    for (const struct finding *earlier = findings->at; earlier < finding; earlier++)
        if (earlier->severity == finding->severity && text_equal(earlier->code, finding->code))
            return true;
    return false;
}

static void write_findings(struct writer *writer, int64_t now)
{
    struct tally *of_nodes = NULL, *of_cluster = NULL;
    auto_findings struct findings wide = {0};
    array_each (node, &node_table()->nodes)
        array_each (finding, &node->findings)
            if (node_counts(node) && !repeats_earlier(&node->findings, finding))
                tally(&of_nodes, finding->code,
                      node_mutes(node, finding->code, now) ? SEVERITY_INFO : finding->severity);
    begin(writer, "rollcall_node_findings", "Reporting nodes that have a finding. Muted is info.");
    write_tallies(writer, &of_nodes);

    drain_findings(&wide);
    array_each (finding, &wide)
        tally(&of_cluster, finding->code, finding->severity);
    begin(writer, "rollcall_cluster_findings", "Findings about modules, the site and the hub.");
    write_tallies(writer, &of_cluster);

    begin(writer, "rollcall_job_findings_total", "Findings that have been shown to jobs.");
    for (size_t i = 0; i < code_table_size; i++) {
        const char *code = codes[i].name;
        int64_t count = user_messages_shown_count(i);
        if (count || code_has(code, FLAG_ABOUT_JOB))
            sample(writer, count, "code", code);
    }
}

static void write_lowest(struct writer *writer, const char *reading, const char *name,
                         const char *help)
{
    int64_t lowest = INT64_MAX;
    array_each (node, &node_table()->nodes)
        if (node_counts(node))
            lowest =
                min64(lowest, node_readings_get(&session_of(node)->readings, reading, INT64_MAX));
    begin(writer, name, help);
    if (lowest != INT64_MAX)
        sample(writer, lowest, NULL);
}

static void write_gpu_readings(struct writer *writer)
{
    double gpus = 0, watts = 0, used = 0, slowed = 0, busy = 0, measured = 0;
    int64_t hottest = -1;
    array_each (node, &node_table()->nodes) {
        const struct node_readings *readings = &session_of(node)->readings;
        double count = node_counts(node) ? (double)node_readings_get(readings, "gpu_count", 0) : 0;
        if (count <= 0)
            continue;
        int64_t percent = node_readings_get(readings, "gpu_mean_utilization_percent", -1);
        gpus += count;
        watts += (double)node_readings_get(readings, "gpu_power_watts", 0);
        used += (double)node_readings_get(readings, "gpu_memory_used_bytes", 0);
        slowed += (double)node_readings_get(readings, "gpu_slowdown", 0);
        busy += percent < 0 ? 0 : count * (double)percent / 100;
        measured += percent < 0 ? 0 : count;
        hottest = max64(hottest, node_readings_get(readings, "gpu_max_temperature_celsius", -1));
    }
    single(writer, "rollcall_gpus", "GPUs that give readings.", gpus);
    single(writer, "rollcall_gpus_slowed", "GPUs in hardware slowdown.", slowed);
    single(writer, "rollcall_gpu_power_watts", "The power that all GPUs draw.", watts);
    single(writer, "rollcall_gpu_memory_used_bytes", "The memory in use on all GPUs.", used);
    begin(writer, "rollcall_gpu_utilization_ratio", "The mean utilization of the GPUs.");
    if (measured > 0)
        sample(writer, busy / measured, NULL);
    begin(writer, "rollcall_gpu_max_temperature_celsius", "The temperature of the hottest GPU.");
    if (hottest >= 0)
        sample(writer, hottest, NULL);
}

/* Faults come first. A GPU can have two findings with the same labels, which get one series. */
static void write_gpu_findings(struct writer *writer, int64_t now)
{
    size_t named = 0;
    begin(writer, "rollcall_gpu_finding", "1 for each unmuted finding about a node's GPU.");
    for (enum severity severity = SEVERITY_FAIL; severity >= SEVERITY_WARN; severity--) {
        array_each (node, &node_table()->nodes) {
            auto_names struct names written = {0};
            array_each (finding, &node->findings) {
                if (finding->severity != severity || !gpu_fault_is(finding) || !node_counts(node) ||
                    named >= writer->max_named || node_mutes(node, finding->code, now))
                    continue;
                const struct evidence *gpu = finding_evidence(finding, "gpu"),
                                      *repair = finding_evidence(finding, "repair");
                auto_free char *index =
                    gpu ? text_format("%lld", (long long)gpu->number) : xstrdup("");
                const char *due = repair ? text_or(repair->text, "") : "";
                auto_free char *labels = text_format("%s %s %s", index, finding->code, due);
                if (names_has(&written, labels))
                    continue;
                names_add(&written, labels);
                named++;
                sample(writer, 1, "node", node->name, "gpu", index, "code", finding->code,
                       "severity", severity_names[severity], "repair", due);
            }
        }
    }
}

static void write_limits(struct writer *writer, int64_t now)
{
    const struct blames *blames = &drain_plan()->blames;
    struct quotas quotas = {0};
    if (blames->cluster)
        quotas_open(&quotas, blames, hub_config(), now);
    for (int used = 0; used < 2; used++) {
        begin(writer, used ? "rollcall_drain_limit_used_nodes" : "rollcall_drain_limit_nodes",
              used ? "Nodes that count against a limit." : "The most that Rollcall may drain.");
        array_each (quota, &quotas)
            sample(writer, used ? quota->used : quota->most, "limit",
                   quota->is_rate ? "rate" : "held", "partition",
                   quota->partition ? quota->partition->name.text : "");
    }
    free(quotas.at);
}

/* The history is kept for ever, so these outlive a restart. */
static void write_actions(struct writer *writer)
{
    static const char *const verbs[] = {"drain", "return", "resume", "reboot"};
    static const char *const outcomes[] = {"done", "failed", "dry-run"};
    begin(writer, "rollcall_actions_total", "Entries in the history. One may be of many nodes.");
    for (size_t i = 0; i < COUNT(verbs); i++) {
        for (size_t j = 0; j < COUNT(outcomes); j++) {
            bool dry_run = text_equal(outcomes[j], "dry-run");
            int64_t count = db_actions_count(verbs[i], dry_run ? "done" : outcomes[j], dry_run);
            if (count >= 0)
                sample(writer, count, "verb", verbs[i], "outcome", outcomes[j]);
        }
    }
}

static void write_notifications(struct writer *writer)
{
    begin(writer, "rollcall_notifications_total",
          "Messages delivered or dropped; failed attempts.");
    for (size_t i = 0; i < CHANNEL_COUNT; i++) {
        struct channel_counts counts = notifier_counts(i);
        sample(writer, counts.delivered, "channel", channel_names[i], "outcome", "delivered");
        sample(writer, counts.failed, "channel", channel_names[i], "outcome", "failed");
        sample(writer, counts.dropped, "channel", channel_names[i], "outcome", "dropped");
    }
    begin(writer, "rollcall_notifications_waiting", "Messages that are not delivered yet.");
    for (size_t i = 0; i < CHANNEL_COUNT; i++)
        sample(writer, db_outbox_count(channel_names[i]), "channel", channel_names[i]);
}

static void write_process(struct writer *writer)
{
    struct rusage usage = {0};
    char sizes[128] = "";
    getrusage(RUSAGE_SELF, &usage);
    single(writer, "process_cpu_seconds_total", "The hub's own CPU time.",
           (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
               (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6);
    if (file_read_line(AT_FDCWD, "/proc/self/statm", sizes, sizeof sizes) == 0)
        single(writer, "process_resident_memory_bytes", "The hub's resident memory.",
               (double)(strtoll(sizes + strcspn(sizes, " "), NULL, 10) * getpagesize()));
}

static void write_hub(struct writer *writer)
{
    begin(writer, "rollcall_build_info", "The hub's version.");
    sample(writer, 1, "version", VERSION);
    begin(writer, "rollcall_drain_mode", "1 for the value of drain in rollcall.conf.");
    for (int64_t mode = 0; mode < (int64_t)COUNT(drain_mode_names); mode++)
        sample(writer, hub_config()->drain == mode, "mode", drain_mode_names[mode]);
    single(writer, "rollcall_slurm_up", "Whether slurmctld answered the hub's latest question.",
           slurm_view() && !slurm_error());
    single(writer, "rollcall_database_up", "Whether the latest write to the database succeeded.",
           db_is_writable());
    single(writer, "rollcall_database_bytes", "The size of the database.", (double)db_size());
    write_process(writer);
}

static void write_page(struct buf *text, bool private)
{
    struct writer writer = {text, private ? 0 : MAX_NAMED_SERIES};
    int64_t now = clock_wall();
    write_hub(&writer);
    write_nodes(&writer);
    write_findings(&writer, now);
    write_lowest(&writer, "memory_available_bytes", "rollcall_least_available_memory_bytes",
                 "The least memory that any reporting node has available.");
    write_lowest(&writer, "bigphys_largest_free_bytes", "rollcall_least_bigphys_block_bytes",
                 "The largest free bigphys block, on the node where it is smallest.");
    write_gpu_readings(&writer);
    write_gpu_findings(&writer, now);
    write_limits(&writer, now);
    write_actions(&writer);
    write_notifications(&writer);
}

void serve_metrics(struct request *request)
{
    int64_t began = clock_steady();
    if (!hub_config()->metrics) {
        request_refuse(request, MHD_HTTP_NOT_FOUND, "rollcall.conf says metrics = off");
        return;
    }
    if (began >= metrics.good_until) {
        buf_free(&metrics.page);
        write_page(&metrics.page, slurm_hides(request->uid, PRIVATE_NODES));
        /* However many ask, they get at most a fiftieth of the hub's time. */
        metrics.good_until = began + max64(SECOND, 50 * (clock_steady() - began));
    }
    request_send(request, CONTENT_TYPE, metrics.page.data, metrics.page.length);
}

void metrics_close(void)
{
    buf_free(&metrics.page);
    metrics.good_until = 0;
}
