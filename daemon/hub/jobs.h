/* What the hub knows of jobs, asks of their nodes, and tells their users. */
#pragma once

#include "http.h"
#include "hub/policy/cluster.h"
#include "identity.h"
#include "job/verdict.h"
#include "proto/job_name.h"
#include "proto/observation.h"

struct canvass {
    bool over;
    json_object *answers; /* a list; each has its "node" */
    struct names silent;  /* once it is over: those that did not answer */

    /* canvass.c's own. */
    LIST_ENTRY(canvass) link;
    int64_t id;
    struct names nodes;
    bool *answered;
    struct event *timer;
    void (*done)(void *context);
    void *context;
};

struct shelf {
    struct event *timer;
    LIST_HEAD(, shelved) steps;
};

/* What slurmctld has said of a job id. */
struct slurm_job {
    int64_t id;
    int64_t uid;       /* -1 if it has no such job, or did not answer */
    int64_t submitted; /* 0 if the job was requeued, which resets the time */
    int64_t as_of;     /* when it was asked, on the steady clock; 0 before the first answer */
    bool never_ran;    /* it is pending for the first time, so no stored step is its own */
    bool wanted, in_flight;
};

/* job_lookup.c's state. */
struct job_lookup {
    struct slurm_job jobs[256];
    size_t next; /* the entry at which the next batch starts */
    struct event *timer;
    struct worker *worker; /* NULL when there is none */
    int64_t began;         /* the latest child, on the steady clock */
};

/* job_lookup.c. Creates the timer. */
void job_lookup_open(struct hub *hub);

/* Slurm's answer to a question asked at `since` or later. If there is none yet, it asks and returns
 * NULL; TOPIC_JOBS is woken once there is one. */
const struct slurm_job *job_lookup_get(struct hub *hub, int64_t id, int64_t since);

/* Ends the child, and frees the timer. */
void job_lookup_close(struct hub *hub);

/* jobs.c. A step's key is its row in the store. */
void jobs_store_part(struct hub *hub, const struct node *node, json_object *event);
void jobs_load(struct hub *hub, int64_t key, struct step_reports *reports);
void jobs_verdict(struct hub *hub, int64_t key, const struct step_reports *reports,
                  struct findings *out);

/* Notes are findings about a step that come from none of its parts. The second replaces those of
 * one subject, which may be NULL; call it inside a transaction. */
void jobs_load_notes(struct hub *hub, int64_t key, struct findings *notes);
void jobs_note(struct hub *hub, int64_t key, const char *subject, const struct findings *findings);

/* The key of the batch step of this step's job, or 0. */
int64_t jobs_batch_of(struct hub *hub, const struct step *step);

/* Drops the findings that the user has heard of, or is not to be told unasked. */
void jobs_keep_untold(struct hub *hub, const struct step *step, struct findings *findings);
bool jobs_was_told(struct hub *hub, const struct step *step, const char *code,
                   enum severity severity);
void jobs_mark_told(struct hub *hub, int64_t key, const struct step *step, const char *code);

/* Sets the members by which a node finds the step that an order is about. */
void jobs_address(json_object *order, const struct step *step);

/* Sends an order about a step to the node of one of its parts. Takes over the order. */
void jobs_order(struct hub *hub, const struct step_report *report, const char *type,
                json_object *order);

/* Asks the step's nodes for the news that they have put off. */
void jobs_flush(struct hub *hub, const struct step_reports *reports);

/* shelf.c. What the first lends is good until the next part is stored. The second takes over the
 * part if its step is there; the third is for a transaction that failed. */
bool shelf_lend(struct hub *hub, int64_t key, struct step_reports *reports);
void shelf_put(struct hub *hub, int64_t key, struct step_report *report);
void shelf_clear(struct hub *hub);

/* Takes over a step's parts, and lends them back, if there are enough to be worth it. */
void shelf_offer(struct hub *hub, int64_t key, struct step_reports *reports);
void shelf_open(struct hub *hub);
void shelf_close(struct hub *hub);

/* outcomes.c. Call the second inside a transaction, and the third outside one. */
void outcomes_open(struct hub *hub);
void outcomes_notice_end(struct hub *hub, int64_t key);
void outcomes_catch_up(struct hub *hub);
void outcomes_close(struct hub *hub);

