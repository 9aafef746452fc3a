/* Reads Slurm's settings: from files before slurmctld, so that most answers need nothing running.
 */
#include "cli/doctor/slurm_conf.h"

#include <fcntl.h>
#include <strings.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/hostlist.h"
#include "base/io.h"
#include "base/text.h"

#define COMMAND_DEADLINE (3 * SECOND)

char *slurm_conf_path(void)
{
    /* The last is a configless machine's copy. */
    const char *places[] = {getenv("SLURM_CONF"), SLURM_CONF_DIR "/slurm.conf",
                            "/run/slurm/conf/slurm.conf"};
    for (size_t i = 0; i < COUNT(places); i++)
        if (places[i] && access(places[i], R_OK) == 0)
            return xstrdup(places[i]);
    return NULL;
}

struct lookup {
    const char *key;
    char *value;
};

/* Fits both slurm.conf's "Key=value" and scontrol's "Key   = value". */
static void take_setting(void *context, const char *path, int number, char *line)
{
    (void)path, (void)number;
    struct lookup *lookup = context;
    size_t length = strlen(lookup->key);
    for (char *at = line; (at = strcasestr(at, lookup->key)); at += length) {
        char *value = at + length + strspn(at + length, " \t");
        if (*value != '=' || (at > line && !strchr(" \t", at[-1])))
            continue;
        value += strspn(value, "= \t\"");
        free(lookup->value);
        lookup->value = xalloc(strndup(value, strcspn(value, " \t\"(")));
    }
}

char *slurm_conf_value(const char *key)
{
    struct lookup lookup = {key};
    auto_free char *path = slurm_conf_path();
    if (path)
        slurm_read_lines(path, take_setting, &lookup);
    return lookup.value;
}

/* The user's own Slurm comes first, as it does for their srun. */
static char *find_program(const char *name)
{
    auto_free char *folders =
        text_format("%s:" SLURM_BIN_DIR ":" SLURM_BIN_DIR "/../sbin", text_or(getenv("PATH"), ""));
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        char *path = *folder == '/' ? text_format("%s/%s", folder, name) : NULL;
        if (path && access(path, X_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}

/* Returns the command's status as from waitpid, or a negative errno. */
static int run_slurm_command(char *const argv[], struct buf *output)
{
    auto_free char *path = find_program(argv[0]);
    struct child child = {.deadline = clock_steady() + COMMAND_DEADLINE, .limit = MB};
    int error = path ? child_run(&child, path, argv, environ) : -ENOENT;
    *output = child.output;
    return error ? error : child.status;
}

char *slurm_setting(const char *key)
{
    auto_buf struct buf text = {0};
    struct lookup lookup = {key, slurm_conf_value(key)};
    if (!lookup.value &&
        run_slurm_command((char *[]){"scontrol", "show", "config", NULL}, &text) == 0)
        for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
            take_setting(&lookup, NULL, 0, line);
    return lookup.value;
}

static unsigned release_of(char *program)
{
    auto_buf struct buf text = {0};
    if (run_slurm_command((char *[]){program, "-V", NULL}, &text) != 0)
        return 0;
    /* "slurm 24.05.1" or "slurm-wlm 22.05.8", perhaps after warnings about the config. */
    for (char *rest = text.data, *line, *end; (line = strsep(&rest, "\n"));) {
        const char *number = text_after(line, "slurm ");
        number = number ? number : text_after(line, "slurm-wlm ");
        unsigned long year = number ? strtoul(number, &end, 10) : 0;
        if (year && *end == '.')
            return (unsigned)(year << 8 | strtoul(end + 1, NULL, 10));
    }
    return 0;
}

unsigned slurm_release(bool of_slurmd)
{
    unsigned release = release_of(of_slurmd ? "slurmd" : "sinfo");
    return release ? release : release_of(of_slurmd ? "sinfo" : "slurmd");
}

int slurm_is_admin(const char *user)
{
    auto_buf struct buf text = {0};
    auto_free char *storage = slurm_setting("AccountingStorageType");
    auto_free char *which = text_format("names=%s", user);
    if (!storage)
        return -1;
    if (!strstr(storage, "slurmdbd"))
        return 0;
    char *argv[] = {"sacctmgr", "-nP", "show", "user", which, "format=adminlevel", NULL};
    /* With PrivateData, sacctmgr silently omits another user's row. */
    if (run_slurm_command(argv, &text) != 0 || (!text.length && geteuid() != 0))
        return -1;
    return strstr(buf_text(&text), "Administrator") != NULL;
}

bool slurm_conf_is_cached(const char *path)
{
    return text_after(path, "/run/slurm") || strstr(path, "/conf-cache/");
}

int slurm_srun_has_plugin(void)
{
    auto_buf struct buf text = {0};
    if (run_slurm_command((char *[]){"srun", "--help", NULL}, &text) != 0)
        return -1;
    return strstr(buf_text(&text), "--rollcall") != NULL;
}
