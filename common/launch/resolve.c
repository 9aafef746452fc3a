/* A fast path that repeats the loader's search for the common case, since running the loader is
 * most of a check's cost. It never reports a fault: if anything is missing or unusual it returns
 * false, and the loader is asked. */
#include <fcntl.h>
#include <sys/mman.h>

#include "launch/ldcache.h"
#include "launch/probe.h"

#define MAX_OBJECTS 256

struct object {
    const struct object *parent; /* the first that needed it */
    char *name, *path, *soname;
    char *rpath, *runpath;
    int fd;
    struct elf elf;
    struct elf_versions defined;
};

struct resolver {
    struct probe *probe;
    struct ldcache cache;
    struct names plain_folders;
    struct object objects[MAX_OBJECTS];
    size_t count;
};

enum outcome { NOT_HERE, FOUND, UNSURE };

static enum outcome open_object(struct resolver *resolver, const struct object *parent,
                                const char *name, const char *path)
{
    probe_touch(resolver->probe, path);
    if (resolver->count == MAX_OBJECTS)
        return UNSURE;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return errno == ENOENT ? NOT_HERE : UNSURE;
    struct object *object = &resolver->objects[resolver->count++];
    struct elf *elf = &object->elf;
    *object = (struct object){parent, text_copy(name), text_copy(path), .fd = fd};
    if (elf_read(object->fd, elf) < 0 || !elf_is_native(elf) || !elf->wide || !elf->is_dynamic ||
        elf->is_unusual || (parent && !elf->is_library))
        return UNSURE;
    object->soname = elf_string(object->fd, elf, elf->soname);
    object->runpath = elf_string(object->fd, elf, elf->runpath);
    object->rpath = elf->runpath ? NULL : elf_string(object->fd, elf, elf->rpath);
    return (elf->runpath ? object->runpath : elf->rpath ? object->rpath : "") ? FOUND : UNSURE;
}

/* Whether the loader would look in the folder itself, and in none for this CPU below it. */
static bool is_plain(struct resolver *resolver, const char *folder)
{
    static const char *const special[] = {"glibc-hwcaps", "tls",      "x86_64",  "haswell",
                                          "xeon_phi",     "avx512_1", "aarch64", "atomics"};
    if (names_has(&resolver->plain_folders, folder))
        return true;
    probe_touch(resolver->probe, folder);
    for (size_t i = 0; i < COUNT(special); i++) {
        auto_free char *path = text_format("%s/%s", folder, special[i]);
        if (access(path, F_OK) == 0)
            return false;
    }
    return names_add(&resolver->plain_folders, folder) == 0;
}

/* False on a filesystem that is mounted noexec. */
static bool may_map(int fd)
{
    void *page = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    return page != MAP_FAILED && munmap(page, 1) == 0;
}

/* `owner` is the object whose folder $ORIGIN stands for. */
static enum outcome search(struct resolver *resolver, const struct object *needer, const char *name,
                           const char *list, const struct object *owner)
{
    auto_free char *copy = text_or(list, NULL) ? text_copy(list) : NULL;
    for (char *rest = copy, *item; (item = strsep(&rest, ":"));) {
        const char *tail = text_after(item, "$ORIGIN");
        tail = tail ? tail : text_after(item, "${ORIGIN}");
        int origin = (int)(text_basename(owner->path) - owner->path) - 1;
        auto_free char *folder =
            tail ? text_format("%.*s%s", origin, owner->path, tail) : text_copy(text_or(item, "."));
        auto_free char *path = text_format("%s/%s", folder, name);
        if (strpbrk(folder, "$;") || (tail && *tail && *tail != '/') || !is_plain(resolver, folder))
            return UNSURE;
        enum outcome outcome = open_object(resolver, needer, name, path);
        if (outcome == FOUND && !may_map(resolver->objects[resolver->count - 1].fd))
            return UNSURE;
        if (outcome != NOT_HERE)
            return outcome;
    }
    return NOT_HERE;
}

