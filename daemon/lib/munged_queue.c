#include "lib/munged_queue.h"

#include <sys/queue.h>

#include "base/alloc.h"
#include "base/text.h"

#define MAX_THREADS 32

struct munged_job {
    TAILQ_ENTRY(munged_job) link;
    enum munged_task task;
    char *socket, *text;
    munged_callback *done; /* NULL once nobody waits for the result */
    void *context;
    struct munged_thread *thread; /* NULL while it is in `waiting` */
    struct event *deadline, *ended;
    bool overdue;
};

TAILQ_HEAD(jobs, munged_job);
static struct jobs waiting = TAILQ_HEAD_INITIALIZER(waiting);
static struct jobs running = TAILQ_HEAD_INITIALIZER(running);
static int running_count, overdue_count;

static void free_job(struct munged_job *job)
{
    event_free(job->deadline);
    event_free(job->ended);
    free(job->socket);
    free(job->text);
    free(job);
}

static void deliver(struct munged_job *job, struct munged_result result)
{
    munged_callback *done = job->done;
    job->done = NULL;
    if (done)
        done(&result, job->context);
    free(result.text);
}

static void on_ended(evutil_socket_t fd, short what, void *context);

/* A job that gets no thread stays queued, until another ends or its deadline passes. */
static void start_waiting_jobs(void)
{
    for (struct munged_job *job; running_count < MAX_THREADS && !overdue_count &&
                                 (job = TAILQ_FIRST(&waiting)) &&
                                 (job->thread = munged_start(job->socket, job->task, job->text));) {
        TAILQ_REMOVE(&waiting, job, link);
        TAILQ_INSERT_TAIL(&running, job, link);
        running_count++;
        event_assign(job->ended, event_get_base(job->deadline), munged_fd(job->thread), EV_READ,
                     on_ended, job);
        event_add(job->ended, NULL);
    }
}

static void on_ended(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct munged_job *job = context;
    event_del(job->ended);
    TAILQ_REMOVE(&running, job, link);
    running_count--;
    overdue_count -= job->overdue;
    deliver(job, munged_join(job->thread));
    free_job(job);
    start_waiting_jobs();
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct munged_job *job = context;
    if (job->thread) {
        job->overdue = true;
        overdue_count++;
        deliver(job, MUNGED_TIMED_OUT);
        return;
    }
    TAILQ_REMOVE(&waiting, job, link);
    deliver(job, running_count || overdue_count ? MUNGED_TIMED_OUT : MUNGED_NO_RESOURCES);
    free_job(job);
}

struct munged_job *munged_submit(struct event_base *base, const char *socket, enum munged_task task,
                                 const char *text, munged_callback *done, void *context)
{
    struct munged_job *job = xcalloc(1, sizeof *job);
    *job = (struct munged_job){.task = task,
                               .socket = socket ? xstrdup(socket) : NULL,
                               .text = xstrdup(text_or(text, "")),
                               .done = done,
                               .context = context,
                               .deadline = xalloc(evtimer_new(base, on_deadline, job)),
                               .ended = xalloc(event_new(base, -1, 0, on_ended, job))};
    event_base_update_cache_time(base);
    evtimer_add(job->deadline,
                &(struct timeval){.tv_sec = overdue_count ? 0 : MUNGE_DEADLINE / SECOND});
    TAILQ_INSERT_TAIL(&waiting, job, link);
    start_waiting_jobs();
    return job;
}

void munged_cancel(struct munged_job *job)
{
    if (!job)
        return;
    job->done = NULL;
    if (!job->thread) {
        TAILQ_REMOVE(&waiting, job, link);
        free_job(job);
    }
}
