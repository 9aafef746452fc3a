/* Which runs of a batch job are requeued, and how long a script's end is delayed for that. */
#include <signal.h>

#include "../../spank/user_output.h"
#include "hub/jobs/requeue_rules.h"
#include "support.h"

#define RUNS (-1)
#define EXIT(code) ((code) << 8)
#define ANN 1000
#define START HOUR
#define CRASH (START + MINUTE)

static struct node_facts no_facts(void *context, const char *name)
{
    (void)context, (void)name;
    return (struct node_facts){0};
}

/* Adds a step of one task on n1. A batch step that has exited is held. */
static struct step_report *add_step(struct job_query *run, int64_t id, int64_t started,
                                    int64_t status, int64_t ended)
{
    struct queried_step *step = &run->steps[run->count++];
    struct step_report *report = array_push(&step->reports);
    ended = status == RUNS ? 0 : ended;
    *report = (struct step_report){
        .node = "n1",
        .step =
            {.job = 7, .id = id, .uid = ANN, .node_count = 1, .task_count = 1, .started = started},
        .launch = LAUNCH_CLEAN,
        .ended = id == STEP_BATCH ? 0 : ended,
        .script_held = id == STEP_BATCH && ended};
    *array_push(&report->tasks) = (struct task){.status = ended ? status : 0, .ended = ended};
    return report;
}

static void add_script(struct job_query *run, int64_t status)
{
    add_step(run, STEP_BATCH, START, status, CRASH + SECOND);
}

static void break_gpu(struct step_report *report)
{
    findings_add(&report->faults, CODE_GPU_LOST, SEVERITY_FAIL, BLAME_NODE, "GPU 0 is lost");
}

static void add_note(struct job_query *run, const char *code, enum blame blame)
{
    struct findings *found = &run->steps[run->count - 1].findings;
    finding_set_nodes(findings_add(found, code, SEVERITY_FAIL, blame, "it is so"), "n1");
}

static struct slurm_job_record job;

/* The facts once the node is drained and Slurm has answered. */
static struct requeue_facts facts_of(struct job_query *run)
{
    job = (struct slurm_job_record){7, ANN, .started = START, .running = true, .may_requeue = true};
    job_query_each(step, run) verdict_build(&step->reports, &(struct findings){0},
                                            &(struct node_lookup){no_facts}, &step->findings);
    return (struct requeue_facts){.run = requeue_summarize(run, run->steps[0].reports.at),
                                  .drain = DRAIN_EFFECTIVE,
                                  .held_for = REQUEUE_REPORT_WAIT,
                                  .uid = ANN,
                                  .started = START,
                                  .job = &job};
}

static struct requeue_facts crash_by_node(struct job_query *run, int64_t script_status)
{
    add_script(run, script_status);
    break_gpu(add_step(run, 0, START, SIGABRT, CRASH));
    return facts_of(run);
}

#define RUN(name) CLEANUP(job_query_free) struct job_query name = {0}
#define assert_verdict(facts, verdict) assert_int_equal(requeue_decide(&(facts)), verdict)

TEST(test_a_crash_by_a_nodes_fault_is_requeued_once_the_node_is_drained)
{
    RUN(run);
    struct requeue_facts facts = crash_by_node(&run, EXIT(134));
    assert_verdict(facts, REQUEUE_NOW);
    assert_string_equal(facts.run.fault->code, CODE_GPU_LOST);
    assert_string_equal(facts.run.fault->nodes, "n1");
    facts.job = NULL;
    assert_verdict(facts, REQUEUE_ASK_SLURM);
    facts.drain = DRAIN_AWAITED;
    assert_verdict(facts, REQUEUE_WAIT);
}

TEST(test_a_drain_that_is_simulated_disabled_or_held_back_requeues_nothing)
{
    RUN(run);
    struct requeue_facts facts = crash_by_node(&run, EXIT(134));
    facts.drain = DRAIN_SIMULATED;
    assert_verdict(facts, REQUEUE_DRY_RUN);
    facts.drain = DRAIN_DISABLED;
    assert_verdict(facts, REQUEUE_NOT_DRAINED);
    facts.drain = DRAIN_AWAITED;
    facts.held_for = REQUEUE_DRAIN_WAIT;
    assert_verdict(facts, REQUEUE_NOT_DRAINED);
}

TEST(test_no_requeue_and_the_limit_are_kept)
{
    RUN(run);
    struct requeue_facts facts = crash_by_node(&run, EXIT(134));
    job.restarts = 9; /* preemptions do not count */
    facts.requeues = MAX_REQUEUES - 1;
    assert_verdict(facts, REQUEUE_NOW);
    facts.requeues = MAX_REQUEUES;
    assert_verdict(facts, REQUEUE_LIMIT);
    job.restarts = 0; /* those were of an earlier job with this id */
    assert_verdict(facts, REQUEUE_NOW);
    job.may_requeue = false;
    assert_verdict(facts, REQUEUE_FORBIDDEN);
}

