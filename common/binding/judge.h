/* What the binding checks share. Private to this folder. */
#pragma once

#include "base/text.h"
#include "binding/binding.h"
#include "binding/cpu_matching.h"

/* The most words that a set of CPUs or cores takes. */
#define MAX_WORDS (MAX_CPUS / WORD_BITS + 1)

/* The input and output of the checks. */
struct judge {
    const struct machine *machine;
    const struct placement *placement;
    size_t words;        /* in a set of cores */
    uint64_t *cores;     /* a set for each rank */
    uint64_t *allocated; /* the step's cores */
    struct findings *out;
};

/* The set of cores that a rank may use. */
static inline const uint64_t *cores_of(const struct judge *judge, const struct placed_rank *rank)
{
    return judge->cores + (size_t)(rank - judge->placement->at) * judge->words;
}

/* The name of the script that is judged, or NULL if ranks are. */
static inline const char *judges_script(const struct judge *judge)
{
    return judge->placement->count ? judge->placement->at[0].script : NULL;
}

/* Adds the cores of these CPUs to a bit set. */
void put_cores(const struct machine *machine, const struct ranges *cpus, uint64_t *set);

/* "rank 3" or "ranks 0-3". */
struct ranges_label counted(const char *one, const struct ranges *set);

/* Chooses the verb that agrees with a set. */
static inline const char *verb(const struct ranges *subject, const char *one, const char *many)
{
    return text_plural(ranges_size(subject), one, many);
}

/* Adds advice for the launcher: `ways` is by enum launcher. */
void advise_by_launcher(const struct judge *judge, struct finding *finding, const char *aim,
                        const char *const ways[3]);

/* The unit of --cpu-bind. GRAIN_ANY is unspecified, and GRAIN_LIST is a map or a mask. */
enum grain {
    GRAIN_ANY,
    GRAIN_NONE,
    GRAIN_LIST,
    GRAIN_THREADS,
    GRAIN_CORES,
    GRAIN_SOCKETS,
    GRAIN_DOMAINS
};

/* What --cpu-bind asks a rank to be bound to. */
enum grain asked_grain(const struct asked *asked);

/* Checks for shared cores and oversubscribed CPUs. */
void sharing_judge(const struct judge *judge);

/* Checks for ranks that span NUMA nodes, and for remote memory. */
void numa_judge(const struct judge *judge);

/* Checks the masks against srun's options. */
void asked_judge(const struct judge *judge);
