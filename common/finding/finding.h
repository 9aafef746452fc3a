/* Findings: the one type for all that Rollcall reports. This file, codes.h and merge.h need libc
 * alone.
 *
 * All text is sanitized when it is set, so a finding is safe to print whatever a job put in it.
 * The setters accept the NULL that findings_add returns when out of memory. A setter that
 * runs out of memory leaves the finding as it was.
 */
#pragma once

#include "base/buf.h"
#include "base/ranges.h"
#include "finding/codes.h"

enum severity { SEVERITY_INFO, SEVERITY_WARN, SEVERITY_FAIL };
enum blame { BLAME_UNKNOWN, BLAME_JOB, BLAME_NODE, BLAME_MODULE, BLAME_SITE };

/* The public names of the severities and the kinds of blame, by value. */
extern const char *const severity_names[3];
extern const char *const blame_names[5];

/* How every reason that Rollcall gives Slurm for a drain begins. */
#define REASON_PREFIX "rollcall: "

#define MAX_EVIDENCE 16
#define CODE_SIZE 48

/* Evidence that a fault is about a mount which other nodes may share. It holds the path. */
#define SHARED_MOUNT "shared_mount"

/* A named text or number that supports a finding. */
struct evidence {
    char name[32];
    char *text; /* NULL for a number */
    int64_t number;
};

struct finding {
    char code[CODE_SIZE];
    enum severity severity;
    enum blame blame;
    /* Distinguishes findings of one code, such as two missing libraries. */
    char *subject;
    /* On a node this names no node: merge.h appends the place. */
    char *summary;
    char *advice; /* lines, separated by newlines */
    char *nodes, *ranks;
    struct {
        struct evidence *at;
        size_t count;
    } evidence;
};

/* Owns its findings. Start it as {0}. Adding to it may move them. */
struct findings {
    struct finding *at;
    size_t count;
};

#define auto_findings CLEANUP(findings_free)

/* Appends a finding with a formatted summary. NULL when out of memory. */
PRINTF(5)
struct finding *findings_add(struct findings *list, const char *code, enum severity severity,
                             enum blame blame, const char *summary, ...);

/* Appends a complete copy. NULL when out of memory. */
struct finding *findings_copy(struct findings *list, const struct finding *finding);

/* Appends a copy of each finding of `more`. */
void findings_append(struct findings *list, const struct findings *more);

/* The first finding with this code, or NULL. */
struct finding *findings_find(const struct findings *list, const char *code);

/* Whether any finding whose code starts with `prefix` has at least this severity. */
bool findings_have(const struct findings *list, const char *prefix, enum severity severity);

/* Whether any finding of the family has at least this severity. */
bool findings_have_family(const struct findings *list, enum code_family family,
                          enum severity severity);

/* Removes the findings whose code starts with `prefix`. */
void findings_drop(struct findings *list, const char *prefix);

/* Whether any finding has at least this severity. */
bool findings_reach(const struct findings *list, enum severity severity);

/* Removes and frees one finding, keeping the order of the rest. */
void findings_remove(struct findings *list, size_t position);

/* Sorts by falling severity. The sort is stable. */
void findings_sort(struct findings *list);

/* Frees the findings and leaves an empty list. */
void findings_free(struct findings *list);

/* Replaces the summary. */
PRINTF(2) void finding_summarize(struct finding *finding, const char *summary, ...);

/* Adds one line of advice. */
PRINTF(2) void finding_advise(struct finding *finding, const char *advice, ...);

/* Adds each line of a text as advice. */
void finding_advise_lines(struct finding *finding, const char *lines);

/* Sets the subject, unless it is NULL or empty. */
void finding_set_subject(struct finding *finding, const char *subject);

/* Sets the affected nodes. */
void finding_set_nodes(struct finding *finding, const char *hostlist);

/* Sets the affected ranks. */
void finding_set_ranks(struct finding *finding, const struct ranges *ranks);

/* Sets a piece of text evidence. */
void finding_set_text(struct finding *finding, const char *name, const char *text);

/* Sets a piece of numeric evidence. */
void finding_set_number(struct finding *finding, const char *name, int64_t number);

/* The evidence of this name, or NULL. */
const struct evidence *finding_evidence(const struct finding *finding, const char *name);

/* Removes all evidence. */
void finding_clear_evidence(struct finding *finding);

/* Whether two findings are of the same code and subject. */
bool finding_alike(const struct finding *a, const struct finding *b);

/* Whether it is a `fail` of the hardware: the only kind that can drain. */
bool finding_is_fault(const struct finding *finding);

/* Whether a finding is a verdict on a world. Its subject is then the world's name. */
static inline bool finding_is_about_world(const struct finding *finding)
{
    return finding_evidence(finding, "world_size");
}

/* Whether it is a fault that was found in a log. */
static inline bool finding_is_logged_fault(const struct finding *finding)
{
    return finding_is_fault(finding) && finding_evidence(finding, "log_lines");
}

/* Appends the lines that a person reads. This is the one place that formats them. */
void finding_render(const struct finding *finding, struct buf *out);

/* Renders each finding of the list. */
void findings_render(const struct findings *list, struct buf *out);
