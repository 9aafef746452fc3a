/* Chooses which findings fit in a health report. */
#include "health/truncate.h"

#include "base/text.h"

/* Once the findings have this much advice and evidence text, the rest go without. */
#define MAX_DETAIL_BYTES (256 * KB)

/* Each pass chooses findings, in this order, while there is room. */
enum pass {
    PASS_FAULT_CODES,  /* a code can be muted or the site's, so one fault of each is needed */
    PASS_FAULT_MOUNTS, /* faults of network mounts are judged by mount */
    PASS_OTHER_CODES,
    PASS_FAULTS,
    PASS_REST,
};

struct selection {
    const struct finding *at[MAX_NODE_FINDINGS - 1];
    size_t count;
};

static const char *mount_of(const struct finding *finding)
{
    const struct evidence *mount = finding_evidence(finding, SHARED_MOUNT);
    return mount ? mount->text : NULL;
}

static bool is_same_kind(const struct finding *a, const struct finding *b, enum pass pass)
{
    if (!text_equal(a->code, b->code) || a->severity != b->severity || a->blame != b->blame)
        return false;
    if (text_equal(a->code, CODE_CHECK_UNKNOWN)) /* its subject says which drains may not end */
        return finding_alike(a, b);
    return pass == PASS_FAULT_MOUNTS
               ? text_equal(text_or(mount_of(a), ""), text_or(mount_of(b), ""))
               : !mount_of(a) == !mount_of(b);
}

static bool is_wanted(const struct selection *chosen, const struct finding *finding, enum pass pass)
{
    if (pass != PASS_OTHER_CODES && pass != PASS_REST && !finding_is_fault(finding))
        return false;
    for (size_t i = 0; pass < PASS_FAULTS && i < chosen->count; i++)
        if (is_same_kind(chosen->at[i], finding, pass))
            return false;
    return true;
}

static void limit_count(struct findings *findings)
{
    auto_free bool *keep = xcalloc(findings->count, sizeof *keep);
    struct selection chosen = {0};
    for (enum pass pass = PASS_FAULT_CODES; pass <= PASS_REST; pass++)
        for (size_t i = 0; i < findings->count && chosen.count < COUNT(chosen.at); i++)
            if (!keep[i] && is_wanted(&chosen, &findings->at[i], pass)) {
                keep[i] = true;
                chosen.at[chosen.count++] = &findings->at[i];
            }

    size_t dropped = findings->count - chosen.count, failures = 0;
    for (size_t i = findings->count; i-- > 0;)
        if (!keep[i]) {
            failures += findings->at[i].severity == SEVERITY_FAIL;
            findings_remove(findings, i);
        }
    struct finding *note = findings_add(
        findings, CODE_CHECK_TRUNCATED, SEVERITY_WARN, BLAME_UNKNOWN,
        "%zu more findings, %zu of them failures, are left out of the report", dropped, failures);
    finding_advise(note, "Run rollcall check on the node.");
    finding_set_number(note, "left_out", (int64_t)dropped);
}

static void limit_bytes(struct findings *findings)
{
    size_t bytes = 0;
    array_each (finding, findings) {
        bytes += strlen(text_or(finding->advice, ""));
        array_each (evidence, &finding->evidence)
            bytes += strlen(text_or(evidence->text, ""));
        if (bytes <= MAX_DETAIL_BYTES)
            continue;
        text_replace(&finding->advice, NULL);
        array_each (evidence, &finding->evidence)
            if (evidence->text && !text_equal(evidence->name, SHARED_MOUNT))
                text_replace(&evidence->text, "...");
    }
}

void health_truncate(struct findings *findings)
{
    if (findings->count > MAX_NODE_FINDINGS)
        limit_count(findings);
    limit_bytes(findings);
}
