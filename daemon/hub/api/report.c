/* GET /v1/report: what waits for a person, and what happened in a period. */
#include "base/clock.h"
#include "hub/api/node_select.h"
#include "hub/api/routes.h"
#include "hub/drain/controller.h"
#include "hub/report/task.h"
#include "proto/cluster_report.h"

#define SUSPECTS_WAIT (SECOND * 2 / 5)
#define CLOCK_SKEW MINUTE /* allowed between the caller's clock and the hub's */

static void on_made(void *request)
{
    request_wake(request);
}

static void free_task(void *task)
{
    report_task_free(task);
}

/* False if it has refused the request, or made it wait for Slurm. */
static bool begin_report(struct request *request)
{
    const char *text = request_argument(request, "since");
    int64_t since = clock_wall() - DAY;
    struct indexes nodes = {0};
    if (text && (text_parse_number(text, &since) < 0 || since > clock_wall() + CLOCK_SKEW)) {
        request_refuse(request, MHD_HTTP_BAD_REQUEST,
                       "since is \"%.80s\", but must be a past time, in milliseconds since 1970",
                       text);
        return false;
    }
    bool allowed =
        node_select(request, NULL, &nodes) && !refuse_if_private(request, PRIVATE_EVENTS);
    free(nodes.at);
    if (!allowed)
        return false;
    request->free_context = free_task;
    request->context = report_task_begin(&(struct report_order){
        since, request->uid, .suspects_wait = SUSPECTS_WAIT, .done = on_made, .context = request});
    return true;
}

void serve_cluster_report(struct request *request)
{
    if (!request->context && !begin_report(request))
        return;
    const struct buf *report = report_task_output(request->context);
    if (report && report->length)
        request_send(request, "application/json", report->data, report->length);
    else if (report || !request_wait(request, TOPIC_OWN, REPORT_DEADLINE))
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                       "the hub ran out of time or memory while it made the report");
}
