/* Asks some nodes one question, and gathers their answers. Nothing of it is stored. */
#pragma once

#include "hub/http/request.h"

struct node_query {
    bool over;
    json_object *answers; /* a list; each has its "node" */
    struct names silent;  /* once it is over: those that did not answer */

    /* canvass.c's own. */
    LIST_ENTRY(node_query) link;
    int64_t id;
    struct names nodes;
    bool *answered;
    struct event *timer;
    void (*done)(void *context);
    void *context;
};

/* Sends `command` to each of the nodes, which must differ. Calls `done` later, once all have
 * answered, or after `limit` and a little more for each node. */
struct node_query *node_query_begin(const struct names *nodes, json_object *command, int64_t limit,
                                    void (*done)(void *context), void *context);

/* Cancels and frees it. Accepts NULL. */
void node_query_free(struct node_query *query);

/* Adds a node's answer to the query that it names. */
void node_query_take_answer(json_object *answer);

/* The id of the latest query. */
int64_t node_query_last_id(void);

/* Begins a query that the request owns, unless it has one. Returns it once it is over; until then
 * it makes the request wait, or refuses it, and returns NULL. */
struct node_query *node_query_for_request(struct request *request, const struct names *nodes,
                                          json_object *command, int64_t limit);