TEST(test_only_the_run_that_failed_is_requeued)
{
    RUN(run);
    struct requeue_facts facts = crash_by_node(&run, EXIT(134));
    struct slurm_job_record same = job;
    job.running = false; /* cancelled, timed out, or pending after Slurm's own requeue */
    assert_verdict(facts, REQUEUE_NOT_RUNNING);
    job = same;
    job.started = START + 5 * SECOND;
    assert_verdict(facts, REQUEUE_NOT_RUNNING);
    job = same;
    job.uid = ANN + 1;
    assert_verdict(facts, REQUEUE_NOT_RUNNING);
    job = same;
    facts.run.script = SCRIPT_OVER;
    assert_verdict(facts, REQUEUE_IDLE);
}

TEST(test_the_jobs_own_crash_waits_only_for_a_late_fault)
{
    RUN(run);
    add_script(&run, EXIT(139));
    add_step(&run, 0, START, SIGSEGV, CRASH);
    struct requeue_facts facts = facts_of(&run);
    assert_verdict(facts, REQUEUE_WAIT);
    facts.held_for = REQUEUE_BLAME_WAIT;
    assert_verdict(facts, REQUEUE_NO_CAUSE);
}

TEST(test_an_old_failure_or_a_launch_error_delays_nothing)
{
    RUN(old);
    add_script(&old, 0);
    add_step(&old, 0, START, EXIT(1), START + SECOND);
    struct requeue_facts facts = facts_of(&old);
    assert_verdict(facts, REQUEUE_NO_CAUSE);

    RUN(typo);
    add_script(&typo, EXIT(2));
    add_step(&typo, 0, START, EXIT(2), CRASH);
    add_note(&typo, CODE_LAUNCH_NOT_FOUND, BLAME_JOB);
    facts = facts_of(&typo);
    assert_verdict(facts, REQUEUE_NO_CAUSE);
}

TEST(test_a_cancelled_step_on_a_faulty_node_is_no_crash)
{
    RUN(run);
    add_script(&run, 0);
    break_gpu(add_step(&run, 0, START, SIGTERM, CRASH));
    assert_int_equal(facts_of(&run).run.cause, CAUSE_NONE);
}

TEST(test_a_last_echo_does_not_hide_a_crash)
{
    RUN(run);
    struct requeue_facts facts = crash_by_node(&run, 0);
    facts.held_for = 0;
    assert_verdict(facts, REQUEUE_WAIT); /* for the report of a short retry */
    facts.held_for = REQUEUE_REPORT_WAIT;
    assert_verdict(facts, REQUEUE_NOW);
}

TEST(test_nor_that_of_the_scripts_last_mpirun)
{
    for (int is_last = 0; is_last < 2; is_last++) {
        RUN(run);
        struct step_report *script = add_step(&run, STEP_BATCH, START, 0, CRASH + SECOND);
        *array_push(&script->lost) = (struct task){.status = SIGABRT, .ended = CRASH};
        script->mpirun = is_last ? MPIRUN_FAILED : MPIRUN_RETRIED;
        break_gpu(script);
        add_step(&run, 0, START, 0, CRASH + 1)->proxy = true;
        struct requeue_facts facts = facts_of(&run);
        assert_verdict(facts, is_last ? REQUEUE_NOW : REQUEUE_WENT_ON);
    }
}

TEST(test_an_mpirun_that_is_retried_on_the_scripts_node_alone_is_left_alone)
{
    RUN(run);
    add_step(&run, STEP_BATCH, START, 0, CRASH + SECOND)->mpirun = MPIRUN_RETRIED;
    struct step_report *agents = add_step(&run, 0, START, 0, CRASH + 1);
    agents->proxy = true;
    *array_push(&agents->lost) = (struct task){.status = SIGABRT, .ended = CRASH};
    break_gpu(agents);
    struct requeue_facts facts = facts_of(&run);
    assert_verdict(facts, REQUEUE_WENT_ON);

    struct step_report *script = run.steps[0].reports.at;
    script->script_held = script->tasks.at[0].ended = 0;
    facts.run = requeue_summarize(&run, script);
    assert_verdict(facts, REQUEUE_IDLE); /* while the retry runs */
}

TEST(test_a_script_that_recovers_is_left_alone)
{
    static const struct {
        int64_t script, step, started;
        enum requeue_verdict verdict;
    } cases[] = {
        {0, 0, CRASH + 1, REQUEUE_WENT_ON},
        {0, RUNS, CRASH + 1, REQUEUE_WENT_ON}, /* its end has yet to be reported */
        {0, RUNS, START, REQUEUE_NOW},         /* it was left in the background */
        {EXIT(1), RUNS, CRASH + 1, REQUEUE_NOW},
        {EXIT(1), 0, CRASH + 1, REQUEUE_WENT_ON},
        {RUNS, RUNS, CRASH + 1, REQUEUE_IDLE},
        {RUNS, RUNS, START, REQUEUE_IDLE},
        {0, 0, START, REQUEUE_WENT_ON},
        {EXIT(1), 0, START, REQUEUE_NOW},
        {EXIT(1), EXIT(1), CRASH + 1, REQUEUE_NOW},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        RUN(run);
        add_script(&run, cases[i].script);
        break_gpu(add_step(&run, 0, START, SIGABRT, CRASH));
        add_step(&run, 1, cases[i].started, cases[i].step, CRASH + 500);
        struct requeue_facts facts = facts_of(&run);
        assert_verdict(facts, cases[i].verdict);
    }
}

