/* The history as a reply. */
#pragma once

#include "hub/http/request.h"
#include "hub/policy/cluster.h"

/* A reply with the last `most` actions up to the id `latest`. `nodes` is NULL for all. */
json_object *history_encode(struct request *request, int64_t latest, const struct indexes *nodes,
                            int64_t most);
