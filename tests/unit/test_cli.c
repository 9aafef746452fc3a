/* The command's options and tables, and the text of `status` and `history`. */
#include "cli/lib/command.h"
#include "cli/lib/show.h"
#include "cli/lib/table.h"
#include "support.h"

#define MODULE "module m2 fails as one: bigphys.fragmented on n[5-7], 3 of its 4 nodes"
#define BLOCK "the largest free block is 96 MB"
#define DRAINED "'drained':true,'module':'m2','reason':'rollcall: module.failing: " MODULE "'"
#define EVIDENCE(nodes, code, summary)                                                             \
    "{'severity':'fail','nodes':'" nodes "','code':'" code "','summary':'" summary "'}"
#define ACTION(verb, nodes, code, reason)                                                          \
    "{'verb':'" verb "','nodes':'" nodes "','code':'" code "','reason':'" reason                   \
    "','by':'rollcall','outcome':'done','time':1000,'evidence':["
#define MODULE_ACTION(verb, nodes)                                                                 \
    ACTION(verb, nodes, "module.failing", "rollcall: module.failing: " MODULE)                     \
    EVIDENCE("n[5-8]", "module.failing", MODULE)                                                   \
    "," EVIDENCE("n5", "bigphys.fragmented", BLOCK) "," EVIDENCE(                                  \
        "n6", "memory.low", "1 GB is available") "," EVIDENCE("n6", "bigphys.fragmented",          \
                                                              BLOCK) "," EVIDENCE("n7",            \
                                                                                  "bigphys."       \
                                                                                  "fragmented",    \
                                                                                  BLOCK) "]}"

/* What `show` prints for a reply, which is written with single quotes. */
static const char *printed(void (*show)(json_object *, FILE *), const char *reply)
{
    auto_json json_object *result = json_tokener_parse(reply);
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    assert_non_null(result);
    show(result, out);
    fclose(out);
    return kept(text);
}

static void show_status(json_object *result, FILE *out)
{
    DECODED(status_reply, reply, result);
    show_nodes(&reply, out);
}

static void show_history(json_object *result, FILE *out)
{
    DECODED(history_reply, reply, result);
    show_actions(&reply, true, out);
}

TEST(test_history_states_a_modules_drain_once_and_folds_its_evidence)
{
    struct label time = text_time(1000);
    assert_string_equal(
        printed(show_history, "{'actions':[" MODULE_ACTION("drain", "n[6-8]") "," MODULE_ACTION(
                                  "relabel", "n5") "]}"),
        format("%s  drain n[6-8], by rollcall: module.failing: " MODULE "\n"
               "    n[5-7]: " BLOCK " [bigphys.fragmented]\n"
               "    n6: 1 GB is available [memory.low]\n"
               "%s  relabel n5, by rollcall: module.failing, as above\n",
               time.text, time.text));
}

TEST(test_history_does_not_repeat_an_outages_reason_as_evidence)
{
    const char *reply = "{'actions':[" ACTION("outage", "n[1-8]", "hub.cut-off", "none reports")
        EVIDENCE("n[1-8]", "hub.cut-off", "none reports") "]}]}";
    assert_string_equal(printed(show_history, reply),
                        format("%s  outage n[1-8], by rollcall: none reports [hub.cut-off]\n",
                               text_time(1000).text));
}

TEST(test_history_keeps_evidence_that_a_truncated_reason_lacks)
{
    const char *reply = "{'actions':[" ACTION("drain", "n1", "a.b", "rollcall: a.b: the larg...")
        EVIDENCE("n1", "a.b", BLOCK) "]}]}";
    assert_contains(printed(show_history, reply), "\n    n1: " BLOCK " [a.b]\n");
}

#define MODULE_ROWS                                                                                \
    "'nodes':[{'name':'n[1-4]','count':4,'health':'ok'},"                                          \
    "{'name':'n[5-7]','count':3,'health':'fail','codes':['bigphys.fragmented']," DRAINED "},"      \
    "{'name':'n8','health':'ok'," DRAINED "}]"