TEST(test_a_running_script_has_time_to_retry)
{
    RUN(run);
    struct requeue_facts facts = crash_by_node(&run, RUNS);
    assert_verdict(facts, REQUEUE_WAIT);
    facts.cause_age = REQUEUE_RETRY_WAIT;
    assert_verdict(facts, REQUEUE_NOW);
}

TEST(test_a_script_without_steps_is_judged_by_its_status)
{
    for (int code = 0; code < 2; code++) {
        RUN(run);
        break_gpu(add_step(&run, STEP_BATCH, START, EXIT(code), CRASH));
        struct requeue_facts facts = facts_of(&run);
        assert_verdict(facts, code ? REQUEUE_NOW : REQUEUE_NO_CAUSE);
    }
}

TEST(test_only_a_hang_that_is_blamed_on_the_machine_is_requeued)
{
    static const enum blame blames[] = {BLAME_NODE, BLAME_MODULE, BLAME_JOB, BLAME_UNKNOWN,
                                        BLAME_SITE};
    for (size_t i = 0; i < COUNT(blames); i++) {
        RUN(run);
        add_script(&run, RUNS);
        add_step(&run, 0, START, RUNS, 0);
        add_note(&run, CODE_HANG_STALLED, blames[i]);
        struct requeue_facts facts = facts_of(&run);
        assert_verdict(facts, i < 2 ? REQUEUE_NOW : REQUEUE_IDLE);
    }
}

TEST(test_a_faulty_gpu_at_launch_does_not_excuse_the_jobs_own_error)
{
    for (int typo = 0; typo < 2; typo++) {
        RUN(run);
        add_script(&run, EXIT(2));
        add_step(&run, 0, START, EXIT(2), CRASH)->launch = LAUNCH_FAILED;
        add_note(&run, CODE_LAUNCH_GPU, BLAME_NODE);
        if (typo)
            add_note(&run, CODE_LAUNCH_NOT_FOUND, BLAME_JOB);
        struct requeue_facts facts = facts_of(&run);
        assert_verdict(facts, typo ? REQUEUE_NO_CAUSE : REQUEUE_NOW);
    }
}

TEST(test_the_site_sets_the_default_and_the_user_decides)
{
    struct step script = {.id = STEP_BATCH, .partition = "gpu"};
    assert_false(requeue_applies(&script, NULL));
    assert_false(requeue_applies(&script, "cpu"));
    assert_true(requeue_applies(&script, "cpu,gpu"));
    assert_true(requeue_applies(&script, "ALL"));
    script.requeue = REQUEUE_OFF;
    assert_false(requeue_applies(&script, "gpu"));
    script.requeue = REQUEUE_ON;
    assert_true(requeue_applies(&script, NULL));
    script.id = 0;
    assert_false(requeue_applies(&script, "gpu"));
}

/* The plugin's print function, which slurmstepd provides. */
void slurm_spank_log(const char *format, ...);
void slurm_spank_log(const char *format, ...)
{
    (void)format;
}

static void send_nowhere(enum message_type type, const struct buf *fields)
{
    (void)type, (void)fields;
}

static bool is_held(struct user_output *output, int64_t now)
{
    output_tick(output, now, true);
    return !output->stderr_closed;
}

TEST(test_a_scripts_end_is_delayed_only_after_a_failure_and_never_for_long)
{
    const struct user_output failed = {.step = &(struct step){.id = STEP_BATCH},
                                       .send = send_nowhere,
                                       .released = true,
                                       .connected = true,
                                       .may_hold = true,
                                       .script_failed = true};
    struct user_output output = failed;
    assert_true(is_held(&output, START));
    assert_int_equal(output_tick(&output, START + SECOND, true), START + REQUEUE_HOLD);
    assert_false(is_held(&output, START + REQUEUE_HOLD));

    output = failed;
    output.script_failed = false;
    assert_true(is_held(&output, START)); /* until the daemon has said how mpirun ended */
    assert_false(is_held(&output, START + DAEMON_DEADLINE));
    for (int killed = 0; killed < 2; killed++) {
        output = failed;
        output.script_failed = false;
        output.mpirun_failed = true;
        output.failed = killed;
        is_held(&output, START);
        assert_int_equal(is_held(&output, START + DAEMON_DEADLINE), !killed);
    }
    output = failed;
    output.may_hold = false;
    assert_false(is_held(&output, START));
    output = failed;
    assert_true(is_held(&output, START));
    output_set_connected(&output, false);
    assert_false(is_held(&output, START));
}
