#include "launch/elf.h"

#include <byteswap.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <sys/stat.h>

#define MAX_SEGMENTS 1024
#define MAX_VERSIONS 1024
#define MAX_TABLE_BYTES (64 * KB)
#define MAX_STRING_BYTES (64 * MB)

#if defined(__x86_64__)
#define OWN_MACHINE EM_X86_64
#define OWN_NARROW_MACHINE EM_386
#elif defined(__aarch64__)
#define OWN_MACHINE EM_AARCH64
#define OWN_NARROW_MACHINE EM_ARM
#else
#error "Rollcall supports x86-64 and aarch64"
#endif

struct segments {
    Elf64_Phdr *at;
    size_t count;
};

/* The caller frees the bytes, which are followed by a NUL. */
static char *read_bytes(int fd, uint64_t offset, uint64_t size, uint64_t limit)
{
    char *bytes = size <= limit && offset <= INT64_MAX ? alloc_checked(calloc(1, size + 1)) : NULL;
    if (bytes && pread(fd, bytes, size, (off_t)offset) != (ssize_t)size) {
        free(bytes);
        return NULL;
    }
    return bytes;
}

/* The headers and notes of nearly every file lie in its first page, which is read once. */
struct source {
    int fd;
    size_t length;
    union {
        Elf64_Ehdr head;
        char page[4 * KB];
    };
};

static char *read_part(const struct source *source, uint64_t offset, uint64_t size, uint64_t limit)
{
    if (offset > source->length || size > source->length - offset || size > limit)
        return read_bytes(source->fd, offset, size, limit);
    char *bytes = alloc_checked(calloc(1, size + 1));
    return bytes ? memcpy(bytes, source->page + offset, size) : NULL;
}

static int damaged(struct elf *elf, const char *how)
{
    elf->damage = how;
    return -EBADMSG;
}

static int read_segments(const struct source *source, struct elf *elf, struct segments *segments)
{
    const Elf64_Ehdr *wide = &source->head;
    const Elf32_Ehdr *narrow = (const void *)&source->head;
    size_t count = elf->wide ? wide->e_phnum : narrow->e_phnum;
    size_t size = elf->wide ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
    if (size != (elf->wide ? wide->e_phentsize : narrow->e_phentsize) || !count ||
        count > MAX_SEGMENTS)
        return damaged(elf, "its table of segments makes no sense");
    auto_free char *table = read_part(source, elf->wide ? wide->e_phoff : narrow->e_phoff,
                                      count * size, MAX_TABLE_BYTES);
    if (!table)
        return damaged(elf, "it ends before its table of segments does");
    for (size_t i = 0; i < count; i++) {
        Elf64_Phdr *segment = array_push(segments);
        if (!segment)
            return -ENOMEM;
        if (elf->wide) {
            *segment = ((const Elf64_Phdr *)table)[i];
            continue;
        }
        const Elf32_Phdr *from = (const Elf32_Phdr *)table + i;
        *segment = (Elf64_Phdr){.p_type = from->p_type,
                                .p_offset = from->p_offset,
                                .p_vaddr = from->p_vaddr,
                                .p_filesz = from->p_filesz,
                                .p_align = from->p_align};
    }
    return 0;
}

static void read_build_id(const struct source *source, struct elf *elf, const Elf64_Phdr *segment)
{
    auto_free char *notes =
        read_part(source, segment->p_offset, segment->p_filesz, MAX_TABLE_BYTES);
    uint64_t mask = segment->p_align == 8 ? 7 : 3;
    Elf64_Nhdr note;
    for (uint64_t at = 0; notes && at + sizeof note <= segment->p_filesz;) {
        memcpy(&note, notes + at, sizeof note);
        uint64_t name = at + sizeof note, value = (name + note.n_namesz + mask) & ~mask;
        if (value + note.n_descsz > segment->p_filesz)
            return;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 && text_equal(notes + name, "GNU"))
            for (size_t i = 0; i < note.n_descsz && i < 20; i++)
                snprintf(elf->build_id.text + 2 * i, 3, "%02x", (unsigned char)notes[value + i]);
        at = (value + note.n_descsz + mask) & ~mask;
    }
}

/* Where an address lies in the file, or 0. */
static uint64_t offset_of(struct elf *elf, uint64_t address, const struct segments *segments)
{
    array_each (segment, segments)
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return segment->p_offset + (address - segment->p_vaddr);
    elf->is_unusual = true;
    return 0;
}

