/* GET /v1/stacks: where a job's ranks are now. Nothing of it is stored. */
#include "hub/api/routes.h"
#include "hub/http/request.h"
#include "hub/jobs/job_query.h"
#include "stacks/runs.h"

#define MAX_ERRORS 8

/* Nodes with the same error share an entry. */
static void add_errors(const struct node_answers *answers, struct stacks_reply *reply)
{
    auto_names struct names errors = {0};
    array_each (answer, answers) {
        const char *error = answer->error;
        if (error && errors.count < MAX_ERRORS && !names_has(&errors, error))
            names_add(&errors, error);
    }
    array_each (error, &errors) {
        auto_names struct names nodes = {0};
        char text[256];
        array_each (answer, answers)
            if (text_equal(answer->error, *error))
                names_add(&nodes, answer->node);
        struct stack_trouble *item = array_push(&reply->troubles);
        text_set(text, *error);
        item->nodes = hostlist_fold(&nodes);
        text_replace(&item->error, text);
    }
}

void serve_stacks(struct request *request)
{
    CLEANUP(job_query_free) struct job_query job_query = {0};
    const char *job = request_argument(request, "job");
    enum command_type type =
        request_argument(request, "full") ? COMMAND_FULL_STACKS : COMMAND_STACKS;
    if (!(request->context ? job_query_begin : job_query_open)(request, job, &job_query) ||
        !job_query_ask_nodes(request, &job_query, type, STACKS_WAIT))
        return;
    struct node_query *node_query = request->context;
    SCOPED(stacks_reply, reply);
    reply.job = xstrdup(job_name_text(&job_query.name).text);
    auto_json json_object *answers = json_object_new_array();
    array_each (answer, &node_query->answers)
        json_append(answers, codec_encode(&node_answer_schema, answer));
    stack_runs_join(answers, &reply);
    reply.silent = hostlist_fold(&node_query->silent);
    add_errors(&node_query->answers, &reply);
    if (reply.runs.count || reply.troubles.count || node_query->silent.count)
        request_answer(request, codec_encode(&stacks_reply_schema, &reply));
    else
        request_refuse(request, MHD_HTTP_NOT_FOUND,
                       "job %s has no rank now: it has ended, or runs neither srun nor mpirun",
                       job_name_text(&job_query.name).text);
}
