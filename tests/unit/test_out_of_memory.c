/* The plugin's code, with its Nth allocation failing, for every N. Each run must give the complete
 * result or none, and must not crash. Slurm's side of the calls is replaced by the stubs below. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "finding/merge.h"
#include "launch/blocked.h"
#include "launch/forwarded.h"
#include "spank/launch_confirm.h"
#include "spank/plugin.h"
#include "support.h"

#define WORDS(...) ((char *[]){__VA_ARGS__, NULL})
#define SEARCH "PATH=/usr/bin:/bin"

/* Shared with all processes of a run, so that allocations in the check's children count too. */
static struct {
    bool armed, persistent, failed;
    long countdown;
    char result[8 * KB];
} * run;

#ifdef __SANITIZE_ADDRESS__
static const char *no_interposer(void)
{
    return "AddressSanitizer has its own malloc";
}
#else
#define no_interposer NULL

static bool must_fail(void)
{
    if (!run || !run->armed || --run->countdown > 0 || (run->countdown && !run->persistent))
        return false;
    errno = ENOMEM;
    return run->failed = true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-inconsistent*): glibc's names */
void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);

void *malloc(size_t size)
{
    return must_fail() ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return must_fail() ? NULL : __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
    return must_fail() ? NULL : __libc_realloc(old, size);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-inconsistent*) */
#endif

/* Appends a line to the run's result, without allocating. */
static void record(const char *line)
{
    size_t used = strlen(run->result);
    snprintf(run->result + used, sizeof run->result - used, "%s\n", line);
}

static void record_fields(const struct buf *fields)
{
    struct message message = {MESSAGE_LAUNCH, fields->data, fields->failed ? 0 : fields->length};
    message_each (field, &message)
        if (!field_value(field, "memlock"))
            record(field);
}

/* Runs the scenario in a new process. Allocation 0 means that none fails. */
static const char *run_once(void (*scenario)(void), long allocation, bool persistent)
{
    int status = -1;
    memset(run, 0, sizeof *run);
    run->countdown = allocation;
    run->persistent = persistent;
    pid_t pid = fork();
    if (pid == 0) {
        signal(SIGSEGV, SIG_DFL);
        alloc_set_handler(NULL);
        run->armed = allocation > 0;
        scenario();
        run->armed = false;
        _exit(0);
    }
    /* Nothing here allocates until the child has exited. */
    waitpid(pid, &status, 0);
    run->armed = false;
    if (status)
        fail_msg("status %#x when allocation %ld fails", status, allocation);
    return run->result;
}

/* Fails each allocation alone, and then each with all later ones. The complete result must contain
 * `expected`. */
