/* Verdicts from the ranks' Python lines. A world is written as a letter for each rank. */
#include "hub/hang/python_format.h"
#include "hub/hang/python_judge.h"
#include "hub/hang/rank_map.h"
#include "hub/hang/verdict_state.h"
#include "support.h"

#define STALL_AFTER (2 * MINUTE)

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order of reading */
static const struct kind {
    char letter;
    enum python_place place;
    enum python_motion motion;
    const char *call;
    int line;
} kinds[] = {
    {'b', PYTHON_COLLECTIVE, PYTHON_SLEEPS, "barrier", 11},
    {'B', PYTHON_COLLECTIVE, PYTHON_SPINS, "barrier", 11},
    {'a', PYTHON_COLLECTIVE, PYTHON_SLEEPS, "all_reduce", 10},
    {'f', PYTHON_COLLECTIVE, PYTHON_SLEEPS, "DistributedDataParallel.forward", 5},
    {'g', PYTHON_IMPLICIT, PYTHON_SLEEPS, "backward", 8},
    {'G', PYTHON_IMPLICIT, PYTHON_SPINS, "backward", 8},
    {'r', PYTHON_RENDEZVOUS, PYTHON_SLEEPS, "init_process_group", 3},
    {'z', PYTHON_ELSEWHERE, PYTHON_SLEEPS, "", 20},
    {'.', PYTHON_ELSEWHERE, PYTHON_MOVES, "", 21},
    {'S', PYTHON_ELSEWHERE, PYTHON_SPINS, "", 9},
    {'l', PYTHON_LOADER, PYTHON_SLEEPS, "", 6},
    {'o', PYTHON_COLLECTIVE, PYTHON_SLEEPS, "broadcast_object_list", 12},
    {'e', PYTHON_SERVER, PYTHON_SLEEPS, "", 40},
    {'k', PYTHON_CHECKPOINT, PYTHON_SLEEPS, "", 30},
    {'c', PYTHON_COMPILER, PYTHON_SLEEPS, "", 7},
    {'d', PYTHON_DEBUGGER, PYTHON_SLEEPS, "", 7},
};

static struct world world;
static struct python_ranks ranks;
static struct python_context context;
static struct hang_verdict verdict;

static void clear(void)
{
    world_free(&world);
    free(ranks.at);
    ranks = (struct python_ranks){0};
    findings_free(&verdict.findings);
}

/* Besides the kinds: '-' is absent, 'X' has exited, and 'u' and 'U' sleep and work unread. */
static void build(const char *letters, int64_t still)
{
    clear();
    context = (struct python_context){STALL_AFTER};
    world.size = (int64_t)strlen(letters);
    for (int i = 0; letters[i]; i++) {
        if (letters[i] == '-')
            continue;
        names_add(&world.nodes, format("n%d", i + 1));
        struct rank_state *state = world_add(
            &world, (struct rank_state){.rank = i,
                                        .flags = RANK_UNTRACKED,
                                        .state_for = (uint32_t)still,
                                        .state = letters[i] == 'X'             ? PROCESS_GONE
                                                 : strchr("U.BGS", letters[i]) ? PROCESS_WORK
                                                                               : PROCESS_SLEEP});
        state->node = (uint32_t)world.nodes.count - 1;
        for (const struct kind *kind = kinds; kind < kinds + COUNT(kinds); kind++) {
            if (kind->letter != letters[i])
                continue;
            struct python_rank *rank = array_push(&ranks);
            *rank = (struct python_rank){i,
                                         kind->place,
                                         kind->motion,
                                         kind->motion ? still : 0,
                                         .line = {"/home/ada/train.py", "main", kind->line},
                                         .callers = kind->line};
            text_set(rank->call, kind->call);
        }
    }
    world_finish(&world);
}

