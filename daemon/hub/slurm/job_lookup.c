/* Asks slurmctld which job has an id now, since a job that is pending has no report yet.
 *
 * One child runs at a time, for all the ids that are wanted, with a pause after it. So users'
 * questions cannot flood slurmctld.
 */
#include "hub/slurm/job_lookup.h"

#include "base/clock.h"
#include "hub/core/service.h"
#include "hub/slurm/helper.h"

#define PAUSE (SECOND / 4)
#define CHILD_DEADLINE (2 * SECOND)
#define MAX_IDS_PER_CHILD 32

static struct {
    void (*answered)(void);
    struct slurm_job jobs[256];
    size_t next; /* the entry at which the next batch starts */
    struct event *timer;
    struct slurm_call call;
    int64_t began; /* the latest child, on the steady clock */
} lookup;

static void on_reply(struct slurm_reply *reply, const char *error)
{
    struct slurm_job_records none = {0};
    if (error)
        log_debug("cannot look up jobs in Slurm: %s", error);
    for (struct slurm_job *job = lookup.jobs; job < lookup.jobs + COUNT(lookup.jobs); job++) {
        if (!job->in_flight)
            continue;
        *job = (struct slurm_job){
            .id = job->id, .uid = -1, .as_of = lookup.began, .wanted = job->wanted};
        array_each (record, reply ? &reply->jobs : &none)
            if (record->job == job->id) {
                job->uid = record->uid;
                job->submitted = record->submitted;
                job->never_ran = record->never_ran;
            }
    }
    timer_set(lookup.timer, max64(lookup.began + PAUSE - clock_steady(), 0));
    lookup.answered();
}

static void on_timer(void)
{
    struct slurm_job_record ids[MAX_IDS_PER_CHILD];
    struct slurm_request request = {.jobs.at = ids};
    for (size_t i = 0; i < COUNT(lookup.jobs) && request.jobs.count < MAX_IDS_PER_CHILD; i++) {
        struct slurm_job *job = &lookup.jobs[lookup.next++ % COUNT(lookup.jobs)];
        if (!job->wanted)
            continue;
        ids[request.jobs.count++] = (struct slurm_job_record){job->id};
        job->wanted = false;
        job->in_flight = true;
    }
    if (!request.jobs.count)
        return;
    lookup.began = clock_steady();
    slurm_call_start(&lookup.call, &request, CHILD_DEADLINE, on_reply);
}

/* The id's entry, or else the idle one with the oldest answer, emptied. NULL if none is idle. */
static struct slurm_job *find_entry(int64_t id)
{
    struct slurm_job *oldest = NULL;
    for (struct slurm_job *job = lookup.jobs; job < lookup.jobs + COUNT(lookup.jobs); job++) {
        if (job->id == id)
            return job;
        if (!job->wanted && !job->in_flight && (!oldest || job->as_of < oldest->as_of))
            oldest = job;
    }
    if (oldest)
        *oldest = (struct slurm_job){.id = id, .uid = -1};
    return oldest;
}

const struct slurm_job *job_lookup_get(int64_t id, int64_t since)
{
    static const struct slurm_job unknown = {.uid = -1};
    struct slurm_job *job = find_entry(id);
    if (!job)
        return &unknown;
    if (job->as_of && job->as_of >= since)
        return job;
    job->wanted |= !job->in_flight || lookup.began < since;
    if (!lookup.call.worker)
        timer_set(lookup.timer, max64(lookup.began + PAUSE - clock_steady(), 0));
    return NULL;
}

void job_lookup_open(void (*answered)(void))
{
    lookup.answered = answered;
    lookup.timer = hub_timer(on_timer);
}

void job_lookup_close(void)
{
    worker_cancel(lookup.call.worker);
    event_free(lookup.timer);
    memset(&lookup, 0, sizeof lookup);
}
