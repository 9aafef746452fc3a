/* rollcall doctor: the table of its checks, and the local ones: config and rollcalld. It
 * changes nothing, and needs neither root nor anything to be running. */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/io.h"
#include "cli/doctor/checks.h"
#include "cli/lib/show.h"
#include "ipc/message.h"
#include "proto/report.h"

void doctor_skip(struct doctor *doctor, const char *why)
{
    doctor->skipped = true;
    buf_puts(&doctor->detail, why);
}

void doctor_unknown(struct doctor *doctor, const char *why)
{
    doctor->unknown = true;
    buf_puts(&doctor->detail, why);
}

static bool slurmd_runs(void)
{
    auto_closedir DIR *proc = dir_open(AT_FDCWD, "/proc");
    for (struct dirent *entry; proc && (entry = dir_next(proc));) {
        char path[sizeof entry->d_name + 8], name[32];
        snprintf(path, sizeof path, "%s/comm", entry->d_name);
        if (file_read_line(dirfd(proc), path, name, sizeof name) == 0 && text_equal(name, "slurmd"))
            return true;
    }
    return false;
}

/* A login node may run a slurmd only to fetch the config, so the hub's answer takes precedence. */
bool doctor_is_node(const struct doctor *doctor)
{
    return doctor->hub.node_count ? doctor->hub.node != NULL : slurmd_runs();
}

bool doctor_is_head(const struct doctor *doctor)
{
    const char *hub = text_or(doctor->hub.host, text_or(doctor->config.hub, ""));
    size_t length = strcspn(hub, ".:");
    return length && length == strcspn(doctor->host, ".") && !strncmp(hub, doctor->host, length);
}

static void examine_file_mode(struct doctor *doctor, const char *path)
{
    struct stat file;
    if (stat(path, &file) < 0)
        return;
    if (file.st_mode & S_IWOTH)
        finding_advise(
            findings_add(&doctor->findings, CODE_DOCTOR_CONFIG, SEVERITY_FAIL, BLAME_SITE,
                         "anyone can write to %s, which configures daemons that run as root", path),
            "Run: chmod 644 %s", path);
    else if (!(file.st_mode & S_IROTH))
        finding_advise(findings_add(&doctor->findings, CODE_DOCTOR_CONFIG, SEVERITY_WARN,
                                    BLAME_SITE, "users cannot read %s, so rollcall fails for them",
                                    path),
                       "Run: chmod 644 %s", path);
}

static void examine_config(struct doctor *doctor)
{
    auto_buf struct buf why = {0};
    auto_free char *path = config_path();
    int error = config_load(&doctor->config, path, &why);
    if (!error && doctor->config.hub) {
        buf_puts(&doctor->detail, path);
        examine_file_mode(doctor, path);
        return;
    }
    if (error)
        config_defaults(&doctor->config);
    else
        buf_printf(&why, "%s does not name the hub", path);
    struct finding *finding = findings_add(&doctor->findings, CODE_DOCTOR_CONFIG, SEVERITY_FAIL,
                                           BLAME_SITE, "%s", text_or(why.data, strerror(-error)));
    finding_advise(finding, !error             ? "Add the line: hub = HOST"
                            : error == -ENOENT ? "Create it, with the line: hub = HOST"
                            : error == -EACCES ? "Make it and its folder readable by everyone."
                                               : "Fix that line, on every machine.");
}

/* Connects to the socket that any user may use. Nothing is sent. */
static int reach_daemon(const char *path)
{
    struct sockaddr_un address;
    socket_address(&address, path, USER_SOCKET_SUFFIX);
    auto_close int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ? -errno : 0;
}

