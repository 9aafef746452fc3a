/* GET /v1/jobs: the caller's latest jobs, or everyone's for an admin. */
#include "base/user.h"
#include "hub/api/routes.h"
#include "hub/core/privacy.h"
#include "hub/db/recent_jobs.h"
#include "hub/http/request.h"

void serve_jobs(struct request *request)
{
    struct recent_job jobs[MAX_RECENT_JOBS];
    size_t count = db_recent_jobs(is_admin(request->uid) ? -1 : (int64_t)request->uid,
                                  request_argument(request, "troubled"), jobs);
    json_object *reply = json_object_new_object(), *list = json_set_list(reply, "jobs");
    for (const struct recent_job *job = jobs; job < jobs + count; job++) {
        json_object *item = json_append_object(list);
        json_set_number(item, "job", job->job);
        json_set_text(item, "user", user_name((uid_t)job->uid).text);
        json_set_number(item, "started", job->started);
        json_set_flag(item, "troubled", job->troubled);
        if (job->has_report) {
            json_set_text(item, "program", job->program);
            json_set_text(item, "nodes", job->nodes);
        }
    }
    request_answer(request, reply);
}
