/* Each file has its own libdw session, at an address of its own. Ranks map it at different ones, so
 * their addresses are translated, and its symbols and lines are read only once. */
#include <dlfcn.h>
#include <dwarf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/io.h"
#include "stacks.h"

#define DELETED " (deleted)"

/* The cached rows of one address. */
struct named {
    uint64_t address;
    json_object *symbol_rows, *rows; /* `rows` is made on first use */
    const char *symbol;
    UT_hash_handle hh;
};

/* The vDSO is the same in every process, so this program's own is used. */
static int open_vdso(void)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    int fd = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (fd >= 0 &&
        fd_write_all(fd, image, image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr)) < 0)
        close_pointer(&fd);
    return fd;
}

/* An `inode` of 0 takes any. */
static int open_regular(const char *path, uint64_t inode)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || (inode && status.st_ino != inode))
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

/* The rank may be in a container, and its program may have been rebuilt since it started. */
static int open_mapped(int pid, const char *path, uint64_t inode, bool deleted)
{
    if (text_equal(path, "[vdso]"))
        return open_vdso();
    auto_free char *inside =
        deleted ? text_format("/proc/%d/exe", pid) : text_format("/proc/%d/root%s", pid, path);
    int fd = open_regular(inside, deleted ? inode : 0);
    return fd >= 0 ? fd : open_regular(path, inode);
}

/* `identity` is the end of a line of the map: device, inode and path. */
static struct object *find_object(int pid, char *identity)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = dwfl_standard_find_debuginfo};
    static struct object *objects;
    struct object *object;
    HASH_FIND_STR(objects, identity, object);
    if (object)
        return object;
    char *path = identity + strcspn(identity, " ");
    uint64_t inode = strtoull(path, &path, 10);
    path += strspn(path, " ");
    if (*path != '/' && !text_equal(path, "[vdso]"))
        return NULL;
    object = xcalloc(1, sizeof *object);
    object->identity = xstrdup(identity);
    char *deleted = strstr(path, DELETED);
    if (deleted)
        *deleted = '\0';
    object->name = xstrdup(text_basename(path));
    int fd = open_mapped(pid, path, inode, deleted);
    Dwfl *session = fd >= 0 ? dwfl_begin(&callbacks) : NULL;
    if (session) {
        object->module = dwfl_report_elf(session, path, path, fd, 0, true);
        dwfl_report_end(session, NULL, NULL);
    }
    HASH_ADD_KEYPTR(hh, objects, object->identity, strlen(object->identity), object);
    return object;
}

static uint64_t address_of_offset(Dwfl_Module *module, uint64_t offset)
{
    GElf_Addr bias;
    GElf_Phdr segment;
    Elf *elf = module ? dwfl_module_getelf(module, &bias) : NULL;
    for (int i = 0; elf && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz)
            return offset - segment.p_offset + segment.p_vaddr + bias;
    return 0;
}

bool objects_locate(const struct snapshot *snapshot, uint64_t pc, struct place *place)
{
    *place = (struct place){0};
    for (const char *line = snapshot->maps, *next; (next = strchr(line, '\n')); line = next + 1) {
        char *at;
        uint64_t start = strtoull(line, &at, 16);
        if (pc < start)
            break;
        if (pc >= strtoull(at + 1, &at, 16))
            continue;
        uint64_t offset = strtoull(at + strlen(" r-xp "), &at, 16);
        auto_free char *identity =
            at < next ? xalloc(strndup(at + 1, (size_t)(next - at - 1))) : NULL;
        place->object = identity ? find_object(snapshot->pid, identity) : NULL;
        if (place->object)
            place->address = address_of_offset(place->object->module, pc - start + offset);
        return true;
    }
    return false;
}

Dwarf_Frame *place_frame(struct place place)
{
    Dwarf_Addr bias;
    Dwarf_Frame *frame;
    if (!place.address)
        return NULL;
    Dwarf_CFI *table = dwfl_module_eh_cfi(place.object->module, &bias);
    if (table && dwarf_cfi_addrframe(table, place.address - bias, &frame) == 0)
        return frame;
    table = dwfl_module_dwarf_cfi(place.object->module, &bias);
    return table && dwarf_cfi_addrframe(table, place.address - bias, &frame) == 0 ? frame : NULL;
}

/* libstdc++ is loaded only when a mangled name is seen. */
static char *demangle(const char *name)
{
    static char *(*demangler)(const char *, char *, size_t *, int *);
    static bool tried;
    int status;
    if (!text_after(name, "_Z"))
        return NULL;
    if (!tried) {
        void *library = dlopen("libstdc++.so.6", RTLD_LAZY);
        demangler = library ? dlsym(library, "__cxa_demangle") : NULL;
        tried = true;
    }
    return demangler ? demangler(name, NULL, NULL, &status) : NULL;
}

