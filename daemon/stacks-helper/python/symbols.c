#include "stacks-helper/python/symbols.h"

#include <elf.h>

#define MAX_SEGMENTS 64
#define MAX_DYNAMIC_ENTRIES 1024
#define MAX_HASH_CHAIN 256
#define MAX_SYMBOL_NAME 32

/* The addresses of an image's tables. */
struct image {
    uint64_t bias, symbols, strings, gnu_hash, sysv_hash;
};

/* Sets the bias, and returns the address of the dynamic section, or 0. */
static uint64_t read_segments(struct memory *memory, uint64_t header, struct image *image)
{
    Elf64_Ehdr file;
    Elf64_Phdr segment;
    uint64_t dynamic = 0;
    memory_read(memory, header, &file, sizeof file);
    if (memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_ident[EI_CLASS] != ELFCLASS64)
        return 0;
    for (size_t i = 0; i < file.e_phnum && i < MAX_SEGMENTS; i++) {
        memory_read(memory, header + file.e_phoff + i * sizeof segment, &segment, sizeof segment);
        if (segment.p_type == PT_LOAD && segment.p_offset == 0)
            image->bias = header - segment.p_vaddr;
        if (segment.p_type == PT_DYNAMIC)
            dynamic = segment.p_vaddr;
    }
    return dynamic ? dynamic + image->bias : 0;
}

static struct image read_image(struct memory *memory, uint64_t header)
{
    struct image image = {0};
    uint64_t dynamic = read_segments(memory, header, &image);
    for (size_t i = 0; dynamic && i < MAX_DYNAMIC_ENTRIES; i++) {
        Elf64_Dyn entry;
        memory_read(memory, dynamic + i * sizeof entry, &entry, sizeof entry);
        /* glibc relocates these addresses in place, and musl does not. */
        uint64_t address = entry.d_un.d_ptr + (entry.d_un.d_ptr < image.bias ? image.bias : 0);
        if (entry.d_tag == DT_NULL)
            break;
        if (entry.d_tag == DT_SYMTAB)
            image.symbols = address;
        else if (entry.d_tag == DT_STRTAB)
            image.strings = address;
        else if (entry.d_tag == DT_GNU_HASH)
            image.gnu_hash = address;
        else if (entry.d_tag == DT_HASH)
            image.sysv_hash = address;
    }
    return image;
}

/* The address of the symbol at `index`, if that is a definition of `name`; else 0. */
static uint64_t match(struct memory *memory, const struct image *image, uint64_t index,
                      const char *name)
{
    Elf64_Sym symbol;
    char found[MAX_SYMBOL_NAME];
    size_t size = strlen(name) + 1;
    memory_read(memory, image->symbols + index * sizeof symbol, &symbol, sizeof symbol);
    return symbol.st_shndx != SHN_UNDEF && size <= sizeof found &&
                   memory_read(memory, image->strings + symbol.st_name, found, size) &&
                   memcmp(found, name, size) == 0
               ? symbol.st_value + image->bias
               : 0;
}

static uint64_t entry_at(struct memory *memory, uint64_t table, uint64_t index)
{
    return memory_number(memory, table + index * sizeof(uint32_t), sizeof(uint32_t));
}

static uint64_t find_by_gnu_hash(struct memory *memory, const struct image *image, const char *name)
{
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;
    uint64_t table = image->gnu_hash, buckets = entry_at(memory, table, 0);
    uint64_t first_symbol = entry_at(memory, table, 1);
    uint64_t first_bucket = 4 + 2 * entry_at(memory, table, 2); /* after the Bloom filter */
    uint64_t index = buckets ? entry_at(memory, table, first_bucket + hash % buckets) : 0;
    for (size_t i = 0; index && i < MAX_HASH_CHAIN; i++) {
        uint64_t entry = entry_at(memory, table, first_bucket + buckets + index - first_symbol);
        uint64_t address = (entry | 1) == (hash | 1) ? match(memory, image, index, name) : 0;
        if (address)
            return address;
        index = entry & 1 ? 0 : index + 1;
    }
    return 0;
}

static uint64_t find_by_sysv_hash(struct memory *memory, const struct image *image,
                                  const char *name)
{
    uint32_t hash = 0;
    for (const char *at = name; *at; at++) {
        hash = (hash << 4) + (uint8_t)*at;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint64_t table = image->sysv_hash, buckets = entry_at(memory, table, 0);
    uint64_t index = buckets ? entry_at(memory, table, 2 + hash % buckets) : 0;
    for (size_t i = 0; index && i < MAX_HASH_CHAIN; i++) {
        uint64_t address = match(memory, image, index, name);
        if (address)
            return address;
        index = entry_at(memory, table, 2 + buckets + index);
    }
    return 0;
}

uint64_t symbol_find(struct memory *memory, uint64_t header, const char *name)
{
    struct image image = read_image(memory, header);
    return image.gnu_hash    ? find_by_gnu_hash(memory, &image, name)
           : image.sysv_hash ? find_by_sysv_hash(memory, &image, name)
                             : 0;
}
