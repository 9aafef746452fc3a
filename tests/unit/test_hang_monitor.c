/* The rounds of snapshots for a large job: what they prove, and how often they are taken. */
#include <sys/wait.h>

#include "../bench/large_job.h"
#include "base/clock.h"
#include "fake_hub.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/hangs.h"
#include "hub/jobs/hang_monitor.h"
#include "hub/jobs/outcomes.h"
#include "hub/jobs/snapshot_budget.h"
#include "hub/jobs/step_cache.h"
#include "hub/jobs/step_ingest.h"
#include "hub/jobs/user_messages.h"
#include "hub/jobs/worlds.h"
#include "hub/slurm/view.h"
#include "support.h"

#define TICK (SECOND / 4)

static struct large_job job;
static int32_t silent_node; /* -1 for none */
static int full_rounds, digest_rounds;
static bool odd_rank_sleeps;

static void report(int32_t index)
{
    struct task task = {index};
    struct step_report own = {
        .step = {.job = 1, .node_index = index, .node_count = job.nodes, .started = HOUR},
        .launch = LAUNCH_CLEAN,
        .tasks = {&task, 1}};
    auto_json json_object *event =
        node_event_encode(&(struct node_event){EVENT_STEP_REPORT, .step = own});
    struct node node = {0};
    struct node_event received = {0};
    snprintf(node.name, sizeof node.name, "n%d", index);
    codec_decode(&node_event_schema, &received, event, NULL);
    step_ingest(&node, &received, json_write(event));
    codec_free(&node_event_schema, &received);
}

static void start(struct large_job state)
{
    const char *nodes = format("{\"nodes\": [{\"names\": \"n[0-%d]\"}]}", state.nodes - 1);
    struct slurm_view view = {0};
    job = state;
    silent_node = -1;
    odd_rank_sleeps = false;
    full_rounds = digest_rounds = 0;
    fake_hub_open("");
    outcomes_open();
    step_cache_open();
    codec_parse(&slurm_view_schema, &view, &(struct buf){(char *)nodes, strlen(nodes)}, NULL);
    slurm_view_update(&view);
    codec_free(&slurm_view_schema, &view);
    node_table_update();
    db_begin(false);
    for (int32_t i = 0; i < job.nodes; i++)
        report(i);
    assert_int_equal(db_commit(), 0);
}

static void stop(void)
{
    hang_monitor_close();
    user_messages_close();
    outcomes_close();
    step_cache_close();
    node_table_close();
    slurm_view_close();
    if (hub_service.children)
        event_free(hub_service.children);
    fake_hub_close();
}

static struct node_answer answer_of(int32_t index, const struct node_command *command)
{
    CLEANUP(world_free) struct world world = {0};
    large_job_share(&job, index, &world);
    array_each (rank, &world.ranks) {
        if (odd_rank_sleeps && rank->rank == large_job_odd_rank(&job)) {
            rank->state = PROCESS_SLEEP;
            rank->state_for = rank->still - 3 * SECOND;
        }
    }
    struct node_answer answer = {text_format("n%d", index), command->request,
                                 .format = WORLD_FORMAT,
                                 .digest = (int64_t)(world_digest(&world, 0) & MAX_NUMBER) | 1};
    if (!command->digest_only)
        *(struct world_share *)xalloc(array_push(&answer.worlds)) =
            (struct world_share){xstrdup("w"),
                                 1,
                                 0,
                                 world.size,
                                 world_encode(&world, MB),
                                 .kind = world.kind,
                                 .bytes = world_bytes(&world)};
    return answer;
}

static void answer_commands(int32_t index)
{
    struct node_session *session = session_of(node_table_find(format("n%d", index)));
    auto_json json_object *commands = session->commands;
    session->commands = NULL;
    json_each (item, commands) {
        CLEANUP(node_command_free) struct node_command command = {0};
        codec_decode(&node_command_schema, &command, item, NULL);
        if (command.type != COMMAND_SNAPSHOT || index == silent_node)
            continue;
        CLEANUP(node_answer_free) struct node_answer answer = answer_of(index, &command);
        node_query_take_answer(&answer);
        assert_true(command.without_timing);
        *(command.digest_only ? &digest_rounds : &full_rounds) += !index;
    }
}

/* Simulated time stands still while a child judges. */
static void run(int64_t duration)
{
    for (; duration > 0; duration -= TICK) {
        int64_t query = node_query_last_id();
        fake_hub_run(TICK, TICK);
        while (waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOWAIT) == 0)
            event_base_loop(hub_service.base, EVLOOP_NONBLOCK);
        job.still += TICK;
        for (int32_t i = 0; node_query_last_id() != query && i < job.nodes; i++)
            answer_commands(i);
    }
}

