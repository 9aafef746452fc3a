#include "objects.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

/* The relocations that store a symbol's address. */
#if defined(__x86_64__)
#define BINDS(type)                                                                                \
    ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT || (type) == R_X86_64_64)
#elif defined(__aarch64__)
#define BINDS(type)                                                                                \
    ((type) == R_AARCH64_JUMP_SLOT || (type) == R_AARCH64_GLOB_DAT || (type) == R_AARCH64_ABS64)
#else
#error "The tracker supports x86-64 and aarch64"
#endif

static void *at(uintptr_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr): ELF's addresses are integers */
}

static uintptr_t dynamic_value(const struct object *object, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = object->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* glibc makes these addresses absolute, except in the vDSO. musl leaves them relative. */
static const void *dynamic_table(const struct object *object, ElfW(Sxword) tag)
{
    uintptr_t value = dynamic_value(object, tag);
    return at(value && value < object->base ? object->base + value : value);
}

void object_read(struct object *object, const struct dl_phdr_info *info)
{
    *object = (struct object){info->dlpi_addr, info->dlpi_name ? info->dlpi_name : "",
                              info->dlpi_phdr, info->dlpi_phnum};
    for (size_t i = 0; i < object->header_count; i++)
        if (object->headers[i].p_type == PT_DYNAMIC)
            object->dynamic = at(object->base + object->headers[i].p_vaddr);
    object->symbols = dynamic_table(object, DT_SYMTAB);
    object->names = dynamic_table(object, DT_STRTAB);
    object->gnu_hash = dynamic_table(object, DT_GNU_HASH);
    object->sysv_hash = object->gnu_hash ? NULL : dynamic_table(object, DT_HASH);
}

bool object_contains(const struct dl_phdr_info *info, uintptr_t address)
{
    for (size_t i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_LOAD &&
            address - info->dlpi_addr - info->dlpi_phdr[i].p_vaddr < info->dlpi_phdr[i].p_memsz)
            return true;
    return false;
}

/* The index of the symbol after `index` (0 for the first) in the name's hash chain, or 0. */
static uint32_t gnu_chain_next(const uint32_t *table, const char *name, uint32_t index)
{
    uint32_t bucket_count = table[0], first_symbol = table[1], hash = 5381;
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof *table);
    if (index)
        return buckets[bucket_count + index - first_symbol] & 1 ? 0 : index + 1;
    for (; *name; name++)
        hash = hash * 33 + (unsigned char)*name;
    return bucket_count ? buckets[hash % bucket_count] : 0;
}

/* The same for the older table. */
static uint32_t sysv_chain_next(const uint32_t *table, const char *name, uint32_t index)
{
    uint32_t bucket_count = table[0], hash = 0;
    if (index)
        return table[2 + bucket_count + index];
    for (; *name; name++) {
        hash = (hash << 4) + (unsigned char)*name;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    return bucket_count ? table[2 + hash % bucket_count] : 0;
}

/* The object's next definition of the name, or NULL. A name has one for each symbol version. */
static const ElfW(Sym) *
    next_definition(const struct object *object, const char *name, const ElfW(Sym) * previous)
{
    uint32_t index = previous ? (uint32_t)(previous - object->symbols) : 0;
    if (!object->symbols || !object->names || !(object->gnu_hash || object->sysv_hash))
        return NULL;
    while ((index = object->gnu_hash ? gnu_chain_next(object->gnu_hash, name, index)
                                     : sysv_chain_next(object->sysv_hash, name, index))) {
        const ElfW(Sym) *symbol = &object->symbols[index];
        unsigned type = ELF64_ST_TYPE(symbol->st_info);
        if (symbol->st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_OBJECT) &&
            strcmp(object->names + symbol->st_name, name) == 0)
            return symbol;
    }
    return NULL;
}

uintptr_t object_symbol(const struct object *object, const char *name)
{
    const ElfW(Sym) *symbol = next_definition(object, name, NULL);
    return symbol ? object->base + symbol->st_value : 0;
}

bool object_needs(const struct object *object, const char *part)
{
    for (const ElfW(Dyn) *entry = object->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED && strstr(object->names + entry->d_un.d_val, part))
            return true;
    return false;
}

struct lookup {
    const char *name;
    uintptr_t address;
};

static int look_up(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct lookup *lookup = context;
    struct object object;
    object_read(&object, info);
    lookup->address = object_symbol(&object, lookup->name);
    return lookup->address != 0;
}

uintptr_t objects_symbol(const char *name)
{
    struct lookup lookup = {name};
    dl_iterate_phdr(look_up, &lookup);
    return lookup.address;
}

