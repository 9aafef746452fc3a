#include "api/munged.h"

#include <munge.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#define STACK_BYTES (256 * KB) /* a daemon may lock its memory */

/* All but `ended` is the thread's, until that is readable. */
struct trip {
    pthread_t thread;
    int ended;
    enum munged_task task;
    munge_ctx_t context;
    char *text, *result;
    uid_t uid;
    munge_err_t error;
};

static _Thread_local struct trip *overdue;

static bool is_unreached(munge_err_t error)
{
    return error == EMUNGE_SOCKET || error == EMUNGE_TIMEOUT || error == EMUNGE_NO_MEMORY;
}

static munge_err_t attempt(struct trip *trip)
{
    if (trip->task != MUNGED_OPEN)
        return munge_encode(&trip->result, trip->context, trip->text, (int)strlen(trip->text));
    auto_free void *payload = NULL;
    int length = 0;
    munge_err_t error =
        munge_decode(trip->text, trip->context, &payload, &length, &trip->uid, NULL);
    if (error)
        return error;
    trip->result = strndup(payload ? payload : "", (size_t)length);
    return trip->result ? EMUNGE_SUCCESS : EMUNGE_NO_MEMORY;
}

/* A failure that comes quickly is one that the caller can afford to meet again. */
static void *travel(void *context)
{
    struct trip *trip = context;
    int64_t began;
    do {
        began = clock_steady();
        trip->error = attempt(trip);
    } while (is_unreached(trip->error) && clock_steady() - began > MUNGE_DEADLINE / 2);
    eventfd_write(trip->ended, 1);
    return NULL;
}

static void trip_free(struct trip *trip)
{
    if (trip->context)
        munge_ctx_destroy(trip->context);
    close_pointer(&trip->ended);
    free(trip->text);
    free(trip->result);
    free(trip);
}

static bool set_options(munge_ctx_t context, const char *socket, enum munged_task task)
{
    if (socket && munge_ctx_set(context, MUNGE_OPT_SOCKET, socket))
        return false;
    return task != MUNGED_SIGN_FOR_ROOT ||
           (!munge_ctx_set(context, MUNGE_OPT_UID_RESTRICTION, (uid_t)0) &&
            !munge_ctx_set(context, MUNGE_OPT_CIPHER_TYPE, MUNGE_CIPHER_AES128));
}

static bool set_off(struct trip *trip)
{
    pthread_attr_t attributes;
    sigset_t all, before;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&trip->thread, &attributes, travel, trip);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return !error;
}

static bool has_ended(struct trip *trip, int64_t within)
{
    struct pollfd ended = {trip->ended, POLLIN, 0};
    if (within)
        fd_wait(trip->ended, POLLIN, clock_steady() + within);
    return poll(&ended, 1, 0) > 0 && pthread_join(trip->thread, NULL) == 0;
}

static int say_overdue(struct buf *why)
{
    buf_puts(why, "munge: munged does not answer");
    return -EAGAIN;
}

int munged_call(const char *socket, enum munged_task task, const char *text, char **out, uid_t *uid,
                struct buf *why)
{
    if (overdue && !has_ended(overdue, 0))
        return say_overdue(why);
    if (overdue)
        trip_free(overdue);
    overdue = NULL;

    struct trip *trip = text ? malloc(sizeof *trip) : NULL;
    if (trip)
        *trip = (struct trip){.ended = eventfd(0, EFD_CLOEXEC),
                              .task = task,
                              .context = munge_ctx_create(),
                              .text = strdup(text)};
    if (!trip || !trip->context || !trip->text || !set_options(trip->context, socket, task)) {
        if (trip)
            trip_free(trip);
        buf_puts(why, "munge: out of memory");
        return -EAGAIN;
    }
    if (trip->ended < 0 || !set_off(trip)) { /* a user may have no process to spare */
        trip->error = attempt(trip);
    } else if (!has_ended(trip, MUNGE_DEADLINE)) {
        overdue = trip;
        return say_overdue(why);
    }

    munge_err_t error = trip->error;
    if (error) {
        buf_printf(why, "munge: %s",
                   text_or(munge_ctx_strerror(trip->context), munge_strerror(error)));
    } else {
        *out = trip->result;
        trip->result = NULL;
        if (uid)
            *uid = trip->uid;
    }
    trip_free(trip);
    return !error ? 0 : is_unreached(error) ? -EAGAIN : -EACCES;
}
