/* The reply to GET /v1/watch. */
#pragma once

#include "proto/reply.h"

/* Ranks that are doing the same. */
struct rank_group {
    char *ranks, *state, *text;
};

/* The ranks of one launcher. */
struct watched_world {
    char *name, *step;
    bool tracked;
    int64_t size;
    char *states; /* a letter for each rank: see rank_letters.h */
    struct {
        struct rank_group *at;
        size_t count;
    } groups;
    char *waiting; /* a digit for each rank, or NULL */
};
DECLARE_TABLE(watched_world)

/* The whole reply. */
struct watch_reply {
    char *job;
    bool running;
    char *silent; /* the nodes that did not answer */
    struct {
        struct watched_world *at;
        size_t count;
    } worlds;
    struct findings findings;
    int64_t refresh_after; /* seconds to wait before asking again, for a large job */
};
DECLARE_TABLE(watch_reply)
