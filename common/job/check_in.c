#include "job/check_in.h"

#include "base/text.h"
#include "finding/merge.h"

#define MAX_MODULES_NAMED 4

struct share {
    const char *module;
    size_t absent, size;
};

struct shares {
    struct share *at;
    size_t count;
};

void missing_nodes_add(struct missing_nodes *absence, const struct finding *finding,
                       const char *node)
{
    const struct evidence *waited = finding_evidence(finding, "waited");
    hostlist_expand(&absence->nodes, text_or(finding->nodes, text_or(node, "")));
    ranges_parse(&absence->ranks, finding->ranks);
    absence->waited = max64(absence->waited, waited ? waited->number : 0);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void missing_nodes_from_json(struct missing_nodes *absence, json_object *object,
                             const char *nodelist)
{
    auto_names struct names all = {0}, present = {0};
    if (ranges_parse(&absence->ranks, json_text(object, "absent")) < 0 || !absence->ranks.count)
        return;
    hostlist_expand(&all, text_or(nodelist, text_or(json_text(object, "nodes"), "")));
    hostlist_expand(&present, text_or(json_text(object, "present"), ""));
    array_sort(&present, compare_names);
    array_each (node, &all)
        if (!present.count ||
            !bsearch(node, present.at, present.count, sizeof *node, compare_names))
            names_add(&absence->nodes, *node);
    absence->waited = max64(json_number(object, "waited", 0), 0);
    absence->node_count = (int64_t)(absence->nodes.count + present.count);
}

void missing_nodes_free(struct missing_nodes *absence)
{
    names_free(&absence->nodes);
    ranges_free(&absence->ranks);
}

/* Only what concerns a job: not the state of Rollcall's own checks. */
static void add_health(struct merge *merge, const char *node, const struct findings *findings)
{
    if (findings)
        array_each (finding, findings)
            if (finding->severity > SEVERITY_INFO && !text_after(finding->code, "check."))
                merge_add(merge, node, finding);
}

static void count_in(struct shares *shares, const struct node_facts *facts)
{
    struct share *share = NULL;
    array_each (known, shares)
        if (text_equal(known->module, facts->module))
            share = known;
    if (!share && (share = array_push(shares)))
        *share = (struct share){facts->module, 0, facts->module_size};
    if (share)
        share->absent++;
}

/* True if the absent nodes are whole modules, and nothing else. */
static bool write_modules(struct buf *text, const struct shares *shares)
{
    auto_names struct names whole = {0}, partly = {0};
    auto_buf struct buf words = {0};
    array_each (share, shares)
        if (share->module)
            names_add(share->absent == share->size && share->size > 1 ? &whole : &partly,
                      share->module);
    auto_free char *whole_list = hostlist_fold(&whole);
    if (whole.count)
        buf_printf(&words, "all of %s %.200s", text_plural(whole.count, "module", "modules"),
                   text_or(whole_list, ""));
    array_each (share, shares) {
        if (partly.count > MAX_MODULES_NAMED || !share->module ||
            !names_has(&partly, share->module))
            continue;
        buf_separate(&words, ", ");
        buf_printf(&words, "%zu of the %zu nodes of module %s", share->absent, share->size,
                   share->module);
    }
    if (partly.count > MAX_MODULES_NAMED) {
        buf_separate(&words, ", ");
        buf_printf(&words, "parts of %zu modules", partly.count);
    }
    if (words.length)
        buf_printf(text, " (%s)", buf_text(&words));
    return whole.count && whole.count == shares->count;
}

static void advise_of(struct finding *finding, struct names *nodes, const char *what)
{
    auto_free char *list = hostlist_fold(nodes);
    if (nodes->count)
        finding_advise(finding, "%s %.200s.", what, text_or(list, ""));
}

void missing_nodes_explain(struct missing_nodes *absence, const struct node_lookup *around,
                           struct findings *out)
{
    auto_free char *nodes = hostlist_fold(&absence->nodes), *ranks = ranges_text(&absence->ranks);
    auto_names struct names unique = {0}, silent = {0}, down = {0};
    auto_buf struct buf text = {0};
    struct shares shares = {0};
    struct merge health = {0};
    size_t drained = 0;
    if (!nodes || !ranks || hostlist_expand(&unique, nodes) < 0 || (!unique.count && !*ranks))
        return;
    array_each (name, &unique) {
        struct node_facts facts = around->node(around->context, *name);
        count_in(&shares, &facts);
        add_health(&health, *name, facts.findings);
        drained += facts.drained;
        if (facts.silent)
            names_add(&silent, *name);
        if (facts.down)
            names_add(&down, *name);
    }

    bool one = ranges_size(&absence->ranks) == 1;
    if (*ranks)
        buf_printf(&text, "%s %.200s%s%.400s", one ? "rank" : "ranks", ranks, *nodes ? " on " : "",
                   nodes);
    else
        buf_printf(&text, "the tasks on %.400s", nodes);
    bool whole = write_modules(&text, &shares);
    free(shares.at);
    int64_t others = absence->node_count - (int64_t)unique.count;
    buf_printf(&text, " %s not checked in after %s", one ? "has" : "have",
               text_duration(absence->waited).text);
    if (others > 0)
        buf_printf(&text, "; the other %lld %s started", (long long)others,
                   text_plural((uint64_t)others, "node has", "nodes have"));

    struct finding *finding = findings_add(out, CODE_LAUNCH_NO_CHECK_IN, SEVERITY_FAIL,
                                           others <= 0 ? BLAME_UNKNOWN
                                           : whole     ? BLAME_MODULE
                                                       : BLAME_NODE,
                                           "%s", buf_text(&text));
    finding_set_nodes(finding, nodes);
    finding_set_ranks(finding, &absence->ranks);
    finding_set_number(finding, "waited", absence->waited);
    advise_of(finding, &down, "Slurm has marked as down:");
    advise_of(finding, &silent, "Rollcall hears nothing from");
    if (others <= 0)
        finding_advise(finding,
                       "No node has started: a prolog may be slow, or a filesystem stuck.");
    else if (!unique.count)
        finding_advise(finding, "This is not your program's fault: it has not run there.");
    else if (drained == unique.count)
        finding_advise(
            finding,
            "This is not your program's fault. Those nodes are now drained: submit the job again.");
    else
        finding_advise(finding,
                       "This is not your program's fault: it has not run there. Tell the admins, "
                       "and leave those nodes out with --exclude=%.400s",
                       nodes);
    merge_finish(&health, 0, out);
}

void missing_nodes_excuse(struct missing_nodes *absence, struct findings *out)
{
    auto_free char *nodes = hostlist_fold(&absence->nodes);
    if (!absence->nodes.count)
        return;
    struct finding *finding =
        findings_add(out, CODE_LAUNCH_NO_CHECK_IN, SEVERITY_INFO, BLAME_UNKNOWN,
                     "the tasks on %.400s took more than %s to start", text_or(nodes, ""),
                     text_duration(absence->waited).text);
    finding_set_nodes(finding, nodes);
    finding_set_ranks(finding, &absence->ranks);
}

void allocation_explain(const char *hostlist, const struct node_lookup *around,
                        struct findings *out)
{
    auto_names struct names nodes = {0};
    auto_findings struct findings found = {0};
    struct merge health = {0};
    hostlist_expand(&nodes, text_or(hostlist, ""));
    array_each (name, &nodes)
        add_health(&health, *name, around->node(around->context, *name).findings);
    merge_finish(&health, 0, &found);
    array_each (finding, &found) {
        finding->severity = SEVERITY_WARN;
        text_replace(&finding->advice, NULL); /* it is for admins */
        finding_advise(finding,
                       "This was known when your allocation began. If the job suffers, run it "
                       "with --exclude=%.400s",
                       text_or(finding->nodes, ""));
    }
    findings_append(out, &found);
}
