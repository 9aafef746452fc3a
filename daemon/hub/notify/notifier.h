/* Notifies admins of drains, returns, outages and the drain limit. */
#pragma once

#include "proto/json.h"

enum channel_kind { CHANNEL_WEBHOOK, CHANNEL_COMMAND, CHANNEL_COUNT };

/* A channel's attempts since the hub started. */
struct channel_counts {
    int64_t delivered, failed, dropped;
};

/* Each channel's name, as in the config and the metrics. */
extern const char *const channel_names[CHANNEL_COUNT];

/* Starts the notifier, or retries at once after a change of the config. */
void notifier_schedule(void);

/* Queues {hub, text, events} for each channel that is set. Call it inside a transaction. */
void notifier_enqueue(json_object *message);

/* Adds a finding for each channel that fails. */
void notifier_findings(struct findings *out);

/* The channel's counts. */
struct channel_counts notifier_counts(enum channel_kind kind);

/* Cancels the deliveries in flight, and stops. */
void notifier_close(void);
