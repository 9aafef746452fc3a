/* Recognizes a container runtime, and tells the daemon whether the tracker got into a container. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "../core/core.h"
#include "../core/objects.h"
#include "base/preload.h"
#include "containers.h"
#include "ipc/nccl_page.h"

/* When a program starts a container. */
enum starts { STARTS_UNKNOWN, STARTS_ALWAYS, STARTS_BY_SUBCOMMAND };

static const struct runtime {
    char name[12];
    enum starts starts;
} runtimes[] = {{"apptainer", STARTS_BY_SUBCOMMAND}, {"singularity", STARTS_BY_SUBCOMMAND},
                {"enroot", STARTS_BY_SUBCOMMAND},    {"sarus", STARTS_BY_SUBCOMMAND},
                {"podman", STARTS_BY_SUBCOMMAND},    {"podman-hpc", STARTS_BY_SUBCOMMAND},
                {"udocker", STARTS_BY_SUBCOMMAND},   {"ch-run", STARTS_ALWAYS},
                {"shifter", STARTS_ALWAYS},          {"proot", STARTS_UNKNOWN},
                {"bwrap", STARTS_UNKNOWN},           {"chroot", STARTS_UNKNOWN}};

static const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static const struct runtime *find_runtime(void)
{
    const char *path = pointer(getauxval(AT_EXECFN));
    for (size_t i = 0; path && i < COUNT(runtimes); i++)
        if (strcmp(file_name(path), runtimes[i].name) == 0)
            return &runtimes[i];
    return NULL;
}

static bool starts_container(const struct runtime *runtime, int argc, char **argv)
{
    for (int i = 1; runtime->starts == STARTS_BY_SUBCOMMAND && i < argc; i++)
        if (!strcmp(argv[i], "exec") || !strcmp(argv[i], "run") || !strcmp(argv[i], "start"))
            return true;
    return runtime->starts == STARTS_ALWAYS;
}

/* Removes a variable whose value was a tracker's path, by overwriting it with a shorter one. */
static void remove_variable(const char *name, char *value)
{
    static const char unused[] = "SLURM_ROLLCALL_UNUSED=";
    memcpy(value - strlen(name) - 1, unused, sizeof unused);
}

/* The strings are changed in place, since Go's runtime reads the original ones. */
static void leave_environment(void)
{
    char *list = getenv("LD_PRELOAD"), *profiler = getenv(NCCL_PLUGIN_VARIABLE);
    bool has_tracker = list && strstr(list, tracker_file);
    preload_remove(list, tracker_file);
    if (has_tracker && !*list)
        remove_variable("LD_PRELOAD", list);
    if (profiler && strcmp(file_name(profiler), NCCL_TRACKER_FILE) == 0)
        remove_variable(NCCL_PLUGIN_VARIABLE, profiler);
}

static bool find_exports(struct exports *exports)
{
    const char *socket = getenv(TRACKER_SOCKET);
    exports->libraries = getenv(TRACKER_FOLDER);
    if (!exports->libraries || *exports->libraries != '/' || !socket || *socket != '/')
        return false;
    exports->socket_name = file_name(socket);
    snprintf(exports->sockets, sizeof exports->sockets, "%.*s",
             (int)(exports->socket_name - socket - 1), socket);
    return access(exports->libraries, X_OK) == 0 && access(exports->sockets, X_OK) == 0;
}

/* A script with a runtime's name has its interpreter's arguments, and may run anything. */
static void bring_in(int argc, char **argv)
{
    static struct exports exports;
    char program[PATH_MAX] = "";
    if (!find_exports(&exports) || readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return;
    if (strcmp(file_name(program), "apptainer") == 0)
        apptainer_restart(&exports, argc, argv);
    else if (strcmp(file_name(program), "ch-run") == 0)
        charliecloud_attach(&exports);
}

/* The variable is changed so that this process's descendants do not report again. */
static void report_entry(void)
{
    char *entering = getenv(TRACKER_ENTERING);
    if (!entering || *entering != '1')
        return;
    *entering = '0';
    datagram_send(&(struct datagram){{MESSAGE_VERSION, MESSAGE_USER_IN_CONTAINER}});
}

void containers_start(int argc, char **argv)
{
    int saved = errno;
    const struct runtime *runtime = find_runtime();
    report_entry();
    if (runtime)
        leave_environment();
    /* Only glibc passes arguments to a constructor. */
    if (runtime && objects_symbol("gnu_get_libc_version") &&
        starts_container(runtime, argc, argv)) {
        page_report_unwatched(UNWATCHED_CONTAINER);
        bring_in(argc, argv);
    }
    errno = saved;
}
