/* rollcall-stacks: reads the stacks of one user's ranks on this node, once, as rollcalld's child.
 *
 *   main        finds the ranks, and drops root privileges once they are captured
 *   capture     as root, in a child for each rank: copies its registers, stack and memory map
 *   python/     as the user, in the same child: reads the Python frames
 *   objects     as the user: opens each program and library once, and names addresses in it
 *   unwind      as the user: walks a copied stack by the call frame information
 *   stack_rows  as the user: joins the native and the Python frames
 *
 * Nothing that runs as root opens a file of the user's. The program is short-lived, and frees
 * little.
 */
#pragma once

#include <elfutils/libdwfl.h>

#include "base/map.h"
#include "binding/process_tree.h"
#include "proto/stacks_helper.h"
#include "stacks-helper/python/python.h"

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
    bool python_done; /* `python` is complete, though it may say that there is no interpreter */
    struct python_stacks python;
};

/* Whose processes to read, and what of them. */
struct capture_options {
    uid_t uid;
    bool python_only; /* no native stack, so no process is stopped */
    bool all_threads; /* of Python; a native stack is always the main thread's */
};

/* Fills in the snapshots, which are in shared memory. With a `tree`, a `pid` may be a wrapper
 * around the rank. */
void capture_all(struct snapshot *snapshots, size_t count, const struct process_tree *tree,
                 const struct capture_options *options);

/* Takes the identity of the process `pid` for good. False if that has gone, or is not the user's.
 */
bool drop_privileges(uid_t uid, int pid);

/* Whether a program or library with this file name is CPython. */
bool python_is_interpreter(const char *file_name);

/* Lists the images that may hold an interpreter. `process` is the folder /proc/PID. */
void python_find_images(int process, const char *maps, struct python_process *python);

/* Reads the snapshot's Python stacks through `memory`, /proc/PID/mem, unless that has been done.
 * If there are images to read, it first drops root privileges. */
void python_capture(struct python_process *python, int memory,
                    const struct capture_options *options, struct snapshot *snapshot);

/* Sets the members that a line has in Python mode. */
void python_describe(const struct snapshot *snapshot, struct stack_process *line);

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

/* The same with the function's name alone, which needs no DWARF to be read. */
json_object *place_symbol(struct place place);

/* Fills `places` and their stack pointers, the innermost first. `whole` if it reached the outermost
 * frame. */
size_t unwind(const struct snapshot *snapshot, struct place *places, uint64_t *sps, size_t most,
              bool *whole);

/* Appends a rank's stack as rows for a stack tree. Unless it is to be `full`, the frames before
 * main, inside MPI and of the Python interpreter are left out. */
void stack_rows_add(const struct snapshot *snapshot, bool full, json_object *rows);

/* Appends a row that is a remark, unless `note` is empty. */
void stack_rows_add_note(json_object *rows, const char *note);
