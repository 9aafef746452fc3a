/* In slurmstepd: puts the trackers in the step's LD_PRELOAD and NCCL_PROFILER_PLUGIN, or takes out
 * those that it has inherited.
 *
 * The daemon keeps a file beside its socket while the site has the tracker on, so that no step has
 * to wait for an answer.
 *
 * A step that a plugin starts in a container gets only the variables from which enroot's hook
 * brings the trackers in: see tracker/containers.
 */
#include "base/preload.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/user.h"
#include "ipc/calls.h"
#include "ipc/nccl_page.h"
#include "launch/probe.h"
#include "plugin.h"

/* Reads the daemon's file into `text`. */
static bool site_wants(const struct step *step, const char *socket_path, struct buf *text)
{
    auto_free char *path = text_format("%s" TRACKER_SWITCH_SUFFIX, socket_path);
    if (!path || file_read(AT_FDCWD, path, MAX_CONFIG_BYTES, text) < 0)
        return false;
    struct message fields = {.fields = text->data, .length = text->length};
    return user_job_in_scope(message_text(&fields, "users"), message_text(&fields, "partitions"),
                             (uid_t)step->uid, step->partition);
}

/* The path of a library in `folder`, or NULL if it is not installed there or `folder` is NULL. */
static char *find_library(const char *folder, const char *file)
{
    char *path = folder ? text_format("%s/%s", folder, file) : NULL;
    if (path && !strpbrk(path, ": ") && access(path, R_OK) == 0)
        return path;
    free(path);
    return NULL;
}

/* The plugin's folder, or NULL. */
static char *find_folder(void)
{
    char *path = plugin_file_path(PLUGIN_DIR, "");
    if (path)
        *strrchr(path, '/') = '\0';
    return path;
}

static void set_or_unset(spank_t spank, const char *name, const char *value)
{
    if (value)
        spank_setenv(spank, name, value, 1);
    else
        spank_unsetenv(spank, name);
}

static void arrange_mpi(spank_t spank, char *const *env, const char *tracker)
{
    const char *inherited = text_or(env_get(env, "LD_PRELOAD"), "");
    auto_free char *own = text_copy(inherited);
    preload_remove(own, TRACKER_FILE);
    if (!own || (!tracker && text_equal(own, inherited)))
        return;
    /* Last, so that the user's own tools see each call first. */
    auto_free char *list =
        text_format("%s%s%s", own, tracker && *own ? ":" : "", text_or(tracker, ""));
    if (list)
        set_or_unset(spank, "LD_PRELOAD", *list ? list : NULL);
}

/* A profiler that the variable names is left alone. The tracker itself yields to one that is named
 * elsewhere: see tracker/nccl/exports.c. */
static void arrange_nccl(spank_t spank, char *const *env, const char *folder, const char *mode,
                         bool in_container)
{
    const char *inherited = text_or(env_get(env, NCCL_PLUGIN_VARIABLE), ""),
               *slash = strrchr(inherited, '/');
    bool ours = slash && text_equal(slash + 1, NCCL_TRACKER_FILE);
    bool wanted = mode && !text_equal(mode, "off") && (ours || !*inherited);
    auto_free char *tracker = wanted ? find_library(folder, NCCL_TRACKER_FILE) : NULL;
    set_or_unset(spank, NCCL_SITE_MODE, tracker ? mode : NULL);
    if (tracker || ours)
        set_or_unset(spank, NCCL_PLUGIN_VARIABLE, in_container ? NULL : tracker);
}

/* Setting a variable may move the environment. */
static char **job_env(spank_t spank)
{
    char **env = NULL;
    spank_get_item(spank, S_JOB_ENV, &env);
    return env;
}

void preload_arrange(spank_t spank, const struct step *step, const char *socket_path)
{
    auto_buf struct buf text = {0};
    auto_free char *socket = text_format("%s" USER_SOCKET_SUFFIX, socket_path);
    bool wanted = step && socket && site_wants(step, socket_path, &text);
    bool in_container = step_in_container(job_env(spank));
    struct message fields = {.fields = text.data, .length = text.length};
    if (wanted)
        spank_setenv(spank, TRACKER_SOCKET, socket, 1);
    auto_free char *folder = wanted ? find_folder() : NULL;
    auto_free char *tracker = find_library(folder, TRACKER_FILE);
    set_or_unset(spank, TRACKER_FOLDER, tracker ? folder : NULL);
    arrange_mpi(spank, job_env(spank), in_container ? NULL : tracker);
    arrange_nccl(spank, job_env(spank), folder, wanted ? message_text(&fields, "nccl") : NULL,
                 in_container);
}
