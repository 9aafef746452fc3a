#include "proto/cluster_report.h"

/* clang-format off */
#define ROW(key, kind) {FIELD(#key, kind, struct report_row, key)}
#define JOB(key, kind) {FIELD(#key, kind, struct report_job, key)}
#define DRY_RUN(key, kind) {FIELD(#key, kind, struct report_dry_run, key)}
#define REPORT(key, kind) FIELD(#key, kind, struct cluster_report, key)

static const struct schema returned_schema = SCHEMA(struct report_row,
    ROW(code, TEXT), ROW(nodes, TEXT), ROW(count, NUMBER), ROW(times, NUMBER),
    ROW(longest, NUMBER), ROW(dry_run, FLAG));

static const struct schema mute_schema = SCHEMA(struct report_row,
    ROW(code, TEXT), ROW(nodes, TEXT), ROW(count, NUMBER), ROW(until, NUMBER));

static const struct schema lost_schema = SCHEMA(struct report_row,
    ROW(code, TEXT), ROW(nodes, TEXT), ROW(count, NUMBER), ROW(node_seconds, NUMBER),
    ROW(dry_run, FLAG));

static const struct schema job_schema = SCHEMA(struct report_job,
    JOB(job, TEXT), JOB(user, TEXT), JOB(nodes, TEXT), JOB(code, TEXT), JOB(time, NUMBER),
    JOB(requeued, FLAG));

static const struct schema dry_run_schema = SCHEMA(struct report_dry_run,
    DRY_RUN(nodes, TEXT), DRY_RUN(count, NUMBER), DRY_RUN(node_seconds, NUMBER),
    DRY_RUN(jobs, NUMBER), DRY_RUN(failed_jobs, NUMBER), DRY_RUN(jobs_since, NUMBER));

const struct schema cluster_report_schema = SCHEMA(struct cluster_report,
    {REPORT(since, NUMBER)},
    {REPORT(until, NUMBER)},
    {REPORT(drain, TEXT)},
    {REPORT(waiting, FINDINGS), .limit = MAX_REPORT_ITEMS},
    {REPORT(returned, LIST), .schema = &returned_schema, .limit = MAX_REPORT_ITEMS},
    {REPORT(returning, TEXT)},
    {REPORT(suspects, FINDINGS), .limit = MAX_REPORT_ITEMS},
    {REPORT(older_suspects, NUMBER)},
    {REPORT(mutes, LIST), .schema = &mute_schema, .limit = MAX_REPORT_ITEMS},
    {REPORT(jobs, LIST), .schema = &job_schema, .limit = MAX_REPORT_JOBS},
    {REPORT(job_count, NUMBER)},
    {REPORT(requeued_count, NUMBER)},
    {REPORT(lost, LIST), .schema = &lost_schema, .limit = MAX_REPORT_ITEMS},
    {REPORT(node_seconds, NUMBER)},
    {REPORT(dry_run, STRUCT), .schema = &dry_run_schema},
    {REPORT(findings, FINDINGS), .limit = (int64_t)2 * MAX_REPORT_ITEMS});
/* clang-format on */

void cluster_report_free(struct cluster_report *report)
{
    codec_free(&cluster_report_schema, report);
}
