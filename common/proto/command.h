/* The hub's commands, which travel in the reply to a heartbeat, and the nodes' answers. */
#pragma once

#include "proto/observation.h"
#include "proto/python_rank.h"

#define MAX_COMMANDS 256 /* waiting for one node */
#define MAX_WORLDS 256   /* in one node's snapshot, and in one job */

/* A node ignores a command of an unknown type. Those marked "answered" have a `request`. */
enum command_type {
    COMMAND_UNKNOWN,
    COMMAND_HEALTH,      /* send a health event */
    COMMAND_CHECK,       /* run the checks now; answered */
    COMMAND_CLEAR,       /* forget the kernel log's fault `code` */
    COMMAND_EXPECT,      /* Slurm expects `real_memory` */
    COMMAND_SCRIPT_LOG,  /* look in slurmd's log for a failed Prolog or Epilog; answered */
    COMMAND_FLUSH,       /* send the spooled events now */
    COMMAND_STACKS,      /* read the stacks of `steps`; answered */
    COMMAND_FULL_STACKS, /* the same, for every thread; answered */
    COMMAND_SAY,         /* show `message` to the user of `step` */
    COMMAND_SNAPSHOT,    /* describe the ranks of the jobs of `steps`; answered */
    COMMAND_CANCEL,      /* kill the ranks of `world` that have the job and uid of `step` */
    COMMAND_LOOK,        /* report whether the tasks of `step` still run */
    COMMAND_SURVEY,      /* report where the ranks of `step` run, quoting `request` */
    COMMAND_FAILED,      /* tell the node's jobs of its faults, the findings of `message` */
    COMMAND_TIMING,      /* report `step` with a fresh timing summary */
    COMMAND_PEER_FAILED, /* tell the batch `step` of the faults of another of its job's nodes */
};

/* Names a step on a node. A member that was not sent is -1, or 0 for `submitted`. */
struct step_address {
    int64_t job, restart, id, uid, submitted;
};

/* Which log to search for a failed job script. */
struct script_log_query {
    char *log;         /* SlurmdLogFile, with its patterns */
    char *name, *host; /* for those patterns */
    int64_t within;    /* how far back; a duration, since the clocks may differ */
};

/* What a node is to show to a user. */
struct command_message {
    char *id; /* of `text` and `findings` together; if NULL, each finding's code is its id */
    struct findings findings;
    char *text;
    bool end;        /* the step is strict and has failed: end it */
    int64_t release; /* the report's `holding` whose wait this ends, or 0 */
};

/* One command. Its type says which of the other members are sent. */
struct node_command {
    enum command_type type;
    int64_t request;
    struct step_address step;
    struct {
        struct step_address *at;
        size_t count;
    } steps;
    char *code, *world;
    int64_t real_memory;
    bool fresh; /* COMMAND_CHECK: also rerun the site's scripts and other probes */
    struct script_log_query script_log;
    struct command_message message;
    int64_t room;        /* COMMAND_SNAPSHOT: the most bytes of encoded ranks; 0 for the default */
    bool without_timing; /* COMMAND_SNAPSHOT: send no step report before the answer */
    bool digest_only;    /* COMMAND_SNAPSHOT: answer with `digest` alone */
};

/* The reply to POST /v1/heartbeat. */
struct heartbeat_reply {
    struct {
        struct node_command *at;
        size_t count;
    } commands;
};

/* One node's ranks of one world. */
struct world_share {
    char *name;
    int64_t job, step, size;
    char *ranks;            /* see world_encode */
    int64_t blocked_thread; /* a thread that is blocked in the kernel, or 0 */
    char *blocked_on;       /* its file, or where it waits */
    int64_t kind;           /* enum page_kind */
    struct python_ranks python;
    int64_t bytes; /* see world_bytes */
};

/* The body of POST /v1/answer. Members that the command does not ask for are empty. */
struct node_answer {
    char *node;
    int64_t request;
    char *error;       /* why the node could not do it */
    char *health_seq;  /* COMMAND_CHECK: the health event that has the results */
    char *failure;     /* COMMAND_SCRIPT_LOG: what slurmd logged */
    json_object *runs; /* COMMAND_STACKS: see stacks/runs.h */
    int64_t format;    /* COMMAND_SNAPSHOT: the node's WORLD_FORMAT */
    struct {
        struct world_share *at;
        size_t count;
    } worlds;
    struct observations observations; /* COMMAND_SNAPSHOT; their `nodes` are empty */
    int64_t digest;                   /* COMMAND_SNAPSHOT: see world_digest; 0 if there is none */
};

/* The answers to one command. */
struct node_answers {
    struct node_answer *at;
    size_t count;
};

/* The tables of the structs above. */
extern const struct schema step_address_schema, node_command_schema, heartbeat_reply_schema,
    node_answer_schema;

/* The address of a step. */
struct step_address step_address_of(const struct step *step);

/* Whether the address names this step. */
bool step_address_matches(const struct step_address *address, const struct step *step);

/* Frees a command that owns its members, such as a decoded one. */
void node_command_free(struct node_command *command);

/* Frees an answer that owns its members. */
void node_answer_free(struct node_answer *answer);
