/* Turns suspects into findings. */
#include <math.h>

#include "hub/suspects/suspects.h"

static void add_evidence(struct finding *finding, const struct suspect *suspect)
{
    auto_buf struct buf jobs = {0};
    for (size_t i = 0; i < COUNT(suspect->examples) && suspect->examples[i]; i++)
        buf_printf(&jobs, "%s%lld", i ? "," : "", (long long)suspect->examples[i]);
    finding_set_number(finding, "ran", llround(suspect->jobs));
    finding_set_number(finding, "failed", llround(suspect->failed));
    finding_set_number(finding, "expected", llround(suspect->expected));
    finding_set_number(finding, "users", (int64_t)suspect->users);
    finding_set_number(finding, "since", suspect->since);
    finding_set_number(finding, "strength", llround(suspect->strength / M_LN10));
    finding_set_text(finding, "jobs", buf_text(&jobs));
}

static void describe(const struct suspect *suspect, const struct cluster *cluster,
                     struct findings *out)
{
    auto_free char *nodes = cluster_hostlist(cluster, &suspect->nodes);
    auto_buf struct buf place = {0};
    const char *module =
        suspect->module == NO_MODULE ? NULL : cluster->modules.at[suspect->module].name.text;
    if (module)
        buf_printf(&place, "module %s (%.200s)", module, nodes);
    else
        buf_printf(&place, "%.200s", nodes);
    struct finding *finding = findings_add(
        out, module ? CODE_MODULE_SUSPECT : CODE_NODE_SUSPECT, SEVERITY_WARN,
        module ? BLAME_MODULE : BLAME_NODE,
        "%lld of the %lld jobs on %s since %s failed, for %zu users; jobs like them would lose "
        "about %lld anywhere",
        llround(suspect->failed), llround(suspect->jobs), buf_text(&place),
        text_time(suspect->since).text, suspect->users, llround(suspect->expected));
    if (!module && suspect->nodes.count > 1)
        finding_advise(finding,
                       "These nodes ran much the same jobs, so one alone may be at fault.");
    finding_advise(finding,
                   "This is statistics, and drains nothing. To test it, give rollcall hunt these "
                   "nodes and some good ones.");
    finding_advise(finding, "After a repair, clear the record with: rollcall resume %.200s",
                   text_or(module, nodes));
    finding_set_subject(finding, text_or(module, nodes));
    finding_set_nodes(finding, nodes);
    if (module)
        finding_set_text(finding, "module", module);
    add_evidence(finding, suspect);
}

void suspects_describe(const struct suspects *suspects, const struct cluster *cluster,
                       struct findings *out)
{
    array_each (suspect, suspects)
        describe(suspect, cluster, out);
}
