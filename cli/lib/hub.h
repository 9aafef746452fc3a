/* The config, and requests to the hub. */
#pragma once

#include "cli/lib/command.h"
#include "client/call.h"

/* Loads the config, or the defaults if it is absent and not required. False if the call failed. */
bool load_config(struct invocation *call, struct config *config, bool required);

/* Makes the hub's reply the call's result, or fails the call. `body` is NULL for a GET. */
void ask_hub(struct invocation *call, const char *target, json_object *body);

/* The same, with a timeout other than the default. */
void ask_hub_within(struct invocation *call, const char *target, json_object *body,
                    int64_t timeout);

/* As ask_hub for a GET, but returns false, with the call unchanged, for status 429. */
bool ask_hub_unless_busy(struct invocation *call, const char *target);
