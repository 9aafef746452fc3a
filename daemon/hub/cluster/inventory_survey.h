/* The chosen fields of many nodes at one time, with each distinct text stored once. */
#pragma once

#include "hub/db/inventory.h"

/* One field of one node. Equal texts have one address; a text that is not known is NULL. */
struct survey_cell {
    const char *value, *previous;
    int64_t since;
};

/* One node. */
struct survey_row {
    const char *node;
    bool reported;
    size_t count;
    struct survey_cell *cells; /* one for each chosen field */
};

/* Start it as {.choice = ...}. It owns all its texts. */
struct inventory_survey {
    struct inventory_choice choice;
    struct {
        struct survey_row *at;
        size_t count;
    } rows;
    struct survey_text *texts; /* a hash map */
};

/* Adds a node. One that has any value counts as `reported` too. */
void inventory_survey_add(struct inventory_survey *survey, const char *node, bool reported,
                          const struct inventory_state *state);

/* Gives memory sizes that count as the same one text, the largest. Call it after the last node. */
void inventory_survey_unify(struct inventory_survey *survey);

/* Folds like nodes into the groups of a zeroed reply. It reorders the rows. */
void inventory_survey_group(struct inventory_survey *survey, struct inventory_reply *reply);

/* Frees the rows and texts. */
void inventory_survey_free(struct inventory_survey *survey);
