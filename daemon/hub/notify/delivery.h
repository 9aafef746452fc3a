/* One attempt to deliver one notification. These block, so they run in a child. Each prints
 * DELIVERY_DONE or the error, which starts with DELIVERY_REFUSED if a retry cannot succeed. */
#pragma once

#include "proto/json.h"

#define DELIVERY_DONE "delivered"
#define DELIVERY_REFUSED "refused: "

/* Posts the message to a URL, or to the URL in a file. */
void deliver_to_webhook(const char *address, json_object *message);

/* Runs a shell command with the message's text as its input. */
void deliver_to_command(const char *command, json_object *message);
