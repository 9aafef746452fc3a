#include "hub/notify/notice.h"

#include <ctype.h>

#include "hub/policy/outage.h"

#define ZERO_WIDTH_SPACE "\xe2\x80\x8b"

static const struct wording {
    const char *verb, *done, *to_do;
} wordings[] = {
    {"drain", "Drained", "drain"},
    {"return", "Returned", "return"},
    {"resume", "Resumed", "resume"},
    {"reboot", "Asked Slurm to reboot", "reboot"},
    {"adopt", "Found a drain of its own on", "hold"},
    {"restore", "Recovered the database", "recover the database"},
    {"give-up", "Gave up on", "give up on"},
    {"requeue", "Requeued a job from", "requeue a job from"},
    {OUTAGE_BEGAN, "Outage on", "report an outage on"},
    {OUTAGE_ENDED, "Recovered on", "report a recovery on"},
    {NOTICE_LIMIT, "Reached the limit, and cannot drain", "reach the limit, and not drain"},
};

static const struct wording *wording_of(const char *verb)
{
    for (size_t i = 0; i < COUNT(wordings); i++)
        if (text_equal(wordings[i].verb, verb))
            return &wordings[i];
    return NULL;
}

/* A drain's reason without "rollcall: CODE: ". */
static const char *short_reason(const struct notice_item *item)
{
    const char *code = text_after(item->reason, REASON_PREFIX);
    const char *rest = text_after(text_after(code, text_or(item->code, "")), ": ");
    return text_or(rest, text_or(item->reason, ""));
}

static bool can_merge(json_object *first, const struct notice_item *item)
{
    /* The reasons that people, modules and outages give all differ, so they are not merged. */
    bool reason_matters =
        !text_equal(item->actor, "rollcall") || code_family(item->code) == FAMILY_MODULE ||
        text_equal(item->verb, OUTAGE_BEGAN) || text_equal(item->verb, OUTAGE_ENDED);
    return text_equal(json_text(first, "verb"), item->verb) &&
           text_equal(json_text(first, "code"), item->code) &&
           text_equal(json_text(first, "by"), item->actor) &&
           text_equal(json_text(first, "error"), item->error) &&
           json_flag(first, "dry_run") == item->dry_run &&
           json_flag(first, "failed") == item->failed &&
           (!reason_matters || text_equal(json_text(first, "reason"), short_reason(item)));
}

static json_object *item_to_json(const struct notice_item *item)
{
    json_object *object = json_object_new_object();
    json_set_number(object, "time", item->time);
    json_set_text(object, "verb", item->verb);
    json_set_text(object, "nodes", item->nodes);
    json_set_text(object, "code", item->code);
    json_set_text(object, "reason", short_reason(item));
    json_set_text(object, "by", item->actor);
    json_set_flag(object, "dry_run", item->dry_run);
    json_set_flag(object, "failed", item->failed);
    json_set_text(object, "error", item->error);
    return object;
}

void notice_add(struct notice *notice, const struct notice_item *item)
{
    struct notice_event *event = NULL;
    if (!wording_of(item->verb))
        return;
    /* Merge only into a node's latest event, or "drained, returned, drained" would lose its end. */
    auto_names struct names nodes = {0};
    hostlist_expand(&nodes, text_or(item->nodes, ""));
    array_each (known, notice) {
        bool alike = can_merge(known->first, item);
        event = alike ? known : event;
        for (size_t i = 0; event && !alike && i < nodes.count; i++)
            event = names_has(&known->nodes, nodes.at[i]) ? NULL : event;
    }
    if (!event) {
        event = array_push(notice);
        event->first = item_to_json(item);
    }
    event->varies |= !text_equal(json_text(event->first, "reason"), short_reason(item));
    array_each (name, &nodes)
        names_add(&event->nodes, *name);
    if (item->action)
        hit_list_add_action(&event->hits, item->action, NULL);
}

/* Sets "modules", and writes "(all of module m2)" or "(in modules m[1-2])". */
static void describe_modules(struct notice_event *event, const struct cluster *cluster,
                             struct buf *line)
{
    auto_names struct names modules = {0};
    auto_free bool *seen = xcalloc(cluster->nodes.count + cluster->modules.count + 1, sizeof *seen);
    size_t members = 0, named = 0;
    bool outside_modules = false;
    array_each (name, &event->nodes) {
        const struct node *node = cluster_find(cluster, *name);
        outside_modules |= !node || node->module == NO_MODULE;
        if (!node || node->module == NO_MODULE)
            continue;
        bool *node_seen = &seen[node - cluster->nodes.at];
        bool *module_seen = &seen[cluster->nodes.count + node->module];
        named += !*node_seen;
        if (!*module_seen) {
            members += cluster->modules.at[node->module].members.count;
            names_add(&modules, cluster->modules.at[node->module].name.text);
        }
        *node_seen = *module_seen = true;
    }
    char list[100];
    json_set_hostlist(event->first, "modules", &modules);
    text_set(list, json_text(event->first, "modules"));
    if (modules.count && !outside_modules)
        buf_printf(line, " (%s %s %s)", named == members ? "all of" : "in",
                   text_plural(modules.count, "module", "modules"), list);
}

