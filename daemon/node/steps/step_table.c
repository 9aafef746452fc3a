#include "node/steps/step_table.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "node/hub_client/uplink.h"
#include "procfs/cgroup.h"
#include "procfs/stat.h"

#define MAX_ANCESTORS 64

struct live_steps live_steps;

bool steps_running(void)
{
    return !LIST_EMPTY(&live_steps);
}

struct live_step *steps_find(const struct step_address *address)
{
    steps_each (step)
        if (step_address_matches(address, &step->report.step))
            return step;
    return NULL;
}

static struct live_step *find_by_ancestry(int pid)
{
    struct proc_stat stat;
    for (int depth = 0; pid > 1 && depth < MAX_ANCESTORS; depth++) {
        if (!proc_stat_read(&stat, AT_FDCWD, "/proc/%d/stat", pid))
            break;
        pid = stat.parent;
        steps_each (step)
            if (step->stepd == pid)
                return step;
    }
    return NULL;
}

/* Users can name cgroups of their own as they like, so the process must also be the step's user's.
 */
static struct live_step *find_by_cgroup(int pid)
{
    struct stat folder;
    auto_close int proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_free char *name = text_format("%d", pid);
    struct cgroup_owner owner = cgroup_owner_of_process(proc, pid);
    if (!*owner.step || fstatat(proc, name, &folder, 0) < 0)
        return NULL;
    steps_each (live) {
        const struct step *step = &live->report.step;
        if (step->uid != folder.st_uid || !text_equal(step_id_name(step->id).text, owner.step))
            continue;
        struct cgroup_owner stepd = cgroup_owner_of_process(proc, (int)live->stepd);
        if (cgroup_same_job(&owner, &stepd))
            return live;
    }
    return NULL;
}

struct live_step *steps_find_by_process(int pid)
{
    struct live_step *step = find_by_ancestry(pid);
    return step ? step : find_by_cgroup(pid);
}

void step_send_report(struct live_step *step)
{
    const struct step_report *report = &step->report;
    struct node_event event = {EVENT_STEP_REPORT, .step = *report};
    /* Only two nodes in 64 send a long node list. The first two alone would not do, since their
     * module may be the one that is down. */
    if (report->step.node_index % 64 > 1 && strlen(text_or(report->step.nodelist, "")) > 256)
        event.step.step.nodelist = NULL;
    int64_t number = uplink_queue(&event);
    step->unreported = false;
    step->failure_sent = report->launch == LAUNCH_FAILED;
    receiver_report_queued(&step->receiver, number);
}

void steps_send_reports(void)
{
    steps_each (step)
        if (step->unreported)
            step_send_report(step);
}

bool step_is_urgent(const struct live_step *step)
{
    const struct step_report *report = &step->report;
    /* After a large step fails to launch, later reports must not delay other nodes' first ones. */
    if (step->failure_sent && report->step.node_count >= LARGE_NODE_COUNT && !report->shown.count)
        return false;
    return findings_reach(&report->findings, SEVERITY_WARN) || report->shown.count ||
           report->lost.count || report->holding || report->script_held ||
           step_report_has_failed_task(report);
}

void step_changed(struct live_step *step)
{
    step->unreported = true;
    uplink_flush(step_is_urgent(step));
}

bool step_tasks_are_ranks(const struct live_step *step)
{
    return step_has_ranks(&step->report.step) && !step->report.proxy;
}

void connection_send(struct bufferevent *connection, enum message_type type,
                     const struct buf *fields)
{
    auto_buf struct buf message = {0};
    message_write(&message, type, fields);
    if (evbuffer_get_length(bufferevent_get_output(connection)) < MAX_LOCAL_MESSAGE_BYTES)
        bufferevent_write(connection, message.data, message.length);
}
