#include "doctor.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/io.h"
#include "client/munged.h"
#include "ipc/message.h"

void visit_skip(struct visit *visit, const char *why)
{
    visit->skipped = true;
    buf_puts(&visit->detail, why);
}

void visit_give_up(struct visit *visit, const char *why)
{
    visit->unknown = true;
    buf_puts(&visit->detail, why);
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

/* A login node may run a slurmd only to fetch the config, so the hub's word comes first. */
bool visit_is_node(const struct visit *visit)
{
    return json_number(visit->hub, "node_count", 0) ? json_text(visit->hub, "node") != NULL
                                                    : slurmd_runs();
}

bool visit_is_head(const struct visit *visit)
{
    const char *hub = text_or(json_text(visit->hub, "host"), text_or(visit->config.hub, ""));
    size_t length = strcspn(hub, ".:");
    return length && length == strcspn(visit->host, ".") && !strncmp(hub, visit->host, length);
}

static void examine_file_mode(struct visit *visit, const char *path)
{
    struct stat file;
    if (stat(path, &file) < 0)
        return;
    if (file.st_mode & S_IWOTH)
        finding_advise(findings_add(&visit->findings, CODE_DOCTOR_CONFIG, SEVERITY_FAIL, BLAME_SITE,
                                    "anyone can write to %s, which root's daemons obey", path),
                       "Run: chmod 644 %s", path);
    else if (!(file.st_mode & S_IROTH))
        finding_advise(findings_add(&visit->findings, CODE_DOCTOR_CONFIG, SEVERITY_WARN, BLAME_SITE,
                                    "users cannot read %s, so rollcall fails for them", path),
                       "Run: chmod 644 %s", path);
}

static void examine_config(struct visit *visit)
{
    auto_buf struct buf why = {0};
    auto_free char *path = config_path();
    int error = path ? config_load(&visit->config, path, &why) : -ENOMEM;
    if (!error && visit->config.hub) {
        buf_puts(&visit->detail, path);
        examine_file_mode(visit, path);
        return;
    }
    if (error)
        config_defaults(&visit->config);
    else
        buf_printf(&why, "%s does not name the hub", path);
    struct finding *finding = findings_add(&visit->findings, CODE_DOCTOR_CONFIG, SEVERITY_FAIL,
                                           BLAME_SITE, "%s", text_or(why.data, strerror(-error)));
    finding_advise(finding, !error             ? "Add the line: hub = HOST"
                            : error == -ENOENT ? "Create it, with the line: hub = HOST"
                            : error == -EACCES ? "Make it and its folder readable by everyone."
                                               : "Mend that line, on every machine.");
}

static void examine_munge(struct visit *visit)
{
    const char *socket = visit->config.munge_socket;
    struct munged_result result = munged_call(socket, MUNGED_ENCODE, "rollcall doctor");
    auto_free char *credential = result.text;
    if (credential) {
        result = munged_call(socket, MUNGED_DECODE, credential);
        free(result.text);
    }
    visit->has_munge = !result.error;
    if (visit->has_munge) {
        buf_puts(&visit->detail, "munged signs and verifies");
        return;
    }
    struct finding *finding =
        findings_add(&visit->findings, CODE_DOCTOR_MUNGE, SEVERITY_FAIL, BLAME_SITE,
                     "nothing can be signed on %s: %s", visit->host, result.why);
    finding_advise(finding, "Run: systemctl enable --now munge");
    finding_advise(finding,
                   "If munged has a socket of its own, set munge_socket in rollcall.conf.");
}

/* By the socket that anyone may use. Nothing is sent. */
static int reach_daemon(const char *path)
{
    struct sockaddr_un address;
    socket_address(&address, path, GUEST_SUFFIX);
    auto_close int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ? -errno : 0;
}

static void examine_daemon(struct visit *visit)
{
    const char *path = visit->config.socket;
    int error = reach_daemon(path);
    if (error && !visit_is_node(visit)) {
        visit_skip(visit, "this is not a compute node");
    } else if (error == -EACCES) {
        finding_advise(findings_add(&visit->findings, CODE_DOCTOR_DAEMON, SEVERITY_FAIL, BLAME_NODE,
                                    "users' ranks cannot reach rollcalld at %s" GUEST_SUFFIX, path),
                       "Give the folders above it the mode 755.");
    } else if (error) {
        finding_advise(findings_add(&visit->findings, CODE_DOCTOR_DAEMON, SEVERITY_FAIL, BLAME_NODE,
                                    "rollcalld does not listen at %s on %s", path, visit->host),
                       "Run: systemctl enable --now rollcalld");
    } else if (json_flag(visit->hub, "node_silent")) {
        finding_advise(findings_add(&visit->findings, CODE_DOCTOR_DAEMON, SEVERITY_FAIL, BLAME_NODE,
                                    "rollcalld runs on %s, but the hub does not hear from it",
                                    visit->host),
                       "See journalctl -u rollcalld, then run: systemctl restart rollcalld");
    } else {
        buf_printf(&visit->detail, "rollcalld listens at %s", path);
    }
}

/* Each may use what those before it have learnt. */
static const struct examination {
    const char *name;
    void (*run)(struct visit *visit);
    bool needs_hub, names_nodes;
} examinations[] = {
    {"config", examine_config},
    {"munge", examine_munge},
    {"hub", examine_hub},
    {"plugin", examine_plugin},
    {"daemon", examine_daemon},
    {"draining", examine_draining, true},
    {"clocks", examine_clocks, true},
    {"modules", examine_modules, true, true},
    {"nodes", examine_nodes, true, true},
};

static const char *status_of(const struct visit *visit)
{
    return findings_reach(&visit->findings, SEVERITY_FAIL)   ? "fail"
           : findings_reach(&visit->findings, SEVERITY_WARN) ? "warn"
           : visit->unknown                                  ? "unknown"
           : visit->skipped                                  ? "skipped"
                                                             : "ok";
}

static void run(struct invocation *call)
{
    struct visit visit = {0};
    auto_findings struct findings findings = {0};
    gethostname(visit.host, sizeof visit.host - 1);
    json_set_text(call->result, "host", visit.host);
    json_object *list = json_set_list(call->result, "checks");
    for (size_t i = 0; i < COUNT(examinations); i++) {
        if (examinations[i].needs_hub && !json_number(visit.hub, "node_count", 0))
            visit_skip(&visit, visit.hub ? "the hub knows no nodes yet" : "it takes the hub");
        else if (examinations[i].names_nodes && json_flag(visit.hub, "private"))
            visit_skip(&visit, "Slurm's PrivateData keeps nodes from users; run it as an admin");
        else
            examinations[i].run(&visit);
        json_object *item = json_append_object(list);
        json_set_text(item, "name", examinations[i].name);
        json_set_text(item, "status", status_of(&visit));
        json_set_text(item, "detail", buf_text(&visit.detail));
        if (visit.unknown)
            call->status = STATUS_UNKNOWN;
        findings_append(&findings, &visit.findings);
        findings_free(&visit.findings);
        buf_free(&visit.detail);
        visit.skipped = visit.unknown = false;
    }
    findings_sort(&findings);
    json_set_findings(call->result, &findings);
    json_drop(&visit.hub);
    config_free(&visit.config);
}

static void show(const struct invocation *call)
{
    show_checks(call->result);
}

const struct command doctor_command = {
    "doctor",
    "",
    "Is Rollcall itself installed and wired correctly? Says how to mend what is not.",
    "It looks at this machine, and at the cluster through the hub. It changes nothing.\n"
    "\n"
    "Examples:\n"
    "  rollcall doctor\n"
    "  srun -w n3 rollcall doctor\n",
    .run = run,
    .show = show,
};
