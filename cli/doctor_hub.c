/* One question to the hub; the examinations of the cluster all read its answer. */
#include "base/clock.h"
#include "base/user.h"
#include "doctor.h"

static void report_refusal(struct visit *visit, const struct call *call, int error)
{
    const char *why = buf_text(&call->error), *hub = visit->config.hub;
    struct finding *finding = NULL;
    if (strstr(why, "Expired credential") || strstr(why, "Rewound credential")) {
        finding = findings_add(&visit->findings, CODE_DOCTOR_CLOCK, SEVERITY_FAIL, BLAME_SITE,
                               "the clocks of %s and the hub at %s are too far apart for munge",
                               visit->host, hub);
        finding_advise(finding, "Run chrony or another time service on both.");
    } else if (strstr(why, "Invalid credential")) {
        finding = findings_add(&visit->findings, CODE_DOCTOR_MUNGE, SEVERITY_FAIL, BLAME_SITE,
                               "%s and the hub at %s have different munge keys", visit->host, hub);
        finding_advise(finding, "Copy the cluster's munge.key here, and restart munge.");
    } else {
        finding = findings_add(&visit->findings, CODE_DOCTOR_HUB, SEVERITY_FAIL, BLAME_SITE, "%s",
                               text_or(why, ""));
        if (strstr(why, "certificate")) {
            finding_advise(finding, "Also check that it has not expired, and that users can read "
                                    "tls_ca.");
        } else if (error == -EHOSTUNREACH) {
            finding_advise(finding, "On that machine, run: systemctl enable --now rollcall-hub");
            finding_advise(finding,
                           "If it runs, check that %s says of `hub` what the hub's own "
                           "does, and that TCP port %d is open.",
                           visit->config.path, config_hub_port(&visit->config));
        } else if (strstr(why, "hub_user")) {
            finding_advise(finding, "If that is the hub's user, name it as hub_user everywhere.");
        } else if (error == -EREMOTEIO ? call->status == 404 : call->status == 401) {
            finding_advise(finding, "Upgrade the hub to " VERSION ".");
        } else {
            finding_advise(finding, "Check that `hub` names rollcall-hub's machine and port, and "
                                    "that munged runs there.");
        }
    }
}

/* The hub's own troubles come as its findings, with their advice. */
static void relay(struct visit *visit, const char *family, const char *code, enum severity severity)
{
    auto_findings struct findings troubles = {0};
    json_findings(visit->hub, &troubles);
    array_each (trouble, &troubles) {
        if (!text_after(trouble->code, family))
            continue;
        struct finding *finding =
            findings_add(&visit->findings, code, severity, BLAME_SITE, "%s", trouble->summary);
        finding_set_subject(finding, trouble->code);
        finding_advise_lines(finding, text_or(trouble->advice, ""));
        if (text_equal(trouble->code, CODE_HUB_NO_SLURM))
            finding_advise(finding, "Check that `scontrol ping` works for the hub's user there.");
    }
}

void examine_hub(struct visit *visit)
{
    auto_buf struct buf target = {0};
    struct call call = {0};
    if (!visit->config.hub || !visit->has_munge) {
        visit_skip(visit, visit->config.hub ? "it takes munge" : "it takes the config");
        return;
    }
    buf_puts(&target, "/v1/doctor");
    call_query(&target, "host", visit->host);
    visit->asked = clock_wall();
    int error = call_run(&call, &visit->config, buf_text(&target), NULL, HUB_DEADLINE);
    visit->answered = clock_wall();
    if (error) {
        report_refusal(visit, &call, error);
    } else {
        visit->hub = json_object_get(call.reply);
        buf_printf(&visit->detail, "version %s at %s", json_safe_text(visit->hub, "version"),
                   visit->config.hub);
        relay(visit, CODE_HUB_NO_SLURM, CODE_DOCTOR_HUB, SEVERITY_FAIL);
        relay(visit, CODE_HUB_BAD_CONFIG, CODE_DOCTOR_HUB, SEVERITY_FAIL);
        relay(visit, CODE_HUB_NO_NOTIFY, CODE_DOCTOR_HUB, SEVERITY_WARN);
        relay(visit, CODE_HUB_DAMAGED, CODE_DOCTOR_HUB, SEVERITY_FAIL);
        relay(visit, CODE_HUB_DATABASE_LOST, CODE_DOCTOR_HUB, SEVERITY_FAIL);
        relay(visit, CODE_HUB_DATABASE_RECOVERED, CODE_DOCTOR_HUB, SEVERITY_WARN);
        relay(visit, CODE_HUB_CANNOT_STORE, CODE_DOCTOR_HUB, SEVERITY_FAIL);
        if (json_flag(visit->hub, "webhook_exposed"))
            finding_advise(findings_add(&visit->findings, CODE_DOCTOR_CONFIG, SEVERITY_WARN,
                                        BLAME_SITE, "any user can read the webhook's URL"),
                           "Keep it in a file of mode 600, and name that as notify_webhook.");
    }
    call_free(&call);
}

/* Slurm lets root, SlurmUser and its admins change a node. Nothing is tried, since a refusal is
 * logged by slurmctld as a security violation. */
