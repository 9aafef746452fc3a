/* One transaction queues the report and records its time, so a restart neither loses nor repeats
 * it. A report starts where the last one ended. */
#include "hub/report/daily.h"

#include "base/clock.h"
#include "base/slurm_time.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/report_rows.h"
#include "hub/notify/notice.h"
#include "hub/notify/notifier.h"
#include "hub/report/task.h"
#include "hub/slurm/view.h"
#include "hub/suspects/suspect_search.h"

#define TICK SECOND
#define RETRY (5 * MINUTE)
#define LONGEST_PERIOD (7 * DAY)
#define SEARCH_INTERVAL HOUR

static struct {
    struct event *timer;
    struct report_task *task;
    int64_t not_before, search_at; /* on the steady clock */
    int64_t due_at;                /* when the task was begun, which gives the report its date */
} daily;

bool daily_report_is_due(int64_t time_of_day, int64_t last, int64_t now)
{
    struct tm today, then;
    if (!localtime_r(&(time_t){now / SECOND}, &today) ||
        !localtime_r(&(time_t){last / SECOND}, &then))
        return false;
    return today.tm_hour * HOUR + today.tm_min * MINUTE + today.tm_sec * SECOND >= time_of_day &&
           (today.tm_year != then.tm_year || today.tm_yday != then.tm_yday);
}

static void on_made(void *context)
{
    (void)context;
    const struct buf *output = report_task_output(daily.task);
    auto_json json_object *no_events = xalloc(json_object_new_array());
    char host[MAX_HOST_NAME + 1] = "";
    gethostname(host, sizeof host - 1);
    auto_json json_object *message =
        codec_encode(&notification_schema, &(struct notification){no_events, host, output->data});
    bool sent = output->length;
    if (sent) {
        db_begin(true);
        notifier_enqueue(message);
        db_daily_report_set_time(daily.due_at);
        sent = db_commit() == 0;
    }
    if (!sent)
        daily.not_before = clock_steady() + RETRY;
    report_task_free(daily.task);
    daily.task = NULL;
}

static void begin_if_due(void)
{
    const struct config *config = hub_config();
    int64_t time_of_day, now = clock_wall();
    if (!config->notify_report || slurm_time_parse_clock(config->notify_report, &time_of_day) < 0 ||
        (!config->notify_webhook && !config->notify_command) || db_is_corrupt())
        return;
    int64_t last = db_daily_report_time();
    if (!daily_report_is_due(time_of_day, last, now))
        return;
    daily.due_at = now;
    daily.task = report_task_begin(&(struct report_order){
        .since = last < now && now - last <= LONGEST_PERIOD ? last : now - DAY,
        .as_text = true,
        .suspects_wait = SUSPECTS_DEADLINE,
        .done = on_made});
}

static void on_tick(void)
{
    timer_set(daily.timer, TICK);
    if (clock_steady() >= daily.search_at && !db_is_corrupt()) {
        daily.search_at = clock_steady() + SEARCH_INTERVAL;
        suspect_search_begin();
    }
    if (!daily.task && clock_steady() >= daily.not_before && (slurm_view() || slurm_error()))
        begin_if_due();
}

void daily_report_open(void)
{
    daily.timer = hub_timer(on_tick);
    /* Until then, the hub does not know which nodes are silent. */
    daily.not_before = clock_steady() + config_silent_after(hub_config());
    daily.search_at = clock_steady() + SEARCH_INTERVAL;
    timer_set(daily.timer, TICK);
}

void daily_report_close(void)
{
    event_free(daily.timer);
    report_task_free(daily.task);
    memset(&daily, 0, sizeof daily);
}
