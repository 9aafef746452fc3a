/* libdw reads the call frame information, and this file applies it. libdw's own unwinder is tied to
 * one address space, so it would read every library again for each rank. */
#include <dwarf.h>
#include <fcntl.h>
#include <stdio.h>

#include "stacks.h"

#define MAX_OPERANDS 16
#define MAX_GUESS_BYTES (64 * KB)
/* aarch64 may keep a signature in a return address's upper bits. */
#define ADDRESS_MASK (REGISTERS == 32 ? (UINT64_C(1) << 48) - 1 : UINT64_MAX)

struct walk {
    const struct snapshot *snapshot;
    int memory; /* the live process's, for what was not copied; -1 if the user may not read it */
    struct registers now;
    bool exact; /* pc is the next instruction to run, and not a return address */
};

enum outcome { STEPPED, OUTERMOST, NO_FRAME_POINTER, LOST };

static bool read_word(const struct walk *walk, uint64_t address, uint64_t *word)
{
    const struct snapshot *snapshot = walk->snapshot;
    uint64_t offset = address - snapshot->registers.values[REGISTER_SP];
    if (offset >= snapshot->stack_length || snapshot->stack_length - offset < sizeof *word)
        return pread(walk->memory, word, sizeof *word, (off_t)address) == sizeof *word;
    memcpy(word, snapshot->stack + offset, sizeof *word);
    return true;
}

static bool read_register(const struct registers *registers, uint64_t number, uint64_t *value)
{
    if (number >= REGISTERS || !(registers->known >> number & 1))
        return false;
    *value = registers->values[number];
    return true;
}

static void set_register(struct registers *registers, int number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= UINT64_C(1) << number;
}

static bool combine(uint8_t operation, uint64_t *left, uint64_t right)
{
    if (operation == DW_OP_plus)
        *left += right;
    else if (operation == DW_OP_minus)
        *left -= right;
    else if (operation == DW_OP_mul)
        *left *= right;
    else if (operation == DW_OP_and)
        *left &= right;
    else if (operation == DW_OP_shl)
        *left <<= right % 64;
    else if (operation == DW_OP_ge)
        *left = (int64_t)*left >= (int64_t)right;
    else
        return false;
    return true;
}

/* The operations that compilers, linkers and libc put in call frame information. */
static bool evaluate(const struct walk *walk, const Dwarf_Op *ops, size_t count, uint64_t cfa,
                     uint64_t *result)
{
    uint64_t stack[MAX_OPERANDS] = {0};
    size_t depth = 0;
    for (const Dwarf_Op *op = ops; op < ops + count; op++) {
        uint8_t atom = op->atom;
        bool ok = true;
        if (depth == MAX_OPERANDS)
            return false;
        if (atom == DW_OP_call_frame_cfa) {
            stack[depth++] = cfa;
        } else if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
            stack[depth++] = atom - DW_OP_lit0;
        } else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
            stack[depth++] = op->number;
        } else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
            ok = read_register(&walk->now, atom - DW_OP_breg0, &stack[depth]);
            stack[depth++] += op->number;
        } else if (atom == DW_OP_bregx || atom == DW_OP_regx) {
            ok = read_register(&walk->now, op->number, &stack[depth]);
            stack[depth++] += atom == DW_OP_bregx ? op->number2 : 0;
        } else if (atom == DW_OP_plus_uconst && depth) {
            stack[depth - 1] += op->number;
        } else if (atom == DW_OP_deref && depth) {
            ok = read_word(walk, stack[depth - 1], &stack[depth - 1]);
        } else if (atom != DW_OP_stack_value) {
            ok = depth >= 2 && combine(atom, &stack[depth - 2], stack[depth - 1]);
            depth--;
        }
        if (!ok)
            return false;
    }
    *result = depth ? stack[depth - 1] : 0;
    return depth > 0;
}

static bool locate(const struct walk *walk, struct place *place)
{
    return objects_locate(walk->snapshot, walk->now.pc - !walk->exact, place);
}

/* Generated code has no call frame information, but often keeps a frame pointer. */
static enum outcome step_by_frame_pointer(struct walk *walk)
{
    uint64_t frame, outer, pc;
    if (!read_register(&walk->now, REGISTER_FP, &frame) || frame < walk->now.values[REGISTER_SP] ||
        !read_word(walk, frame, &outer) || !read_word(walk, frame + 8, &pc))
        return LOST;
    walk->now = (struct registers){pc & ADDRESS_MASK};
    walk->exact = false;
    set_register(&walk->now, REGISTER_FP, outer);
    set_register(&walk->now, REGISTER_SP, frame + 16);
    return STEPPED;
}