/* The code and the culprits. */
static const char *judge(void)
{
    findings_free(&verdict.findings);
    python_judge(&world, &ranks, context, &verdict);
    const struct finding *found = verdict.findings.at;
    assert_int_equal(verdict.proof, 0);
    return found ? format("%s %s", found->code + strlen("hang."), text_or(found->ranks, "-")) : "";
}

TEST(a_task_that_has_yet_to_start_is_no_stall)
{
    build("rru", HOUR);
    assert_string_equal(judge(), "stalled 2");
    world.ranks.at[2].state_for = 0; /* as its node reports it */
    assert_string_equal(judge(), "waiting 2");
}

TEST(each_world_gets_its_verdict_and_culprits)
{
    static const char *const cases[][2] = {
        {"bbzb", "stalled 2"},
        {"fbgf", "stalled 1"},
        {"fbg", "stalled 1"},
        {"ggfg", "stalled 2"},
        {"fbbb", "stalled 0"},
        {"fb", "stalled 0-1"},
        {"abbb", "stalled 0"},
        {"ggbg", "stalled 2"},
        {"GGBG", "stalled 2"},
        {"ab", "stalled 0-1"},
        {"abbg", "stalled 0,3"},
        {"bBbB", "stalled -"},
        {"gggg", "stalled -"},
        {"rrzr", "stalled 2"},
        {"rrur", "stalled 2"},
        {"rrrr", "stalled -"},
        {"glgg", "stalled 1"},
        {"azbb", "stalled 1"},
        {"BBXB", "stalled 2"},
        {"SSzS", "stalled 2"},
        {"SSBS", "stalled 2"},
        {"Sl", "stalled 1"},
        {"bb.b", "waiting 2"},
        {"kbbb", "waiting 0"},
        {"cggg", "waiting 0"},
        {"dbbb", "waiting 0"},
        {"SBBB", "waiting 0"},
        {"SB", "waiting 0"},
        {"rrUr", "waiting 2"},
        {"bz.b", "waiting 1-2"},
        {"GGGG", "waiting -"},
        {"zooo", "waiting 0"}, /* idle servers */
        {"zozo", "waiting 0,2"},
        {"ebbb", "waiting 0"},
        {"eSSS", "waiting 0"},
        {"oozo", "stalled 2"},
        {"looo", "stalled 0"},
        {"zoob", "stalled 0"},
        {"zooX", "stalled 0,3"},
        {"SSSS", ""},
        {"zzzz", ""},
        {"..z.", ""},
        {"Sz", ""},
        {"rr--", ""},
        {"bb--", ""},
        {"llll", ""},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        build(cases[i][0], STALL_AFTER);
        assert_string_equal(format("%s: %s", cases[i][0], judge()),
                            format("%s: %s", cases[i][0], cases[i][1]));
    }
    clear();
}

TEST(before_the_timeout_the_culprit_is_named_but_it_is_no_failure)
{
    build("bbzb", SECOND / 3);
    assert_string_equal(judge(), "waiting 2");
    assert_int_equal(verdict.findings.at->severity, SEVERITY_INFO);
    build("bb.b", SECOND / 3);
    assert_string_equal(judge(), "");
    build("bbzb", HOUR);
    ranks.at[2].still = STALL_AFTER - 1; /* it has only just stopped computing */
    assert_string_equal(judge(), "waiting 2");
    clear();
}

TEST(the_summary_gives_the_lines_and_follows_the_loader_to_its_file)
{
    build("glgg", STALL_AFTER);
    ranks.at[1].worker_pid = 4711;
    ranks.at[1].worker = (struct python_line){"/home/ada/data.py", "__getitem__", 14};
    ranks.at[1].blocked_on = "/data/7.tar (nfs mount /data)";
    judge();
    assert_string_equal(
        verdict.findings.at->summary,
        "rank 1 on n2 is at train.py:6 in main, waiting for a data loader, whose "
        "worker (pid 4711) is at data.py:14 in __getitem__, blocked on /data/7.tar "
        "(nfs mount /data); ranks 0,2-3 have waited 2 min in backward at train.py:8");
    assert_string_equal(verdict.findings.at->nodes, "n2");
    assert_int_equal(verdict.findings.at->blame, BLAME_UNKNOWN);
    build("ab", STALL_AFTER);
    judge();
    assert_string_equal(verdict.findings.at->summary,
                        "rank 0 on n1 has waited 2 min in all_reduce at train.py:10; "
                        "rank 1 on n2 has waited 2 min in barrier at train.py:11");
    clear();
}