static void read_tag(struct elf *elf, int64_t tag, uint64_t value, const struct segments *segments)
{
    if (tag == DT_STRTAB) {
        elf->strings = offset_of(elf, value, segments);
    } else if (tag == DT_VERNEED) {
        elf->needed_versions = offset_of(elf, value, segments);
    } else if (tag == DT_VERDEF) {
        elf->defined_versions = offset_of(elf, value, segments);
    } else if (tag == DT_STRSZ) {
        elf->string_size = value;
    } else if (tag == DT_SONAME) {
        elf->soname = value;
    } else if (tag == DT_RPATH || tag == DT_RUNPATH) {
        *(tag == DT_RPATH ? &elf->rpath : &elf->runpath) = value;
        elf->is_unusual |= !value;
    } else if (tag == DT_FLAGS_1) {
        elf->is_library &= !(value & DF_1_PIE);
        elf->is_unusual |= (value & DF_1_NODEFLIB) != 0;
    } else {
        elf->is_unusual |=
            tag == DT_FILTER || tag == DT_AUXILIARY || tag == DT_AUDIT || tag == DT_DEPAUDIT;
    }
}

static int read_dynamic(const struct source *source, struct elf *elf, const Elf64_Phdr *dynamic,
                        const struct segments *segments)
{
    uint64_t size = dynamic->p_filesz < MAX_TABLE_BYTES ? dynamic->p_filesz : MAX_TABLE_BYTES;
    auto_free char *table = read_part(source, dynamic->p_offset, size, size);
    elf->is_dynamic = true;
    for (size_t i = 0; table && i < size / (elf->wide ? sizeof(Elf64_Dyn) : sizeof(Elf32_Dyn));
         i++) {
        const Elf64_Dyn *wide = (const Elf64_Dyn *)table;
        const Elf32_Dyn *narrow = (const Elf32_Dyn *)table;
        int64_t tag = elf->wide ? wide[i].d_tag : narrow[i].d_tag;
        uint64_t value = elf->wide ? wide[i].d_un.d_val : narrow[i].d_un.d_val, *slot;
        if (tag == DT_NULL)
            break;
        if (tag == DT_NEEDED && (slot = array_push(&elf->needed)))
            *slot = value;
        else
            read_tag(elf, tag, value, segments);
    }
    return elf->needed.count && !elf->strings
               ? damaged(elf, "its list of libraries points outside it")
               : 0;
}

static int read_contents(const struct source *source, struct elf *elf,
                         const struct segments *segments)
{
    struct stat file;
    if (fstat(source->fd, &file) < 0)
        return -errno;
    uint64_t size = (uint64_t)file.st_size;
    array_each (segment, segments)
        if (segment->p_type == PT_LOAD && segment->p_filesz &&
            (segment->p_offset > size || segment->p_filesz > size - segment->p_offset))
            return damaged(elf, "it is cut short");

    array_each (segment, segments) {
        int error = 0;
        if (segment->p_type == PT_NOTE && !elf->build_id.text[0]) {
            read_build_id(source, elf, segment);
        } else if (segment->p_type == PT_DYNAMIC && !elf->is_dynamic) {
            error = read_dynamic(source, elf, segment, segments);
        } else if (segment->p_type == PT_INTERP && !elf->loader) {
            elf->loader = read_part(source, segment->p_offset, segment->p_filesz, PATH_MAX);
            if (!elf->loader || !*elf->loader || elf->loader[segment->p_filesz - 1])
                error = damaged(elf, "the name of its loader makes no sense");
        }
        if (error)
            return error;
    }
    return 0;
}

int elf_read(int fd, struct elf *elf)
{
    struct source source = {.fd = fd};
    *elf = (struct elf){0};
    ssize_t length = pread(fd, source.page, sizeof source.page, 0);
    if (length < 0)
        return -errno;
    source.length = (size_t)length;
    const Elf64_Ehdr head = source.head;
    if (memcmp(head.e_ident, ELFMAG, SELFMAG) != 0)
        return -ENOEXEC;
    if (length < (ssize_t)sizeof head)
        return damaged(elf, "it is cut short");

    elf->big_endian = head.e_ident[EI_DATA] == ELFDATA2MSB;
    elf->machine = elf->big_endian ? bswap_16(head.e_machine) : head.e_machine;
    elf->wide = head.e_ident[EI_CLASS] != ELFCLASS32;
    elf->is_program = head.e_type == ET_EXEC || head.e_type == ET_DYN;
    elf->is_library = head.e_type == ET_DYN;
    elf->is_unusual = head.e_ident[EI_VERSION] != EV_CURRENT || head.e_version != EV_CURRENT ||
                      head.e_ident[EI_ABIVERSION] ||
                      (head.e_ident[EI_OSABI] && head.e_ident[EI_OSABI] != ELFOSABI_GNU);
    if (!elf_is_native(elf) || !elf->is_program)
        return 0;

    struct segments segments = {0};
    int error = read_segments(&source, elf, &segments);
    if (!error)
        error = read_contents(&source, elf, &segments);
    free(segments.at);
    return error;
}

