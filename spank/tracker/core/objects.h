/* The ELF objects that are loaded in this process: their symbols, and changes to their bindings.
 *
 * These functions read the loader's own tables. They do not call dlopen or dlsym, which would
 * allocate memory and reset the program's dlerror().
 */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A view of one loaded object, valid while it stays loaded. */
struct object {
    uintptr_t base;
    const char *path;
    const ElfW(Phdr) * headers;
    size_t header_count;
    const ElfW(Dyn) * dynamic;
    const ElfW(Sym) * symbols;
    const char *names;
    const uint32_t *gnu_hash, *sysv_hash;
};

/* A function whose callers are sent to another. */
struct redirect {
    char name[40];
    uintptr_t original, replacement;
};

/* Fills in the view of an object that dl_iterate_phdr has listed. */
void object_read(struct object *object, const struct dl_phdr_info *info);

/* Whether the address is in one of the object's segments. */
bool object_contains(const struct dl_phdr_info *info, uintptr_t address);

/* The address of a function or variable that the object defines, or 0. */
uintptr_t object_symbol(const struct object *object, const char *name);

/* Whether the name of a library that the object needs contains `part`. */
bool object_needs(const struct object *object, const char *part);

/* The first definition in load order, or 0. A program's copy of a library's variable comes first.
 */
uintptr_t objects_symbol(const char *name);

/* Makes every reference that is or would be bound to an original reach its replacement: those bound
 * already, lazy ones, those of objects loaded later, and dlsym. References that the loader binds to
 * another definition, or to none, stay as they are, and so do the tracker's own. False if some
 * memory could not be made writable. */
bool objects_redirect(const struct redirect *redirects, size_t count);
