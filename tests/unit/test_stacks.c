/* Merging stacks, on a node and at the hub. */
#include "stacks/runs.h"
#include "support.h"

/* `stack` is like "main:3 solve:7 MPI_Recv". */
static void print_rank(struct buf *lines, size_t index, const char *run, uint32_t rank,
                       const char *stack)
{
    auto_json json_object *line = json_object_new_object();
    auto_free char *copy = strdup(stack);
    json_object *frames = json_set_list(line, "frames");
    for (char *rest = copy, *word; (word = strsep(&rest, " "));) {
        json_object *frame = json_append_object(frames);
        json_set_text(frame, "function", strsep(&word, ":"));
        json_set_text(frame, "file", word ? "/src/a.c" : NULL);
        json_set_number(frame, "line", word ? strtol(word, NULL, 10) : 0);
    }
    json_set_number(line, "index", (int64_t)index);
    json_set_number(line, "rank", rank);
    json_set_text(line, "run", run);
    json_set_text(line, "step", "7.0");
    buf_printf(lines, "%s\n", json_write(line));
}

static void add_answer(json_object *answers, const char *lines)
{
    json_object *answer = json_append_object(answers);
    json_set_text(answer, "node", format("n%zu", json_length(answers)));
    stack_runs_from_lines(lines, answer);
}

static json_object *join(json_object *answers)
{
    SCOPED(stacks_reply, reply);
    stack_runs_join(answers, &reply);
    return codec_encode(&stacks_reply_schema, &reply);
}

/* The ranks go round the nodes. */
static json_object *gather(const char *const *stacks, uint32_t ranks, uint32_t nodes)
{
    auto_json json_object *answers = json_object_new_array();
    for (uint32_t node = 0; node < nodes; node++) {
        auto_buf struct buf lines = {0};
        for (uint32_t rank = node; rank < ranks; rank += nodes)
            print_rank(&lines, rank / nodes, "run", rank, stacks[rank]);
        add_answer(answers, buf_text(&lines));
    }
    return join(answers);
}

static json_object *first_of(json_object *reply, const char *list)
{
    assert_true(json_length(json_list(reply, list)) > 0);
    return json_object_array_get_idx(json_list(reply, list), 0);
}

static const char *drawn(json_object *reply, size_t branches)
{
    struct buf out = {0};
    buf_puts(&out, "\n");
    DECODED(stack_run, run, first_of(reply, "runs"));
    stack_rows_render(&run.frames, branches, &out);
    return kept(buf_take(&out));
}

TEST(test_the_tree_branches_where_ranks_part)
{
    const char *stacks[] = {"main:3 sum:9 MPI_Allreduce", "main:3 sum:9 MPI_Allreduce",
                            "main:3 MPI_Barrier", "main:3 sum:9 MPI_Allreduce"};
    auto_json json_object *reply = gather(stacks, 4, 2);
    assert_string_equal(drawn(reply, 8), "\n  4 ranks: 0-3\n"
                                         "    main at a.c:3\n"
                                         "    3 ranks: 0-1,3\n"
                                         "      sum at a.c:9\n"
                                         "      MPI_Allreduce\n"
                                         "    rank 2\n"
                                         "      MPI_Barrier\n");
    assert_contains(drawn(reply, 1), "MPI_Allreduce\n    and 1 rank in 1 other place\n");
    assert_string_equal(json_write(json_list(reply, "odd_stacks")),
                        "[{\"ranks\":\"2\",\"count\":1,\"in\":\"MPI_Barrier\",\"others_in\":"
                        "\"sum > MPI_Allreduce\",\"step\":\"7.0\",\"nodes\":\"n1\"}]");
}

TEST(test_no_rank_is_odd_for_its_line_or_without_a_majority)
{
    auto_json json_object *lines = gather((const char *[]){"main:1", "main:1", "main:2"}, 3, 1);
    auto_json json_object *halves = gather((const char *[]){"main a", "main b"}, 2, 1);
    assert_int_equal(json_length(json_list(lines, "odd_stacks")), 0);
    assert_int_equal(json_length(json_list(halves, "odd_stacks")), 0);
}