static void examine_daemon(struct doctor *doctor)
{
    const char *path = doctor->config.socket;
    int error = reach_daemon(path);
    if (error && !doctor_is_node(doctor)) {
        doctor_skip(doctor, "this is not a compute node");
    } else if (error == -EACCES) {
        finding_advise(
            findings_add(&doctor->findings, CODE_DOCTOR_DAEMON, SEVERITY_FAIL, BLAME_NODE,
                         "users' ranks cannot reach rollcalld at %s" USER_SOCKET_SUFFIX, path),
            "Give the folders above it the mode 755.");
    } else if (error) {
        finding_advise(findings_add(&doctor->findings, CODE_DOCTOR_DAEMON, SEVERITY_FAIL,
                                    BLAME_NODE, "rollcalld does not listen at %s on %s", path,
                                    doctor->host),
                       "Run: systemctl enable --now rollcalld");
    } else if (doctor->hub.node_silent) {
        finding_advise(
            findings_add(&doctor->findings, CODE_DOCTOR_DAEMON, SEVERITY_FAIL, BLAME_NODE,
                         "rollcalld runs on %s, but the hub does not hear from it", doctor->host),
            "See journalctl -u rollcalld, then run: systemctl restart rollcalld");
    } else {
        buf_printf(&doctor->detail, "rollcalld listens at %s", path);
    }
}

/* In order: a check may use what earlier ones have learnt. */
static const struct doctor_check {
    const char *name;
    void (*run)(struct doctor *doctor);
    bool needs_hub, names_nodes;
} doctor_checks[] = {
    {"config", examine_config},
    {"munge", examine_credentials},
    {"hub", examine_hub},
    {"plugin", examine_plugin},
    {"daemon", examine_daemon},
    {"draining", examine_draining, true},
    {"clocks", examine_clocks, true},
    {"modules", examine_modules, true, true},
    {"nodes", examine_nodes, true, true},
};

static const char *status_of(const struct doctor *doctor)
{
    return findings_reach(&doctor->findings, SEVERITY_FAIL)   ? "fail"
           : findings_reach(&doctor->findings, SEVERITY_WARN) ? "warn"
           : doctor->unknown                                  ? "unknown"
           : doctor->skipped                                  ? "skipped"
                                                              : "ok";
}

static void run(struct invocation *call)
{
    struct doctor doctor = {0};
    CLEANUP(health_report_free) struct health_report results = {0};
    gethostname(doctor.host, sizeof doctor.host - 1);
    json_set_text(call->result, "host", doctor.host);
    for (size_t i = 0; i < COUNT(doctor_checks); i++) {
        if (doctor_checks[i].needs_hub && !doctor.hub.node_count)
            doctor_skip(&doctor, doctor.has_hub ? "the hub knows no nodes yet" : "needs the hub");
        else if (doctor_checks[i].names_nodes && doctor.hub.private)
            doctor_skip(&doctor, "Slurm's PrivateData keeps nodes from users; run it as an admin");
        else
            doctor_checks[i].run(&doctor);
        *array_push(&results.checks) =
            (struct check_summary){xstrdup(doctor_checks[i].name), xstrdup(status_of(&doctor)),
                                   xstrdup(buf_text(&doctor.detail))};
        if (doctor.unknown)
            call->status = STATUS_UNKNOWN;
        findings_append(&results.findings, &doctor.findings);
        findings_free(&doctor.findings);
        buf_free(&doctor.detail);
        doctor.skipped = doctor.unknown = false;
    }
    findings_sort(&results.findings);
    codec_encode_into(&health_results_schema, &results, call->result);
    doctor_reply_free(&doctor.hub);
    config_free(&doctor.config);
}

static void show(const struct invocation *call)
{
    show_checks(call->result, stdout);
}

const struct command doctor_command = {
    "doctor",
    "",
    "Is Rollcall itself installed and wired correctly? Says how to fix what is not.",
    "It looks at this machine, and at the cluster through the hub. It changes nothing.\n"
    "\n"
    "Examples:\n"
    "  rollcall doctor\n"
    "  srun -w n3 rollcall doctor\n",
    .run = run,
    .show = show,
};
