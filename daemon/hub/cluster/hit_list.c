#include "hub/cluster/hit_list.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/hostlist.h"
#include "base/map.h"
#include "base/user.h"
#include "hub/db/requeues.h"
#include "hub/slurm/view.h"
#include "proto/job_name.h"

struct listed_job {
    char key[64]; /* the three numbers */
    int64_t uid;
    struct job_name name;
    struct names nodes;
    char code[CODE_SIZE];
    int64_t time;
    bool affected;
    UT_hash_handle hh;
};

bool hit_is_visible(int64_t owner, uid_t reader)
{
    return owner == reader || !slurm_hides(reader, PRIVATE_JOBS);
}

void hit_list_add(const struct hit *hit, void *context)
{
    struct hit_list *list = context;
    if (!hit_is_visible(hit->uid, list->reader))
        return;
    struct job_name name = {hit->array_job ? hit->array_job : hit->job,
                            hit->array_job ? hit->array_task : -1, -1};
    struct listed_job *job;
    char key[sizeof job->key];
    snprintf(key, sizeof key, "%lld %lld %lld", (long long)hit->uid, (long long)name.job,
             (long long)name.task);
    HASH_FIND_STR(list->jobs, key, job);
    if (!job) {
        job = xcalloc(1, sizeof *job);
        *job = (struct listed_job){.uid = hit->uid, .name = name};
        text_set(job->key, key);
        HASH_ADD_STR(list->jobs, key, job);
    }
    if (!job->nodes.count || (hit->affected && !job->affected)) {
        text_set(job->code, hit->code);
        job->time = hit->time;
        job->affected = hit->affected;
    }
    names_add(&job->nodes, hit->node);
}

/* When the faults that led to the drain began, or 0. A job is told of the oldest of the faults that
 * come together, but the evidence may also have a much older one that was muted or resumed. */
static int64_t faults_began(const struct action_record *action)
{
    int64_t oldest = 0, cause = 0;
    array_each (fault, action->evidence) {
        const struct evidence *since = finding_evidence(fault, "since");
        if (since && (!oldest || since->number < oldest))
            oldest = since->number;
        if (since && text_equal(fault->code, action->code))
            cause = since->number;
    }
    return max64(oldest, cause - MINUTE);
}

static int64_t requeue_number(const struct action_record *action, const char *name)
{
    const struct evidence *item =
        action->evidence->count ? finding_evidence(action->evidence->at, name) : NULL;
    return item ? item->number : 0;
}

bool hit_action_is_visible(const struct action_record *action, uid_t reader)
{
    return !text_equal(action->verb, ACTION_REQUEUE) ||
           hit_is_visible(requeue_number(action, "uid"), reader);
}

static void add_requeued_job(struct hit_list *list, const struct action_record *action)
{
    auto_names struct names nodes = {0};
    hostlist_expand(&nodes, action->nodes);
    array_each (name, &nodes)
        hit_list_add(&(struct hit){.job = requeue_number(action, "job"),
                                   .uid = requeue_number(action, "uid"),
                                   .array_job = requeue_number(action, "array_job"),
                                   .array_task = requeue_number(action, "array_task"),
                                   .node = *name,
                                   .code = text_or(action->code, ""),
                                   .time = action->time,
                                   .affected = true},
                     list);
}

void hit_list_add_action(struct hit_list *list, const struct action_record *action,
                         const char *node)
{
    auto_names struct names nodes = {0};
    int64_t since = text_in_list("drain,relabel", action->verb) ? faults_began(action) : 0;
    if (text_equal(action->verb, ACTION_REQUEUE))
        add_requeued_job(list, action);
    if (since)
        hostlist_expand(&nodes, node ? node : action->nodes);
    array_each (name, &nodes)
        db_hits_each(*name, since, action->time, hit_list_add, list);
}

static int compare_jobs(const struct listed_job *a, const struct listed_job *b)
{
    int64_t order = a->affected != b->affected   ? b->affected - a->affected
                    : a->uid != b->uid           ? a->uid - b->uid
                    : a->name.job != b->name.job ? a->name.job - b->name.job
                                                 : a->name.task - b->name.task;
    return (order > 0) - (order < 0);
}

void hit_list_finish(struct hit_list *list, size_t most, struct hit_jobs *out)
{
    HASH_SORT(list->jobs, compare_jobs);
    struct listed_job *job = list->jobs;
    HASH_CLEAR(hh, list->jobs);
    while (job) {
        struct listed_job *next = job->hh.next;
        if (out->named.count < most)
            *array_push(&out->named) = (struct hit_job){
                .job = xstrdup(job_name_text(&job->name).text),
                .user = xstrdup(user_name((uid_t)job->uid).text),
                .nodes = hostlist_fold(&job->nodes),
                .code = xstrdup(job->code),
                .uid = job->uid,
                .time = job->time,
                .affected = job->affected,
            };
        out->total++;
        names_free(&job->nodes);
        free(job);
        job = next;
    }
}
