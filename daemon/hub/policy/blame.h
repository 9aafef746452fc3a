/* Whose fault is it: a node's, its module's or the site's? */
#pragma once

#include "config/config.h"
#include "hub/policy/cluster.h"

struct module_fault {
    size_t module;
    size_t finding;     /* in blames.findings */
    int64_t since;      /* of the newest fault that it rests on */
    int64_t formed;     /* when enough of them had come together */
    const char *shared; /* the thing that fails, as in the table of codes */
};

struct blames {
    const struct cluster *cluster;
    struct names everywhere;                  /* the codes that are the site's */
    struct names site_mounts, doubted_mounts; /* the site's; and all that no node is blamed for */
    struct {
        struct module_fault *at;
        size_t count;
    } convictions;
    struct findings findings; /* one for each of the above */
};

void blames_assess(struct blames *blames, const struct cluster *cluster,
                   const struct config *config, int64_t now);
void blames_free(struct blames *blames);

/* Of the module, or of one that holds it. NULL if none is failing, and for NO_MODULE. */
const struct module_fault *blames_module_fault(const struct blames *blames, size_t module);

/* Whether a node's finding is part of one that is the site's. */
bool blames_cover(const struct blames *blames, const struct finding *finding);

/* Notes which of the node's faults are the site's now, for blames_excuse. */
void blames_remember(const struct blames *blames, struct node *node, int64_t now);

/* Whether a fault is, or until just now was, the site's. Nodes recover from such a fault one by
 * one, and the last of them are not to be drained for being last. */
bool blames_excuse(const struct blames *blames, const struct config *config,
                   const struct node *node, const struct finding *fault, int64_t now);
