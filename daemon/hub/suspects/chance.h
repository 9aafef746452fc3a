/* Estimates each job's probability of failing, from everything but where it ran. */
#pragma once

#include "hub/suspects/suspects.h"

/* One job's estimates. Users and arrays are numbered from 0, below the number of jobs. */
struct odds {
    double survival;    /* the probability that no suspect made it fail */
    double chance;      /* the probability that it fails on healthy nodes */
    size_t user, array; /* a job outside an array is an array of its own */
};

/* `odds` has an item for each outcome. Given their `survival`, this fills the rest. */
void chance_fit(const struct outcomes *outcomes, struct odds *odds);
