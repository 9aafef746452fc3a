/* Everything that Rollcall says is a finding. This file, codes.h and merge.h need libc alone.
 *
 * All text is cleaned on its way in, so a finding is safe to print whatever a job put in it.
 * The setters accept the NULL that findings_add returns when out of memory.
 */
#pragma once

#include "base/buf.h"
#include "base/ranges.h"
#include "finding/codes.h"

enum severity { SEVERITY_INFO, SEVERITY_WARN, SEVERITY_FAIL };
enum blame { BLAME_UNKNOWN, BLAME_JOB, BLAME_NODE, BLAME_MODULE, BLAME_SITE };

extern const char *const severity_names[3];
extern const char *const blame_names[5];

/* How every reason that Rollcall gives Slurm for a drain begins. */
#define REASON_PREFIX "rollcall: "

#define MAX_EVIDENCE 16
#define CODE_SIZE 48

/* Evidence that a fault is about a mount which other nodes may share. It holds the path. */
#define SHARED_MOUNT "shared_mount"

struct evidence {
    char name[32];
    char *text; /* NULL for a number */
    int64_t number;
};

struct finding {
    char code[CODE_SIZE];
    enum severity severity;
    enum blame blame;
    /* Tells apart findings of one code, such as two missing libraries. */
    char *subject;
    /* As a node makes it, this names no node: findings_merge appends the place. */
    char *summary;
    char *advice; /* one thought a line */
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

PRINTF(5)
struct finding *findings_add(struct findings *list, const char *code, enum severity severity,
                             enum blame blame, const char *summary, ...);
struct finding *findings_copy(struct findings *list, const struct finding *finding);
void findings_append(struct findings *list, const struct findings *more);
struct finding *findings_find(const struct findings *list, const char *code);

/* Whether any of a family, such as "launch.", is this grave. */
bool findings_have(const struct findings *list, const char *family, enum severity severity);

/* Whether any finding of the family has at least this severity. */
bool findings_have_family(const struct findings *list, enum code_family family,
                          enum severity severity);

/* Removes those whose code starts so. */
void findings_drop(struct findings *list, const char *family);
bool findings_reach(const struct findings *list, enum severity severity);
void findings_remove(struct findings *list, size_t position);

/* The gravest first; otherwise the order is kept. */
void findings_sort(struct findings *list);
void findings_free(struct findings *list);

PRINTF(2) void finding_summarize(struct finding *finding, const char *summary, ...);

/* Adds one line of advice. */
PRINTF(2) void finding_advise(struct finding *finding, const char *advice, ...);

/* Adds each line of a text. */
void finding_advise_lines(struct finding *finding, const char *lines);
void finding_set_subject(struct finding *finding, const char *subject);
void finding_set_nodes(struct finding *finding, const char *hostlist);
void finding_set_ranks(struct finding *finding, const struct ranges *ranks);

/* Sets one piece of evidence. */
void finding_set_text(struct finding *finding, const char *name, const char *text);
void finding_set_number(struct finding *finding, const char *name, int64_t number);
const struct evidence *finding_evidence(const struct finding *finding, const char *name);
void finding_clear_evidence(struct finding *finding);

/* Whether two findings are of the same code and subject. */
bool finding_alike(const struct finding *a, const struct finding *b);

/* Whether it is a `fail` of the hardware: the only kind that can drain. */
bool finding_is_fault(const struct finding *finding);

static inline bool finding_is_logged_fault(const struct finding *finding)
{
    return finding_is_fault(finding) && finding_evidence(finding, "log_lines");
}

/* The lines that a person reads. This is the one place that makes them. */
void finding_render(const struct finding *finding, struct buf *out);
void findings_render(const struct findings *list, struct buf *out);
