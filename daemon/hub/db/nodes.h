/* What is stored of each node: its health, hold, past, readings and last event. */
#pragma once

#include "hub/policy/cluster.h"
#include "proto/json.h"

/* The notes for a drain that someone else made in Slurm, followed by its reason, and for its end.
 */
#define NOTE_DRAINED_IN_SLURM "drained in Slurm: "
#define NOTE_RESUMED_IN_SLURM "resumed in Slurm"

/* The note that a node gets when its boot id has changed. */
#define NOTE_REBOOTED "has rebooted"

/* An entry in a node's past: a note, or else the findings after a change of health. */
struct past_entry {
    int64_t time;
    const char *note;
    struct findings findings;
};

/* Loads the node's hold, findings and health sequence number. Returns its latest health event,
 * which the caller drops, or NULL. */
json_object *db_node_load(struct node *node, char **health_seq);

/* The node's latest health event, which the caller drops, or NULL. */
json_object *db_node_health(const struct node *node);

/* Stores a health event, with the node's findings in place of its own. Adds them to the node's
 * past if they have changed. */
void db_node_store_health(const struct node *node, json_object *event, const char *health_seq,
                          int64_t time);

/* Writes the holds that have changed, and then commits as db_commit() does. */
int db_commit_holds(struct cluster *cluster);

/* Adds a note to the node's past. */
void db_node_add_note(const struct node *node, int64_t time, const char *note);

/* Whether the node's past has this note after `since`. */
bool db_node_has_note(const struct node *node, const char *note, int64_t since);

/* Calls `visit` for the latest `most` entries of the node's past, the oldest first. */
void db_node_each_event(const struct node *node, int64_t most,
                        void (*visit)(struct past_entry *event, void *context), void *context);

/* Records `number` as the stream's last event, unless that is higher. Returns the previous one. */
int64_t db_stream_advance(const struct node *node, const char *stream, int64_t number);

/* Appends the node's encoded time series to `bytes`. */
void db_series_load(const struct node *node, struct buf *bytes);

/* Replaces the node's encoded time series. */
void db_series_store(const struct node *node, const struct buf *bytes);

/* Deletes the time series that were last stored before this time. */
void db_series_prune(int64_t before);