/* "CODE/RANKS" of what is stored. */
static const char *verdict(void)
{
    CLEANUP(verdict_states_free) struct verdict_states states = {0};
    db_hangs_load(1, &states);
    const struct finding *finding = states.count ? states.at[0].verdict.at : NULL;
    return finding ? format("%s/%s", finding->code, text_or(finding->ranks, "")) : "";
}

static void stall(bool routine)
{
    job.still = 4 * SECOND;
    for (int32_t i = 0; i < (routine ? 1 : job.nodes); i++)
        hang_monitor_take_stall(1, format("n%d", i), routine, 0);
}

TEST(test_a_large_deadlock_takes_one_snapshot_and_one_round_of_digests)
{
    start((struct large_job){PAGE_MPI, JOB_SKIPPED, 600, 16});
    stall(false);
    run(2 * SECOND);
    assert_contains(verdict(), "hang.waiting/");
    run(2 * SECOND);
    assert_string_equal(verdict(), format("hang.deadlock/%d", large_job_odd_rank(&job)));
    assert_int_equal(full_rounds, 1);
    assert_int_equal(digest_rounds, 1);
    stop();
}

TEST(test_a_proof_is_not_confirmed_if_ranks_have_moved_since)
{
    start((struct large_job){PAGE_MPI, JOB_SKIPPED, 4, 4});
    stall(false);
    for (int i = 0; i < 20; i++) {
        run(SECOND);
        job.iteration++;
        assert_contains(verdict(), "hang.waiting/");
    }
    assert_true(digest_rounds > 1);
    run(5 * SECOND);
    assert_contains(verdict(), "hang.deadlock/");
    stop();
}

TEST(test_a_silent_node_delays_a_proof_once)
{
    start((struct large_job){PAGE_MPI, JOB_SKIPPED, 16, 4});
    silent_node = 1;
    stall(false);
    run(SNAPSHOT_WAIT + 3 * SECOND);
    assert_contains(verdict(), "hang.deadlock/");
    stop();
}

TEST(test_a_large_stall_is_reported_as_soon_as_its_last_rank_reaches_the_timeout)
{
    start((struct large_job){PAGE_MPI, JOB_SERIAL, 1000, 1});
    odd_rank_sleeps = true;
    for (int i = 0; i < 8; i++) { /* these use up the job's budget for routine rounds */
        stall(false);
        run(2 * SECOND);
    }
    stall(false);
    job.still = (uint32_t)hub_config()->stall_after;
    run(2 * SECOND);
    assert_contains(verdict(), "hang.waiting/");
    run(3 * SECOND);
    assert_string_equal(verdict(), format("hang.stalled/%d", large_job_odd_rank(&job)));
    stop();
}

TEST(test_a_node_that_missed_a_round_gets_another_for_its_delayed_report)
{
    start((struct large_job){PAGE_MPI, JOB_SERIAL, 1000, 1});
    for (int i = 0; i < 8; i++) { /* these use up the job's budget for repeats */
        silent_node = 7;
        stall(false);
        run(SNAPSHOT_WAIT + SECOND);
    }
    int before = full_rounds;
    silent_node = -1;
    hang_monitor_take_stall(1, "n7", false, MINUTE);
    run(SECOND);
    assert_int_equal(full_rounds, before + 1);
    stop();
}

TEST(test_few_ranks_with_long_lists_are_left_to_a_child_and_folded)
{
    struct node_answer answer;
    struct node_query query = {.answers = {&answer, 1}};
    CLEANUP(worlds_free) struct worlds worlds = {0};
    job = (struct large_job){PAGE_MPI, JOB_HALO, 1, 64};
    answer = answer_of(0, &(struct node_command){0});
    assert_false(worlds_are_large(&query));
    assert_true(answer.worlds.at->bytes > (int64_t)strlen(answer.worlds.at->ranks));
    answer.worlds.at->bytes = MAX_SNAPSHOT_BYTES + 1;
    assert_true(worlds_are_large(&query));
    worlds_read(&worlds, &query);
    assert_true(worlds.at->world.ranks.at->relative);
    node_answer_free(&answer);
}

TEST(test_routine_waits_are_seldom_looked_at_and_do_not_delay_a_deadlock)
{
    const int64_t duration = 10 * MINUTE;
    start((struct large_job){PAGE_MPI, JOB_SERIAL, 1000, 1});
    for (int64_t time = 0; time < duration; time += 5 * SECOND) {
        job.iteration++;
        stall(true);
        run(5 * SECOND);
    }
    assert_in_range(full_rounds * snapshot_budget_estimate(1000, false), 1,
                    (duration + 2 * MINUTE) / ROUTINE_SHARE_DIVISOR);
    int before = full_rounds;
    hang_monitor_take_stall(1, "n7", false, MINUTE); /* delayed on its way, and seen by now */
    run(2 * SECOND);
    assert_int_equal(full_rounds, before);
    job.shape = JOB_SKIPPED;
    stall(false);
    run(4 * SECOND);
    assert_contains(verdict(), "hang.deadlock/");
    stop();
}