static enum outcome step(struct walk *walk, struct place place)
{
    auto_free Dwarf_Frame *frame = place_frame(place);
    struct registers caller = {0};
    Dwarf_Op room[3], *ops;
    size_t count;
    uint64_t cfa, value;
    bool is_signal;
    if (!frame)
        return step_by_frame_pointer(walk);
    int link = dwarf_frame_info(frame, NULL, NULL, &is_signal);
    if (link < 0 || dwarf_frame_cfa(frame, &ops, &count) != 0)
        return LOST;
    if (!evaluate(walk, ops, count, 0, &cfa))
        return walk->now.known >> REGISTER_FP & 1 ? LOST : NO_FRAME_POINTER;
    for (int number = 0; number < REGISTERS; number++) {
        if (dwarf_frame_register(frame, number, room, &ops, &count) != 0)
            continue;
        if (!count && ops && number == link)
            return OUTERMOST;
        /* A register without a rule is kept: libdw's defaults miss some that callees save. */
        bool is_value = count && (ops[count - 1].atom == DW_OP_stack_value ||
                                  ops[count - 1].atom == DW_OP_regx);
        if (count ? evaluate(walk, ops, count, cfa, &value) &&
                        (is_value || read_word(walk, value, &value))
                  : read_register(&walk->now, (uint64_t)number, &value))
            set_register(&caller, number, value);
    }
    if (!is_signal)
        set_register(&caller, REGISTER_SP, cfa);
    if (!read_register(&caller, (uint64_t)link, &caller.pc) ||
        (caller.pc == walk->now.pc && cfa == walk->now.values[REGISTER_SP]))
        return LOST;
    caller.pc &= ADDRESS_MASK;
    walk->now = caller;
    walk->exact = is_signal;
    return caller.pc ? STEPPED : OUTERMOST;
}

static uint64_t function_start(struct place place)
{
    GElf_Off offset;
    GElf_Sym symbol;
    return place.address && dwfl_module_addrinfo(place.object->module, place.address, &offset,
                                                 &symbol, NULL, NULL, NULL)
               ? place.address - offset
               : 0;
}

/* Whether the x86 instruction that ends at `caller` is a call that could have led to `callee`. */
static bool could_call(struct place caller, struct place callee)
{
    Dwarf_Addr at = caller.address, bias;
    Elf_Scn *section = at ? dwfl_module_address_section(caller.object->module, &at, &bias) : NULL;
    Elf_Data *code = section ? elf_getdata(section, NULL) : NULL;
    if (!code || !code->d_buf || at < 7 || at >= code->d_size)
        return false;
    const uint8_t *end = (const uint8_t *)code->d_buf + at + 1;
    if (end[-5] == 0xe8) {
        int32_t distance;
        memcpy(&distance, end - 4, sizeof distance);
        struct place target = {caller.object, caller.address + 1 + (uint64_t)(int64_t)distance};
        uint64_t start = function_start(target); /* none for a stub that leads to a library */
        return !start || (caller.object == callee.object && start == function_start(callee));
    }
    for (int length = 2; length <= 7; length++)
        if (end[-length] == 0xff && (end[1 - length] & 0x38) == 0x10)
            return true;
    return false;
}

static bool reaches_the_end(struct walk walk)
{
    enum outcome outcome = STEPPED;
    struct place place;
    for (int depth = 0; outcome == STEPPED && depth < MAX_STACK_DEPTH; depth++)
        outcome = locate(&walk, &place) ? step(&walk, place) : LOST;
    return outcome == OUTERMOST;
}

/* /proc gives a blocked rank's sp and pc alone. A function that goes by the frame pointer keeps its
 * return address just above that, so look for one from which the rest of the stack unwinds. */
static enum outcome guess_frame_pointer(struct walk *walk, struct place place)
{
    uint64_t sp = walk->now.values[REGISTER_SP], pc;
    for (uint64_t frame = sp; REGISTERS == 17 && frame - sp < MAX_GUESS_BYTES; frame += 8) {
        struct walk trial = *walk;
        struct place caller;
        if (!read_word(walk, frame + 8, &pc))
            break;
        if (!objects_locate(walk->snapshot, pc - 1, &caller) || !could_call(caller, place))
            continue;
        set_register(&trial.now, REGISTER_FP, frame);
        if (reaches_the_end(trial)) {
            *walk = trial;
            return step(walk, place);
        }
    }
    return LOST;
}

size_t unwind(const struct snapshot *snapshot, struct place *places, uint64_t *sps, size_t most,
              bool *whole)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", snapshot->pid);
    auto_close int memory = open(path, O_RDONLY | O_CLOEXEC);
    struct walk walk = {snapshot, memory, snapshot->registers, true};
    enum outcome outcome = STEPPED;
    size_t count = 0;
    for (; outcome == STEPPED && count < most && locate(&walk, &places[count]); count++) {
        sps[count] = walk.now.values[REGISTER_SP];
        outcome = step(&walk, places[count]);
        if (outcome == NO_FRAME_POINTER)
            outcome = guess_frame_pointer(&walk, places[count]);
    }
    *whole = outcome == OUTERMOST;
    return count;
}
