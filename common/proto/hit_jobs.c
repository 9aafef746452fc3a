#include "proto/hit_jobs.h"

static const struct schema hit_job_schema = SCHEMA(
    struct hit_job, {FIELD("job", TEXT, struct hit_job, job)},
    {FIELD("user", TEXT, struct hit_job, user)}, {FIELD("uid", NUMBER, struct hit_job, uid)},
    {FIELD("nodes", TEXT, struct hit_job, nodes)}, {FIELD("code", TEXT, struct hit_job, code)},
    {FIELD("time", NUMBER, struct hit_job, time)},
    {FIELD("affected", FLAG, struct hit_job, affected)});

const struct schema hit_jobs_schema = SCHEMA(
    struct hit_jobs, {FIELD("jobs", LIST, struct hit_jobs, named), .schema = &hit_job_schema},
    {FIELD("job_count", NUMBER, struct hit_jobs, total)});

void hit_jobs_free(struct hit_jobs *jobs)
{
    codec_free(&hit_jobs_schema, jobs);
}

void hit_jobs_describe(const struct hit_jobs *jobs, size_t most, struct buf *out)
{
    size_t count = jobs->named.count < most ? jobs->named.count : most;
    buf_puts(out, text_plural((uint64_t)jobs->total, "job", "jobs"));
    for (size_t i = 0; i < count; i++) {
        const struct hit_job *job = &jobs->named.at[i];
        buf_printf(out, "%s %s", i ? "," : "", text_or(job->job, "?"));
        if (!job->affected)
            buf_printf(out, " (%s, on other GPUs)", text_or(job->user, "?"));
        else if (i + 1 == count || job[1].uid != job->uid || !job[1].affected)
            buf_printf(out, " (%s)", text_or(job->user, "?"));
    }
    if (jobs->total > (int64_t)count)
        buf_printf(out, " and %lld more", (long long)jobs->total - (long long)count);
}
