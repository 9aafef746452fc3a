/* Runs the search for suspects in a child, and caches its result. */
#pragma once

#include "proto/reply_suspects.h"

/* The latest search. Times are on the steady clock. */
struct suspect_result {
    bool succeeded;
    struct suspects_reply answer; /* empty unless it succeeded */
    int64_t as_of;                /* when it began */
    int64_t took;                 /* how long it ran */
    int64_t cached_until;         /* users' requests start no new search before this */
};

/* Sets the function that is called after each search. */
void suspect_search_open(void (*finished)(void));

/* Begins a search, unless one is running.  */
void suspect_search_begin(void);

/* Whether a search is running. */
bool suspect_search_is_running(void);

/* The latest result. */
const struct suspect_result *suspect_search_result(void);

/* Cancels the search, and frees the result. */
void suspect_search_close(void);
