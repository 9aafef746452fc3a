#include "launch/launch.h"

#include <stdio.h>
#include <sys/mman.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "launch/probe.h"

const char *env_get(char *const *env, const char *name)
{
    for (; env && *env; env++)
        if (field_value(*env, name))
            return field_value(*env, name);
    return NULL;
}

void probe_touch(struct probe *probe, const char *path)
{
    snprintf(probe->touching, PATH_MAX, "%s", path);
}

static void examine(void *context, int fd)
{
    struct probe *probe = context;
    program_check(probe, probe->request->argv);
    while (probe->findings.count > MAX_LAUNCH_FINDINGS)
        findings_remove(&probe->findings, probe->findings.count - 1);
    fields_put_number(&probe->fields, "clean",
                      !probe->unsure && !findings_reach(&probe->findings, SEVERITY_FAIL));
    fields_put_findings(&probe->fields, &probe->findings);
    if (!probe->fields.failed)
        fd_write_all(fd, probe->fields.data, probe->fields.length);
}

static void report_stuck(const char *path, int64_t waited, struct buf *fields)
{
    auto_findings struct findings findings = {0};
    struct finding *finding =
        findings_add(&findings, "launch.stuck-filesystem", SEVERITY_WARN, BLAME_UNKNOWN,
                     "%s could not be read within %s: its filesystem is stuck or very slow", path,
                     text_duration(waited).text);
    finding_advise(finding, "The launch goes on unchecked, and may hang there. Tell the admins.");
    finding_note(finding, "path", path);
    fields_put_findings(fields, &findings);
}

void launch_check(const struct launch_request *request, int64_t deadline, struct buf *fields)
{
    char *touching =
        mmap(NULL, PATH_MAX + 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (touching == MAP_FAILED)
        return;
    int64_t allowed = deadline - clock_steady();
    struct probe probe = {
        .request = request, .env = request->env, .deadline = deadline, .touching = touching};
    struct child child = {.deadline = deadline, .limit = MAX_LAUNCH_RESULT_BYTES};
    int error = child_call(&child, examine, &probe);
    if (!error && child.status == 0)
        buf_add(fields, child.output.data, child.output.length);
    else if (error == -ETIMEDOUT && *touching)
        report_stuck(touching, allowed, fields);
    buf_free(&child.output);
    munmap(touching, PATH_MAX + 1);
}

uint64_t launch_paths_digest(char *const *env)
{
    const char *programs = text_or(env_get(env, "PATH"), "");
    const char *libraries = text_or(env_get(env, "LD_LIBRARY_PATH"), "");
    return text_hash(text_hash(TEXT_HASH_START, programs, strlen(programs) + 1), libraries,
                     strlen(libraries));
}
