/* Checks that a node with `tracker = on` can load the trackers into jobs. */
#include <sys/stat.h>

#include "base/install.h"
#include "cli/doctor/checks.h"
#include "ipc/calls.h"
#include "ipc/nccl_conf.h"

static void examine_library(struct doctor *doctor, const char *plugin, const char *file,
                            const char *library)
{
    auto_free char *path = install_path(plugin, PLUGIN_DIR, PLUGIN_DIR, file);
    struct stat found;
    if (path && stat(path, &found) == 0 && found.st_mode & S_IROTH)
        return;
    struct finding *finding =
        findings_add(&doctor->findings, CODE_DOCTOR_PLUGIN, SEVERITY_WARN, BLAME_SITE,
                     "users cannot read %s, so %s is not tracked on %s", text_or(path, file),
                     library, doctor->host);
    finding_advise(finding, "Install it there, readable by everyone.");
    finding_set_subject(finding, file);
}

void examine_trackers(struct doctor *doctor, const char *plugin)
{
    char profiler[NCCL_CONF_LINE];
    if (!doctor->config.tracker || !doctor_is_node(doctor))
        return;
    examine_library(doctor, plugin, TRACKER_FILE, "MPI");
    if (text_equal(doctor->config.tracker_nccl, "off"))
        return;
    examine_library(doctor, plugin, NCCL_TRACKER_FILE, "NCCL");
    auto_free char *conf = text_format("%s" NCCL_SITE_CONF, doctor->config.root);
    if (nccl_conf_profiler(conf, profiler) && *profiler && !strstr(profiler, NCCL_TRACKER_FILE))
        finding_advise(findings_add(&doctor->findings, CODE_DOCTOR_PLUGIN, SEVERITY_INFO,
                                    BLAME_SITE,
                                    NCCL_SITE_CONF " sets NCCL's profiler to %s, so NCCL is not "
                                                   "tracked on %s",
                                    profiler, doctor->host),
                       "Remove that line to track NCCL, or set tracker_nccl = off.");
}
