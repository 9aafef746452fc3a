/* Nobody can starve the hub with slow, many or huge requests.
 *
 * A connection that carries no admitted request is resting. When there are many connections,
 * only heartbeats keep theirs. When there are too many, the one that has rested longest is ended,
 * so a newcomer always gets in. Admitted requests count against their user's share; callers who
 * show no credential are one user.
 */
#include <microhttpd.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "hub.h"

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

void visitor_rest(struct hub *hub, struct visitor *visitor, bool resting)
{
    if (!visitor)
        return;
    if (visitor->resting)
        TAILQ_REMOVE(&hub->doorman.resting, visitor, link);
    if ((visitor->resting = resting && !visitor->ended))
        TAILQ_INSERT_TAIL(&hub->doorman.resting, visitor, link);
}

int64_t doorman_room(const struct hub *hub)
{
    return min64(hub->doorman.most, 2 * (int64_t)hub->cluster.nodes.count + SPARE_CONNECTIONS) -
           hub->doorman.open;
}

struct visitor *visitor_arrive(struct hub *hub, int fd)
{
    struct doorman *doorman = &hub->doorman;
    struct visitor *visitor = calloc(1, sizeof *visitor), *oldest = TAILQ_FIRST(&doorman->resting);
    if (!visitor)
        return NULL;
    doorman->open++;
    doorman->unheard++;
    if (doorman_room(hub) < 0 && oldest) {
        shutdown(oldest->fd, SHUT_RDWR);
        oldest->ended = true;
        doorman->open--;
        visitor_rest(hub, oldest, false);
    }
    visitor->fd = fd;
    visitor_rest(hub, visitor, true);
    return visitor;
}

void visitor_heard(struct hub *hub, struct visitor *visitor)
{
    if (visitor && !visitor->heard) {
        visitor->heard = true;
        hub->doorman.unheard--;
    }
}

bool doorman_is_busy(const struct hub *hub)
{
    return hub->doorman.open >
           min64(hub->doorman.most * 3 / 4, (int64_t)hub->cluster.nodes.count + SPARE_KEPT);
}

void visitor_leave(struct hub *hub, struct visitor *visitor)
{
    hub->doorman.unheard -= visitor && !visitor->heard;
    hub->doorman.open -= visitor && !visitor->ended;
    visitor_rest(hub, visitor, false);
    free(visitor);
}

static struct share *share_of_user(struct doorman *doorman, uid_t uid, int64_t now)
{
    struct share *found = NULL;
    for (struct share *share = LIST_FIRST(&doorman->shares), *next; share; share = next) {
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
        LIST_INSERT_HEAD(&doorman->shares, found, link);
    }
    return found;
}

void share_enter(struct request *request)
{
    if (request->uid != (uid_t)-1 && is_admin(request->hub, request->uid))
        return;
    int64_t now = clock_steady();
    struct share *share = share_of_user(&request->hub->doorman, request->uid, now);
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

void doorman_close(struct hub *hub)
{
    for (struct share *share = LIST_FIRST(&hub->doorman.shares), *next; share; share = next) {
        next = LIST_NEXT(share, link);
        free(share);
    }
}
