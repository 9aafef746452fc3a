/* The symbols that NCCL looks up. A process has one profiler, and NCCL_PROFILER_PLUGIN overrides
 * the other ways to name one. So if NCCL would have loaded another without that variable, these
 * symbols resolve to the other's, and the tracker stays out.
 *
 * This is decided here and not at the launch, because a job's script may set NCCL_CONF_FILE or
 * LD_LIBRARY_PATH later, and because jobs without NCCL should read no file in a home folder.
 */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "../core/objects.h"
#include "ipc/nccl_conf.h"
#include "tracker.h"

#define INTERFACES 16            /* more than NCCL has, so that a later profiler is passed on too */
#define FIRST_NET_PROFILER 22800 /* the version of NCCL that began to look there */
#define DEFAULT_PROFILER "libnccl-profiler.so"

bool kernel_events, broadcasts_as_collectives;
int nccl_version;

static const void *chosen[INTERFACES + 1];

/* What is loaded in the process. */
struct loaded {
    const char *nccl; /* the path of the object that holds NCCL, if it exports ncclGetVersion */
    const char *net;  /* the path of a network plugin, in which NCCL looks for a profiler last */
};

static uintptr_t versioned_symbol(const struct object *object, const char *stem, int version)
{
    char name[32];
    snprintf(name, sizeof name, "%s_v%d", stem, version);
    return object_symbol(object, name);
}

static int examine_object(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct loaded *loaded = context;
    struct object object;
    object_read(&object, info);
    int (*get_version)(int *) = pointer(object_symbol(&object, "ncclGetVersion"));
    if (get_version && !loaded->nccl && get_version(&nccl_version) == 0)
        loaded->nccl = object.path;
    for (int version = 1; *object.path && !loaded->net && version <= 2 * INTERFACES; version++)
        if (versioned_symbol(&object, "ncclNetPlugin", version))
            loaded->net = object.path;
    return 0;
}

/* The profiler that the user's file names, or else the site's; or an empty string. */
static void read_configured(char name[NCCL_CONF_LINE])
{
    const char *own = getenv("NCCL_CONF_FILE"), *home = getenv("HOME");
    char path[PATH_MAX] = "";
    if (own && *own)
        snprintf(path, sizeof path, "%s", own);
    else if (home)
        snprintf(path, sizeof path, "%s/.nccl.conf", home);
    if (!nccl_conf_profiler(path, name))
        nccl_conf_profiler(NCCL_SITE_CONF, name);
}

/* Takes the symbols of a library that is a profiler. Before glibc 2.34, dlopen is in a library that
 * NCCL links and the tracker does not. */
static bool adopt(const char *file)
{
    void *(*open_library)(const char *, int) = pointer(objects_symbol("dlopen"));
    void *(*find_symbol)(void *, const char *) = pointer(objects_symbol("dlsym"));
    if (!open_library || !find_symbol)
        return false;
    void *library = open_library(strcasecmp(file, "STATIC_PLUGIN") ? file : NULL, RTLD_NOW);
    bool found = false;
    for (int version = 1; library && version <= INTERFACES; version++) {
        char name[32];
        snprintf(name, sizeof name, "ncclProfiler_v%d", version);
        chosen[version] = find_symbol(library, name);
        found |= chosen[version] != NULL;
    }
    return found;
}

/* NCCL's own run path, where it has one, is its folder. */
static bool adopt_by_name(const char *file, const char *nccl)
{
    char beside[PATH_MAX];
    const char *slash = nccl && !strchr(file, '/') ? strrchr(nccl, '/') : NULL;
    return adopt(file) || (slash &&
                           snprintf(beside, sizeof beside, "%.*s/%s", (int)(slash - nccl), nccl,
                                    file) < (int)sizeof beside &&
                           adopt(beside));
}

/* Whether the user or the site wants another profiler, or none. */
static bool yield_to_another(const struct loaded *loaded)
{
    char name[NCCL_CONF_LINE], full[NCCL_CONF_LINE + sizeof DEFAULT_PROFILER];
    read_configured(name);
    snprintf(full, sizeof full, "libnccl-profiler-%s.so", name);
    return strcasecmp(name, "none") == 0 ||
           adopt_by_name(*name ? name : DEFAULT_PROFILER, loaded->nccl) ||
           (*name && !strchr(name, '/') && adopt_by_name(full, loaded->nccl)) ||
           (loaded->net && (!nccl_version || nccl_version >= FIRST_NET_PROFILER) &&
            adopt(loaded->net));
}

static bool is_mode(const char *mode)
{
    return mode &&
           (!strcasecmp(mode, "off") || !strcasecmp(mode, "calls") || !strcasecmp(mode, "kernels"));
}

__attribute__((constructor)) static void choose(void)
{
    int saved = errno;
    struct loaded loaded = {0};
    const char *mode = getenv(is_mode(getenv(NCCL_USER_MODE)) ? NCCL_USER_MODE : NCCL_SITE_MODE),
               *merged = getenv("NCCL_ALLGATHERV_ENABLE");
    dl_iterate_phdr(examine_object, &loaded);
    kernel_events = mode && strcasecmp(mode, "kernels") == 0;
    broadcasts_as_collectives = merged && strcmp(merged, "0") == 0;
    if (!yield_to_another(&loaded) && getenv(TRACKER_SOCKET) &&
        !(mode && strcasecmp(mode, "off") == 0)) {
        chosen[4] = &profiler_v4;
        chosen[5] = &profiler_v5;
    }
    errno = saved;
}

/* Each is an indirect function, for which dlsym returns what the resolver does, even NULL. */
#define EXPORT_INTERFACE(version)                                                                  \
    __attribute__((used)) static void (*resolve_v##version(void))(void)                            \
    {                                                                                              \
        return pointer((word)chosen[version]);                                                     \
    }                                                                                              \
    EXPORT void ncclProfiler_v##version(void) __attribute__((ifunc("resolve_v" #version)))

EXPORT_INTERFACE(1);
EXPORT_INTERFACE(2);
EXPORT_INTERFACE(3);
EXPORT_INTERFACE(4);
EXPORT_INTERFACE(5);
EXPORT_INTERFACE(6);
EXPORT_INTERFACE(7);
EXPORT_INTERFACE(8);
EXPORT_INTERFACE(9);
EXPORT_INTERFACE(10);
EXPORT_INTERFACE(11);
EXPORT_INTERFACE(12);
EXPORT_INTERFACE(13);
EXPORT_INTERFACE(14);
EXPORT_INTERFACE(15);
EXPORT_INTERFACE(16);
