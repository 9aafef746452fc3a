/* Detects when a known MPI library is loaded, and sends its callers through the wrappers.
 *
 * The tracker defines no MPI symbol. The loader therefore decides, as it would without the tracker,
 * which functions exist and which library serves each caller. Only references that it binds to the
 * MPI library are redirected, so serial stubs and profiling tools are left as they are.
 */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "../core/objects.h"
#include "../python/exceptions.h"
#include "tracker.h"

/* Each call's two sizes under their MPI_ and PMPI_ names, and dladdr's two forms. */
#define MAX_REDIRECTS (4 * CALL_COUNT + 2)

mpi_function *real[CALL_COUNT][2][2];
struct attachment attachment;

static struct object library;
static struct redirect redirects[MAX_REDIRECTS];
static size_t redirect_count;
static int (*real_dladdr)(const void *, Dl_info *);
static int (*real_dladdr1)(const void *, Dl_info *, void **, int);

mpi_function *attach_function(const char *name)
{
    return (mpi_function *)pointer(object_symbol(&library, name));
}

/* Programs find the MPI's file by dladdr of one of its functions. A wrapper's address must give the
 * same answer as the function's would. */
static const struct redirect *redirect_to(const void *address)
{
    for (size_t i = 0; i < redirect_count; i++)
        if (pointer(redirects[i].replacement) == address)
            return &redirects[i];
    return NULL;
}

static int name_symbol(int found, const struct redirect *redirect, Dl_info *info)
{
    if (found && redirect) {
        info->dli_sname = redirect->name;
        info->dli_saddr = pointer(redirect->replacement);
    }
    return found;
}

static int wrap_dladdr(const void *address, Dl_info *info)
{
    const struct redirect *redirect = redirect_to(address);
    return name_symbol(real_dladdr(redirect ? pointer(redirect->original) : address, info),
                       redirect, info);
}

static int wrap_dladdr1(const void *address, Dl_info *info, void **extra, int flags)
{
    const struct redirect *redirect = redirect_to(address);
    return name_symbol(
        real_dladdr1(redirect ? pointer(redirect->original) : address, info, extra, flags),
        redirect, info);
}

static void add_redirect(const char *name, word original, word replacement)
{
    if (!original || !replacement)
        return;
    struct redirect *redirect = &redirects[redirect_count++];
    *redirect = (struct redirect){.original = original, .replacement = replacement};
    memcpy(redirect->name, name, strlen(name));
}

static void add_call(enum call_id id, bool large)
{
    char name[sizeof redirects->name] = "P";
    size_t length = strlen(call_rows[id].name);
    memcpy(name + 1, call_rows[id].name, length);
    memcpy(name + 1 + length, "_c", large ? 2 : 0);
    word profiling = object_symbol(&library, name), plain = object_symbol(&library, name + 1);
    real[id][large][false] = (mpi_function *)pointer(profiling);
    real[id][large][true] = (mpi_function *)pointer(plain);
    add_redirect(name + 1, plain, (word)wrapper_for(id, large, plain != profiling));
    add_redirect(name, profiling, (word)wrapper_for(id, large, false));
}

static void attach(const struct object *object, enum abi_kind kind)
{
    static word dladdr_address, dladdr1_address; /* kept, since the symbols change below */
    library = *object;
    redirect_count = 0;
    for (unsigned id = CALL_NONE + 1; id < CALL_COUNT; id++) {
        add_call(id, false);
        add_call(id, true);
    }
    if (!dladdr_address) {
        real_dladdr = pointer(dladdr_address = objects_symbol("dladdr"));
        real_dladdr1 = pointer(dladdr1_address = objects_symbol("dladdr1"));
    }
    add_redirect("dladdr", dladdr_address, (word)wrap_dladdr);
    add_redirect("dladdr1", dladdr1_address, (word)wrap_dladdr1);
    attachment.abi = kind;
    attachment.complete = objects_redirect(redirects, redirect_count);
}

