/* Reduces a snapshot of a job to a verdict on each of its worlds. It changes and stores nothing, so
 * a child process can do it. */
#pragma once

#include "hub/hang/verdict_state.h"
#include "hub/jobs/job_query.h"

/* All that the hang monitor needs of one world. */
struct world_verdict {
    char *name;
    int64_t key;          /* of its running step; 0 if it has none, and then it is not judged */
    int64_t kind;         /* enum page_kind */
    bool runs;            /* some rank has not exited */
    char *nodes, *silent; /* hostlists */
    struct world_outline outline;
    int64_t proof, stalls_in; /* see struct hang_verdict */
    struct findings proven;   /* the verdict once the proof is confirmed */
    struct findings unproven; /* until then, or if there is no proof */
    bool superseded;          /* see worlds_judge */
};

/* Start it as {0}. */
struct world_verdicts {
    struct world_verdict *at;
    size_t count;
    struct findings unusable; /* see struct worlds */
    int64_t cost;             /* the CPU time that judging took */
};

/* Their table. */
extern const struct schema world_verdicts_schema;

/* Judges the answers of the nodes of the query's job. */
void world_verdicts_make(struct world_verdicts *verdicts, const struct node_query *snapshot,
                         const struct job_query *query);

/* Frees and zeroes them. */
void world_verdicts_free(struct world_verdicts *verdicts);
