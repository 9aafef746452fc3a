/* The roll call: the nodes whose tasks have not started, and what is known of them. */
#pragma once

#include "job/facts.h"
#include "proto/json.h"

struct absence {
    struct names nodes;
    struct ranges ranks;
    int64_t waited;
    int64_t node_count; /* of the whole step */
};

/* Adds the nodes and ranks of a launch.no-check-in. `node` is where it was made, if it names none.
 */
void absence_add(struct absence *absence, const struct finding *finding, const char *node);

/* From what srun saw: the members absent (ranks), present (nodes) and waited. The step's nodes are
 * `nodelist` or else the member nodes, and may be unknown. */
void absence_from_json(struct absence *absence, json_object *object, const char *nodelist);
void absence_free(struct absence *absence);

/* Appends launch.no-check-in, and the nodes' own findings. */
void absence_explain(struct absence *absence, const struct surroundings *around,
                     struct findings *out);

/* Appends a note that they were late. */
void absence_excuse(struct absence *absence, struct findings *out);

/* Appends what is wrong with the nodes of an allocation, as warnings. */
void allocation_explain(const char *hostlist, const struct surroundings *around,
                        struct findings *out);