TEST(absent_ranks_are_named_only_if_they_have_exited_or_their_node_is_silent)
{
    build("BB-B", STALL_AFTER);
    context.absent_exited = true;
    assert_string_equal(judge(), "stalled 2");
    assert_contains(verdict.findings.at->summary, "rank 2 has exited");
    build("bb--", STALL_AFTER);
    names_add(&world.silent, "n9");
    assert_string_equal(judge(), "stalled 2-3");
    assert_string_equal(verdict.findings.at->nodes, "n9");
    assert_int_equal(verdict.findings.at->blame, BLAME_NODE);
    clear();
}

TEST(ranks_that_are_all_in_one_call_may_wait_for_data_or_for_another_world)
{
    build("bbbb", HOUR);
    context.others_move = true;
    assert_string_equal(judge(), "waiting -");
    build("bbbb", HOUR);
    world.ranks.at[1].flags |= RANK_TRAFFIC;
    assert_string_equal(judge(), "waiting -");
    clear();
}

TEST(a_trackers_verdict_gains_the_lines)
{
    build("SS.S", STALL_AFTER);
    ranks.at[0].motion = PYTHON_SLEEPS;
    struct finding *finding =
        findings_add(&verdict.findings, CODE_HANG_DEADLOCK, SEVERITY_FAIL, BLAME_JOB, "stuck");
    finding_set_ranks(finding, &(struct ranges){&(struct range){2, 2}, 1});
    python_annotate(finding, &ranks);
    assert_string_equal(finding->summary, "stuck; rank 2 is at train.py:21 in main; "
                                          "ranks 0-1,3 are at train.py:9 in main");
    assert_int_equal(finding_evidence(finding, "line")->number, 21);
    clear();
}

TEST(watch_shows_the_ranks_that_wait)
{
    SCOPED(watched_world, map);
    build("bBGrlz.u", STALL_AFTER);
    rank_map_describe(&world, &ranks, MAX_RANK_MAP, &map);
    assert_string_equal(map.states, "CCCJLz.z");
    assert_contains(kept(codec_print(&watched_world_schema, &map)),
                    "in barrier at train.py:11, for 2 min");
    clear();
}

TEST(a_job_that_is_being_ended_has_not_recovered)
{
    CLEANUP(verdict_state_free) struct verdict_state stored = {0};
    build("bbzb", STALL_AFTER);
    judge();
    assert_int_equal(
        verdict_state_update(&stored, world_outline_of(&world), verdict.findings.at, false),
        VERDICT_NEW);
    build("XXzX", 0);
    assert_int_equal(verdict_state_update(&stored, world_outline_of(&world), NULL, false),
                     VERDICT_KEPT);
    build("....", 0);
    assert_int_equal(verdict_state_update(&stored, world_outline_of(&world), NULL, false),
                     VERDICT_NEW);
    assert_string_equal(stored.verdict.at->code, CODE_HANG_RECOVERED);
    clear();
}

TEST(no_random_world_is_a_stall_while_a_rank_works)
{
    static const char letters[] = "bBagGrz.Slkcd-XuU";
    for (int i = 0; i < 3000; i++) {
        char text[9] = "";
        for (uint32_t size = 1 + random_below(8); size-- > 0;)
            text[size] = letters[random_below(sizeof letters - 1)];
        build(text, STALL_AFTER);
        context.absent_exited = random_below(2);
        assert_false(text_after(judge(), "stalled") && strpbrk(text, ".kcdU"));
    }
    clear();
}