/* One function has one name, whichever of its aliases or versions the symbol table gives. */
static json_object *add_row(json_object *rows, const char *symbol, const struct object *object)
{
    char name[MAX_FRAME_NAME];
    symbol = text_or(symbol, "?");
    auto_free char *plain = xalloc(strndup(symbol, strcspn(symbol, "@")));
    auto_free char *readable = demangle(plain);
    text_set(name, text_or(readable, text_or(plain, "?")));
    json_object *row = json_append_object(rows);
    json_set_text(row, "function",
                  text_equal(name, "ompi_mpi_finalize") ? "MPI_Finalize"
                  : text_equal(name, "ompi_mpi_init")   ? "MPI_Init"
                  : text_after(name, "PMPI_")           ? name + 1
                  : text_after(name, "rollcall_MPI_")   ? name + strlen("rollcall_")
                                                        : name);
    text_set(name, object ? text_or(object->name, "") : "");
    json_set_text(row, "object", name);
    return row;
}

static void set_source(json_object *row, const char *file, int64_t line)
{
    char name[MAX_FRAME_NAME];
    if (!file || line <= 0)
        return;
    text_set(name, strlen(file) < sizeof name ? file : text_basename(file));
    json_set_text(row, "file", name);
    json_set_number(row, "line", line);
}

/* clang writes no table of addresses, so the units may have to be searched. */
static Dwarf_Die *find_unit(struct place place, Dwarf_Addr *bias)
{
    Dwarf_Die *unit = dwfl_module_addrdie(place.object->module, place.address, bias);
    if (unit && dwarf_haspc(unit, place.address - *bias) > 0)
        return unit;
    for (unit = NULL; (unit = dwfl_module_nextcu(place.object->module, unit, bias));)
        if (dwarf_haspc(unit, place.address - *bias) > 0)
            return unit;
    return NULL;
}

static Dwarf_Word number_of(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(entry, name, &attribute), &number);
    return number;
}

static const char *name_of(Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;
    return text_or(dwarf_formstring(dwarf_attr_integrate(entry, DW_AT_linkage_name, &attribute)),
                   dwarf_diename(entry));
}

static void name_place(struct place place, const char *name, json_object *rows)
{
    Dwarf_Addr bias;
    Dwarf_Files *files;
    Dwarf_Die *innermost = NULL, *scopes = NULL;
    json_object *row = add_row(rows, name, place.object);
    Dwarf_Die *unit = find_unit(place, &bias);
    if (!unit || dwarf_getsrcfiles(unit, &files, NULL) != 0)
        return;
    int count = dwarf_getscopes(unit, place.address - bias, &innermost) > 0
                    ? dwarf_getscopes_die(innermost, &scopes)
                    : 0;
    for (int i = count - 1; i >= 0; i--) {
        if (dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
            continue;
        set_source(row, dwarf_filesrc(files, number_of(&scopes[i], DW_AT_call_file), NULL, NULL),
                   (int64_t)number_of(&scopes[i], DW_AT_call_line));
        row = add_row(rows, name_of(&scopes[i]), place.object);
    }
    int number;
    Dwarf_Line *line = dwarf_getsrc_die(unit, place.address - bias);
    if (line && dwarf_lineno(line, &number) == 0)
        set_source(row, dwarf_linesrc(line, NULL, NULL), number);
    free(innermost);
    free(scopes);
}

static struct named *find_named(struct place place)
{
    static struct named *unmapped;
    struct named **names = place.object ? &place.object->names : &unmapped, *named;
    GElf_Off offset;
    GElf_Sym symbol;
    HASH_FIND(hh, *names, &place.address, sizeof place.address, named);
    if (named)
        return named;
    named = xcalloc(1, sizeof *named);
    *named = (struct named){place.address, json_object_new_array()};
    if (place.object && place.address)
        named->symbol = dwfl_module_addrinfo(place.object->module, place.address, &offset, &symbol,
                                             NULL, NULL, NULL);
    add_row(named->symbol_rows, named->symbol, place.object);
    HASH_ADD(hh, *names, address, sizeof named->address, named);
    return named;
}

json_object *place_symbol(struct place place)
{
    return find_named(place)->symbol_rows;
}

json_object *place_names(struct place place)
{
    struct named *named = find_named(place);
    if (!place.object || !place.address)
        return named->symbol_rows;
    if (!named->rows) {
        named->rows = json_object_new_array();
        name_place(place, named->symbol, named->rows);
    }
    return named->rows;
}
