/* Words launch.no-check-in, with the modules and the health of the missing nodes. */
#include "job/check_in.h"

#include "base/text.h"
#include "finding/merge.h"

#define MAX_MODULES_NAMED 4

struct module_count {
    const char *module;
    size_t absent, size;
};

struct module_counts {
    struct module_count *at;
    size_t count;
};

void missing_nodes_add(struct missing_nodes *missing, const struct finding *finding,
                       const char *node)
{
    const struct evidence *waited = finding_evidence(finding, "waited");
    hostlist_expand(&missing->nodes, text_or(finding->nodes, text_or(node, "")));
    ranges_parse(&missing->ranks, finding->ranks);
    missing->waited = max64(missing->waited, waited ? waited->number : 0);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void missing_nodes_from_request(struct missing_nodes *missing, const struct untold_request *asked,
                                const char *nodelist)
{
    auto_names struct names all = {0}, present = {0};
    if (ranges_parse(&missing->ranks, asked->absent) < 0 || !missing->ranks.count)
        return;
    hostlist_expand(&all, text_or(nodelist, text_or(asked->nodes, "")));
    hostlist_expand(&present, text_or(asked->present, ""));
    array_sort(&present, compare_names);
    array_each (node, &all)
        if (!present.count ||
            !bsearch(node, present.at, present.count, sizeof *node, compare_names))
            names_add(&missing->nodes, *node);
    missing->waited = max64(asked->waited, 0);
    missing->node_count = (int64_t)(missing->nodes.count + present.count);
}

void missing_nodes_free(struct missing_nodes *missing)
{
    names_free(&missing->nodes);
    ranges_free(&missing->ranks);
}

/* Only what concerns a job: not the state of Rollcall's own checks. */
static void add_health(struct merge *merge, const char *node, const struct findings *findings)
{
    if (findings)
        array_each (finding, findings)
            if (finding->severity > SEVERITY_INFO && code_family(finding->code) != FAMILY_CHECK)
                merge_add(merge, node, finding);
}

static void count_module(struct module_counts *module_counts, const struct node_facts *facts)
{
    struct module_count *module_count = NULL;
    array_each (known, module_counts)
        if (text_equal(known->module, facts->module))
            module_count = known;
    if (!module_count) {
        module_count = array_push(module_counts);
        *module_count = (struct module_count){facts->module, 0, facts->module_size};
    }
    module_count->absent++;
}

/* True if the absent nodes are whole modules, and nothing else. */
static bool write_modules(struct buf *text, const struct module_counts *module_counts)
{
    auto_names struct names whole = {0}, partly = {0};
    auto_buf struct buf phrases = {0};
    array_each (module_count, module_counts)
        if (module_count->module)
            names_add(module_count->absent == module_count->size && module_count->size > 1
                          ? &whole
                          : &partly,
                      module_count->module);
    auto_free char *whole_list = hostlist_fold(&whole);
    if (whole.count)
        buf_printf(&phrases, "all of %s %.200s", text_plural(whole.count, "module", "modules"),
                   whole_list);
    array_each (module_count, module_counts) {
        if (partly.count > MAX_MODULES_NAMED || !module_count->module ||
            !names_has(&partly, module_count->module))
            continue;
        buf_separate(&phrases, ", ");
        buf_printf(&phrases, "%zu of the %zu nodes of module %s", module_count->absent,
                   module_count->size, module_count->module);
    }
    if (partly.count > MAX_MODULES_NAMED) {
        buf_separate(&phrases, ", ");
        buf_printf(&phrases, "parts of %zu modules", partly.count);
    }
    if (phrases.length)
        buf_printf(text, " (%s)", buf_text(&phrases));
    return whole.count && whole.count == module_counts->count;
}

static void advise_about(struct finding *finding, struct names *nodes, const char *what)
{
    auto_free char *list = hostlist_fold(nodes);
    if (nodes->count)
        finding_advise(finding, "%s %.200s.", what, list);
}

void missing_nodes_explain(struct missing_nodes *missing, const struct node_lookup *lookup,
                           struct findings *out)
{
    auto_free char *nodes = hostlist_fold(&missing->nodes), *ranks = ranges_text(&missing->ranks);
    auto_names struct names unique = {0}, silent = {0}, down = {0};
    auto_buf struct buf text = {0};
    struct module_counts module_counts = {0};
    struct merge health = {0};
    size_t drained = 0;
    if (hostlist_expand(&unique, nodes) < 0 || (!unique.count && !*ranks))
        return;
    array_each (name, &unique) {
        struct node_facts facts = lookup->node(lookup->context, *name);
        count_module(&module_counts, &facts);
        add_health(&health, *name, facts.findings);
        drained += facts.drained;
        if (facts.silent)
            names_add(&silent, *name);
        if (facts.down)
            names_add(&down, *name);
    }

    bool one = ranges_size(&missing->ranks) == 1;
    if (*ranks)
        buf_printf(&text, "%s %.200s%s%.400s", one ? "rank" : "ranks", ranks, *nodes ? " on " : "",
                   nodes);
    else
        buf_printf(&text, "the tasks on %.400s", nodes);
    bool whole = write_modules(&text, &module_counts);
    free(module_counts.at);
    int64_t others = missing->node_count - (int64_t)unique.count;
    buf_printf(&text, " %s not checked in after %s", one ? "has" : "have",
               text_duration(missing->waited).text);
    if (others > 0)
        buf_printf(&text, "; the other %lld %s started", (long long)others,
                   text_plural((uint64_t)others, "node has", "nodes have"));

    struct finding *finding = findings_add(out, CODE_LAUNCH_NO_CHECK_IN, SEVERITY_FAIL,
                                           others <= 0 ? BLAME_UNKNOWN
                                           : whole     ? BLAME_MODULE
                                                       : BLAME_NODE,
                                           "%s", buf_text(&text));
    finding_set_nodes(finding, nodes);
    finding_set_ranks(finding, &missing->ranks);
    finding_set_number(finding, "waited", missing->waited);
    advise_about(finding, &down, "Slurm has marked as down:");
    advise_about(finding, &silent, "Rollcall hears nothing from");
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

void missing_nodes_report_late(struct missing_nodes *missing, struct findings *out)
{
    auto_free char *nodes = hostlist_fold(&missing->nodes);
    if (!missing->nodes.count)
        return;
    struct finding *finding =
        findings_add(out, CODE_LAUNCH_NO_CHECK_IN, SEVERITY_INFO, BLAME_UNKNOWN,
                     "the tasks on %.400s took more than %s to start", nodes,
                     text_duration(missing->waited).text);
    finding_set_nodes(finding, nodes);
    finding_set_ranks(finding, &missing->ranks);
}

void allocation_explain(const char *hostlist, const struct node_lookup *lookup,
                        struct findings *out)
{
    auto_names struct names nodes = {0};
    auto_findings struct findings found = {0};
    struct merge health = {0};
    hostlist_expand(&nodes, text_or(hostlist, ""));
    array_each (name, &nodes)
        add_health(&health, *name, lookup->node(lookup->context, *name).findings);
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
