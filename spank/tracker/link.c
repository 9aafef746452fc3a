/* Finds the real MPI, and any profiling tool that stands before it. */
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "tracker.h"

#define MAX_OBJECTS 4096
#define MPI_ERROR 15 /* an error class in every MPI */

mpi_function *real[CALL_COUNT][2];
bool direct;

static mpi_function *tools[CALL_COUNT][2];
static void *library, *library_base;

static void *base_of(const void *address)
{
    Dl_info object;
    return address && dladdr(address, &object) ? object.dli_fbase : NULL;
}

struct object_search {
    size_t wanted, seen;
    const char *name;
};

static int name_object(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    struct object_search *search = context;
    search->name = object->dlpi_name;
    return search->seen++ == search->wanted;
}

/* Python loads MPI with RTLD_LOCAL, where RTLD_NEXT does not see it. */
static void *find_anywhere(const char *name)
{
    void *symbol = dlsym(RTLD_NEXT, name);
    for (size_t i = 1; !symbol && i < MAX_OBJECTS; i++) {
        struct object_search search = {.wanted = i};
        if (!dl_iterate_phdr(name_object, &search))
            break;
        void *object = dlopen(search.name, RTLD_LAZY | RTLD_NOLOAD);
        symbol = object ? dlsym(object, name) : NULL;
        symbol = base_of(symbol) == base_of(&direct) ? NULL : symbol;
        if (object)
            dlclose(object);
    }
    return symbol;
}

static void find_library(void)
{
    Dl_info found;
    void *init = find_anywhere("PMPI_Init");
    if (init && dladdr(init, &found)) {
        library = dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
        library_base = found.dli_fbase;
    }
}

void *link_symbol(const char *name, bool own)
{
    void *symbol = library ? dlsym(library, name) : NULL;
    return !own || base_of(symbol) == library_base ? symbol : NULL;
}

bool link_is_named(const char *part_of_name)
{
    Dl_info found;
    return dladdr(library_base, &found) && strstr(found.dli_fname, part_of_name);
}

static void link_all(void)
{
    bool any_tool = false;
    find_library();
    for (unsigned i = 2; i < 2 * CALL_COUNT; i++) {
        char name[64];
        snprintf(name, sizeof name, "P%s%s", call_rows[i / 2].name, i % 2 ? "_c" : "");
        void *inner = link_symbol(name, false), *outer = dlsym(RTLD_NEXT, name + 1);
        /* A serial stub library has only the MPI_ names. */
        real[i / 2][i % 2] = (mpi_function *)(inner ? inner : outer);
        tools[i / 2][i % 2] = inner && outer != inner && base_of(outer) != library_base
                                  ? (mpi_function *)outer
                                  : NULL;
        any_tool |= tools[i / 2][i % 2] != NULL;
    }
    dlerror();
    direct = library && !any_tool;
}

static int fail(void)
{
    return MPI_ERROR;
}

mpi_function *link_tool(enum call_id id, bool large)
{
    if (!library && !real[id][large])
        link_all();
    return tools[id][large];
}

mpi_function *link_real(enum call_id id, bool large)
{
    char name[64];
    link_tool(id, large);
    snprintf(name, sizeof name, "%s%s", call_rows[id].name, large ? "_c" : "");
    if (!real[id][large])
        real[id][large] = (mpi_function *)find_anywhere(name);
    return real[id][large] ? real[id][large] : (mpi_function *)fail;
}
