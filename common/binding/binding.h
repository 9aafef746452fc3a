/* Are the ranks of one node well placed? A pure function of the machine and the masks. */
#pragma once

#include "binding/machine.h"
#include "finding/finding.h"

struct placed_rank {
    uint32_t rank;
    struct ranges cpus;
};

struct placement {
    struct ranges allocated; /* CPUs */
    struct placed_rank *at;
    size_t count;
};

void placement_free(struct placement *placement);

/* Appends what is wrong. */
void binding_judge(const struct machine *machine, const struct placement *placement,
                   struct findings *out);
