/* The ranks on this node, and what is kept of them after they exit.
 *
 * An entry is one tracker page of one process, a framework's rank, or a task that has neither. A
 * process may have a page of each kind, so entries are keyed by pid and kind.
 */
#pragma once

#include "binding/framework_ranks.h"
#include "node/ranks/stall.h"
#include "node/steps/step_table.h"

/* The size of the table. */
#define MAX_RANKS 16384

struct rank;

/* The handling that differs between kinds of page. page_kinds.c has a row for each. */
struct tracked_library {
    enum page_kind page_kind;
    /* Sets the rank's `world` from the name on its page, which is not empty. */
    void (*name_world)(struct rank *rank, const char *name);
    /* Called once, when the library has started up, if the rank's step is still here. */
    void (*on_started)(struct rank *rank, const struct page_head *head);
};

/* One entry. A rank that died is kept after its step has ended. */
struct rank {
    LIST_ENTRY(rank) link;
    struct live_step *step;                        /* NULL once that has ended */
    int64_t job, restart, step_id, uid, submitted; /* copied from the step */
    const struct tracked_library *kind;            /* NULL for a task without a page */
    char world[96];                                /* the ranks that it can communicate with */
    int pid, number, size;
    int64_t start_time;       /* of its process, unless it is a task; see procfs/pidfd.h */
    int page;                 /* -1 for a task, or once it has exited */
    uint64_t page_inode;      /* identifies the page, also once it is closed */
    struct event *exit_event; /* on its pidfd */
    struct rank_progress progress;
    struct buf last_state; /* its packed state, once it has exited */

    bool is_launcher; /* it is a task that starts a framework's ranks, so its number is no rank */
    bool framework;   /* it is a framework's rank. It has no page, and has the members below. */
    int parent, task; /* as in struct framework_rank */
    struct rank_env env;
};

/* The table, newest first. */
extern LIST_HEAD(rank_table, rank) rank_table;

/* Loops over the table. The body may free the current rank, and no other. */
#define ranks_each(each)                                                                           \
    for (struct rank * (each) = LIST_FIRST(&rank_table), *each##_next;                             \
         (each) && (each##_next = LIST_NEXT(each, link), true); (each) = each##_next)

/* Adds a task that has no page. NULL if the table is full. */
struct rank *ranks_add_task(struct live_step *step, const struct task *task);

/* Adds a framework's rank. False if the table is full. */
bool ranks_add_framework_rank(struct live_step *step, const struct framework_rank *found);

/* Whether the entry is an MPI rank with peers. Its process then needs none as a framework's rank.
 */
bool rank_has_mpi_page(const struct rank *rank);

/* Whether the entry is an NCCL tracker's. Its process also keeps its entry as a task or as a
 * framework's rank, which covers the waits that the page does not show. */
bool rank_has_nccl_page(const struct rank *rank);

/* Whether the step's tasks need entries: it has had no page, or only NCCL's. */
bool ranks_need_tasks(const struct live_step *step);

/* Adds a rank, with a duplicate of the descriptor `page`. It replaces any earlier entry for the
 * same rank, and an MPI page the step's untracked tasks. False if the page is invalid or the table
 * is full. */
bool ranks_add_page(struct live_step *step, const struct tracked_library *kind, int pid,
                    int64_t start_time, int page);

/* Drops the dead ranks of an earlier job with this step's id, or of its job before a requeue. */
void ranks_forget_earlier_run(const struct step *step);

/* Detaches the ranks of a step that has ended, and keeps only those that died. */
void ranks_end_step(struct live_step *step);

/* Kills the ranks of one world of a user's job. */
void ranks_kill_world(int64_t job, int64_t uid, const char *world);

/* Updates the rank from the head of its page. False if that is invalid. */
bool rank_read_head(struct rank *rank, int64_t now);

/* Appends the rank's state to a snapshot. `flags` are added to those of a live rank. */
void rank_append(const struct rank *rank, int64_t now, uint8_t flags, struct world *world);

/* Records that the rank's process has exited, with its last state if it has a page. */
void rank_exited(struct rank *rank, int64_t now);

/* Removes the rank from the table. */
void rank_free(struct rank *rank);
