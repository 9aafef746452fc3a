#include "fake_hub.h"

#include <time.h>

#include "hub/core/service.h"
#include "hub/db/db.h"
#include "support.h"

static int64_t steady = HOUR, wall_offset = 20000 * DAY;

/* libevent calls this one too. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int64_t time = steady + (clock == CLOCK_REALTIME ? wall_offset : 0);
    *now = (struct timespec){time / SECOND, time % SECOND * 1000000};
    return 0;
}

void fake_hub_open(const char *settings)
{
    scratch_mkdir("state");
    configure(format("state_dir = %s\n%s", scratch("state"), settings));
    hub_service = (struct service){.base = event_base_new(), .config = config, .path = "/nowhere"};
    log_set_level(LOG_EMERG);
    assert_int_equal(db_open(), 0);
}

void fake_hub_run(int64_t duration, int64_t step)
{
    for (int64_t end = steady + duration; steady < end;) {
        steady += step;
        event_base_loop(hub_service.base, EVLOOP_NONBLOCK);
    }
}

void fake_hub_freeze(int64_t duration)
{
    steady += duration;
}

void fake_hub_set_clock(int64_t by)
{
    wall_offset += by;
}

void fake_hub_close(void)
{
    db_close();
    event_base_free(hub_service.base);
}
