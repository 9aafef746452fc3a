/* Each node lists "ID NAME" for its files. Nodes with the same list are compared once, as a kind.
 */
#include "job/build_ids.h"

#define MAX_KINDS 64 /* bounds the comparison, which a job could otherwise make slow */
#define MAX_NAMED 3

struct kind {
    const struct step_report *example;
    int64_t digest;
    struct names nodes;
    bool odd;
};

struct kinds {
    struct kind *at;
    size_t count;
};

int64_t build_ids_digest(const struct step_report *report)
{
    uint64_t hash = TEXT_HASH_START;
    array_each (build, &report->builds)
        hash = text_hash(hash, *build, strlen(*build) + 1);
    return report->builds.count ? (int64_t)(hash >> 1) | 1 : 0;
}

static const char *name_of(const char *build)
{
    return text_or(text_after(strchr(build, ' '), " "), "");
}

static const char *build_in(const struct kind *kind, const char *name)
{
    array_each (build, &kind->example->builds)
        if (text_equal(name_of(*build), name))
            return *build;
    return NULL;
}

static void group_by_builds(const struct step_reports *reports, struct kinds *kinds)
{
    array_each (report, reports) {
        int64_t digest = build_ids_digest(report);
        struct kind *kind = NULL;
        array_each (known, kinds)
            if (known->digest == digest)
                kind = known;
        if (digest && !kind && kinds->count < MAX_KINDS) {
            kind = array_push(kinds);
            *kind = (struct kind){report, digest};
        }
        if (kind)
            names_add(&kind->nodes, report->node);
    }
}

/* Marks the kinds whose build of this file is not the commonest; the first node wins a tie. */
static bool mark_odd(struct kinds *kinds, const char *name)
{
    const char *builds[MAX_KINDS] = {0}, *usual = NULL;
    size_t most = 0;
    bool any = false;
    for (size_t i = 0; i < kinds->count; i++)
        builds[i] = build_in(&kinds->at[i], name);
    for (size_t i = 0; i < kinds->count; i++) {
        size_t nodes = 0;
        for (size_t j = 0; builds[i] && j < kinds->count; j++)
            nodes += text_equal(builds[i], builds[j]) ? kinds->at[j].nodes.count : 0;
        if (nodes > most) {
            most = nodes;
            usual = builds[i];
        }
    }
    for (size_t i = 0; i < kinds->count; i++) {
        if (builds[i] && !text_equal(builds[i], usual))
            any = kinds->at[i].odd = true;
    }
    return any;
}

static void report(struct kinds *kinds, const struct names *files, struct findings *out)
{
    auto_names struct names odd = {0};
    auto_buf struct buf list = {0};
    size_t others = 0;
    array_each (kind, kinds) {
        others += kind->odd ? 0 : kind->nodes.count;
        array_each (node, &kind->nodes)
            if (kind->odd)
                names_add(&odd, *node);
    }
    for (size_t i = 0; i < files->count && i < MAX_NAMED; i++)
        buf_printf(&list, "%s%s", !i ? "" : i + 1 == files->count ? " and " : ", ", files->at[i]);
    if (files->count > MAX_NAMED)
        buf_printf(&list, " and %zu more", files->count - MAX_NAMED);
    auto_free char *nodes = hostlist_fold(&odd);
    auto_free char *rest = others == 1 ? xstrdup("on the other node")
                           : others    ? text_format("on the other %zu nodes", others)
                                       : xstrdup("on the rest");
    struct finding *finding =
        findings_add(out, CODE_LAUNCH_DIFFERS, SEVERITY_WARN, BLAME_UNKNOWN,
                     "%s %s not the same build on %.400s as %s", buf_text(&list),
                     text_plural(files->count, "is", "are"), nodes, rest);
    finding_advise(finding,
                   "Ranks that run different builds can hang or go wrong. Install the same one "
                   "everywhere, or copy it with: srun --bcast --send-libs");
    finding_set_nodes(finding, nodes);
    finding_set_subject(finding, files->at[0]);
    finding_set_text(finding, "files", buf_text(&list));
}

void build_ids_judge(const struct step_reports *reports, struct findings *out)
{
    struct kinds kinds = {0};
    auto_names struct names files = {0};
    group_by_builds(reports, &kinds);
    /* A file that the first kind has was compared in the first pass. */
    for (size_t i = 0; i + 1 < kinds.count; i++) {
        array_each (build, &kinds.at[i].example->builds) {
            const char *name = name_of(*build);
            if ((!i || !build_in(&kinds.at[0], name)) && !names_has(&files, name) &&
                mark_odd(&kinds, name))
                names_add(&files, name);
        }
    }
    if (files.count)
        report(&kinds, &files, out);
    array_each (kind, &kinds)
        names_free(&kind->nodes);
    free(kinds.at);
}