static void sweep(void (*scenario)(void), const char *expected)
{
    if (!run)
        run = mmap(NULL, sizeof *run, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const char *complete = format("%s", run_once(scenario, 0, false));
    assert_contains(complete, expected);
    for (int persistent = 0; persistent < 2; persistent++) {
        long allocation = 0;
        do {
            const char *result = run_once(scenario, ++allocation, persistent);
            if (!text_equal(result, complete) && (*result || !run->failed))
                fail_msg("when allocation %ld fails:\n%s\nand not:\n%s", allocation, result,
                         complete);
        } while (run->failed);
        assert_true(allocation > 1);
    }
}

static struct launch_request request;

static void check_launch(void)
{
    struct buf fields = {0};
    launch_check(&request, clock_steady() + MINUTE, &fields);
    record_fields(&fields);
}

static void sweep_launch(char **argv, char **env, const char *expected)
{
    request = (struct launch_request){argv, env, true, .quick = true, .step = {3, 6, "n2", 7, 1}};
    sweep(check_launch, expected);
}

static char *executable(const char *name, const void *bytes, size_t length)
{
    scratch_write_bytes(name, bytes, length);
    assert_int_equal(chmod(scratch(name), 0755), 0);
    return (char *)scratch(name);
}

TEST_UNLESS(no_interposer, a_healthy_launch_gets_no_finding_and_no_shorter_list_of_builds)
{
    sweep_launch(WORDS("env", "A=1", "true"), WORDS(SEARCH), "clean=1");
}

TEST_UNLESS(no_interposer, a_missing_library_is_reported_whole_or_not_at_all)
{
    static char bytes[MB];
    FILE *file = fopen("/bin/true", "r");
    size_t length = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    char *name = memmem(bytes, length, "libc.so.6", 9);
    assert_non_null(name);
    name[3] = '_';
    sweep_launch(WORDS(executable("app", bytes, length)), WORDS(SEARCH), "f.subject=lib_.so.6");
}

TEST_UNLESS(no_interposer, multi_prog_and_mpirun_blame_the_right_program)
{
    sweep_launch(WORDS("conf", "0-1 ./elsewhere\n2,4 ./gone%o\n"),
                 WORDS(SEARCH, FORWARDED_MULTI_PROG "=1", "SLURM_GTIDS=4"), "./gone1 does not");
    scratch_mkdir("bin");
    sweep_launch(WORDS(executable("bin/hydra_pmi_proxy", "#!/bin/sh\n", 10)),
                 WORDS(SEARCH, FORWARDED_MPIRUN "=mpiexec" FORWARDED_END "./gone" FORWARDED_END),
                 "./gone does not");
}

TEST_UNLESS(no_interposer, a_failed_script_is_not_blamed_on_another_command)
{
    const char *text = "#!/bin/sh\nif false; then ./other; fi\nNAME=./gone\n$NAME\n";
    request = (struct launch_request){WORDS(executable("job", text, strlen(text))), WORDS(SEARCH),
                                      .after_failure = true};
    sweep(check_launch, "f.text=guess");
}

static struct findings examples;

static void pass_findings_on(void)
{
    struct buf fields = {0}, packet = {0}, again = {0};
    struct findings read = {0}, placed = {0};
    struct message message;
    fields_put_findings(&fields, &examples);
    message_write(&packet, MESSAGE_FAILED, &fields);
    if (packet.failed || message_parse(packet.data, packet.length, MB, &message) <= 0)
        return;
    message_findings(&message, MAX_LAUNCH_FINDINGS, &read);
    merge_one_node(&read, "n1", &placed);
    fields_put_findings(&again, &placed);
    record_fields(&again);
}

TEST_UNLESS(no_interposer, a_local_message_loses_no_finding_and_no_field_of_one)
{
    auto_ranges struct ranges ranks = {0};
    ranges_parse(&ranks, "1,3-4,9");
    for (int i = 0; i < 3; i++) {
        struct finding *finding =
            findings_add(&examples, CODE_LAUNCH_NOT_FOUND, SEVERITY_FAIL, BLAME_JOB, "gone %d", i);
        finding_set_subject(finding, format("%d", i));
        finding_advise_lines(finding, "one\ntwo");
        finding_set_ranks(finding, &ranks);
        finding_set_text(finding, "certainty", "guess");
        finding_set_number(finding, "count", 5);
    }
    sweep(pass_findings_on, "f.summary=gone 2 on n1");
    findings_free(&examples);
}

static const char *nested_ancestors;

static void judge_nested_step(void)
{
    struct job_view view = {0};
    struct ancestors ancestors = {0};
    struct step_request wanted = {"n1:99", 3, 1, 1, .nodelist = "n[1-2]"};
    job_view_read_job(&view, 7,
                      "JobId=7\n TRES=cpu=8,node=2\n Nodes=n[1-2] CPU_IDs=0-3 Mem=0 GRES=\n");
    job_view_read_steps(&view, "StepId=7.0 \n State=RUNNING NodeList=n[1-2]\n TRES=cpu=4\n"
                               "StepId=7.1 \n State=RUNNING NodeList=n[1-2]\n TRES=cpu=2\n"
                               "StepId=7.TBD \n State=PENDING\n SrunHost:Pid=n1:99\n");
    ancestors_parse(&ancestors, nested_ancestors);
    struct blockage blockage = blocked_judge(&view, &ancestors, &wanted, BLOCKED_LIKELY);
    if (blockage.state != BLOCKED_NO)
        record(blockage.resource);
}

TEST_UNLESS(no_interposer, a_nested_step_is_never_called_blocked_for_lack_of_data)
{
    nested_ancestors = "1s,0s";
    sweep(judge_nested_step, "CPUs");
    nested_ancestors = "1s";
    sweep(judge_nested_step, "");
    assert_string_equal(run->result, "");
}

static void inspect_agent(void)
{
    int64_t paths = (int64_t)(launch_paths_digest(environ) & MAX_NUMBER);
    enum agent_state state = confirm_inspect_agent(getpid(), paths);
    if (state != AGENT_UNDECIDED)
        record(state == AGENT_AS_CHECKED ? "as checked" : "otherwise");
}

TEST_UNLESS(no_interposer, an_agents_environment_is_judged_whole_or_not_at_all)
{
    sweep(inspect_agent, "as checked");
}

spank_context_t spank_context(void)
{
    return S_CTX_LOCAL;
}

spank_err_t spank_get_item(spank_t spank, spank_item_t item, ...)
{
    static char *env[] = {"LD_PRELOAD=a.so:/lib/librollcall-mpi.so:b.so", NULL};
    va_list arguments;
    (void)spank;
    va_start(arguments, item);
    if (item == S_JOB_ENV)
        *va_arg(arguments, char ***) = env;
    va_end(arguments);
    return item == S_JOB_ENV ? ESPANK_SUCCESS : ESPANK_ERROR;
}

spank_err_t spank_setenv(spank_t spank, const char *var, const char *val, int overwrite)
{
    (void)spank, (void)overwrite;
    if (text_equal(var, "LD_PRELOAD")) {
        record(var);
        record(val);
    }
    return ESPANK_SUCCESS;
}

spank_err_t spank_unsetenv(spank_t spank, const char *var)
{
    return spank_setenv(spank, var, "unset", 1);
}

static void remove_tracker(void)
{
    preload_arrange(NULL, NULL, "/no/socket");
}

TEST_UNLESS(no_interposer, the_users_own_preloads_are_kept)
{
    sweep(remove_tracker, "LD_PRELOAD\na.so:b.so\n");
}

static void forward_command(void)
{
    char **original = environ;
    environ = WORDS(SEARCH, FORWARDED_PROGRAM "=of an outer srun");
    optind = 0;
    auto_submit_options struct submit_options options = {0};
    forward_read_options(&options);
    forward_launch(&options);
    forward_variable("FORWARDED", "value");
    if (getenv(FORWARDED_PROGRAM))
        record(getenv(FORWARDED_PROGRAM));
    if (getenv("FORWARDED"))
        record(getenv("FORWARDED"));
    environ = original;
}

TEST_UNLESS(no_interposer, an_outer_sruns_variables_are_never_passed_on)
{
    sweep(forward_command, "value");
    assert_string_equal(run->result, "value\n");
}

/* srun's table of tasks, which the plugin finds by these names. */
struct mpir_process {
    const char *host, *program;
    int pid;
} *MPIR_proctable = (struct mpir_process[]){{"n1"}, {NULL}, {"n3"}, {NULL}, {"n5"}};
int MPIR_proctable_size = 5;

/* Runs the thread's function at once, and reports that there is no thread to detach. */
int thread_start(pthread_t *thread, void *(*function)(void *))
{
    (void)thread;
    function(NULL);
    return -EAGAIN;
}

void show_pending_messages(const char *const *arguments, char *const *env)
{
    (void)env;
    for (; *arguments && !text_equal(*arguments, "--nodes"); arguments++)
        record(*arguments);
}

static void time_out(void)
{
    launch_timeout_start("7.0", 5, 1);
}

TEST_UNLESS(no_interposer, no_node_that_has_answered_is_reported_absent)
{
    sweep(time_out, "--absent\n1,3\n--present\nn[1,3,5]\n");
}
