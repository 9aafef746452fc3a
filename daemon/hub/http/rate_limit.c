/* Nobody can starve the hub with slow, many or huge requests.
 *
 * A connection that carries no admitted request is resting. When there are many connections,
 * only heartbeats keep theirs. When there are too many, the one that has rested longest is ended,
 * so a newcomer always gets in. Admitted requests count against their user's share; callers who
 * show no credential are one user.
 */
#include <sys/socket.h>

#include "base/clock.h"
#include "hub/core/privacy.h"
#include "hub/http/private.h"
#include "hub/http/request.h"

#define SPARE_CONNECTIONS 2048 /* beyond two for each node */
#define SPARE_KEPT 512         /* beyond one */

#define SHARE_REQUESTS 256
#define SHARE_BYTES (32 * MB)
#define SHARE_OF_TIME 4 /* one part in this many */
#define SHARE_BURST (2 * SECOND)

struct visitor {
    TAILQ_ENTRY(visitor) link;
    int fd;
    bool resting, ended, heard;
};

struct share {
    LIST_ENTRY(share) link;
    uid_t uid;
    int64_t requests, bytes;
    int64_t paid_at; /* when the CPU time that it has had is made up for */
};

int64_t http_clients, http_max_connections, http_unheard;

static struct {
    TAILQ_HEAD(, visitor) resting;
    int64_t open;
    LIST_HEAD(, share) shares;
} doorman = {TAILQ_HEAD_INITIALIZER(doorman.resting)};

void visitor_rest(struct visitor *visitor, bool resting)
{
    if (!visitor)
        return;
    if (visitor->resting)
        TAILQ_REMOVE(&doorman.resting, visitor, link);
    if ((visitor->resting = resting && !visitor->ended))
        TAILQ_INSERT_TAIL(&doorman.resting, visitor, link);
}

int64_t doorman_room(void)
{
    return min64(http_max_connections, 2 * http_clients + SPARE_CONNECTIONS) - doorman.open;
}

struct visitor *visitor_arrive(int fd)
{
    struct visitor *visitor = calloc(1, sizeof *visitor), *oldest = TAILQ_FIRST(&doorman.resting);
    if (!visitor)
        return NULL;
    doorman.open++;
    http_unheard++;
    if (doorman_room() < 0 && oldest) {
        shutdown(oldest->fd, SHUT_RDWR);
        oldest->ended = true;
        doorman.open--;
        visitor_rest(oldest, false);
    }
    visitor->fd = fd;
    visitor_rest(visitor, true);
    return visitor;
}

void visitor_heard(struct visitor *visitor)
{
    if (visitor && !visitor->heard) {
        visitor->heard = true;
        http_unheard--;
    }
}

bool doorman_is_busy(void)
{
    return doorman.open > min64(http_max_connections * 3 / 4, http_clients + SPARE_KEPT);
}

void visitor_leave(struct visitor *visitor)
{
    http_unheard -= visitor && !visitor->heard;
    doorman.open -= visitor && !visitor->ended;
    visitor_rest(visitor, false);
    free(visitor);
}

static struct share *share_of_user(uid_t uid, int64_t now)
{
    struct share *found = NULL;
    for (struct share *share = LIST_FIRST(&doorman.shares), *next; share; share = next) {
        next = LIST_NEXT(share, link);
        if (share->uid == uid) {
            found = share;
        } else if (!share->requests && share->paid_at <= now) {
            LIST_REMOVE(share, link);
            free(share);
        }
    }
    if (!found && (found = calloc(1, sizeof *found))) {
        found->uid = uid;
        LIST_INSERT_HEAD(&doorman.shares, found, link);
    }
    return found;
}

void share_enter(struct request *request)
{
    if (request->uid != (uid_t)-1 && is_admin(request->uid))
        return;
    int64_t now = clock_steady();
    struct share *share = share_of_user(request->uid, now);
    if (!share || share->requests >= SHARE_REQUESTS || share->bytes >= SHARE_BYTES ||
        share->paid_at > now + SHARE_OF_TIME * SHARE_BURST) {
        request_refuse(request, MHD_HTTP_TOO_MANY_REQUESTS,
                       "you ask more of the hub than one user's share; try again in a moment");
        return;
    }
    share->requests++;
    request->share = share;
}

void share_charge(struct request *request, int64_t cpu, int64_t bytes)
{
    struct share *share = request->share;
    if (!share)
        return;
    share->paid_at = max64(share->paid_at, clock_steady()) + SHARE_OF_TIME * cpu;
    share->bytes += bytes;
    request->bytes += bytes;
}

void share_leave(struct request *request)
{
    share_charge(request, 0, -request->bytes);
    if (request->share)
        request->share->requests--;
}

void doorman_close(void)
{
    for (struct share *share = LIST_FIRST(&doorman.shares), *next; share; share = next) {
        next = LIST_NEXT(share, link);
        free(share);
    }
}
