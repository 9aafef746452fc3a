/* Attributes faults to a node, its module or the site. */
#pragma once

#include "config/config.h"
#include "hub/policy/cluster.h"

/* A module that fails as a whole. */
struct module_fault {
    size_t module;
    size_t finding;     /* in blames.findings */
    int64_t since;      /* of the newest fault that it rests on */
    int64_t formed;     /* when enough of them had come together */
    const char *shared; /* the component that fails, as in the table of codes */
};

/* The faults that are not a single node's. */
struct blames {
    const struct cluster *cluster;
    struct names everywhere;      /* the codes that are the site's */
    struct names site_mounts;     /* the mounts whose faults are the site's */
    struct names unblamed_mounts; /* those, and the mounts whose scope is unclear */
    struct {
        struct module_fault *at;
        size_t count;
    } module_faults;
    struct findings findings; /* one for each of the above */
};

/* Fills in `blames` from the nodes' findings. */
void blames_assess(struct blames *blames, const struct cluster *cluster,
                   const struct config *config, int64_t now);

/* Frees what `blames` holds. */
void blames_free(struct blames *blames);

/* The fault of the module, or of one that contains it. NULL if there is none, and for NO_MODULE. */
const struct module_fault *blames_module_fault(const struct blames *blames, size_t module);

/* Whether a node's finding is part of one that is the site's. */
bool blames_cover(const struct blames *blames, const struct finding *finding);

/* Notes which of the node's faults are the site's now, for blames_in_grace. */
void blames_remember(const struct blames *blames, struct node *node, int64_t now);

/* Whether a fault is the site's, or was until recently. Nodes recover from such a fault one by one,
 * and the last ones must not be drained for it. */
bool blames_in_grace(const struct blames *blames, const struct config *config,
                     const struct node *node, const struct finding *fault, int64_t now);