TEST(test_status_leaves_a_reasons_sentence_to_the_finding_below)
{
    assert_string_equal(printed(show_status, "{" MODULE_ROWS ",'findings':[" EVIDENCE(
                                                 "n[5-8]", "module.failing", MODULE) "]}"),
                        "HEALTH  STATE    NODES  NODELIST  MODULES  REASON\n"
                        "ok      serving  4      n[1-4]    -\n"
                        "fail    drained  3      n[5-7]    m2       rollcall: module.failing\n"
                        "ok      drained  1      n8        m2       rollcall: module.failing\n");
}

TEST(test_status_shows_a_reason_once_if_only_another_module_has_the_finding)
{
    const char *text = printed(show_status, "{" MODULE_ROWS ",'findings':[" EVIDENCE(
                                                "n[9-12]", "module.failing", "m3 fails") "]}");
    assert_contains(text, "m2       rollcall: module.failing: " MODULE "\n");
    assert_contains(text, "n8        m2       same as n[5-7]\n");
}

TEST(test_status_shows_an_admins_reason_and_otherwise_the_codes)
{
    const char *text = printed(
        show_status, "{'nodes':[{'name':'n1','down':true,'reason':'fan'},"
                     "{'name':'n2','drained':true,'reason':'fan','codes':['a.b']},"
                     "{'name':'n3','would_drain':true,'muted':true,'codes':['a.b','c.d']}]}");
    assert_contains(text, "down         1      n1        -        fan\n");
    assert_contains(text, "drained      1      n2        -        fan\n");
    assert_contains(text, "would-drain  1      n3        -        a.b, c.d (muted)\n");
}

TEST(test_status_drops_advice_that_is_repeated_or_quotes_another_finding)
{
    auto_findings struct findings findings = {0};
    finding_advise_lines(
        findings_add(&findings, CODE_MODULE_FAILING, SEVERITY_FAIL, BLAME_MODULE, "m2"),
        "On n5, " BLOCK ".\nCheck the board.");
    finding_advise_lines(
        findings_add(&findings, CODE_MODULE_FAILING, SEVERITY_FAIL, BLAME_MODULE, "m3"),
        "On n9, the link is down.\nCheck the board.");
    finding_advise_lines(
        findings_add(&findings, CODE_BIGPHYS_LOW, SEVERITY_FAIL, BLAME_NODE, BLOCK " on n5"),
        "Check the board.");
    drop_repeated_advice(&findings);
    assert_string_equal(findings.at[0].advice, "Check the board.");
    assert_string_equal(findings.at[1].advice, "On n9, the link is down.");
    assert_string_equal(findings.at[2].advice, "Check the board.");
}

static void show_ragged_table(json_object *unused, FILE *out)
{
    (void)unused;
    const struct cell cells[] = {{"A", "one"}, {"B", NULL}, {"C", "three"}};
    struct table table = {0};
    table_add(&table, cells, 1);
    table_add(&table, cells, COUNT(cells));
    table_print(&table, "> ", out);
}

TEST(test_a_tables_rows_may_differ_in_length)
{
    assert_string_equal(printed(show_ragged_table, "{}"), "> A\n> one\n> one    three\n");
}

TEST(test_a_short_option_belongs_to_the_row_that_declares_it)
{
    struct command command = {"hunt", "",
                              .options = {{"drain"}, {"nodelist", required_argument, .val = 'w'}},
                              .most = ANY_NUMBER, .takes_command = true};
    char *argv[] = {"hunt", "-w", "n[1-4]", "solver", "--drain", NULL};
    auto_json json_object *result = json_object_new_object();
    struct invocation call = {&command, .result = result};
    assert_true(options_parse(&call, COUNT(argv) - 1, argv));
    assert_string_equal(option_value(&call, "nodelist"), "n[1-4]");
    assert_null(option_value(&call, "drain"));
    assert_int_equal(call.argument_count, 2);

    command.options[1].val = optind = 0;
    assert_true(options_parse(&call, COUNT(argv) - 1, argv));
    assert_int_equal(call.status, STATUS_USAGE);
    assert_contains(json_text(result, "error"), "-w is not an option");
}
