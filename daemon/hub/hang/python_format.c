#include "hub/hang/python_format.h"

#include "base/text.h"
#include "hub/hang/format.h"

#define MAX_GROUPS 64
#define MAX_CLAUSES 3

static bool are_alike(const struct python_rank *a, const struct python_rank *b)
{
    return a->callers == b->callers && a->place == b->place &&
           (a->motion == b->motion || (python_rank_waits(a) && python_rank_waits(b))) &&
           text_equal(a->blocked_on, b->blocked_on);
}

static int by_size(const void *a, const void *b)
{
    const struct python_group *left = a, *right = b;
    uint64_t sizes[] = {ranges_size(&left->ranks), ranges_size(&right->ranks)};
    return sizes[0] != sizes[1] ? (sizes[0] < sizes[1] ? 1 : -1)
                                : left->first->rank - right->first->rank;
}

void python_groups_make(struct python_groups *groups, const struct python_ranks *ranks,
                        const struct ranges *set, bool inside)
{
    array_each (rank, ranks) {
        struct python_group *found = NULL;
        if (ranges_has(set, (uint32_t)rank->rank) != inside)
            continue;
        array_each (group, groups)
            found = !found && are_alike(group->first, rank) ? group : found;
        if (!found && groups->count >= MAX_GROUPS)
            continue;
        if (!found)
            *(found = xalloc(array_push(groups))) = (struct python_group){rank, .still = INT64_MAX};
        ranges_add(&found->ranks, (uint32_t)rank->rank, (uint32_t)rank->rank);
        found->still = min64(found->still, rank->still);
    }
    array_sort(groups, by_size);
}

void python_groups_free(struct python_groups *groups)
{
    array_each (group, groups)
        ranges_free(&group->ranks);
    free(groups->at);
    *groups = (struct python_groups){0};
}

static void write_line(const struct python_line *line, bool with_function, struct buf *out)
{
    if (!*line->file) {
        buf_puts(out, "outside any Python code");
        return;
    }
    buf_printf(out, "at %.80s:%d", text_basename(line->file), line->number);
    if (with_function && *line->function && *line->function != '<')
        buf_printf(out, " in %s", line->function);
}

static void write_blocker(const struct python_rank *rank, struct buf *out)
{
    if (rank->worker_pid) {
        buf_printf(out, ", whose worker (pid %d) is ", rank->worker_pid);
        write_line(&rank->worker, true, out);
    }
    if (rank->blocked_on)
        buf_printf(out, ", blocked on %.300s", rank->blocked_on);
}

void python_format_place(const struct python_rank *rank, struct buf *out)
{
    static const char *const doings[] = {[PYTHON_CHECKPOINT] = "saving or loading a checkpoint",
                                         [PYTHON_COMPILER] = "compiling",
                                         [PYTHON_DEBUGGER] = "in a debugger",
                                         [PYTHON_SERVER] = "idle in an event loop"};
    static const char *const motions[] = {[PYTHON_MOVES] = "running",
                                          [PYTHON_SLEEPS] = "asleep",
                                          [PYTHON_SPINS] = "computing or waiting for a GPU"};
    bool follows_loader = rank->place == PYTHON_LOADER && rank->worker_pid;
    if (*rank->call)
        buf_printf(out, "in %s ", rank->call);
    else if (rank->place == PYTHON_LOADER && !follows_loader)
        buf_puts(out, "loading data ");
    else if (!follows_loader)
        buf_printf(out, "%s ", text_or(doings[rank->place], motions[rank->motion]));
    write_line(&rank->line, !*rank->call, out);
    if (follows_loader)
        buf_puts(out, ", waiting for a data loader");
    write_blocker(rank, out);
}

static void write_subject(const struct ranges *ranks, const struct world *world, struct buf *out)
{
    auto_names struct names nodes = {0};
    buf_puts(out, out->length ? "; " : "");
    if (world)
        hang_format_ranks(world, ranks, &nodes, out);
    else
        buf_printf(out, "%s %s", text_plural(ranges_size(ranks), "rank", "ranks"),
                   ranges_label(ranks).text);
}

void python_format_groups(const struct python_groups *groups, const struct world *world,
                          struct buf *out)
{
    auto_ranges struct ranges rest = {0};
    array_each (group, groups) {
        uint64_t size = ranges_size(&group->ranks);
        if (group - groups->at >= MAX_CLAUSES) {
            ranges_add_all(&rest, &group->ranks);
            continue;
        }
        write_subject(&group->ranks, world, out);
        if (python_rank_waits(group->first) && group->still >= SECOND)
            buf_printf(out, " %s waited %s ", text_plural(size, "has", "have"),
                       text_duration(group->still / SECOND * SECOND).text);
        else
            buf_puts(out, text_plural(size, " is ", " are "));
        python_format_place(group->first, out);
    }
    if (rest.count) {
        write_subject(&rest, NULL, out);
        buf_puts(out, text_plural(ranges_size(&rest), " is elsewhere", " are elsewhere"));
    }
}

void python_set_evidence(struct finding *finding, const struct python_rank *rank)
{
    if (*rank->line.file) {
        finding_set_text(finding, "file", rank->line.file);
        finding_set_number(finding, "line", rank->line.number);
    }
    if (rank->worker_pid)
        finding_set_number(finding, "worker_pid", rank->worker_pid);
    if (rank->blocked_on)
        finding_set_text(finding, "blocked_on", rank->blocked_on);
}

/* A tracker knows better what the ranks do, so this gives only their lines. */
static void write_lines(const struct python_groups *groups, size_t most, struct buf *out)
{
    for (size_t i = 0; i < groups->count && i < most; i++) {
        const struct python_group *group = &groups->at[i];
        write_subject(&group->ranks, NULL, out);
        buf_puts(out, text_plural(ranges_size(&group->ranks), " is ", " are "));
        if (group->first->place >= PYTHON_LOADER || group->first->blocked_on)
            python_format_place(group->first, out);
        else
            write_line(&group->first->line, true, out);
    }
}

void python_annotate(struct finding *finding, const struct python_ranks *ranks)
{
    CLEANUP(python_groups_free) struct python_groups culprits = {0}, others = {0};
    auto_ranges struct ranges named = {0};
    auto_buf struct buf text = {0};
    if (!ranks->count)
        return;
    /* Ranks on one line are listed together, whether or not they spin there. */
    struct python_ranks lines = {xcalloc(ranks->count, sizeof *ranks->at), ranks->count};
    auto_free struct python_rank *copy = memcpy(lines.at, ranks->at, lines.count * sizeof *copy);
    array_each (rank, &lines)
        rank->motion = rank->blocked_on ? rank->motion : PYTHON_MOVES;
    ranges_parse(&named, text_or(finding->ranks, ""));
    python_groups_make(&culprits, &lines, &named, true);
    python_groups_make(&others, &lines, &named, false);
    buf_puts(&text, finding->summary);
    write_lines(&culprits, MAX_CLAUSES, &text);
    write_lines(&others, 1, &text);
    finding_summarize(finding, "%s", buf_text(&text));
    if (culprits.count)
        python_set_evidence(finding, culprits.at->first);
}