TEST(test_a_user_gets_a_bounded_share_and_requests_leave_room_for_proofs)
{
    const struct job_budget budget = {0};
    for (enum snapshot_reason reason = SNAPSHOT_URGENT; reason < SNAPSHOT_REASONS; reason++) {
        int64_t spent = 0, now = DAY;
        for (; now < DAY + HOUR; now += TICK) {
            int64_t cost = snapshot_budget_ready_at(5, &budget, reason) <= now ? 3 * SECOND : 0;
            snapshot_budget_charge(5, cost, now);
            spent += cost;
        }
        assert_in_range(spent, HOUR / USER_SHARE_DIVISOR,
                        HOUR / USER_SHARE_DIVISOR + 2 * USER_BURST);
        assert_true(snapshot_budget_ready_at(6, &budget, reason) <= now);
        assert_true(reason != SNAPSHOT_REQUEST ||
                    snapshot_budget_ready_at(5, &budget, SNAPSHOT_URGENT) <= now);
        snapshot_budget_close();
    }
}

TEST(test_a_large_world_is_folded_and_still_judged)
{
    static const struct large_job jobs[] = {{PAGE_MPI, JOB_HALO, 200, 64, 7, MINUTE},
                                            {PAGE_MPI, JOB_SERIAL, 200, 64, 7, MINUTE},
                                            {PAGE_NCCL, JOB_SKIPPED, 1100, 8, 7, MINUTE},
                                            {PAGE_NCCL, JOB_SERIAL, 1100, 8, 7, MINUTE}};
    for (size_t i = 0; i < COUNT(jobs); i++) {
        struct node_query query = {0};
        struct worlds worlds = {0};
        struct hang_verdict found;
        job = jobs[i];
        for (int32_t node = 0; node < job.nodes; node++)
            *(struct node_answer *)xalloc(array_push(&query.answers)) =
                answer_of(node, &(struct node_command){0});
        worlds_read(&worlds, &query);
        const struct world *world = &worlds.at[0].world;
        worlds_judge(&worlds, worlds.at, (struct hang_limits){HOUR}, true, &found);
        assert_contains(found.findings.at[0].summary, format("rank %d ", large_job_odd_rank(&job)));
        assert_int_equal(found.proof != 0, job.shape != JOB_SERIAL);
        assert_in_range(world->peers.count, 0, 2 * world->ranks.count);
        assert_in_range(world->calls.count, 0, 16 * world->ranks.count);
        findings_free(&found.findings);
        worlds_free(&worlds);
        array_each (answer, &query.answers)
            node_answer_free(answer);
        free(query.answers.at);
    }
}

TEST(test_compression_keeps_every_byte_and_survives_damage)
{
    for (int i = 0; i < 200; i++) {
        CLEANUP(world_free) struct world sent = {0};
        auto_buf struct buf before = {0}, after = {0};
        job = (struct large_job){i % 2, i % JOB_SHAPES, 1000, 8 + i % 60, (uint32_t)i << 20};
        large_job_share(&job, i * 5, &sent);
        CLEANUP(world_free) struct world got = {job.kind};
        auto_free char *text = world_encode(&sent, MB);
        assert_true(world_decode(&got, text));
        world_pack(&sent, true, &before);
        world_pack(&got, true, &after);
        assert_int_equal(before.length, after.length);
        assert_memory_equal(before.data, after.data, before.length);
        assert_in_range(strlen(text), 1, before.length);
        world_decode(&got, random_damage(text));
        text[strlen(text) - 8] = '\0';
        world_decode(&got, text);
    }
}

TEST(test_a_digest_ignores_time_and_notices_what_a_proof_rests_on)
{
    CLEANUP(world_free) struct world world = {0};
    large_job_share(&(struct large_job){PAGE_MPI, JOB_HALO, 4, 4, 7, MINUTE}, 0, &world);
    struct rank_state *rank = world.ranks.at, before = *rank;
    uint64_t digest = world_digest(&world, 0);
    rank->still += SECOND;
    rank->state_for += SECOND;
    rank->flags |= RANK_TRAFFIC;
    assert_true(world_digest(&world, 0) == digest);
    for (int change = 0; change < 5; change++) {
        *rank = before;
        rank->progress += change == 0;
        rank->still = change == 1 ? 0 : rank->still;
        rank->flags |= change == 2 ? RANK_UNDELIVERED : 0;
        rank->state = change == 3 ? PROCESS_SLEEP : rank->state;
        world.peers.at[0].got[0] += change == 4;
        assert_true(world_digest(&world, 0) != digest);
    }
}
