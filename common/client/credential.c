/* Runs each call in a thread of its own. */
#include "client/credential.h"

#include <munge.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "client/slurm_credential.h"

#define STACK_BYTES (256 * KB) /* a daemon may lock its memory */

/* All but `ended` belongs to the thread, until that is readable. */
struct credential_thread {
    pthread_t thread;
    int ended;
    enum credential_task task;
    char *socket, *text;
    struct credential_result result;
};

static munge_err_t decode(munge_ctx_t context, const char *credential,
                          struct credential_result *result)
{
    auto_free void *payload = NULL;
    int length = 0;
    munge_err_t error = munge_decode(credential, context, &payload, &length, &result->uid, NULL);
    if (error)
        return error;
    result->text = xalloc(strndup(payload ? payload : "", (size_t)length));
    return EMUNGE_SUCCESS;
}

static struct credential_result call_libmunge(const char *socket, enum credential_task task,
                                              const char *text)
{
    struct credential_result result = {0};
    munge_ctx_t context = xalloc(munge_ctx_create());
    munge_err_t error = socket ? munge_ctx_set(context, MUNGE_OPT_SOCKET, socket) : EMUNGE_SUCCESS;
    if (!error && task == MUNGE_ENCODE)
        error = munge_encode(&result.text, context, text, (int)strlen(text));
    else if (!error)
        error = decode(context, text, &result);
    if (error) {
        bool unreached =
            error == EMUNGE_SOCKET || error == EMUNGE_TIMEOUT || error == EMUNGE_NO_MEMORY;
        result.error = unreached ? -EAGAIN : -EACCES;
        snprintf(result.why, sizeof result.why, MUNGE_ERROR_PREFIX "%s",
                 text_or(munge_ctx_strerror(context), munge_strerror(error)));
    }
    munge_ctx_destroy(context);
    return result;
}

static struct credential_result run_task(const char *socket, enum credential_task task,
                                         const char *text)
{
    return task == SLURM_ENCODE   ? slurm_credential_encode(text, clock_wall())
           : task == SLURM_DECODE ? slurm_credential_decode(text, clock_wall())
                                  : call_libmunge(socket, task, text);
}

static struct credential_result unavailable(enum credential_task task, const char *why)
{
    struct credential_result result = {.error = -EAGAIN};
    snprintf(result.why, sizeof result.why, "%s%s",
             credential_is_slurm(task) ? SLURM_ERROR_PREFIX : MUNGE_ERROR_PREFIX, why);
    return result;
}

struct credential_result credential_timed_out(enum credential_task task)
{
    return unavailable(task, credential_is_slurm(task)
                                 ? "Slurm's socket or key file does not answer"
                                 : "munged does not answer");
}

struct credential_result credential_not_started(enum credential_task task)
{
    return unavailable(task, "out of files or threads");
}

static void *run_thread(void *context)
{
    struct credential_thread *call = context;
    call->result = run_task(call->socket, call->task, call->text);
    eventfd_write(call->ended, 1);
    return NULL;
}

/* With all signals blocked, so that they reach the event loop. */
static bool start_thread(struct credential_thread *call)
{
    pthread_attr_t attributes;
    sigset_t all, before;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&call->thread, &attributes, run_thread, call);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return !error;
}

static void free_call(struct credential_thread *call)
{
    close_pointer(&call->ended);
    free(call->socket);
    free(call->text);
    free(call);
}

struct credential_thread *credential_start(const char *socket, enum credential_task task,
                                           const char *text)
{
    struct credential_thread *call = xcalloc(1, sizeof *call);
    *call = (struct credential_thread){.ended = eventfd(0, EFD_CLOEXEC),
                                       .task = task,
                                       .socket = socket ? xstrdup(socket) : NULL,
                                       .text = xstrdup(text)};
    if (call->ended >= 0 && start_thread(call))
        return call;
    free_call(call);
    return NULL;
}

int credential_fd(const struct credential_thread *call)
{
    return call->ended;
}

struct credential_result credential_join(struct credential_thread *call)
{
    pthread_join(call->thread, NULL);
    struct credential_result result = call->result;
    free_call(call);
    return result;
}

struct credential_result credential_call(const char *socket, enum credential_task task,
                                         const char *text)
{
    struct credential_thread *call = credential_start(socket, task, text);
    if (!call) /* the user's limit of processes may allow no thread */
        return run_task(socket, task, text);
    fd_wait(call->ended, POLLIN, clock_steady() + CREDENTIAL_DEADLINE);
    if (poll(&(struct pollfd){call->ended, POLLIN, 0}, 1, 0) > 0)
        return credential_join(call);
    pthread_detach(call->thread); /* it ends with the command */
    return credential_timed_out(task);
}
