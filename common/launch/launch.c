#include "launch/launch.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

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

int64_t env_number(char *const *env, const char *name, int64_t otherwise)
{
    text_parse_number(env_get(env, name), &otherwise);
    return otherwise;
}

void probe_touch(struct probe *probe, const char *path)
{
    snprintf(probe->touching, PATH_MAX, "%s", path);
}

void probe_set_variable(struct probe *probe, const char *name, size_t length, const char *value)
{
    size_t count = 0, kept = 0;
    while (probe->env && probe->env[count])
        count++;
    char **env = xcalloc(count + 2, sizeof *env);
    for (size_t i = 0; i < count; i++)
        if (strncmp(probe->env[i], name, length) != 0 || probe->env[i][length] != '=')
            env[kept++] = probe->env[i];
    env[kept] = value ? text_format("%.*s=%s", (int)length, name, value) : NULL;
    probe->env = env;
}

void probe_assign(struct probe *probe, const char *assignment)
{
    size_t length = strcspn(assignment, "=");
    if (assignment[length])
        probe_set_variable(probe, assignment, length, assignment + length + 1);
}

bool probe_enter(struct probe *probe, const char *folder)
{
    probe_touch(probe, folder);
    if (probe->home < 0)
        probe->home = open(".", O_PATH | O_CLOEXEC);
    return probe->home >= 0 && chdir(folder) == 0;
}

void probe_reset(struct probe *probe, char *const *env)
{
    probe->env = env;
    if (probe->home >= 0 && fchdir(probe->home) < 0)
        _exit(1);
}

void probe_mark(struct probe *probe, size_t first, const char *certainty)
{
    for (size_t i = first; i < probe->findings.count; i++)
        if (probe->findings.at[i].severity == SEVERITY_FAIL &&
            !finding_evidence(&probe->findings.at[i], "certainty"))
            finding_set_text(&probe->findings.at[i], "certainty", certainty);
}

static void put_flag(struct buf *fields, const char *name, bool flag)
{
    if (flag)
        fields_put_number(fields, name, 1);
}

static void put_facts(struct probe *probe)
{
    struct buf *fields = &probe->fields;
    fields_put(fields, "path", probe->path);
    if (probe->libraries >= 0)
        fields_put_number(fields, "libraries", probe->libraries);
    if (!text_equal(probe->program, probe->request->argv[0]))
        fields_put(fields, "program", probe->program);
    fields_put(fields, "mpi", probe->mpi);
    put_flag(fields, "indirect", probe->indirect);
    put_flag(fields, "fabric", probe->fabric || probe->mpi);
    put_flag(fields, "proxy", probe->proxy);
    put_flag(fields, "in_container", probe->request->in_container);
    put_flag(fields, "ran_commands", probe->ran_commands);
    put_flag(fields, "starts_container", probe->starts_container);
    put_flag(fields, "own_loader", probe->own_loader);
    array_each (build, &probe->program_builds)
        fields_put(fields, "build", *build);
    array_each (build, &probe->library_builds)
        fields_put(fields, "build", *build);
}

static void exit_without_result(void)
{
    _exit(EXIT_FAILURE);
}

void probe_exit_when_out_of_memory(void)
{
    alloc_set_handler(exit_without_result);
}

static void mark_container_findings(struct probe *probe)
{
    array_each (finding, &probe->findings) {
        auto_free char *summary = text_copy(finding->summary);
        if (!text_equal(finding->code, CODE_LAUNCH_MPI_MISMATCH))
            finding_summarize(finding, "in the container, %s", summary);
    }
}

static void drop_host_findings(struct probe *probe)
{
    for (size_t i = probe->findings.count; i-- > 0;) {
        const struct evidence *certainty = finding_evidence(&probe->findings.at[i], "certainty");
        if (!certainty || !text_equal(certainty->text, "confirmed"))
            findings_remove(&probe->findings, i);
    }
}

/* An exec refreshes the attributes that NFS has cached, so those are not trusted. */
uint64_t launch_file_identity(int dir, const char *path)
{
    struct statx file;
    int flags = *path ? AT_STATX_FORCE_SYNC : AT_EMPTY_PATH | AT_STATX_DONT_SYNC;
    if (statx(dir, path, flags, STATX_INO | STATX_CTIME, &file) < 0)
        return 1;
    uint64_t parts[] = {file.stx_ino, (uint64_t)file.stx_ctime.tv_sec, file.stx_ctime.tv_nsec};
    return text_hash(TEXT_HASH_START, parts, sizeof parts) | 2;
}

static bool has_program_changed(struct probe *probe)
{
    const struct launch_request *request = probe->request;
    if (!request->program)
        return false;
    auto_free char *path = lookup_find(probe, request->argv[0], LOOKUP_SLURM);
    if (path)
        probe_touch(probe, path);
    return !path || launch_file_identity(AT_FDCWD, path) != request->program;
}

static bool take_users_place(struct probe *probe)
{
    const struct launch_request *request = probe->request;
    if (request->become_user && !request->become_user(request->context))
        return false;
    if (request->folder)
        probe_touch(probe, request->folder);
    return !request->folder || chdir(request->folder) == 0;
}

static void examine(void *context, int fd)
{
    struct probe *probe = context;
    probe_exit_when_out_of_memory();
    if (!take_users_place(probe))
        return;
    step_check(probe);
    if (has_program_changed(probe))
        return;
    if (probe->request->in_container)
        mark_container_findings(probe);
    if (probe_skips_host(probe))
        drop_host_findings(probe);
    put_facts(probe);
    while (probe->findings.count > MAX_LAUNCH_FINDINGS)
        findings_remove(&probe->findings, probe->findings.count - 1);
    fields_put_number(&probe->fields, "clean",
                      !probe->unsure && !findings_reach(&probe->findings, SEVERITY_FAIL));
    fields_put_findings(&probe->fields, &probe->findings);
    fd_write_all(fd, probe->fields.data, probe->fields.length);
}

static void report_stuck(const char *path, int64_t waited, struct buf *fields)
{
    auto_findings struct findings findings = {0};
    unsigned failures = alloc_failures();
    struct finding *finding =
        findings_add(&findings, CODE_LAUNCH_STUCK_FILESYSTEM, SEVERITY_WARN, BLAME_UNKNOWN,
                     "%s could not be read within %s: its filesystem is stuck or very slow", path,
                     text_duration(waited).text);
    finding_advise(finding,
                   "The launch goes on unchecked, and may hang there. Report it to the admins.");
    finding_set_text(finding, "path", path);
    if (alloc_failures() == failures)
        fields_put_findings(fields, &findings);
}

void launch_check(const struct launch_request *request, int64_t deadline, struct buf *fields)
{
    step_put_memlock(request->env, fields);
    if (!request->argv || !text_or(request->argv[0], NULL) ||
        (step_in_container(request->env) && !request->in_container))
        return;
    char *touching =
        mmap(NULL, PATH_MAX + 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (touching == MAP_FAILED)
        return;
    int64_t allowed = deadline - clock_steady();
    struct probe probe = {.request = request,
                          .env = request->env,
                          .deadline = deadline,
                          .touching = touching,
                          .home = -1,
                          .libraries = -1};
    struct child child = {.deadline = deadline, .limit = MAX_LAUNCH_RESULT_BYTES};
    int error = child_call(&child, examine, &probe);
    touching[PATH_MAX] = '\0';
    /* In slurmstepd another thread may reap the child, and its status is then unknown. */
    if (!error && child.status == 0 && child.output.length &&
        !child.output.data[child.output.length - 1])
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
