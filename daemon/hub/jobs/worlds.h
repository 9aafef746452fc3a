/* Joins the nodes' answers to a "snapshot" command into MPI worlds. */
#pragma once

#include "hub/cluster/node_query.h"
#include "proto/snapshot.h"

#define SNAPSHOT_WAIT (2 * SECOND)

/* The worlds of one job. Start it as {0}. */
struct worlds {
    struct named_world {
        const char *name;  /* borrowed from the query */
        int64_t job, step; /* of mpirun's two steps, the numbered one */
        struct world world;
    } * at;
    size_t count;
    struct findings unusable; /* about nodes whose snapshots cannot be read */
};

/* Reads the worlds of a finished query, which must outlive them. */
void worlds_read(struct worlds *worlds, const struct node_query *node_query);

/* Frees them. */
void worlds_free(struct worlds *worlds);
