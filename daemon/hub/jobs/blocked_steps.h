/* Stores what a nested srun says of its pending step, with the step that it runs in. */
#pragma once

#include "hub/jobs/job_query.h"
#include "proto/reply_untold.h"

/* Answers a /v1/untold request that has `nested`. `parent` is loaded, and is the caller's own. */
void blocked_steps_serve(struct request *request, const struct untold_request *asked,
                         const struct job_query *parent);
