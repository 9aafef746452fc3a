/* Notifications that are not delivered yet, and whether the drain limit has been announced. */
#pragma once

#include "proto/json.h"

/* A stored notification. */
struct outbox_entry {
    int64_t id; /* 0 if there is none */
    int64_t time;
    json_object *message; /* the caller drops it */
};

/* Appends a message to the channel's queue. */
void db_outbox_add(const char *channel, json_object *message);

/* The channel's oldest message. */
struct outbox_entry db_outbox_first(const char *channel);

/* Deletes a message. */
void db_outbox_remove(int64_t id);

/* The length of the channel's queue. */
int64_t db_outbox_count(const char *channel);

/* Whether an alarm has been announced and not cleared since. */
bool db_alarm_is_set(void);

/* Records that the finding with this code has been announced. NULL clears the alarm. */
void db_alarm_set(const char *code);
