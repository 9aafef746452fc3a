#include "lib/credential_queue.h"

#include <sys/queue.h>

#include "base/alloc.h"
#include "base/text.h"

#define MAX_THREADS 32

struct credential_job {
    TAILQ_ENTRY(credential_job) link;
    enum credential_task task;
    char *socket, *text;
    credential_callback *done; /* NULL once nobody waits for the result */
    void *context;
    struct credential_thread *thread; /* NULL while it is in `waiting` */
    struct event *deadline, *ended;
    bool overdue;
};

TAILQ_HEAD(jobs, credential_job);

/* munge and auth/slurm have one each, so that a frozen munged does not stop the other. */
static struct queue {
    struct jobs waiting, running;
    int running_count, overdue_count;
} queues[] = {
    {TAILQ_HEAD_INITIALIZER(queues[0].waiting), TAILQ_HEAD_INITIALIZER(queues[0].running)},
    {TAILQ_HEAD_INITIALIZER(queues[1].waiting), TAILQ_HEAD_INITIALIZER(queues[1].running)}};

static struct queue *queue_of(const struct credential_job *job)
{
    return &queues[credential_is_slurm(job->task)];
}

static void free_job(struct credential_job *job)
{
    event_free(job->deadline);
    event_free(job->ended);
    free(job->socket);
    free(job->text);
    free(job);
}

static void deliver(struct credential_job *job, struct credential_result result)
{
    credential_callback *done = job->done;
    job->done = NULL;
    if (done)
        done(&result, job->context);
    free(result.text);
}

static void on_ended(evutil_socket_t fd, short what, void *context);

/* A job that gets no thread stays queued, until another ends or its deadline passes. */
static void start_waiting_jobs(struct queue *queue)
{
    for (struct credential_job *job;
         queue->running_count < MAX_THREADS && !queue->overdue_count &&
         (job = TAILQ_FIRST(&queue->waiting)) &&
         (job->thread = credential_start(job->socket, job->task, job->text));) {
        TAILQ_REMOVE(&queue->waiting, job, link);
        TAILQ_INSERT_TAIL(&queue->running, job, link);
        queue->running_count++;
        event_assign(job->ended, event_get_base(job->deadline), credential_fd(job->thread), EV_READ,
                     on_ended, job);
        event_add(job->ended, NULL);
    }
}

static void on_ended(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct credential_job *job = context;
    struct queue *queue = queue_of(job);
    event_del(job->ended);
    TAILQ_REMOVE(&queue->running, job, link);
    queue->running_count--;
    queue->overdue_count -= job->overdue;
    deliver(job, credential_join(job->thread));
    free_job(job);
    start_waiting_jobs(queue);
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct credential_job *job = context;
    struct queue *queue = queue_of(job);
    if (job->thread) {
        job->overdue = true;
        queue->overdue_count++;
        deliver(job, credential_timed_out(job->task));
        return;
    }
    TAILQ_REMOVE(&queue->waiting, job, link);
    deliver(job, queue->running_count || queue->overdue_count ? credential_timed_out(job->task)
                                                              : credential_not_started(job->task));
    free_job(job);
}

struct credential_job *credential_submit(struct event_base *base, const char *socket,
                                         enum credential_task task, const char *text,
                                         credential_callback *done, void *context)
{
    struct credential_job *job = xcalloc(1, sizeof *job);
    *job = (struct credential_job){.task = task,
                                   .socket = socket ? xstrdup(socket) : NULL,
                                   .text = xstrdup(text_or(text, "")),
                                   .done = done,
                                   .context = context,
                                   .deadline = xalloc(evtimer_new(base, on_deadline, job)),
                                   .ended = xalloc(event_new(base, -1, 0, on_ended, job))};
    struct queue *queue = queue_of(job);
    event_base_update_cache_time(base);
    evtimer_add(
        job->deadline,
        &(struct timeval){.tv_sec = queue->overdue_count ? 0 : CREDENTIAL_DEADLINE / SECOND});
    TAILQ_INSERT_TAIL(&queue->waiting, job, link);
    start_waiting_jobs(queue);
    return job;
}

void credential_cancel(struct credential_job *job)
{
    if (!job)
        return;
    job->done = NULL;
    if (!job->thread) {
        TAILQ_REMOVE(&queue_of(job)->waiting, job, link);
        free_job(job);
    }
}