/* inquiry.c. Start it as {0}. */
struct inquiry {
    struct job_name name;
    int64_t uid, total;
    int64_t generation; /* its steps are those of this run, */
    int64_t submitted;  /* those with this submit time unless it is 0, */
    int64_t array_job;  /* and this array's later steps that have no submit time */
    bool id_reused;     /* the nodes now know another job by its id, so they are not asked */
    size_t count;
    struct inquired {
        int64_t key;
        struct step_reports reports;
        struct findings findings;
    } steps[MAX_STEPS_SHOWN];
};

/* Names the latest run of the job, or of the caller's last for NULL, if the caller may see it.
 * Otherwise it has refused the request, or made it wait. `uid` is -1 for a job that is not known.
 * The request's body may give the time at which the caller `submitted` the job. */
bool inquiry_begin(struct request *request, const char *job, struct inquiry *inquiry);

/* Names the latest run of the latest job with this id, whoever owns it. */
void inquiry_begin_latest(struct hub *hub, int64_t job, struct inquiry *inquiry);

/* As inquiry_begin, but takes all runs of the job and loads their steps. A job whose id Slurm has
 * since given to another is not known. False if it has refused the request, or made it wait. */
bool inquiry_open(struct request *request, const char *job, struct inquiry *inquiry);
void inquiry_load(struct hub *hub, struct inquiry *inquiry);

/* Fills each step's findings. */
void inquiry_judge(struct hub *hub, struct inquiry *inquiry);

/* Appends the steps' findings, each once and with the name of its step. */
void inquiry_collect(const struct inquiry *inquiry, struct findings *out);
void inquiry_free(struct inquiry *inquiry);

/* Has the request wait for parts that are on their way. `over` if the steps are known to have
 * ended. */
bool inquiry_wait(struct request *request, const struct inquiry *inquiry, bool over);

/* An order of this type about the steps that still run, and their nodes. It has `steps`, a list of
 * what jobs_address sets. The caller drops it. */
json_object *inquiry_order(const struct inquiry *inquiry, const char *type, struct names *nodes);

/* canvass.c. Sends `order` to each of the nodes, which must differ. Calls `done` later, once all
 * have answered, or after `limit` and a little more for each node. NULL if there is no memory. */
struct canvass *canvass_begin(struct hub *hub, const struct names *nodes, json_object *order,
                              int64_t limit, void (*done)(void *context), void *context);
void canvass_free(struct canvass *canvass);

/* True once request->canvass has the answers of the nodes that still run the inquiry's steps.
 * Otherwise it has made the request wait, or refused it. */
bool request_canvass(struct request *request, const struct inquiry *inquiry, const char *type,
                     int64_t limit);
bool request_canvass_node(struct request *request, const struct node *node, const char *type,
                          int64_t limit);

/* watch.c: the worlds in the answers to a "snapshot" order. */
#define SNAPSHOT_WAIT (2 * SECOND)

struct worlds {
    struct named_world {
        const char *name;  /* the canvass's */
        int64_t job, step; /* of mpirun's two steps, the numbered one */
        struct world world;
    } * at;
    size_t count;
};

void worlds_read(struct worlds *worlds, const struct canvass *canvass);
void worlds_free(struct worlds *worlds);

/* vigil.c. The first is for a node's word that ranks are held, the second for a step's end. */
void vigil_begin(struct hub *hub, int64_t job);
void vigil_notice_end(struct hub *hub, int64_t job);

/* What a job's nodes saw of its processes, in a round that began at `since` or later; or NULL.
 * Sets `whole` if every node answered. */
const struct observations *vigil_observations(struct hub *hub, int64_t job, int64_t since,
                                              bool *whole);

/* Has the request wait for a judgement of a running job. False once there is one. */
bool vigil_refresh(struct request *request, const struct inquiry *inquiry);
void vigil_close(struct hub *hub);

/* teller.c. The first prints lines at once, on a node that is not among `silent`. */
void teller_say(struct hub *hub, const struct step_reports *reports, const struct names *silent,
                const struct buf *lines);
void teller_notice(struct hub *hub, int64_t key, bool troubled);
void teller_close(struct hub *hub);
