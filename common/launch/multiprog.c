/* With --multi-prog, argv[1] holds the config's text: lines of "RANKS COMMAND". The first line that
 * lists a rank is that rank's. Each program is checked once, however many of this node's ranks run
 * it. */
#include <ctype.h>
#include <inttypes.h>

#include "launch/forwarded.h"
#include "launch/probe.h"

#define MAX_PROGRAMS 16
#define BLANKS " \t\r"

struct line {
    struct ranges ranks;
    const char *command;
};

struct lines {
    struct line *at;
    size_t count;
};

struct group {
    const struct line *line;
    struct names words;
    struct ranges ranks;
};

/* Cuts up `text`. False if it is no config. */
static bool read_lines(char *text, struct lines *lines)
{
    for (char *joint; (joint = strstr(text, "\\\n"));)
        memmove(joint, joint + 2, strlen(joint + 2) + 1);
    for (char *start; (start = strsep(&text, "\n"));) {
        start += strspn(start, BLANKS);
        if (!*start || *start == '#')
            continue;
        const char *ranks = strsep(&start, BLANKS);
        struct line *line = start ? array_push(lines) : NULL;
        if (!line || (text_equal(ranks, "*") ? ranges_add(&line->ranks, 0, INT32_MAX)
                                             : ranges_parse(&line->ranks, ranks)))
            return false;
        line->command = start + strspn(start, BLANKS);
    }
    return lines->count > 0;
}

/* "%t" is the rank, and "%o" its place among the line's ranks. */
static void read_words(const struct line *line, uint32_t rank, struct names *words)
{
    int64_t offset = 0;
    array_each (range, &line->ranks)
        offset += max64(min64((int64_t)range->last + 1, rank) - range->first, 0);
    for (const char *at = line->command; *at; at += strspn(at, BLANKS)) {
        auto_buf struct buf word = {0};
        for (bool quoted = false; *at && (quoted || !isspace((unsigned char)*at)); at++) {
            if (*at == '\'') {
                quoted = !quoted;
            } else if (!quoted && *at == '%' && at[1]) {
                if (*++at == 't' || *at == 'o')
                    buf_printf(&word, "%" PRId64, *at == 't' ? rank : offset);
            } else {
                at += !quoted && *at == '\\' && at[1];
                buf_add(&word, at, 1);
            }
        }
        names_add(words, buf_text(&word));
        at += *at != '\0';
    }
}

/* Gives the rank to the group that runs the same program from the same line, or to a new one. */
static bool place_rank(const struct line *line, uint32_t rank, uint32_t shown, struct group *groups)
{
    auto_names struct names words = {0};
    read_words(line, rank, &words);
    for (struct group *group = groups; words.count && group < groups + MAX_PROGRAMS; group++) {
        if (!group->line) {
            *group = (struct group){line, words, {0}};
            words = (struct names){0};
        } else if (group->line != line || !text_equal(group->words.at[0], words.at[0])) {
            continue;
        }
        return ranges_add(&group->ranks, shown, shown) == 0;
    }
    return false;
}

static void check_share(struct probe *probe, struct group *group)
{
    char *const *env = probe->env;
    size_t first = probe->findings.count;
    for (char *const *extra = probe->request->argv + 2; *extra; extra++)
        names_add(&group->words, *extra);
    command_check(probe, names_vector(&group->words), LOOKUP_SLURM);
    for (size_t i = first; i < probe->findings.count; i++)
        finding_set_ranks(&probe->findings.at[i], &group->ranks);
    probe_reset(probe, env);
}

bool multiprog_check(struct probe *probe)
{
    char *const *argv = probe->request->argv;
    struct lines lines = {0};
    if (!env_get(probe->env, FORWARDED_MULTI_PROG) || !argv[1])
        return false;
    auto_free char *text = text_copy(argv[1]);
    if (!text || !read_lines(text, &lines))
        return false;

    auto_ranges struct ranges here = {0};
    struct group groups[MAX_PROGRAMS] = {0};
    ranges_parse(&here, env_get(probe->env, "SLURM_GTIDS"));
    probe->unsure |= !here.count || ranges_size(&here) > MAX_LOCAL_TASKS;
    for (size_t i = 0; !probe->unsure && i < here.count; i++) {
        for (int64_t shown = here.at[i].first; shown <= here.at[i].last; shown++) {
            uint32_t rank = (uint32_t)(shown - probe->request->step.rank_offset);
            const struct line *line = lines.at;
            while (line < lines.at + lines.count && !ranges_has(&line->ranks, rank))
                line++;
            if (line == lines.at + lines.count || !place_rank(line, rank, (uint32_t)shown, groups))
                probe->unsure = true;
        }
    }
    for (size_t i = 0; i < MAX_PROGRAMS && groups[i].line; i++)
        check_share(probe, &groups[i]);
    return true;
}