TEST(test_a_stack_replaces_its_note_and_runs_stay_apart)
{
    auto_buf struct buf lines = {0};
    auto_json json_object *answers = json_object_new_array();
    print_rank(&lines, 0, "one", 0, "(unread)");
    print_rank(&lines, 1, "two", 0, "(unread)");
    print_rank(&lines, 0, "one", 0, "main");
    buf_puts(&lines, "{\"index\":1,\"fra");
    add_answer(answers, buf_text(&lines));
    auto_json json_object *reply = join(answers);
    assert_int_equal(json_length(json_list(reply, "runs")), 2);
    assert_string_equal(drawn(reply, 8), "\n  rank 0\n    main\n");
    assert_contains(json_write(reply), "(unread)");
}

TEST(test_each_rank_keeps_its_own_stack_however_they_are_spread)
{
    for (int round = 0; round < 200; round++) {
        const char *stacks[40];
        uint32_t ranks = 1 + random_below(COUNT(stacks));
        for (uint32_t rank = 0; rank < ranks; rank++) {
            stacks[rank] = format("f%u:1", random_below(2));
            for (uint32_t left = random_below(5); left; left--)
                stacks[rank] =
                    format("%s f%u:%u", stacks[rank], random_below(2), 1 + random_below(2));
        }
        auto_json json_object *alone = gather(stacks, ranks, 1);
        auto_json json_object *spread = gather(stacks, ranks, 1 + random_below(9));
        json_object *rows = json_list(first_of(spread, "runs"), "frames");
        assert_true(json_object_equal(rows, json_list(first_of(alone, "runs"), "frames")));
        for (uint32_t rank = 0; rank < ranks; rank++) {
            auto_buf struct buf path = {0};
            json_each (row, rows) {
                auto_ranges struct ranges set = {0};
                ranges_parse(&set, json_text(row, "ranks"));
                assert_int_equal(json_number(row, "count", 0), ranges_size(&set));
                if (ranges_has(&set, rank))
                    buf_printf(&path, "%s%s:%d", json_number(row, "depth", 0) ? " " : "",
                               json_text(row, "function"), (int)json_number(row, "line", 0));
            }
            assert_string_equal(buf_text(&path), stacks[rank]);
        }
    }
}

TEST(test_100000_ranks_fit_a_screen)
{
    enum { RANKS = 100000 };
    auto_free const char **stacks = calloc(RANKS, sizeof(const char *));
    for (uint32_t rank = 0; rank < RANKS; rank++)
        stacks[rank] = rank % 100 == 7 ? format("main f%u", rank) : "main MPI_Recv";
    auto_json json_object *reply = gather(stacks, RANKS, 1000);
    assert_contains(drawn(reply, 8), "99000 ranks: 0-6,8-106,");
    assert_contains(drawn(reply, 8), "and 993 ranks in 993 other places");
    assert_in_range(strlen(drawn(reply, 8)), 1, 500);
}

TEST(test_a_full_tree_says_so_and_keeps_its_ranks)
{
    auto_free const char **stacks = calloc(MAX_STACK_RANKS, sizeof(const char *));
    for (uint32_t rank = 0; rank < MAX_STACK_RANKS; rank++)
        stacks[rank] = format("main f%u g", rank);
    auto_json json_object *reply = gather(stacks, MAX_STACK_RANKS, 1);
    assert_true(json_flag(first_of(reply, "runs"), "cut"));
    assert_contains(drawn(reply, 8), "4096 ranks: 0-4095\n    main\n");
}

TEST(test_hostile_names_and_damaged_answers_do_no_harm)
{
    auto_buf struct buf lines = {0};
    auto_json json_object *answers = json_object_new_array();
    print_rank(&lines, 0, "run", 0, "main:1 \033[2J\nrollcall");
    print_rank(&lines, 1, "run", 1, "main:1 f:2 g");
    add_answer(answers, buf_text(&lines));
    const char *whole = kept(strdup(json_write(json_object_array_get_idx(answers, 0))));
    auto_json json_object *clean = join(answers);
    assert_contains(drawn(clean, 8), "\\x1b[2J\\x0arollcall");
    for (int round = 0; round < 2000; round++) {
        const char *damaged = random_damage(whole);
        auto_json json_object *some = json_object_new_array();
        add_answer(some, whole);
        add_answer(some, random_damage(buf_text(&lines)));
        json_append(some, json_parse(damaged, strlen(damaged)));
        auto_json json_object *reply = join(some);
        assert_null(strchr(json_length(json_list(reply, "runs")) ? drawn(reply, 8) : "", '\033'));
    }
}
