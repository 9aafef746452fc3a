/* Sends one command to some nodes, and gathers their answers. Nothing of it is stored. */
#pragma once

#include "hub/http/request.h"
#include "proto/command.h"

/* The outcome of a query. */
struct node_query {
    struct names nodes;          /* those that were asked */
    struct node_answers answers; /* the `node` of each is its NodeName */
    struct names silent;         /* once it is over: those that did not answer */
};

/* Sends `command` to each of the nodes, which must differ. Calls `done` later, once all have
 * answered, or after `limit` and a little more for each node that has not. */
struct node_query *node_query_begin(const struct names *nodes, const struct node_command *command,
                                    int64_t limit, void (*done)(void *context), void *context);

/* Cancels and frees it. Accepts NULL. */
void node_query_free(struct node_query *query);

/* Whether the node was asked, and has not answered. */
bool node_query_awaits(const struct node_query *query, const char *node);

/* Moves a node's answer into the query that waits for it, if any. The caller frees the rest. */
void node_query_take_answer(struct node_answer *answer);

/* The id of the latest query. */
int64_t node_query_last_id(void);

/* Begins a query that the request owns, unless it has one. Returns it once it is over; until then
 * it makes the request wait, or refuses it, and returns NULL. */
struct node_query *node_query_for_request(struct request *request, const struct names *nodes,
                                          const struct node_command *command, int64_t limit);