static struct object *find_loaded(struct resolver *resolver, const char *name)
{
    for (struct object *at = resolver->objects; at < resolver->objects + resolver->count; at++)
        if (text_equal(at->name, name) || text_equal(at->soname, name))
            return at;
    return NULL;
}

static bool load(struct resolver *resolver, const struct object *needer, const char *name)
{
    enum outcome outcome = NOT_HERE;
    if (find_loaded(resolver, name))
        return true;
    if (strpbrk(name, "/$"))
        return *name == '/' && !strchr(name, '$') &&
               open_object(resolver, needer, name, name) == FOUND;
    for (const struct object *at = needer; !needer->runpath && at && !outcome; at = at->parent)
        outcome = search(resolver, needer, name, at->rpath, at);
    if (!outcome)
        outcome = search(resolver, needer, name, env_get(resolver->probe->env, "LD_LIBRARY_PATH"),
                         resolver->objects);
    if (!outcome)
        outcome = search(resolver, needer, name, needer->runpath, needer);
    const char *cached = outcome ? NULL : ldcache_find(&resolver->cache, name);
    return (cached ? open_object(resolver, needer, name, cached) : outcome) == FOUND;
}

static bool load_needed(struct resolver *resolver, const struct object *object)
{
    array_each (offset, &object->elf.needed) {
        auto_free char *name = elf_string(object->fd, &object->elf, *offset);
        if (!name || !load(resolver, object, name))
            return false;
    }
    return true;
}

static bool defines(struct object *library, uint32_t hash)
{
    if (!library->defined.count)
        elf_defined_versions(library->fd, &library->elf, &library->defined);
    array_each (version, &library->defined)
        if (version->hash == hash)
            return true;
    return false;
}

static bool has_its_versions(struct resolver *resolver, const struct object *object)
{
    struct elf_versions needed = {0};
    struct object *library = NULL;
    bool has_all = elf_needed_versions(object->fd, &object->elf, &needed);
    array_each (version, &needed) {
        if (version == needed.at || version->library != version[-1].library) {
            auto_free char *name = elf_string(object->fd, &object->elf, version->library);
            library = name ? find_loaded(resolver, name) : NULL;
        }
        has_all = has_all && library && defines(library, version->hash);
    }
    free(needed.at);
    return has_all;
}

static bool load_all(struct resolver *resolver, const char *program, const char *loader)
{
    const struct object *first = resolver->objects;
    auto_free char *preloads = text_copy(text_or(env_get(resolver->probe->env, "LD_PRELOAD"), ""));
    if (access("/etc/ld.so.preload", F_OK) == 0 || !ldcache_open(&resolver->cache) ||
        open_object(resolver, NULL, "", program) != FOUND ||
        open_object(resolver, first, loader, loader) != FOUND)
        return false;
    for (char *rest = preloads, *name; (name = strsep(&rest, ": "));)
        if (*name && !load(resolver, first, name))
            return false;
    for (size_t i = 0; i < resolver->count; i++)
        if (!load_needed(resolver, &resolver->objects[i]))
            return false;
    for (size_t i = 0; i < resolver->count; i++)
        if (!has_its_versions(resolver, &resolver->objects[i]))
            return false;
    return true;
}

bool resolve_libraries(struct probe *probe, const char *program, const char *loader,
                       struct names *paths)
{
    auto_free struct resolver *resolver = xcalloc(1, sizeof *resolver);
    resolver->probe = probe;
    bool complete = load_all(resolver, program, loader);
    for (struct object *at = resolver->objects; at < resolver->objects + resolver->count; at++) {
        if (complete && at->parent) {
            names_add(paths, at->path);
            build_note(probe, &probe->library_builds, text_basename(at->path), at->fd, &at->elf);
        }
        close(at->fd);
        elf_free(&at->elf);
        void *const owned[] = {at->name,  at->path,    at->soname,
                               at->rpath, at->runpath, at->defined.at};
        for (size_t i = 0; i < COUNT(owned); i++)
            free(owned[i]);
    }
    ldcache_close(&resolver->cache);
    names_free(&resolver->plain_folders);
    return complete;
}