struct patch {
    const struct redirect *redirects;
    size_t count;
    uintptr_t lowest, highest; /* of the originals */
    uintptr_t page_size;
    struct object object;
    uintptr_t open_page; /* a read-only page that is writable for now, or 0 */
    int open_protection; /* what that page gets back */
    bool failed;
};

/* The protection that the loader has given this address. */
static int protection_at(const struct patch *patch, uintptr_t address)
{
    const struct object *object = &patch->object;
    uintptr_t mask = ~(patch->page_size - 1);
    int protection = 0;
    for (size_t i = 0; i < object->header_count; i++) {
        const ElfW(Phdr) *header = &object->headers[i];
        uintptr_t start = object->base + header->p_vaddr, end = start + header->p_memsz;
        if (header->p_type == PT_GNU_RELRO && address >= (start & mask) && address < (end & mask))
            return PROT_READ;
        if (header->p_type == PT_LOAD && address >= start && address < end)
            protection = PROT_READ | (header->p_flags & PF_W ? PROT_WRITE : 0) |
                         (header->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}

static void close_page(struct patch *patch)
{
    if (patch->open_page)
        mprotect(at(patch->open_page), patch->page_size, patch->open_protection);
    patch->open_page = 0;
}

/* A page that holds code stays executable meanwhile, since another thread may run there. */
static void write_word(struct patch *patch, uintptr_t address, uintptr_t value)
{
    uintptr_t page = address & ~(patch->page_size - 1);
    int protection = protection_at(patch, address);
    bool sealed = !(protection & PROT_WRITE) && page != patch->open_page;
    if (sealed)
        close_page(patch);
    if (!protection || address % sizeof value ||
        (sealed && mprotect(at(page), patch->page_size, protection | PROT_WRITE) < 0)) {
        patch->failed = true;
        return;
    }
    if (sealed) {
        patch->open_page = page;
        patch->open_protection = protection;
    }
    __atomic_store_n((uintptr_t *)at(address), value, __ATOMIC_RELEASE);
}

/* Changes the symbol table, from which the loader makes all later bindings. */
static void patch_definitions(struct patch *patch, const struct dl_phdr_info *info)
{
    const struct object *object = &patch->object;
    for (const struct redirect *redirect = patch->redirects;
         redirect < patch->redirects + patch->count; redirect++) {
        const ElfW(Sym) *symbol = NULL;
        while (object_contains(info, redirect->original) &&
               (symbol = next_definition(object, redirect->name, symbol)))
            if (object->base + symbol->st_value == redirect->original)
                write_word(patch, (uintptr_t)&symbol->st_value,
                           redirect->replacement - object->base);
    }
}

/* Changes the bindings that the loader has already made from one table of relocations. */
static void patch_bindings(struct patch *patch, const ElfW(Rela) * table, size_t bytes)
{
    const struct object *object = &patch->object;
    for (size_t i = 0; table && object->symbols && i < bytes / sizeof *table; i++) {
        uintptr_t slot = object->base + table[i].r_offset, value;
        if (!BINDS(ELF64_R_TYPE(table[i].r_info)))
            continue;
        memcpy(&value, at(slot), sizeof value);
        if (value < patch->lowest || value > patch->highest)
            continue;
        const char *name = object->names + object->symbols[ELF64_R_SYM(table[i].r_info)].st_name;
        for (size_t j = 0; j < patch->count; j++)
            if (patch->redirects[j].original == value &&
                strcmp(patch->redirects[j].name, name) == 0)
                write_word(patch, slot, patch->redirects[j].replacement);
    }
}

static int patch_object(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct patch *patch = context;
    const struct object *object = &patch->object;
    if (object_contains(info, (uintptr_t)patch_object))
        return 0;
    object_read(&patch->object, info);
    patch_definitions(patch, info);
    patch_bindings(patch, dynamic_table(object, DT_RELA), dynamic_value(object, DT_RELASZ));
    patch_bindings(patch, dynamic_table(object, DT_JMPREL), dynamic_value(object, DT_PLTRELSZ));
    close_page(patch);
    return patch->failed;
}

bool objects_redirect(const struct redirect *redirects, size_t count)
{
    struct patch patch = {redirects, count, UINTPTR_MAX, 0, getauxval(AT_PAGESZ)};
    for (size_t i = 0; i < count; i++) {
        patch.lowest = redirects[i].original < patch.lowest ? redirects[i].original : patch.lowest;
        patch.highest =
            redirects[i].original > patch.highest ? redirects[i].original : patch.highest;
    }
    dl_iterate_phdr(patch_object, &patch);
    return !patch.failed;
}