/* Profiling tools such as Darshan define a few PMPI_ functions, and serial stubs none. */
static bool is_mpi_library(const struct object *object)
{
    static const char names[][28] = {"PMPI_Init",       "PMPI_Comm_rank",
                                     "PMPI_Comm_size",  "PMPI_Comm_group",
                                     "PMPI_Group_free", "PMPI_Group_translate_ranks",
                                     "PMPI_Type_size",  "PMPI_Query_thread"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (!object_symbol(object, names[i]))
            return false;
    return true;
}

/* From version 6, Open MPI keeps its predefined handles in libopen_mpi. Either MPI can also be
 * built for the MPI 5 standard ABI, as libmpi_abi, whose handles differ. */
static enum abi_kind abi_of(const struct object *object)
{
    if (strstr(object->path, "libmpi_abi"))
        return ABI_UNKNOWN;
    if (object_symbol(object, "ompi_mpi_comm_world") || object_needs(object, "libopen_mpi"))
        return ABI_OPEN_MPI;
    return object_symbol(object, "MPIR_Dup_fn") ? ABI_MPICH : ABI_UNKNOWN;
}

/* One pass over the loader's list. Objects are appended to it, so earlier ones need no second look
 * until one is unloaded. */
struct scan {
    word caller;
    size_t seen, skip;
    unsigned long long loads, unloads;
    bool caller_is_new, attached_is_loaded, found_unknown, found_pytorch;
    enum abi_kind abi;
    struct object found;
};

static struct {
    size_t count;
    unsigned long long loads, unloads;
} scanned;

static int scan_object(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct scan *scan = context;
    struct object object;
    if (!scan->seen) {
        if (scanned.count && info->dlpi_adds == scanned.loads)
            return 1;
        scan->loads = info->dlpi_adds;
        scan->unloads = info->dlpi_subs;
        scan->skip = scan->unloads == scanned.unloads ? scanned.count : 0;
        scan->attached_is_loaded = scan->skip && attachment.abi;
    }
    if (scan->seen++ < scan->skip)
        return 0;
    scan->caller_is_new |= object_contains(info, scan->caller);
    object_read(&object, info);
    scan->found_pytorch |= exceptions_is_pytorch(&object);
    /* The first object is the program. It calls an MPI that is linked into it directly. */
    if (scan->seen == 1 || !is_mpi_library(&object))
        return 0;
    enum abi_kind kind = abi_of(&object);
    if (object_symbol(&object, "PMPI_Init") == (word)wrapper_for(CALL_Init, false, false)) {
        scan->attached_is_loaded = true;
    } else if (kind && !scan->abi) {
        scan->abi = kind;
        scan->found = object;
    }
    scan->found_unknown |= !kind;
    return 0;
}

/* A caller that has just been loaded is being initialised by dlopen. Its lock is then held, so no
 * listed object is still being relocated by another thread. At startup no thread exists yet. */
static void scan_objects(word caller)
{
    struct scan scan = {caller};
    int saved = errno;
    if (attachment.initialized)
        return;
    dl_iterate_phdr(scan_object, &scan);
    if (!scan.seen || (scanned.count && !scan.caller_is_new))
        return;
    scanned.count = scan.seen;
    scanned.loads = scan.loads;
    scanned.unloads = scan.unloads;
    if (!scan.attached_is_loaded)
        attachment.abi = ABI_UNKNOWN;
    if (scan.abi && !attachment.abi)
        attach(&scan.found, scan.abi);
    else if (scan.found_unknown && !attachment.abi)
        page_report_unwatched(UNWATCHED_UNKNOWN_ABI);
    if (scan.found_pytorch)
        exceptions_watch();
    errno = saved;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the C library's own name */
EXPORT void __gmon_start__(void);

/* The startup code of every shared object calls this gprof hook, if it is defined, after relocation
 * and before the object's constructors. It gives notice of dlopen without wrapping that function,
 * which would change the search path of its callers. */
void __gmon_start__(void)
{
    scan_objects((word)__builtin_return_address(0));
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

/* For programs in which the hook is not ours: those built for gprof, or for musl. */
__attribute__((constructor)) static void scan_at_startup(void)
{
    if (!scanned.count)
        scan_objects(0);
}
