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

static uint32_t gnu_hash_of(const char *name)
{
    uint32_t hash = 5381;
    for (; *name; name++)
        hash = hash * 33 + (unsigned char)*name;
    return hash;
}

/* The index of the symbol after `index` (0 for the first) that has the name's hash, or 0. */
static uint32_t gnu_chain_next(const uint32_t *table, const char *name, uint32_t index)
{
    uint32_t bucket_count = table[0], first_symbol = table[1];
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof *table);
    const uint32_t *chain = buckets + bucket_count;
    if (!bucket_count || (index && chain[index - first_symbol] & 1))
        return 0;
    uint32_t hash = gnu_hash_of(name);
    index = index ? index + 1 : buckets[hash % bucket_count];
    while (index && (chain[index - first_symbol] ^ hash) >> 1)
        index = chain[index - first_symbol] & 1 ? 0 : index + 1;
    return index;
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

#define FILTER_BITS 8192

/* Whole pages that have one protection. */
struct span {
    uintptr_t start, end;
    int protection;
};

struct patch {
    const struct redirect *redirects;
    size_t count;
    uint64_t filter[FILTER_BITS / 64]; /* a bit for each original; see filter_bit */
    uintptr_t page_size;
    struct object object;
    struct span open; /* read-only pages that are writable for now */
    bool failed;
};

static size_t filter_bit(uintptr_t address)
{
    return address / 16 % FILTER_BITS;
}

/* The pages around this address that the loader has given the same protection. */
static struct span span_at(const struct patch *patch, uintptr_t address)
{
    const struct object *object = &patch->object;
    uintptr_t mask = ~(patch->page_size - 1);
    struct span span = {0};
    for (size_t i = 0; i < object->header_count; i++) {
        const ElfW(Phdr) *header = &object->headers[i];
        uintptr_t start = object->base + header->p_vaddr, end = start + header->p_memsz;
        if (header->p_type == PT_GNU_RELRO && address >= (start & mask) && address < (end & mask))
            return (struct span){start & mask, end & mask, PROT_READ};
        if (header->p_type == PT_LOAD && address >= start && address < end)
            span = (struct span){start & mask, (end + ~mask) & mask,
                                 PROT_READ | (header->p_flags & PF_W ? PROT_WRITE : 0) |
                                     (header->p_flags & PF_X ? PROT_EXEC : 0)};
    }
    return span;
}

static void close_span(struct patch *patch)
{
    if (patch->open.start)
        mprotect(at(patch->open.start), patch->open.end - patch->open.start,
                 patch->open.protection);
    patch->open = (struct span){0};
}

/* A system call for each word would take milliseconds, so the pages from `first` to `last` are
 * opened together. Those that hold code stay executable, since another thread may run there. */
static bool open_span(struct patch *patch, struct span span, uintptr_t first, uintptr_t last)
{
    uintptr_t mask = ~(patch->page_size - 1), end = (last & mask) + patch->page_size;
    close_span(patch);
    span.start = span.start > first ? span.start : first & mask;
    span.end = span.end < end ? span.end : end;
    if (mprotect(at(span.start), span.end - span.start, span.protection | PROT_WRITE) < 0)
        return false;
    patch->open = span;
    return true;
}

/* Later writes are expected between `first` and `last`. */
static void write_word(struct patch *patch, uintptr_t address, uintptr_t value, uintptr_t first,
                       uintptr_t last)
{
    bool writable = address >= patch->open.start && address < patch->open.end;
    if (!writable) {
        struct span span = span_at(patch, address);
        writable = span.protection & PROT_WRITE ||
                   (span.protection && open_span(patch, span, first, last));
    }
    if (writable && address % sizeof value == 0)
        __atomic_store_n((uintptr_t *)at(address), value, __ATOMIC_RELEASE);
    else
        patch->failed = true;
}

/* The addresses from the object's first segment to the end of its last. */
static struct span extent_of(const struct object *object)
{
    struct span extent = {UINTPTR_MAX, 0};
    for (size_t i = 0; i < object->header_count; i++) {
        uintptr_t start = object->base + object->headers[i].p_vaddr;
        if (object->headers[i].p_type != PT_LOAD)
            continue;
        extent.start = start < extent.start ? start : extent.start;
        extent.end = start + object->headers[i].p_memsz;
    }
    return extent;
}

/* Changes the symbol table, from which the loader makes all later bindings. */
static void patch_definitions(struct patch *patch)
{
    const struct object *object = &patch->object;
    struct span extent = extent_of(object);
    uintptr_t last = (uintptr_t)object->names; /* linkers put the names after the symbols */
    for (const struct redirect *redirect = patch->redirects;
         redirect < patch->redirects + patch->count; redirect++) {
        const ElfW(Sym) *symbol = NULL;
        while (redirect->original >= extent.start && redirect->original < extent.end &&
               (symbol = next_definition(object, redirect->name, symbol))) {
            uintptr_t address = (uintptr_t)&symbol->st_value;
            last = address > last ? address : last;
            if (object->base + symbol->st_value == redirect->original)
                write_word(patch, address, redirect->replacement - object->base,
                           (uintptr_t)object->symbols, last);
        }
    }
}

/* Changes the bindings that the loader has already made from one table of relocations. */
static void patch_bindings(struct patch *patch, const ElfW(Rela) * table, size_t from, size_t bytes)
{
    const struct object *object = &patch->object;
    for (size_t i = from; table && object->symbols && i < bytes / sizeof *table; i++) {
        uintptr_t slot = object->base + table[i].r_offset, value;
        if (!BINDS(ELF64_R_TYPE(table[i].r_info)))
            continue;
        memcpy(&value, at(slot), sizeof value);
        if (!(patch->filter[filter_bit(value) / 64] >> filter_bit(value) % 64 & 1))
            continue;
        const ElfW(Sym) *symbol = &object->symbols[ELF64_R_SYM(table[i].r_info)];
        for (size_t j = 0; j < patch->count; j++)
            if (patch->redirects[j].original == value &&
                strcmp(patch->redirects[j].name, object->names + symbol->st_name) == 0)
                write_word(patch, slot, patch->redirects[j].replacement, slot, slot);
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
    patch_definitions(patch);
    /* The relocations that DT_RELACOUNT counts come first, and name no symbol. */
    patch_bindings(patch, dynamic_table(object, DT_RELA), dynamic_value(object, DT_RELACOUNT),
                   dynamic_value(object, DT_RELASZ));
    patch_bindings(patch, dynamic_table(object, DT_JMPREL), 0, dynamic_value(object, DT_PLTRELSZ));
    close_span(patch);
    return patch->failed;
}

bool objects_redirect(const struct redirect *redirects, size_t count)
{
    struct patch patch = {redirects, count, .page_size = getauxval(AT_PAGESZ)};
    for (size_t i = 0; i < count; i++) {
        size_t bit = filter_bit(redirects[i].original);
        patch.filter[bit / 64] |= (uint64_t)1 << bit % 64;
    }
    dl_iterate_phdr(patch_object, &patch);
    return !patch.failed;
}
