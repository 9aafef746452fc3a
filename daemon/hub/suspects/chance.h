/* How likely each job was to fail, from all but where it ran. */
#pragma once

#include "hub/suspects/suspects.h"

/* Users and arrays are numbered from 0, and there are no more of either than jobs. */
struct odds {
    double spared; /* the chance that the places under suspicion let it live */
    double chance;
    size_t user, array; /* a job outside an array is an array of its own */
};

/* `odds` has an item for each outcome. Given their `spared`, this fills the rest. */
int chance_fit(const struct outcomes *outcomes, struct odds *odds);
