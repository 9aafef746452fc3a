#include "hub/jobs/shared_report.h"

/* What to do to each part: share it if it is equal, or forget it if it is shared. */
enum operation { SHARE, FORGET };

static void visit_text(enum operation operation, char **own, char *original)
{
    if (operation == FORGET && *own == original) {
        *own = NULL;
    } else if (operation == SHARE && text_equal(*own, original)) {
        free(*own);
        *own = original;
    }
}

static bool has_same_builds(const struct step_report *a, const struct step_report *b)
{
    bool same = a->builds.count == b->builds.count;
    for (size_t i = 0; same && i < a->builds.count; i++)
        same = text_equal(a->builds.at[i], b->builds.at[i]);
    return same;
}

static bool has_same_evidence(const struct finding *a, const struct finding *b)
{
    bool same = a->evidence.count == b->evidence.count;
    for (size_t i = 0; same && i < a->evidence.count; i++) {
        const struct evidence *x = &a->evidence.at[i], *y = &b->evidence.at[i];
        same =
            text_equal(x->name, y->name) && text_equal(x->text, y->text) && x->number == y->number;
    }
    return same;
}

static void visit_finding(enum operation operation, struct finding *own,
                          const struct finding *original)
{
    visit_text(operation, &own->subject, original->subject);
    visit_text(operation, &own->summary, original->summary);
    visit_text(operation, &own->advice, original->advice);
    if (operation == FORGET && own->evidence.at == original->evidence.at) {
        memset(&own->evidence, 0, sizeof own->evidence);
    } else if (operation == SHARE && has_same_evidence(own, original)) {
        finding_clear_evidence(own);
        own->evidence = original->evidence;
    }
}

static void visit_report(enum operation operation, struct step_report *own,
                         const struct step_report *original)
{
    visit_text(operation, &own->step.program, original->step.program);
    visit_text(operation, &own->step.nodelist, original->step.nodelist);
    visit_text(operation, &own->step.partition, original->step.partition);
    for (size_t i = 0; i < own->findings.count && i < original->findings.count; i++)
        visit_finding(operation, &own->findings.at[i], &original->findings.at[i]);
    if (operation == FORGET && own->builds.at == original->builds.at) {
        own->builds = (struct names){0};
    } else if (operation == SHARE && has_same_builds(own, original)) {
        names_free(&own->builds);
        own->builds = original->builds;
    }
}

void shared_report_share(struct step_report *report, const struct step_report *original)
{
    visit_report(SHARE, report, original);
}

void shared_report_free(struct step_report *report, const struct step_report *original)
{
    visit_report(FORGET, report, original);
    step_report_free(report);
}