static void describe(struct notice_event *event, const struct cluster *cluster, struct buf *line)
{
    json_object *first = event->first;
    const struct wording *wording = wording_of(json_text(first, "verb"));
    const char *actor = json_text(first, "by"), *error = json_text(first, "error");
    char example[100], nodes[200];
    if (!wording)
        return;
    text_set(example, json_text(first, "nodes"));
    json_set_hostlist(first, "nodes", &event->nodes);
    text_set(nodes, json_text(first, "nodes"));
    if (json_flag(first, "dry_run"))
        buf_printf(line, "[dry run] Would %s %s", wording->to_do, nodes);
    else if (json_flag(first, "failed"))
        buf_printf(line, "Failed to %s %s", wording->to_do, nodes);
    else
        buf_printf(line, "%s%s%s", wording->done, *nodes ? " " : "", nodes);
    describe_modules(event, cluster, line);
    if (event->varies)
        buf_printf(line, "; on %s, for one", example);
    buf_printf(line, ": %s", text_or(json_text(first, "reason"), "no reason given"));
    if (actor && !text_in_list("rollcall,slurm", actor) && !strstr(buf_text(line), actor))
        buf_printf(line, " (%s)", actor);
    if (json_text(first, "code"))
        buf_printf(line, " [%s]", json_text(first, "code"));
    if (error)
        buf_printf(line, "; %s", error);
}

/* Sets "jobs" and "job_count", and writes a line if there are any. `text` may be NULL. */
static void describe_jobs(struct notice_event *event, struct buf *text)
{
    CLEANUP(hit_jobs_free) struct hit_jobs jobs = {0};
    hit_list_finish(&event->hits, MAX_JOBS_LISTED, &jobs);
    codec_encode_into(&hit_jobs_schema, &jobs, event->first);
    if (!text || !jobs.total)
        return;
    buf_puts(text, "  The fault hit ");
    hit_jobs_describe(&jobs, MAX_JOBS_IN_LINE, text);
    buf_puts(text, ".\n");
}

json_object *notice_finish(struct notice *notice, const struct cluster *cluster, const char *hub)
{
    auto_buf struct buf text = {0};
    json_object *message = json_object_new_object(), *events = json_set_list(message, "events");
    int64_t time = notice->count ? json_number(notice->at[0].first, "time", 0) : 0;
    buf_printf(&text, "Rollcall on %s at %s\n", hub, text_time(time).text);
    array_each (event, notice) {
        auto_buf struct buf line = {0};
        char clean[1024];
        describe(event, cluster, &line);
        text_set(clean, buf_text(&line));
        if (event - notice->at < NOTICE_LINES)
            buf_printf(&text, "%s\n", clean);
        describe_jobs(event, event - notice->at < NOTICE_LINES ? &text : NULL);
        json_append(events, event->first);
        names_free(&event->nodes);
    }
    if (notice->count > NOTICE_LINES)
        buf_printf(&text, "And %zu more; see: rollcall history\n", notice->count - NOTICE_LINES);
    json_set_text(message, "hub", hub);
    json_set_text(message, "text", buf_text(&text));
    free(notice->at);
    *notice = (struct notice){0};
    return message;
}

/* Slack mentions and links only within < >, apart from bare addresses. Compatible chats also act on
 * @name, #channel, ~channel and [text](address). A zero-width space disables them all. */
static void escape_for_chat(const char *text, struct buf *out)
{
    for (const char *at = text; *at; at++) {
        const char *entity = *at == '&'   ? "&amp;"
                             : *at == '<' ? "&lt;"
                             : *at == '>' ? "&gt;"
                                          : NULL;
        bool in_number = at > text && isdigit((unsigned char)at[-1]) &&
                         isdigit((unsigned char)at[1]) && strchr(".:", *at);
        buf_add(out, entity ? entity : at, entity ? strlen(entity) : 1);
        if (strchr("@#~.:]", *at) && !strchr(" \n", at[1]) && !in_number)
            buf_puts(out, ZERO_WIDTH_SPACE);
    }
}

json_object *notice_for_chat(json_object *message)
{
    auto_buf struct buf text = {0};
    json_object *chat = json_object_new_object();
    escape_for_chat(text_or(json_text(message, "text"), ""), &text);
    json_set_text(chat, "text", buf_text(&text));
    json_set_flag(chat, "mrkdwn", false);
    json_set_flag(chat, "unfurl_links", false);
    json_set_flag(chat, "unfurl_media", false);
    json_set_text(chat, "hub", json_text(message, "hub"));
    json_set(chat, "events", json_object_get(json_list(message, "events")));
    return chat;
}

int64_t notice_backoff(int64_t failures)
{
    return min64(FIRST_NOTICE_RETRY << min64(max64(failures - 1, 0), 20), LONGEST_NOTICE_RETRY);
}
