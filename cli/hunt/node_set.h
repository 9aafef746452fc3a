/* The nodes that a hunt or a sweep runs on, and one run on some of them. A subset is a struct
 * ranges of indexes into the node set, in which each module's nodes are adjacent. */
#pragma once

#include "base/hostlist.h"
#include "base/ranges.h"
#include "base/text.h"

#define ALL_NODES UINT64_MAX

/* All the nodes, sorted by module. Start it as {0}. */
struct node_set {
    struct node_set_entry {
        char name[MAX_HOST_NAME + 1];
        struct label module;  /* empty if it is in none */
        uint32_t first, last; /* the indexes of its module's nodes; its own, if it is in none */
    } * at;
    size_t count;
};

/* How a run ended. */
enum outcome { OUTCOME_OK, OUTCOME_LAUNCHER, OUTCOME_CRASH, OUTCOME_HANG, OUTCOMES };

/* One run of the program. */
struct trial {
    struct ranges nodes;
    struct ranges tested; /* the nodes under test; the rest only make up the size */
    enum outcome outcome;
};

/* A list that owns its trials. */
struct trials {
    struct trial *at;
    size_t count;
};

/* Runs trials that share no node side by side, and sets their outcomes. False if interrupted; the
 * outcomes are then invalid. */
typedef bool trial_runner(void *context, struct trial *trials, size_t count);

/* Adds a node. `module` may be empty. */
void node_set_add(struct node_set *node_set, const char *name, const char *module);

/* Sorts the nodes and groups them by module. Call it after the last node_set_add. */
void node_set_finish(struct node_set *node_set);

/* A subset as a hostlist, which the caller frees. */
char *node_set_hostlist(const struct node_set *node_set, const struct ranges *nodes);

/* Whether the set is all of one module, of several nodes. */
bool node_set_is_module(const struct node_set *node_set, const struct ranges *nodes);

/* Splits two or more nodes near the middle, at a module boundary if they span several modules. */
void node_set_split(const struct node_set *node_set, const struct ranges *nodes,
                    struct ranges halves[2]);

/* Frees the list and leaves it empty. */
void trials_free(struct trials *trials);
