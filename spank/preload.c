/* In slurmstepd: puts the tracker in the step's LD_PRELOAD, or takes out one that it has inherited.
 *
 * The daemon keeps a file beside its socket while the site has the tracker on, so that no step has
 * to wait for an answer.
 */
#include "base/preload.h"

#include <dlfcn.h>
#include <fcntl.h>

#include "base/install.h"
#include "base/io.h"
#include "base/user.h"
#include "ipc/calls.h"
#include "launch/probe.h"
#include "plugin.h"

static bool site_wants(const struct step *step, const char *socket_path)
{
    auto_buf struct buf text = {0};
    auto_free char *path = text_format("%s" TRACKER_SWITCH_SUFFIX, socket_path);
    if (!path || file_read(AT_FDCWD, path, MAX_CONFIG_BYTES, &text) < 0)
        return false;
    struct message fields = {.fields = text.data, .length = text.length};
    return user_job_in_scope(message_text(&fields, "users"), message_text(&fields, "partitions"),
                             (uid_t)step->uid, step->partition);
}

void preload_arrange(spank_t spank, const struct step *step, const char *socket_path)
{
    static const char marker = 0;
    char **env = NULL;
    Dl_info plugin;
    spank_get_item(spank, S_JOB_ENV, &env);
    const char *inherited = env_get(env, "LD_PRELOAD");
    bool wanted = step && !step_in_container(env) && site_wants(step, socket_path) &&
                  dladdr(&marker, &plugin);
    auto_free char *tracker =
        wanted ? install_path(plugin.dli_fname, PLUGIN_DIR, PLUGIN_DIR, TRACKER_FILE) : NULL;
    auto_free char *own = text_copy(text_or(inherited, ""));
    wanted = tracker && !strpbrk(tracker, ": ") && access(tracker, R_OK) == 0;
    preload_remove(own, TRACKER_FILE);
    if (!own || (!wanted && text_equal(own, text_or(inherited, ""))))
        return;
    /* Last, so that the user's own tools see each call first. */
    auto_free char *list =
        text_format("%s%s%s", own, wanted && *own ? ":" : "", wanted ? tracker : "");
    auto_free char *socket = text_format("%s" USER_SOCKET_SUFFIX, socket_path);
    if (!list || !socket)
        return;
    if (*list)
        spank_setenv(spank, "LD_PRELOAD", list, 1);
    else
        spank_unsetenv(spank, "LD_PRELOAD");
    if (wanted)
        spank_setenv(spank, TRACKER_SOCKET, socket, 1);
}