void examine_draining(struct visit *visit)
{
    uid_t uid = (uid_t)json_number(visit->hub, "uid", -1);
    const char *user = text_or(json_text(visit->hub, "user"), "");
    const char *mode = text_or(json_text(visit->hub, "drain"), "");
    auto_free char *slurm_user = uid ? slurm_setting("SlurmUser") : NULL;
    int right = !uid || user_in_list(slurm_user, uid) || text_equal(slurm_user, user)
                    ? 1
                    : slurm_is_admin(user);
    buf_printf(&visit->detail, "drain = %s; the hub runs as %s", mode, user);
    if (right < 0)
        visit_give_up(visit, ", and Slurm does not say whether that is an admin");
    if (right) {
        relay(visit, CODE_DRAIN_FAILED, CODE_DOCTOR_DRAIN, SEVERITY_WARN);
        return;
    }
    enum severity severity = text_equal(mode, "on")    ? SEVERITY_FAIL
                             : text_equal(mode, "off") ? SEVERITY_INFO
                                                       : SEVERITY_WARN;
    finding_advise(findings_add(&visit->findings, CODE_DOCTOR_DRAIN, severity, BLAME_SITE,
                                "the hub runs as %s, whom Slurm does not let drain nodes", user),
                   "Run it as root or SlurmUser (%s), or give %s Slurm's AdminLevel=Admin.",
                   text_or(slurm_user, "root"), user);
}

/* One of the answer's hostlists, or NULL if it is empty. */
static const char *listed(const struct visit *visit, const char *name)
{
    return text_or(json_text(visit->hub, name), NULL);
}

void examine_clocks(struct visit *visit)
{
    static const char advice[] = "Run chrony or another time service on all machines: munge "
                                 "refuses clocks that are minutes apart.";
    /* The hub read its clock at some time between the question and the answer. */
    int64_t clock = json_number(visit->hub, "clock", visit->asked);
    int64_t ahead = visit->asked - clock, behind = clock - visit->answered;
    const char *nodes = listed(visit, "clocks_off");
    if (max64(ahead, behind) > CLOCK_SLACK)
        finding_advise(findings_add(&visit->findings, CODE_DOCTOR_CLOCK, SEVERITY_WARN, BLAME_SITE,
                                    "the clock of %s is %s %s the hub's", visit->host,
                                    text_duration(max64(ahead, behind)).text,
                                    ahead > 0 ? "ahead of" : "behind"),
                       advice);
    if (nodes) {
        struct finding *finding =
            findings_add(&visit->findings, CODE_DOCTOR_CLOCK, SEVERITY_WARN, BLAME_SITE,
                         "the clock is up to %s from the hub's on %s",
                         text_duration(json_number(visit->hub, "clocks_off_by", 0)).text, nodes);
        finding_advise(finding, advice);
        finding_set_nodes(finding, nodes);
    }
    if (!visit->findings.count)
        buf_printf(&visit->detail, "%s within %s of the hub's",
                   json_flag(visit->hub, "private") ? "this one is" : "all are",
                   text_duration(CLOCK_SLACK).text);
}

void examine_modules(struct visit *visit)
{
    int64_t count = json_number(visit->hub, "module_count", 0);
    const char *loose = listed(visit, "in_no_module"), *unknown = listed(visit, "not_in_slurm");
    buf_printf(&visit->detail, "%lld %s", (long long)count,
               text_plural((uint64_t)count, "module", "modules"));
    if (loose) {
        struct finding *finding = findings_add(
            &visit->findings, CODE_DOCTOR_MODULES, count ? SEVERITY_WARN : SEVERITY_INFO,
            BLAME_SITE, "no module holds %s, so each is judged alone", loose);
        finding_advise(finding, "Name the nodes that fail together in rollcall.conf, with: "
                                "module NAME { nodes = HOSTLIST }");
        finding_set_nodes(finding, loose);
    }
    if (unknown)
        finding_advise(
            findings_add(&visit->findings, CODE_DOCTOR_MODULES, SEVERITY_WARN, BLAME_SITE,
                         "rollcall.conf puts %s in modules, but Slurm has no such node", unknown),
            "Write each node's NodeName, as sinfo shows it.");
    relay(visit, CODE_MODULE_LEFT_OUT, CODE_DOCTOR_MODULES, SEVERITY_WARN);
}

static void report_nodes(struct visit *visit, const char *list, enum severity severity,
                         const char *what, const char *advice)
{
    const char *nodes = listed(visit, list);
    struct finding *finding = nodes ? findings_add(&visit->findings, CODE_DOCTOR_NODES, severity,
                                                   BLAME_SITE, "rollcalld %s on %s", what, nodes)
                                    : NULL;
    finding_advise(finding, "%s", advice);
    finding_set_subject(finding, list);
    finding_set_nodes(finding, nodes);
}

static void report_unused_blocks(struct visit *visit)
{
    auto_names struct names warnings = {0};
    json_names(visit->hub, "unused_blocks", &warnings);
    array_each (warning, &warnings) {
        struct finding *finding = findings_add(&visit->findings, CODE_DOCTOR_NODES, SEVERITY_WARN,
                                               BLAME_SITE, "%s", *warning);
        finding_advise(finding,
                       "See what a node is held to with: rollcalld --check-config --node NAME");
        finding_set_subject(finding, *warning);
    }
}

void examine_nodes(struct visit *visit)
{
    int64_t away = json_number(visit->hub, "away_count", 0);
    buf_printf(&visit->detail, "%lld of %lld report",
               (long long)json_number(visit->hub, "reporting_count", 0),
               (long long)json_number(visit->hub, "node_count", 0));
    if (away)
        buf_printf(&visit->detail, "; Slurm has %lld down or absent", (long long)away);
    report_nodes(visit, "never_reported", SEVERITY_FAIL, "has never reported",
                 "Install Rollcall there, and run: systemctl enable --now rollcalld");
    report_nodes(visit, "silent", SEVERITY_FAIL, "has stopped reporting",
                 "Run rollcall doctor there, or: systemctl restart rollcalld");
    report_nodes(visit, "bad_config", SEVERITY_WARN, "runs on its last good config",
                 "Run there: rollcalld --check-config");
    report_nodes(visit, "other_version", SEVERITY_INFO, "has another version than the hub",
                 "They work together. Restart rollcalld there once it is upgraded.");
    report_unused_blocks(visit);
}
