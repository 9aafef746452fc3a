/* The checks of the hub and the cluster. They all read the reply to one request. */
#include "base/clock.h"
#include "base/user.h"
#include "cli/doctor/checks.h"
#include "cli/lib/show.h"

static void report_refusal(struct doctor *doctor, const struct call *call, int error)
{
    const char *why = text_or(buf_text(&call->error), "no reason was given"),
               *hub = doctor->config.hub;
    struct finding *finding = NULL;
    const char *from_slurm = doctor->uses_auth_slurm ? strstr(why, SLURM_ERROR_PREFIX) : NULL;
    if (strstr(why, "Expired credential") || strstr(why, "Rewound credential") ||
        strstr(why, SLURM_ERROR_CLOCKS)) {
        finding = findings_add(&doctor->findings, CODE_DOCTOR_CLOCK, SEVERITY_FAIL, BLAME_SITE,
                               "the clocks of %s and the hub at %s are too far apart for %s",
                               doctor->host, hub, from_slurm ? "auth/slurm" : "munge");
        finding_advise(finding, "Run chrony or another time service on both.");
    } else if (from_slurm) {
        finding = findings_add(&doctor->findings, CODE_DOCTOR_AUTH_SLURM, SEVERITY_FAIL, BLAME_SITE,
                               "%s cannot authenticate to the hub at %s: %s", doctor->host, hub,
                               from_slurm + strlen(SLURM_ERROR_PREFIX));
        finding_advise(finding, "Both need the cluster's slurm.key or slurm.jwks, and the hub must "
                                "run as root or SlurmUser.");
    } else if (strstr(why, "Invalid credential")) {
        finding = findings_add(&doctor->findings, CODE_DOCTOR_MUNGE, SEVERITY_FAIL, BLAME_SITE,
                               "%s and the hub at %s have different munge keys", doctor->host, hub);
        finding_advise(finding, "Copy the cluster's munge.key here, and restart munge.");
    } else {
        finding =
            findings_add(&doctor->findings, CODE_DOCTOR_HUB, SEVERITY_FAIL, BLAME_SITE, "%s", why);
        if (strstr(why, "certificate")) {
            finding_advise(finding, "Also check that it has not expired, and that users can read "
                                    "tls_ca.");
        } else if (error == -EHOSTUNREACH) {
            finding_advise(finding, "On that machine, run: systemctl enable --now rollcall-hub");
            finding_advise(finding,
                           "If it runs, check that %s says of `hub` what the hub's own "
                           "does, and that TCP port %d is open.",
                           doctor->config.path, config_hub_port(&doctor->config));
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

/* Copies the hub's findings with the code `hub_code`, and their advice, under the doctor's code. */
static void copy_findings(struct doctor *doctor, const char *hub_code, const char *code,
                          enum severity severity)
{
    array_each (original, &doctor->hub.findings) {
        if (!text_equal(original->code, hub_code))
            continue;
        struct finding *finding =
            findings_add(&doctor->findings, code, severity, BLAME_SITE, "%s", original->summary);
        finding_set_subject(finding, original->code);
        finding_advise_lines(finding, text_or(original->advice, ""));
        if (text_equal(original->code, CODE_HUB_NO_SLURM))
            finding_advise(finding, "Check that `scontrol ping` works for the hub's user there.");
    }
}

void examine_hub(struct doctor *doctor)
{
    auto_buf struct buf target = {0};
    struct call call = {0};
    if (!doctor->config.hub || !doctor->can_sign) {
        doctor_skip(doctor, doctor->config.hub ? "needs munge or auth/slurm" : "needs the config");
        return;
    }
    buf_puts(&target, "/v1/doctor");
    call_query(&target, "host", doctor->host);
    doctor->asked = clock_wall();
    int error = call_run(&call, &doctor->config, buf_text(&target), NULL, HUB_DEADLINE);
    doctor->answered = clock_wall();
    if (error) {
        report_refusal(doctor, &call, error);
    } else {
        doctor->has_hub = true;
        codec_decode(&doctor_reply_schema, &doctor->hub, call.reply, NULL);
        buf_printf(&doctor->detail, "version %s at %s", safe_text(doctor->hub.version),
                   doctor->config.hub);
        copy_findings(doctor, CODE_HUB_NO_SLURM, CODE_DOCTOR_HUB, SEVERITY_FAIL);
        copy_findings(doctor, CODE_HUB_BAD_CONFIG, CODE_DOCTOR_HUB, SEVERITY_FAIL);
        copy_findings(doctor, CODE_HUB_NO_NOTIFY, CODE_DOCTOR_HUB, SEVERITY_WARN);
        copy_findings(doctor, CODE_HUB_DAMAGED, CODE_DOCTOR_HUB, SEVERITY_FAIL);
        copy_findings(doctor, CODE_HUB_DATABASE_LOST, CODE_DOCTOR_HUB, SEVERITY_FAIL);
        copy_findings(doctor, CODE_HUB_DATABASE_RECOVERED, CODE_DOCTOR_HUB, SEVERITY_WARN);
        copy_findings(doctor, CODE_HUB_CANNOT_STORE, CODE_DOCTOR_HUB, SEVERITY_FAIL);
        if (doctor->hub.webhook_exposed)
            finding_advise(findings_add(&doctor->findings, CODE_DOCTOR_CONFIG, SEVERITY_WARN,
                                        BLAME_SITE, "any user can read the webhook's URL"),
                           "Keep it in a file of mode 600, and name that as notify_webhook.");
    }
    call_free(&call);
}

/* Slurm lets root, SlurmUser and its admins change a node. Nothing is tried, since a refusal is
 * logged by slurmctld as a security violation. */
void examine_draining(struct doctor *doctor)
{
    uid_t uid = (uid_t)doctor->hub.uid;
    const char *user = text_or(doctor->hub.user, "");
    const char *mode = text_or(doctor->hub.drain, "");
    auto_free char *slurm_user = uid ? slurm_setting("SlurmUser") : NULL;
    int right = !uid || user_in_list(slurm_user, uid) || text_equal(slurm_user, user)
                    ? 1
                    : slurm_is_admin(user);
    buf_printf(&doctor->detail, "drain = %s; the hub runs as %s", mode, user);
    if (right < 0)
        doctor_unknown(doctor, ", and Slurm does not say whether that is an admin");
    if (right) {
        copy_findings(doctor, CODE_DRAIN_FAILED, CODE_DOCTOR_DRAIN, SEVERITY_WARN);
        return;
    }
    enum severity severity = text_equal(mode, "on")    ? SEVERITY_FAIL
                             : text_equal(mode, "off") ? SEVERITY_INFO
                                                       : SEVERITY_WARN;
    finding_advise(findings_add(&doctor->findings, CODE_DOCTOR_DRAIN, severity, BLAME_SITE,
                                "the hub runs as %s, whom Slurm does not let drain nodes", user),
                   "Run it as root or SlurmUser (%s), or give %s Slurm's AdminLevel=Admin.",
                   text_or(slurm_user, "root"), user);
}

void examine_clocks(struct doctor *doctor)
{
    static const char advice[] = "Run chrony or another time service on all machines: credentials "
                                 "are refused if clocks are minutes apart.";
    /* The hub read its clock at some time between the question and the answer. */
    int64_t clock = doctor->hub.clock ? doctor->hub.clock : doctor->asked;
    int64_t ahead = doctor->asked - clock, behind = clock - doctor->answered;
    const char *nodes = text_or(doctor->hub.nodes.clocks_off, NULL);
    if (max64(ahead, behind) > CLOCK_SLACK)
        finding_advise(findings_add(&doctor->findings, CODE_DOCTOR_CLOCK, SEVERITY_WARN, BLAME_SITE,
                                    "the clock of %s is %s %s the hub's", doctor->host,
                                    text_duration(max64(ahead, behind)).text,
                                    ahead > 0 ? "ahead of" : "behind"),
                       advice);
    if (nodes) {
        struct finding *finding =
            findings_add(&doctor->findings, CODE_DOCTOR_CLOCK, SEVERITY_WARN, BLAME_SITE,
                         "the clock is up to %s from the hub's on %s",
                         text_duration(doctor->hub.nodes.clocks_off_by).text, nodes);
        finding_advise(finding, advice);
        finding_set_nodes(finding, nodes);
    }
    if (!doctor->findings.count)
        buf_printf(&doctor->detail, "%s within %s of the hub's",
                   doctor->hub.private ? "this one is" : "all are",
                   text_duration(CLOCK_SLACK).text);
}

void examine_modules(struct doctor *doctor)
{
    int64_t count = doctor->hub.nodes.module_count;
    const char *loose = text_or(doctor->hub.nodes.in_no_module, NULL),
               *unknown = text_or(doctor->hub.nodes.not_in_slurm, NULL);
    buf_printf(&doctor->detail, "%lld %s", (long long)count,
               text_plural((uint64_t)count, "module", "modules"));
    if (loose) {
        struct finding *finding = findings_add(
            &doctor->findings, CODE_DOCTOR_MODULES, count ? SEVERITY_WARN : SEVERITY_INFO,
            BLAME_SITE, "no module holds %s, so each is judged alone", loose);
        finding_advise(finding, "Name the nodes that fail together in rollcall.conf, with: "
                                "module NAME { nodes = HOSTLIST }");
        finding_set_nodes(finding, loose);
    }
    if (unknown)
        finding_advise(
            findings_add(&doctor->findings, CODE_DOCTOR_MODULES, SEVERITY_WARN, BLAME_SITE,
                         "rollcall.conf puts %s in modules, but Slurm has no such node", unknown),
            "Write each node's NodeName, as sinfo shows it.");
    copy_findings(doctor, CODE_MODULE_LEFT_OUT, CODE_DOCTOR_MODULES, SEVERITY_WARN);
}

static void report_nodes(struct doctor *doctor, const char *subject, const char *nodes,
                         enum severity severity, const char *what, const char *advice)
{
    if (!text_or(nodes, NULL))
        return;
    struct finding *finding = findings_add(&doctor->findings, CODE_DOCTOR_NODES, severity,
                                           BLAME_SITE, "rollcalld %s on %s", what, nodes);
    finding_advise(finding, "%s", advice);
    finding_set_subject(finding, subject);
    finding_set_nodes(finding, nodes);
}

static void report_unused_blocks(struct doctor *doctor)
{
    array_each (warning, &doctor->hub.nodes.unused_blocks) {
        struct finding *finding = findings_add(&doctor->findings, CODE_DOCTOR_NODES, SEVERITY_WARN,
                                               BLAME_SITE, "%s", *warning);
        finding_advise(finding,
                       "See what a node is held to with: rollcalld --check-config --node NAME");
        finding_set_subject(finding, *warning);
    }
}

void examine_nodes(struct doctor *doctor)
{
    int64_t away = doctor->hub.nodes.away_count;
    buf_printf(&doctor->detail, "%lld of %lld report", (long long)doctor->hub.nodes.reporting_count,
               (long long)doctor->hub.node_count);
    if (away)
        buf_printf(&doctor->detail, "; Slurm has %lld down or absent", (long long)away);
    report_nodes(doctor, "never_reported", doctor->hub.nodes.never_reported, SEVERITY_FAIL,
                 "has never reported",
                 "Install Rollcall there, and run: systemctl enable --now rollcalld");
    report_nodes(doctor, "silent", doctor->hub.nodes.silent, SEVERITY_FAIL, "has stopped reporting",
                 "Run rollcall doctor there, or: systemctl restart rollcalld");
    report_nodes(doctor, "bad_config", doctor->hub.nodes.bad_config, SEVERITY_WARN,
                 "runs on its last good config", "Run there: rollcalld --check-config");
    report_nodes(doctor, "other_version", doctor->hub.nodes.other_version, SEVERITY_INFO,
                 "has another version than the hub",
                 "They work together. Restart rollcalld there once it is upgraded.");
    report_unused_blocks(doctor);
}