void elf_free(struct elf *elf)
{
    free(elf->loader);
    free(elf->needed.at);
    *elf = (struct elf){0};
}

bool elf_is_native(const struct elf *elf)
{
    return !elf->big_endian && elf->machine == (elf->wide ? OWN_MACHINE : OWN_NARROW_MACHINE);
}

static const char *machine_name(unsigned machine)
{
    static const struct {
        unsigned machine;
        const char *name;
    } names[] = {{EM_X86_64, "x86-64"},  {EM_386, "32-bit x86"}, {EM_AARCH64, "aarch64"},
                 {EM_ARM, "32-bit Arm"}, {EM_PPC64, "POWER"},    {EM_PPC, "32-bit PowerPC"},
                 {EM_RISCV, "RISC-V"},   {EM_S390, "s390"},      {EM_MIPS, "MIPS"},
                 {EM_IA_64, "Itanium"},  {EM_SPARCV9, "SPARC"}};
    for (size_t i = 0; i < COUNT(names); i++)
        if (names[i].machine == machine)
            return names[i].name;
    return NULL;
}

struct label elf_architecture(const struct elf *elf)
{
    struct label label;
    const char *name = machine_name(elf->machine);
    if (name)
        snprintf(label.text, sizeof label.text, "%s%s", elf->big_endian ? "big-endian " : "", name);
    else
        snprintf(label.text, sizeof label.text, "ELF machine %u", elf->machine);
    return label;
}

const char *elf_own_architecture(void)
{
    return machine_name(OWN_MACHINE);
}

char *elf_string(int fd, const struct elf *elf, uint64_t place)
{
    for (uint64_t size = 128; place && place < elf->string_size && size <= MAX_TABLE_BYTES;
         size *= 8) {
        uint64_t length = size < elf->string_size - place ? size : elf->string_size - place;
        char *text = read_bytes(fd, elf->strings + place, length, length);
        if (!text || strlen(text) < length)
            return text;
        free(text);
    }
    return NULL;
}

static bool add_version(struct elf_versions *versions, uint32_t hash, uint32_t library)
{
    struct elf_version *version = versions->count < MAX_VERSIONS ? array_push(versions) : NULL;
    if (version)
        *version = (struct elf_version){hash, library};
    return version;
}

/* Copies a record out of a table of which `length` bytes were read. */
static bool take(void *record, size_t size, const char *table, ssize_t length, uint64_t at)
{
    return length > 0 && at + size <= (uint64_t)length && memcpy(record, table + at, size);
}

bool elf_needed_versions(int fd, const struct elf *elf, struct elf_versions *versions)
{
    char table[4 * KB];
    Elf64_Verneed file;
    Elf64_Vernaux version;
    if (!elf->needed_versions)
        return true;
    ssize_t length = pread(fd, table, sizeof table, (off_t)elf->needed_versions);
    for (uint64_t at = 0; take(&file, sizeof file, table, length, at); at += file.vn_next) {
        uint64_t place = at + file.vn_aux;
        do {
            if (!take(&version, sizeof version, table, length, place) ||
                !add_version(versions, version.vna_hash, file.vn_file))
                return false;
            place += version.vna_next;
        } while (version.vna_next);
        if (!file.vn_next)
            return true;
    }
    return false;
}

bool elf_defined_versions(int fd, const struct elf *elf, struct elf_versions *versions)
{
    char table[8 * KB];
    Elf64_Verdef version;
    ssize_t length =
        elf->defined_versions ? pread(fd, table, sizeof table, (off_t)elf->defined_versions) : 0;
    for (uint64_t at = 0; take(&version, sizeof version, table, length, at) &&
                          add_version(versions, version.vd_hash, 0);
         at += version.vd_next)
        if (!version.vd_next)
            return true;
    return false;
}

bool elf_needs(int fd, const struct elf *elf, const char *library)
{
    array_each (offset, &elf->needed) {
        auto_free char *name =
            read_bytes(fd, elf->strings + *offset, strlen(library) + 1, PATH_MAX);
        if (text_equal(name, library))
            return true;
    }
    return false;
}

bool elf_mentions(int fd, const struct elf *elf, const char *const *symbols, size_t count)
{
    auto_free char *table = read_bytes(fd, elf->strings, elf->string_size, MAX_STRING_BYTES);
    for (size_t i = 0; table && i < count; i++)
        if (memmem(table, elf->string_size, symbols[i], strlen(symbols[i]) + 1))
            return true;
    return false;
}
