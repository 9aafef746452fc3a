/* The tracker is loaded into every program of a job. These keep it from being noticed. */
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/preload.h"
#include "tracker.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): AddressSanitizer's own name */
EXPORT const char *__asan_default_options(void);

/* Otherwise it refuses to run behind any preloaded library. */
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

/* A container's loader would not find this file, and would say so for every command. The variable
 * is changed in place, since Go's runtime reads the original strings. */
static void leave_environment(void)
{
    static const char *const runtimes[] = {
        "apptainer", "singularity", "run-singularity", "ch-run", "enroot", "shifter", "sarus",
        "podman",    "podman-hpc",  "udocker",         "proot",  "bwrap",  "chroot"};
    const char *path = pointer(getauxval(AT_EXECFN)), *slash = path ? strrchr(path, '/') : NULL;
    for (size_t i = 0; path && i < sizeof runtimes / sizeof *runtimes; i++)
        if (strcmp(slash ? slash + 1 : path, runtimes[i]) == 0)
            preload_remove(getenv("LD_PRELOAD"), TRACKER_FILE);
}

struct dynamic {
    const ElfW(Sym) * symbols;
    const char *names;
    const ElfW(Rela) * relocations;
    size_t relocation_count, named_from;
};

static void read_dynamic(const struct dl_phdr_info *object, const ElfW(Dyn) * entry,
                         struct dynamic *table)
{
    for (; entry->d_tag != DT_NULL; entry++) {
        /* The loader has made most of these absolute. */
        const void *address = pointer(
            entry->d_un.d_ptr + (entry->d_un.d_ptr < object->dlpi_addr ? object->dlpi_addr : 0));
        if (entry->d_tag == DT_SYMTAB)
            table->symbols = address;
        else if (entry->d_tag == DT_STRTAB)
            table->names = address;
        else if (entry->d_tag == DT_RELA)
            table->relocations = address;
        else if (entry->d_tag == DT_RELASZ)
            table->relocation_count = entry->d_un.d_val / sizeof(ElfW(Rela));
        else if (entry->d_tag == DT_RELACOUNT) /* these come first, and name no symbol */
            table->named_from = entry->d_un.d_val;
    }
}

static void clear_slot(word address, bool read_only)
{
    word size = getauxval(AT_PAGESZ), start = address & ~(size - 1);
    if (read_only && mprotect(pointer(start), size, PROT_READ | PROT_WRITE) < 0)
        return;
    *(word *)pointer(address) = 0;
    if (read_only)
        mprotect(pointer(start), size, PROT_READ);
}

/* A program may ask whether it has MPI by a weak reference. Where only the tracker answered, it
 * must read as NULL again. */
static int clear_weak_references(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct dynamic table = {0};
    word page_mask = ~(getauxval(AT_PAGESZ) - 1), sealed_from = 0, sealed_to = 0,
         writable_from = UINTPTR_MAX;
    for (const ElfW(Phdr) *header = object->dlpi_phdr;
         header < object->dlpi_phdr + object->dlpi_phnum; header++) {
        word start = object->dlpi_addr + header->p_vaddr;
        if (header->p_type == PT_DYNAMIC)
            read_dynamic(object, pointer(start), &table);
        if (header->p_type == PT_LOAD && header->p_flags & PF_W && start < writable_from)
            writable_from = start;
        if (header->p_type == PT_GNU_RELRO) {
            sealed_from = start & page_mask;
            sealed_to = (start + header->p_memsz) & page_mask;
        }
    }
    for (size_t i = table.named_from;
         table.symbols && table.names && table.relocations && i < table.relocation_count; i++) {
        const ElfW(Sym) *symbol = &table.symbols[ELF64_R_SYM(table.relocations[i].r_info)];
        word address = object->dlpi_addr + table.relocations[i].r_offset;
        if (symbol->st_shndx != SHN_UNDEF || ELF64_ST_BIND(symbol->st_info) != STB_WEAK ||
            address < writable_from)
            continue;
        const char *name = table.names + symbol->st_name;
        Dl_info found, own;
        if (strncmp(name + (*name == 'P'), "MPI_", 4) == 0 &&
            dladdr(*(void **)pointer(address), &found) && dladdr(&direct, &own) &&
            found.dli_fbase == own.dli_fbase && !dlsym(RTLD_NEXT, name) && dlerror())
            clear_slot(address, address >= sealed_from && address < sealed_to);
    }
    return 0;
}

__attribute__((constructor)) static void arrive(void)
{
    leave_environment();
    dl_iterate_phdr(clear_weak_references, NULL);
}
