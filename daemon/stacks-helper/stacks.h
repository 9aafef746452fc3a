/* rollcall-stacks: reads the stacks of one user's ranks on this node, once, as rollcalld's child.
 *
 *   main     finds the ranks, and drops root privileges once they are captured
 *   capture  as root, in a child for each rank: copies its registers, stack and memory map
 *   objects  as the user: opens each program and library once, and names addresses in it
 *   unwind   as the user: walks a copied stack by the call frame information
 *
 * Nothing that runs as root opens a file of the user's. The program is short-lived, and frees
 * little.
 */
#pragma once

#include <elfutils/libdwfl.h>

#include "base/map.h"
#include "binding/process_tree.h"
#include "proto/json.h"

/* Registers go by their DWARF numbers. */
#if defined(__x86_64__)
enum { REGISTER_FP = 6, REGISTER_SP = 7, REGISTERS = 17 };
#elif defined(__aarch64__)
enum { REGISTER_FP = 29, REGISTER_SP = 31, REGISTERS = 32 };
#else
#error "only x86-64 and aarch64 are supported"
#endif

/* A thread's general registers. */
struct registers {
    uint64_t pc, values[REGISTERS];
    uint64_t known; /* a bit for each */
};

/* A rank's main thread at one moment. Pages of it that are not written take no memory. */
struct snapshot {
    int pid;
    bool taken;     /* the registers, the stack and the map are whole */
    char note[128]; /* its state if that is notable, or why there is no stack */
    char program[32];
    struct registers registers;
    size_t stack_length;
    char maps[MAX_MAPS_BYTES]; /* the executable lines of /proc/PID/maps */
    char stack[MAX_STACK_COPY];
};

/* Fills in the snapshots, which are in shared memory. Each `pid` is a rank or a wrapper around one.
 */
void capture_all(struct snapshot *snapshots, size_t count, const struct process_tree *tree,
                 uid_t uid);

/* A program or a library, shared by all the ranks that map it. */
struct object {
    char *identity, *name;
    Dwfl_Module *module; /* NULL if the file cannot be read */
    struct named *names; /* a cache of place_names, by address */
    UT_hash_handle hh;   /* by identity */
};

/* An address as libdw knows it, whichever rank it came from. `object` is NULL outside any. */
struct place {
    struct object *object;
    uint64_t address;
};

/* Finds the object and address for a rank's `pc`. False if the rank has no code there. */
bool objects_locate(const struct snapshot *snapshot, uint64_t pc, struct place *place);

/* The call frame information at a place, or NULL. The caller frees it. */
Dwarf_Frame *place_frame(struct place place);

/* Rows for a stack tree: the function, then those inlined there. The object owns them. */
json_object *place_names(struct place place);

/* Fills `places`, the innermost first. `whole` if it reached the outermost frame. */
size_t unwind(const struct snapshot *snapshot, struct place *places, size_t most, bool *whole);
