/* The nodes that a hunt or a sweep runs on, and one run on some of them. A set of nodes is a set of
 * places in the field, where each module's nodes stand together. */
#pragma once

#include "base/hostlist.h"
#include "base/ranges.h"
#include "base/text.h"

#define ALL_NODES UINT64_MAX

struct node_set {
    struct node_set_entry {
        char name[MAX_HOST_NAME + 1];
        struct label module;  /* empty if it is in none */
        uint32_t first, last; /* the places of its module's nodes; its own, if it is in none */
    } * at;
    size_t count;
};

enum outcome { OUTCOME_OK, OUTCOME_LAUNCHER, OUTCOME_CRASH, OUTCOME_HANG, OUTCOMES };

struct trial {
    struct ranges nodes;
    struct ranges tested; /* those that it is about; the rest only make up the size */
    enum outcome outcome;
};

struct trials {
    struct trial *at;
    size_t count;
};

/* Runs trials that share no node side by side, and sets their outcomes. False if the work is to
 * stop; the outcomes then mean nothing. */
typedef bool trial_runner(void *context, struct trial *trials, size_t count);

/* Add each node, then finish. */
void node_set_add(struct node_set *field, const char *name, const char *module);
void node_set_finish(struct node_set *field);

/* The caller frees it. */
char *node_set_hostlist(const struct node_set *field, const struct ranges *nodes);

/* Whether the set is all of one module, of several nodes. */
bool node_set_is_module(const struct node_set *field, const struct ranges *nodes);

/* Cuts two or more nodes near the middle: between modules if they are of several. */
void node_set_split(const struct node_set *field, const struct ranges *nodes,
                    struct ranges halves[2]);
void trials_free(struct trials *trials);
