/* Crashes in a leaf function below the C library's qsort, and prints what the unwinder makes of its
 * own registers. That needs no ptrace, which qemu-user lacks. For aarch64 only. */
#include <signal.h>
#include <stdio.h>
#include <ucontext.h>

#include "stacks-helper/stacks.h"

#define FRAME static __attribute__((noinline))

static struct snapshot snapshot;
static int *volatile nowhere;

static void print_stack(int signal, siginfo_t *info, void *context)
{
    const mcontext_t *saved = &((ucontext_t *)context)->uc_mcontext;
    struct place places[MAX_STACK_DEPTH];
    uint64_t sps[MAX_STACK_DEPTH];
    bool whole;
    snapshot.registers = (struct registers){.pc = saved->pc, .known = UINT32_MAX};
    memcpy(snapshot.registers.values, saved->regs, sizeof saved->regs);
    snapshot.registers.values[REGISTER_SP] = saved->sp;
    for (size_t i = unwind(&snapshot, places, sps, COUNT(places), &whole); i--;)
        puts(json_object_to_json_string(place_symbol(places[i])));
    exit(!whole);
}

FRAME int leaf(const void *first, const void *second)
{
    return *nowhere;
}

FRAME int sort(void)
{
    char letters[] = "ba";
    qsort(letters, 2, 1, leaf);
    return *letters;
}

int main(void)
{
    char line[1024];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, " r-xp "))
            strcat(snapshot.maps, line);
    snapshot.pid = getpid();
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = print_stack, .sa_flags = SA_SIGINFO},
              NULL);
    return sort() + 1;
}
