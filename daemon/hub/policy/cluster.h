/* The drain policy's input: facts from Slurm and from the nodes, and its own stored state. The hub
 * keeps one of these current. Times are on the wall clock; 0 is never. */
#pragma once

#include "base/hostlist.h"
#include "base/text.h"
#include "finding/finding.h"
#include "proto/node_status.h"

#define NO_MODULE SIZE_MAX
#define MAX_RELAPSES 3

/* Whose reason keeps a node out of service. */
enum owner { OWNER_NONE, OWNER_US, OWNER_OTHER };

/* Why Rollcall keeps a node drained: its own fault, its module's, or until an admin resumes it. */
enum hold_kind { HOLD_NONE, HOLD_NODE, HOLD_MODULE, HOLD_ADMIN };

/* The state of the reboot during the present hold. The hub stores these numbers. */
enum reboot { REBOOT_NONE, REBOOT_ASKED, REBOOT_FAILED };

/* The policy's state for one node. The hub stores it. */
struct hold {
    enum hold_kind kind;
    char code[CODE_SIZE];
    int64_t drains[MAX_RELAPSES + 1]; /* the latest first */
    int64_t resumed_at;               /* by an admin: older evidence no longer counts */
    int64_t repaired_at;              /* when an admin last resumed it, whoever had drained it */
    bool in_repair;                   /* someone else has drained it */
    bool taken_over;                  /* someone put their reason in place of ours */
    bool dry_run;                     /* made in a dry run */
    bool unsure;         /* it may have ended in Slurm without a resume; the next poll decides */
    int64_t began;       /* when the present hold began */
    bool provisional;    /* made in maintenance: it is not announced, limited or a relapse yet */
    bool ran_jobs;       /* jobs were seen on the node during this hold */
    bool scripts_passed; /* no Prolog or Epilog failed during this hold, and its jobs have ended */
    int power_ups;       /* how often Slurm was asked to power the node up during this hold */
    int64_t powered_up_at; /* when it was last asked */
    enum reboot reboot;
    int64_t rebooted_at; /* when we last asked for one */
    int64_t test; /* its test's id in the history, or 0; the policy leaves it alone meanwhile */
    int64_t muted_until;
    char muted_code[CODE_SIZE]; /* a code or a family; empty for all */
};

/* When a fault of the node with this code was last seen to be the site's. */
struct site_fault_grace {
    char code[CODE_SIZE];
    int64_t at;
};

/* One node of the cluster. */
struct node {
    char name[MAX_HOST_NAME + 1];
    size_t module; /* the smallest that holds it */
    void *context; /* the caller's */

    /* From Slurm. */
    enum owner owner;
    bool drained, down;
    bool busy; /* jobs run there; known only of the nodes that we hold */
    char *reason;
    bool absent;          /* powered down, booting or in maintenance */
    bool maintenance;     /* absent only because it is in a maintenance reservation */
    bool suspended;       /* absent because power saving has it down, or on its way down or up */
    bool powered_down;    /* suspended, fully down, and not in maintenance */
    bool has_job_scripts; /* the site has a Prolog or an Epilog */
    bool in_scope;        /* in a partition where the site lets us drain */

    /* From its daemon. Each finding has the evidence "since": when the hub first heard of it. */
    struct findings findings;
    struct names mounts;            /* the shared ones that answer there */
    bool has_reported;              /* ever */
    bool current;                   /* heard lately, and with no backlog */
    bool silent, silence_explained; /* explained by a finding on its module or the hub */
    int64_t silent_since;
    int64_t confirmed_at;   /* when a heartbeat last showed that `findings` are its latest */
    int64_t reconnected_at; /* when it was first heard after the hub's start or a silence */

    struct hold hold;
    bool hold_changed, findings_moved; /* since the hub stored them; moved by a clock step */
    /* Not stored: forgetting these only makes the policy wait longer, or ask Slurm again. */
    int64_t passing_since, retry_at;
    int64_t scripts_asked_at, scripts_passed_at; /* see job_scripts.h */
    bool scripts_asked_busy;
    char *script_failure; /* why the node must wait for an admin, or NULL */
    struct site_fault_grace grace_entries[4];
    int64_t mount_unblamed_at;    /* when a mount that fails here last failed for others too */
    const char *module_failed_in; /* the shared component in its module's latest fault */
};

/* Positions in cluster.nodes. The owner frees `at`. */
struct indexes {
    size_t *at;
    size_t count;
};

/* A module or a partition. Its members are in rising order. */
struct group {
    struct label name;
    struct indexes members;
    /* Of a module: the next larger one that holds it, and how many levels it has below it. */
    bool has_parent;
    size_t parent, height;
};

/* A list that owns its groups. */
struct groups {
    struct group *at;
    size_t count;
};

/* All the nodes, modules and partitions. */
struct cluster {
    struct {
        struct node *at; /* in hostlist order */
        size_t count;
    } nodes;
    struct groups modules, partitions;
};

/* Appends an index. */
void indexes_add(struct indexes *indexes, size_t index);

/* Sorts them into rising order. */
void indexes_sort(struct indexes *indexes);

/* Whether a sorted list has the index. */
bool indexes_has(const struct indexes *sorted, size_t index);

/* The group with this name, or NULL. */
struct group *groups_find(const struct groups *groups, const char *name);

/* The next larger module, or NO_MODULE. */
static inline size_t module_above(const struct cluster *cluster, size_t module)
{
    const struct group *group = &cluster->modules.at[module];
    return group->has_parent ? group->parent : NO_MODULE;
}

/* The node with this name, or NULL. */
struct node *cluster_find(const struct cluster *cluster, const char *name);

/* Appends the indexes of the hostlist's nodes, leaving out unknown ones. Returns the error of
 * hostlist_expand, after those that came before it. */
int cluster_find_all(const struct cluster *cluster, const char *hostlist, struct indexes *nodes);

/* The nodes as a hostlist, which the caller frees. */
char *cluster_hostlist(const struct cluster *cluster, const struct indexes *nodes);

/* Frees everything but the nodes' contexts, and leaves the cluster empty. */
void cluster_free(struct cluster *cluster);

/* Replaces a node's findings, taking them over. Those that it already had keep their "since". */
void node_set_findings(struct node *node, struct findings *findings, int64_t now);

/* When the hub first heard of a node's finding. */
int64_t finding_since(const struct finding *finding);

/* Whether the node's mute covers this code now. */
bool node_mutes(const struct node *node, const char *code, int64_t now);

/* Whether this finding of the node could drain it: a fault that is not muted. */
bool node_suffers(const struct node *node, const struct finding *finding, int64_t now);

/* Whether Slurm has erased the reason of a node that we hold, as 22.05 does when it powers a node
 * up. An admin cannot drain a node without a reason, so the drain is still ours. */
static inline bool node_lost_reason(const struct node *node)
{
    return node->drained && !text_or(node->reason, NULL) && node->hold.kind != HOLD_NONE &&
           !node->hold.dry_run;
}

/* Whether a dry run has decided to drain the node. */
static inline bool node_would_drain(const struct node *node)
{
    return node->hold.kind != HOLD_NONE && node->hold.dry_run;
}

/* The state that is shown for the node. */
static inline enum node_state node_state_of(const struct node *node)
{
    return node_state_choose(node->drained, node->down, node->absent, node_would_drain(node));
}

/* Whether it takes part in judging how widespread a fault is. */
static inline bool node_counts(const struct node *node)
{
    return node->has_reported && !node->silent && !node->absent;
}
