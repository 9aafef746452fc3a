#include "hub/report/compute.h"

#include "hub/policy/outage.h"
#include "hub/report/waiting.h"
#include "proto/job_name.h"

#define MUTE_NOTICE DAY

/* A row that is being added up. */
struct tally {
    struct report_row row;
    struct names nodes; /* may have duplicates */
    int64_t lost;       /* in node-milliseconds */
};

struct tallies {
    struct tally *at;
    size_t count;
};

static int order_of(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

/* The tally with this code, end and mode, which is added if there is none. */
static struct tally *tally_for(struct tallies *tallies, const char *code, int64_t until,
                               bool dry_run)
{
    array_each (tally, tallies)
        if (tally->row.until == until && tally->row.dry_run == dry_run &&
            text_equal(tally->row.code, code))
            return tally;
    struct tally *tally = array_push(tallies);
    tally->row = (struct report_row){text_copy(code), .until = until, .dry_run = dry_run};
    return tally;
}

/* Frees the names, and returns them as a hostlist. `count` gets how many differ. */
static char *fold(struct names *names, int64_t *count)
{
    char *list = hostlist_fold(names);
    for (size_t i = 0; i < names->count; i++)
        *count += !i || !text_equal(names->at[i], names->at[i - 1]);
    names_free(names);
    return list;
}

/* The soonest or the largest first, and a dry run's last. */
static int compare_rows(const void *left, const void *right)
{
    const struct report_row *a = left, *b = right;
    return a->dry_run != b->dry_run             ? a->dry_run - b->dry_run
           : a->until != b->until               ? order_of(a->until, b->until)
           : a->node_seconds != b->node_seconds ? order_of(b->node_seconds, a->node_seconds)
           : a->times != b->times               ? order_of(b->times, a->times)
                                  : strcmp(text_or(a->code, ""), text_or(b->code, ""));
}

static void finish(struct tallies *tallies, struct report_rows *rows)
{
    array_each (tally, tallies) {
        tally->row.nodes = fold(&tally->nodes, &tally->row.count);
        tally->row.node_seconds = (tally->lost + SECOND / 2) / SECOND;
        *array_push(rows) = tally->row;
    }
    free(tallies->at);
    array_sort(rows, compare_rows);
}

static void add_return(struct tally *tally, int64_t length)
{
    tally->row.times++;
    tally->row.longest = max64(tally->row.longest, length);
}

/* An outage is a fault of the site, or a silence, for which nothing is drained. */
static void add_ended_outages(const struct report_facts *facts, struct tallies *returned)
{
    array_each (entry, &facts->history) {
        if (entry->time < facts->since || !text_equal(entry->verb, OUTAGE_ENDED))
            continue;
        const struct history_entry *start = entry;
        while (start > facts->history.at &&
               !(text_equal(start->verb, OUTAGE_BEGAN) && text_equal(start->code, entry->code)))
            start--;
        struct tally *tally = tally_for(returned, entry->code, 0, false);
        hostlist_expand(&tally->nodes, entry->nodes);
        add_return(tally, text_equal(start->verb, OUTAGE_BEGAN) ? entry->time - start->time : 0);
    }
}

static void add_downtimes(const struct report_facts *facts, struct node_downtimes *all,
                          struct cluster_report *report)
{
    struct tallies lost = {0}, returned = {0};
    struct names dry_nodes = {0};
    for (struct node_downtimes *node = all; node; node = node->hh.next) {
        array_each (downtime, node) {
            int64_t length = min64(downtime->to, facts->now) - max64(downtime->from, facts->since);
            if (length > 0 || (downtime->open && !length)) {
                struct tally *tally = tally_for(&lost, downtime->code, 0, downtime->dry_run);
                tally->lost += length;
                names_add(&tally->nodes, node->name);
                if (downtime->dry_run)
                    names_add(&dry_nodes, node->name);
            }
            if (downtime->returned && downtime->to >= facts->since) {
                struct tally *tally = tally_for(&returned, downtime->code, 0, downtime->dry_run);
                names_add(&tally->nodes, node->name);
                add_return(tally, downtime->to - downtime->began);
            }
        }
    }
    add_ended_outages(facts, &returned);
    finish(&lost, &report->lost);
    finish(&returned, &report->returned);
    report->dry_run.nodes = fold(&dry_nodes, &report->dry_run.count);
    array_each (row, &report->lost)
        *(row->dry_run ? &report->dry_run.node_seconds : &report->node_seconds) +=
            row->node_seconds;
}

static bool would_be_kept_off(const struct job_start *job, struct node_downtimes *all)
{
    auto_names struct names names = {0};
    hostlist_expand(&names, job->nodes);
    array_each (name, &names) {
        const struct node_downtimes *node = downtimes_find(all, *name);
        for (size_t i = node ? node->count : 0; i-- > 0 && node->at[i].to > job->time;)
            if (node->at[i].dry_run && node->at[i].from <= job->time)
                return true;
    }
    return false;
}

static void add_spared_jobs(const struct report_facts *facts, struct node_downtimes *all,
                            struct report_dry_run *dry_run)
{
    dry_run->jobs_since = max64(facts->since, facts->starts_since);
    array_each (job, &facts->starts) {
        if (!dry_run->count || job->time < facts->since || !would_be_kept_off(job, all))
            continue;
        dry_run->jobs++;
        dry_run->failed_jobs += job->failed;
    }
}

static void add_mutes(const struct report_facts *facts, struct report_rows *rows)
{
    struct tallies mutes = {0};
    array_each (node, &facts->cluster->nodes) {
        int64_t until = node->hold.muted_until;
        if (until > facts->now && until <= facts->now + MUTE_NOTICE)
            names_add(&tally_for(&mutes, text_or(node->hold.muted_code, NULL), until, false)->nodes,
                      node->name);
    }
    finish(&mutes, rows);
}

static int compare_runs(const struct job_hit *a, const struct job_hit *b)
{
    return a->job != b->job   ? order_of(a->job, b->job)
           : a->uid != b->uid ? order_of(a->uid, b->uid)
                              : order_of(a->generation, b->generation);
}

static int compare_hits(const void *left, const void *right)
{
    const struct job_hit *a = left, *b = right;
    return compare_runs(a, b)   ? compare_runs(a, b)
           : a->time != b->time ? order_of(a->time, b->time)
                                : strcmp(a->code, b->code);
}

/* The hits of one run of a job, the earliest first. */
struct run {
    const struct job_hit *at;
    size_t count;
};

static int compare_latest_first(const void *left, const void *right)
{
    const struct job_hit *a = ((const struct run *)left)->at, *b = ((const struct run *)right)->at;
    return a->time != b->time ? order_of(b->time, a->time) : compare_runs(a, b);
}

/* Users' names, so that the name service is asked once for each. */
struct user_names {
    struct known_user {
        int64_t uid;
        struct label name;
    } * at;
    size_t count;
    struct label (*find)(uid_t uid);
};

static char *copy_user_name(struct user_names *users, int64_t uid)
{
    array_each (user, users)
        if (user->uid == uid)
            return xstrdup(user->name.text);
    struct known_user *user = array_push(users);
    *user = (struct known_user){uid, users->find((uid_t)uid)};
    return xstrdup(user->name.text);
}

static struct report_job describe_run(const struct run *run, struct user_names *users)
{
    const struct job_hit *first = run->at;
    struct job_name name = {first->array_job ? first->array_job : first->job,
                            first->array_job ? first->array_task : -1, -1};
    auto_names struct names nodes = {0};
    array_each (hit, run)
        names_add(&nodes, hit->node);
    return (struct report_job){xstrdup(job_name_text(&name).text),
                               copy_user_name(users, first->uid),
                               hostlist_fold(&nodes),
                               xstrdup(first->code),
                               first->time,
                               first->requeued};
}

static void add_jobs(struct job_hits *hits, struct user_names *users, struct cluster_report *report)
{
    struct {
        struct run *at;
        size_t count;
    } runs = {0};
    struct run *last = NULL;
    array_sort(hits, compare_hits);
    array_each (hit, hits) {
        if (!last || compare_runs(last->at, hit)) {
            last = array_push(&runs);
            last->at = hit;
            report->requeued_count += hit->requeued;
        }
        last->count++;
    }
    array_sort(&runs, compare_latest_first);
    for (size_t i = 0; i < runs.count && i < MAX_REPORT_JOBS; i++)
        *array_push(&report->jobs) = describe_run(&runs.at[i], users);
    report->job_count = (int64_t)runs.count;
    free(runs.at);
}

static void add_suspects(const struct report_facts *facts, struct cluster_report *report)
{
    array_each (suspect, &facts->suspects) {
        const struct evidence *named = finding_evidence(suspect, "named");
        if (named && named->number <= facts->since)
            report->older_suspects++;
        else
            findings_copy(&report->suspects, suspect);
    }
}

void report_compute(struct report_facts *facts, struct label (*name_user)(uid_t uid),
                    struct cluster_report *report)
{
    struct node_downtimes *downtimes = downtimes_replay(facts);
    struct user_names users = {.find = name_user};
    report->since = facts->since;
    report->until = facts->now;
    report->drain = xstrdup(drain_mode_names[facts->config->drain]);
    waiting_find(facts, downtimes, report);
    add_downtimes(facts, downtimes, report);
    add_spared_jobs(facts, downtimes, &report->dry_run);
    add_suspects(facts, report);
    add_mutes(facts, &report->mutes);
    add_jobs(&facts->hits, &users, report);
    findings_append(&report->findings, &report->waiting);
    findings_append(&report->findings, &report->suspects);
    downtimes_free(downtimes);
    free(users.at);
}

void report_facts_free(struct report_facts *facts)
{
    findings_free(&facts->site);
    findings_free(&facts->suspects);
    array_each (entry, &facts->history) {
        free(entry->verb);
        free(entry->nodes);
        free(entry->code);
        free(entry->reason);
        free(entry->error);
    }
    array_each (hit, &facts->hits) {
        free(hit->node);
        free(hit->code);
    }
    array_each (job, &facts->starts)
        free(job->nodes);
    free(facts->history.at);
    free(facts->hits.at);
    free(facts->starts.at);
    *facts = (struct report_facts){0};
}
