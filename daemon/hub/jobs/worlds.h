/* Joins the nodes' answers to a "snapshot" command into worlds. */
#pragma once

#include "hub/cluster/node_query.h"
#include "hub/hang/judge.h"

#define SNAPSHOT_WAIT (2 * SECOND)
/* The most that the encoded ranks of one snapshot may take, in equal parts for its nodes. */
#define MAX_SNAPSHOT_BYTES (96 * MB)
/* For a child process that reads a large snapshot. */
#define WORLDS_DEADLINE MINUTE

/* The worlds of one job. Start it as {0}. */
struct worlds {
    struct named_world {
        const char *name;  /* borrowed from the query */
        int64_t job, step; /* of mpirun's two steps, the numbered one */
        bool runs;         /* some rank has not exited */
        struct world world;
        struct python_ranks python; /* sorted; their texts are borrowed from the query */
        struct fold *fold;          /* while a large world is read */
    } * at;
    size_t count;
    struct findings unusable; /* about nodes whose snapshots cannot be read */
    bool fold_all;            /* together they are large, whatever their sizes in ranks */
};

/* Asks the nodes for a snapshot, within MAX_SNAPSHOT_BYTES. The rest is as in node_query_begin. */
struct node_query *worlds_ask(const struct names *nodes, struct node_command *command,
                              void (*done)(void *context), void *context);

/* Whether reading a finished query may take too long for the event loop. */
bool worlds_are_large(const struct node_query *node_query);

/* Reads the worlds of a finished query, which must outlive them. */
void worlds_read(struct worlds *worlds, const struct node_query *node_query);

/* As hang_judge, with the ranks' Python lines; or else by those lines alone. Returns false, with an
 * empty verdict, if a tracker's verdict on another world of the step takes the place of this. */
bool worlds_judge(const struct worlds *worlds, const struct named_world *named,
                  struct hang_limits limits, bool with_proof, struct hang_verdict *verdict);

/* Whether it is a world without pages whose ranks are all in an NCCL world of its step too. */
bool worlds_is_duplicate(const struct worlds *worlds, const struct named_world *named);

/* Frees them. */
void worlds_free(struct worlds *worlds);
