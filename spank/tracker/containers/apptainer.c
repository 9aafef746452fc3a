/* Adds binds and variables to `apptainer exec` and `apptainer run`. One bind is of
 * apptainer-env.sh, which Apptainer sources inside the container, and which decides there.
 *
 * A bind is fatal where Apptainer has no layer in which to make its mount point: with --writable,
 * or if the site has disabled underlay and an overlay cannot be mounted, which is not known
 * beforehand. It is ignored with a warning if the site forbids users' binds.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/auxv.h>

#include "../core/core.h"
#include "containers.h"
#include "ipc/nccl_page.h"

#define SCRIPT "apptainer-env.sh"
#define SCRIPT_INSIDE "/.singularity.d/env/99-zz-rollcall.sh"
#define MAX_ADDED 4
#define MAX_OPTION 1024

/* Apptainer splits values at commas and colons, and passes a variable's through a shell. */
static bool is_plain(const char *text)
{
    return !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                              "0123456789/._+-")];
}

/* The value of a line of apptainer.conf that sets this key, or NULL. */
static const char *setting(const char *line, const char *key)
{
    line += strspn(line, " \t");
    if (strncmp(line, key, strlen(key)) != 0)
        return NULL;
    line += strlen(key);
    line += strspn(line, " \t");
    return *line == '=' ? line + 1 + strspn(line + 1, " \t") : NULL;
}

static bool config_allows_binds(FILE *config)
{
    bool binds = true, underlay = true;
    for (char line[512]; fgets(line, sizeof line, config);) {
        const char *value;
        if ((value = setting(line, "user bind control")))
            binds &= strncmp(value, "yes", 3) == 0;
        if ((value = setting(line, "enable underlay")))
            underlay &= strncasecmp(value, "no", 2) != 0;
    }
    return binds && underlay;
}

/* The program in PREFIX/bin reads PREFIX/etc, and the one in /usr/bin reads /etc. */
static FILE *open_installed_config(void)
{
    char program[PATH_MAX] = "", path[PATH_MAX + 32];
    const char *tail = "/bin/apptainer";
    int prefix = (int)readlink("/proc/self/exe", program, sizeof program - 1) - (int)strlen(tail);
    if (prefix < 0 || strcmp(program + prefix, tail) != 0)
        return NULL;
    snprintf(path, sizeof path, "%.*s/etc/apptainer/apptainer.conf",
             strcmp(program, "/usr/bin/apptainer") == 0 ? 0 : prefix, program);
    return fopen(path, "re");
}

static const char *apptainer_variable(const char *prefix, const char *key)
{
    char name[32];
    snprintf(name, sizeof name, "%s_%s", prefix, key);
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* `path` is that of --config, or NULL. */
static bool site_allows_binds(const char *path)
{
    path = path ? path : apptainer_variable("APPTAINER", "CONFIG_FILE");
    path = path ? path : apptainer_variable("SINGULARITY", "CONFIG_FILE");
    FILE *config = path ? fopen(path, "re") : open_installed_config();
    bool allowed = config && config_allows_binds(config);
    if (config)
        fclose(config);
    return allowed;
}

/* Whether a user's mount may be at, or above, one of ours. */
static bool mount_conflicts(const char *text)
{
    const char *metadata = text ? strstr(text, "/.singularity.d") : NULL;
    return (metadata && strncmp(metadata, "/.singularity.d/libs", 20) != 0) ||
           (text && strstr(text, TRACKER_MOUNT));
}

static bool variables_allow_binds(const char *prefix)
{
    return !apptainer_variable(prefix, "WRITABLE") &&
           !mount_conflicts(apptainer_variable(prefix, "BIND")) &&
           !mount_conflicts(apptainer_variable(prefix, "BINDPATH")) &&
           !mount_conflicts(apptainer_variable(prefix, "MOUNT"));
}

/* Short options can be joined, up to the first that takes a value. */
static bool is_writable_option(const char *option)
{
    if (option[0] == '-' && option[1] != '-')
        return option[strcspn(option, "wBHoSW=")] == 'w';
    return strcmp(option, "--writable") == 0 || strncmp(option, "--writable=", 11) == 0;
}

/* `words` starts at the subcommand. The options have ended by the second word in a row that is not
 * one. An instance's mounts cannot be added to. */
static bool options_allow_binds(char *const *words)
{
    for (size_t i = 1; words[i]; i++) {
        if (is_writable_option(words[i]) || mount_conflicts(words[i]) ||
            strncmp(words[i], "instance://", 11) == 0)
            return false;
        if (*words[i] != '-' && *words[i - 1] != '-')
            break;
    }
    return true;
}

/* The index of exec or run, or 0 for another subcommand or an unknown global option. */
static int find_subcommand(int argc, char **argv, const char **config)
{
    for (int i = 1; i < argc; i++) {
        const char *option = argv[i];
        if (*option != '-')
            return !strcmp(option, "exec") || !strcmp(option, "run") ? i : 0;
        if (!strcmp(option, "-c") || !strcmp(option, "--config"))
            *config = argv[++i];
        else if (strncmp(option, "--config=", 9) == 0)
            *config = option + 9;
        else if (option[1] != '-' && strchr(option, 'c'))
            break;
    }
    return 0;
}

/* Options to add to the command line. */
struct added {
    char options[MAX_ADDED][MAX_OPTION];
    size_t count;
};

/* --cleanenv drops the job's variables, but not those of --env. */
static void pass_variable(struct added *added, const char *name)
{
    const char *value = getenv(name);
    if (value && *value && is_plain(value))
        snprintf(added->options[added->count++], MAX_OPTION, "--env=%s=%.32s", name, value);
}

static bool make_options(struct added *added, const struct exports *exports)
{
    char script[PATH_MAX];
    snprintf(script, sizeof script, "%s/" SCRIPT, exports->libraries);
    if (!is_plain(script) || !is_plain(exports->sockets) || !is_plain(exports->socket_name) ||
        access(script, R_OK) < 0 ||
        snprintf(added->options[0], MAX_OPTION,
                 "--bind=%s:" TRACKER_MOUNT "/lib,%s:" TRACKER_MOUNT "/run,%s:" SCRIPT_INSIDE,
                 exports->libraries, exports->sockets, script) >= MAX_OPTION)
        return false;
    snprintf(added->options[1], MAX_OPTION, "--env=" TRACKER_SOCKET "=" TRACKER_MOUNT "/run/%.200s",
             exports->socket_name);
    added->count = 2;
    pass_variable(added, NCCL_SITE_MODE);
    pass_variable(added, NCCL_USER_MODE);
    return true;
}

void apptainer_restart(const struct exports *exports, int argc, char **argv)
{
    struct added added;
    const char *config = NULL;
    int subcommand = find_subcommand(argc, argv, &config);
    if (!subcommand || !options_allow_binds(argv + subcommand) ||
        !variables_allow_binds("APPTAINER") || !variables_allow_binds("SINGULARITY") ||
        !site_allows_binds(config) || !make_options(&added, exports))
        return;
    char **words = calloc((size_t)argc + added.count + 1, sizeof *words), **next = words;
    if (!words)
        return;
    for (int i = 0; i < argc; i++) {
        *next++ = argv[i];
        for (size_t j = 0; i == subcommand && j < added.count; j++)
            *next++ = added.options[j];
    }
    execv(pointer(getauxval(AT_EXECFN)), words);
    free(words);
}
