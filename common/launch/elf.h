/* The parts of an ELF file that a launch check needs. The file is hostile: every size and offset
 * is checked, and it is read, never mapped. This runs in slurmstepd, so it cannot use libelf. */
#pragma once

#include "base/hostlist.h"
#include "base/text.h"

/* What elf_read has found. */
struct elf {
    unsigned machine;
    bool wide, big_endian;
    bool is_program; /* not an object file or a core dump */
    bool is_dynamic;
    bool is_library;       /* the loader would take it as one */
    bool is_unusual;       /* it changes how the loader works, or is marked for another system */
    char *loader;          /* PT_INTERP */
    struct label build_id; /* in hex; empty if it has none */
    const char *damage;    /* why elf_read said -EBADMSG */
    uint64_t strings, string_size;              /* where the dynamic string table is */
    uint64_t soname, rpath, runpath;            /* offsets in that table, or 0 */
    uint64_t needed_versions, defined_versions; /* where those tables are, or 0 */
    struct {
        uint64_t *at;
        size_t count;
    } needed;
};

#define auto_elf CLEANUP(elf_free)

/* -ENOEXEC if it is no ELF file, -EBADMSG if it is a damaged one. A file for another machine is
 * read only as far as `machine`. */
int elf_read(int fd, struct elf *elf);

/* Frees what elf_read has allocated. */
void elf_free(struct elf *elf);

/* Whether this machine's kernel can run it. */
bool elf_is_native(const struct elf *elf);

/* The name of the file's architecture. */
struct label elf_architecture(const struct elf *elf);

/* The name of this machine's architecture. */
const char *elf_own_architecture(void);

/* The text at this offset in the string table, which the caller frees. NULL for offset 0. */
char *elf_string(int fd, const struct elf *elf, uint64_t place);

/* Symbol versions, by the hash of their names. The caller frees `at`. */
struct elf_versions {
    struct elf_version {
        uint32_t hash;
        uint32_t library; /* of a needed version: the offset of its name */
    } * at;
    size_t count;
};

/* Appends the versions that the file needs. False if the table cannot be read to its end. */
bool elf_needed_versions(int fd, const struct elf *elf, struct elf_versions *versions);

/* The same for the versions that it defines. */
bool elf_defined_versions(int fd, const struct elf *elf, struct elf_versions *versions);

/* Whether the file lists this library as DT_NEEDED. */
bool elf_needs(int fd, const struct elf *elf, const char *library);

/* Whether any of `count` dynamic symbol names occurs in it. */
bool elf_mentions(int fd, const struct elf *elf, const char *const *symbols, size_t count);
