/* Works in rounds: one squeue for all nodes that have failed since the last round, and then a delay
 * in which the nodes report the jobs that have a step there. */
#include "hub/drain/salloc_notices.h"

#include "finding/merge.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/hits.h"
#include "hub/db/identity.h"
#include "hub/drain/failure_notices.h"
#include "hub/slurm/commands.h"
#include "job/node_failure.h"

/* Between two runs of squeue, for which slurmctld sends all its jobs. */
#define MIN_GAP (5 * SECOND)

struct salloc {
    int64_t job, uid;
    int64_t granted; /* on the wall clock */
    bool told;
    struct worker *notifying;
};

struct failed_node {
    char name[MAX_HOST_NAME + 1];
    struct findings faults;
    int64_t sent; /* on the wall clock; the faults' ages are from then */
};

struct failed_nodes {
    struct failed_node *at;
    size_t count;
};

/* An salloc, and the nodes that Slurm says it holds. */
struct holder {
    struct salloc *salloc;
    struct names nodes;
};

static struct salloc sallocs[MAX_SALLOCS];
static size_t registered;

static struct {
    struct event *timer;
    struct failed_nodes waiting, asked; /* for the next round, and in this one */
    struct worker *squeue;
    int64_t next_at; /* on the steady clock */
    struct {
        struct holder *at;
        size_t count;
    } holders;
} rounds;

static struct salloc *find(int64_t job, int64_t uid)
{
    for (size_t i = 0; i < registered; i++)
        if (sallocs[i].job == job && sallocs[i].uid == uid)
            return &sallocs[i];
    return NULL;
}

/* A user who has too many loses their own oldest. */
static struct salloc *choose_slot(int64_t uid)
{
    struct salloc *oldest = sallocs, *own = NULL;
    size_t own_count = 0;
    for (struct salloc *at = sallocs; at < sallocs + registered; at++) {
        oldest = at->granted < oldest->granted ? at : oldest;
        if (at->uid == uid) {
            own_count++;
            own = !own || at->granted < own->granted ? at : own;
        }
    }
    if (own_count >= MAX_USER_SALLOCS)
        return own;
    return registered < MAX_SALLOCS ? &sallocs[registered++] : oldest;
}

void salloc_notices_register(int64_t job, uid_t uid)
{
    struct salloc *salloc = find(job, uid);
    salloc = salloc ? salloc : choose_slot(uid);
    worker_cancel(salloc->notifying);
    array_each (holder, &rounds.holders)
        if (holder->salloc == salloc)
            names_free(&holder->nodes);
    *salloc = (struct salloc){job, uid, clock_wall()};
}

static void failed_nodes_free(struct failed_nodes *nodes)
{
    array_each (node, nodes)
        findings_free(&node->faults);
    free(nodes->at);
    *nodes = (struct failed_nodes){0};
}

static void end_round(void)
{
    array_each (holder, &rounds.holders)
        names_free(&holder->nodes);
    free(rounds.holders.at);
    rounds.holders.at = NULL;
    rounds.holders.count = 0;
    failed_nodes_free(&rounds.asked);
}

static void add_hit_node(const struct hit *hit, void *nodes)
{
    names_add(nodes, hit->node);
}

/* The nodes that have reported the job through one of its steps. */
static void find_reported(const struct salloc *salloc, struct names *nodes)
{
    struct job_identity run = identity_latest_with_id(salloc->job);
    if (run.uid == salloc->uid && run.started > salloc->granted - SUBMIT_SKEW)
        db_hits_of_run(run.job, run.uid, run.generation, add_hit_node, nodes);
}

static void on_notified(void *context, const struct work_done *done)
{
    struct salloc *salloc = context;
    salloc->notifying = NULL;
    salloc->told = work_succeeded(done);
}

static void tell(struct salloc *salloc, const struct findings *notice, const char *node)
{
    auto_findings struct findings placed = {0};
    auto_buf struct buf lines = {0};
    merge_one_node(notice, node, &placed);
    findings_render(&placed, &lines);
    salloc->notifying = slurm_notify(salloc->job, buf_text(&lines), on_notified, salloc);
}

static void notify_holder(const struct holder *holder)
{
    struct salloc *salloc = holder->salloc;
    auto_names struct names reported = {0};
    find_reported(salloc, &reported);
    array_each (node, &rounds.asked) {
        CLEANUP(step_report_free)
        struct step_report report = {.step = {.job = salloc->job,
                                              .uid = salloc->uid,
                                              .generation = salloc->granted,
                                              .started = salloc->granted}};
        if (!names_has(&holder->nodes, node->name) || names_has(&reported, node->name) ||
            !node_failure_notify(&report, &node->faults, node->sent))
            continue;
        db_hit_add(&report.step, node->name, report.findings.at);
        if (!reported.count && !salloc->told && !salloc->notifying)
            tell(salloc, &report.findings, node->name);
    }
}

/* Takes a line of slurm_jobs_on. */
static void add_holder(char *line)
{
    int64_t job = strtoll(line, &line, 10), uid = strtoll(line, &line, 10);
    line += strspn(line, " ");
    const char *nodes = strsep(&line, " ");
    int64_t first_component = strtoll(text_or(line, ""), NULL, 10);
    struct salloc *salloc = find(first_component ? first_component : job, uid);
    if (!salloc)
        return;
    struct holder *holder = xalloc(array_push(&rounds.holders));
    holder->salloc = salloc;
    hostlist_expand(&holder->nodes, nodes);
}

static void on_jobs(void *context, const struct work_done *done)
{
    (void)context;
    auto_free char *lines = xstrdup(buf_text(&done->output));
    rounds.squeue = NULL;
    if (!work_succeeded(done))
        log_debug("squeue failed: %s", text_or(done->errors, text_or(done->failure, "")));
    for (char *rest = lines; rest;)
        add_holder(strsep(&rest, "\n"));
    timer_set(rounds.timer, INDIRECT_DELAY);
}

static void begin_round(void)
{
    auto_names struct names names = {0};
    rounds.asked = rounds.waiting;
    rounds.waiting = (struct failed_nodes){0};
    array_each (node, &rounds.asked)
        names_add(&names, node->name);
    auto_free char *nodes = hostlist_fold(&names);
    rounds.next_at = clock_steady() + MIN_GAP;
    rounds.squeue = slurm_jobs_on(nodes, on_jobs);
}

static void on_timer(void)
{
    db_begin(false);
    array_each (holder, &rounds.holders)
        notify_holder(holder);
    db_commit();
    end_round();
    if (rounds.waiting.count && clock_steady() < rounds.next_at)
        timer_set(rounds.timer, rounds.next_at - clock_steady());
    else if (rounds.waiting.count)
        begin_round();
}

void salloc_notices_add(const char *node, const struct findings *faults)
{
    if (!registered)
        return;
    struct failed_node *failed = xalloc(array_push(&rounds.waiting));
    text_set(failed->name, node);
    findings_append(&failed->faults, faults);
    failed->sent = clock_wall();
    if (!rounds.timer)
        rounds.timer = hub_timer(on_timer);
    if (!rounds.asked.count)
        timer_set(rounds.timer, 0);
}

bool salloc_notices_are_pending(void)
{
    return rounds.holders.count;
}

void salloc_notices_close(void)
{
    for (size_t i = 0; i < registered; i++)
        worker_cancel(sallocs[i].notifying);
    worker_cancel(rounds.squeue);
    end_round();
    failed_nodes_free(&rounds.waiting);
    if (rounds.timer)
        event_free(rounds.timer);
}
