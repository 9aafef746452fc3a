#include "hub/notify/notice.h"

#include <ctype.h>

#include "hub/policy/outage.h"

#define ZERO_WIDTH_SPACE "\xe2\x80\x8b"

/* clang-format off */
static const struct schema entry_schema = SCHEMA(struct notice_entry,
    {MEMBER(notice_entry, NUMBER, time)},
    {MEMBER(notice_entry, TEXT, verb)},
    {MEMBER(notice_entry, TEXT, nodes)},
    {MEMBER(notice_entry, TEXT, code)},
    {MEMBER(notice_entry, TEXT, reason)},
    {MEMBER(notice_entry, TEXT, by)},
    {MEMBER(notice_entry, FLAG, dry_run)},
    {MEMBER(notice_entry, FLAG, failed)},
    {MEMBER(notice_entry, TEXT, error)},
    {MEMBER(notice_entry, TEXT, modules)},
    {FIELD(NULL, STRUCT, struct notice_entry, jobs), .schema = &hit_jobs_schema});

const struct schema notification_schema = SCHEMA(struct notification,
    {MEMBER(notification, JSON, events), .json_type = json_type_array},
    {MEMBER(notification, TEXT, hub)},
    {MEMBER(notification, TEXT, text)});
/* clang-format on */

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

static bool can_merge(const struct notice_entry *first, const struct notice_item *item)
{
    /* The reasons that people, modules and outages give all differ, so they are not merged. */
    bool reason_matters =
        !text_equal(item->actor, "rollcall") || code_family(item->code) == FAMILY_MODULE ||
        text_equal(item->verb, OUTAGE_BEGAN) || text_equal(item->verb, OUTAGE_ENDED);
    return text_equal(first->verb, item->verb) && text_equal(first->code, item->code) &&
           text_equal(first->by, item->actor) && text_equal(first->error, item->error) &&
           first->dry_run == item->dry_run && first->failed == item->failed &&
           (!reason_matters || text_equal(first->reason, short_reason(item)));
}

static void set_entry(struct notice_entry *entry, const struct notice_item *item)
{
    entry->time = item->time;
    text_replace(&entry->verb, item->verb);
    text_replace(&entry->nodes, item->nodes);
    text_replace(&entry->code, item->code);
    text_replace(&entry->reason, short_reason(item));
    text_replace(&entry->by, item->actor);
    entry->dry_run = item->dry_run;
    entry->failed = item->failed;
    text_replace(&entry->error, item->error);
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
        bool alike = can_merge(&known->first, item);
        event = alike ? known : event;
        for (size_t i = 0; event && !alike && i < nodes.count; i++)
            event = names_has(&known->nodes, nodes.at[i]) ? NULL : event;
    }
    if (!event) {
        event = array_push(notice);
        set_entry(&event->first, item);
    }
    event->varies |= !text_equal(event->first.reason, short_reason(item));
    array_each (name, &nodes)
        names_add(&event->nodes, *name);
    if (item->action)
        hit_list_add_action(&event->hits, item->action, NULL);
}

/* Sets the event's modules, and writes "(all of module m2)" or "(in modules m[1-2])". */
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
    event->first.modules = hostlist_fold(&modules);
    text_set(list, event->first.modules);
    if (modules.count && !outside_modules)
        buf_printf(line, " (%s %s %s)", named == members ? "all of" : "in",
                   text_plural(modules.count, "module", "modules"), list);
}

static void describe(struct notice_event *event, const struct cluster *cluster, struct buf *line)
{
    struct notice_entry *first = &event->first;
    const struct wording *wording = wording_of(first->verb);
    const char *actor = first->by, *error = first->error;
    char example[100], nodes[200];
    if (!wording)
        return;
    text_set(example, first->nodes);
    free(first->nodes);
    first->nodes = hostlist_fold(&event->nodes);
    text_set(nodes, first->nodes);
    if (first->dry_run)
        buf_printf(line, "[dry run] Would %s %s", wording->to_do, nodes);
    else if (first->failed)
        buf_printf(line, "Failed to %s %s", wording->to_do, nodes);
    else
        buf_printf(line, "%s%s%s", wording->done, *nodes ? " " : "", nodes);
    describe_modules(event, cluster, line);
    if (event->varies)
        buf_printf(line, "; on %s, for one", example);
    buf_printf(line, ": %s", text_or(first->reason, "no reason given"));
    if (actor && !text_in_list("rollcall,slurm", actor) && !strstr(buf_text(line), actor))
        buf_printf(line, " (%s)", actor);
    if (first->code)
        buf_printf(line, " [%s]", first->code);
    if (error)
        buf_printf(line, "; %s", error);
}

/* Sets the event's jobs, and writes a line if there are any. `text` may be NULL. */
static void describe_jobs(struct notice_event *event, struct buf *text)
{
    struct hit_jobs *jobs = &event->first.jobs;
    hit_list_finish(&event->hits, MAX_JOBS_LISTED, jobs);
    if (!text || !jobs->total)
        return;
    buf_puts(text, "  The fault hit ");
    hit_jobs_describe(jobs, MAX_JOBS_IN_LINE, text);
    buf_puts(text, ".\n");
}

json_object *notice_finish(struct notice *notice, const struct cluster *cluster, const char *hub)
{
    auto_buf struct buf text = {0};
    SCOPED(notification, message);
    message.events = xalloc(json_object_new_array());
    int64_t time = notice->count ? notice->at[0].first.time : 0;
    buf_printf(&text, "Rollcall on %s at %s\n", hub, text_time(time).text);
    array_each (event, notice) {
        auto_buf struct buf line = {0};
        char clean[1024];
        describe(event, cluster, &line);
        text_set(clean, buf_text(&line));
        if (event - notice->at < NOTICE_LINES)
            buf_printf(&text, "%s\n", clean);
        describe_jobs(event, event - notice->at < NOTICE_LINES ? &text : NULL);
        json_append(message.events, codec_encode(&entry_schema, &event->first));
        codec_free(&entry_schema, &event->first);
        names_free(&event->nodes);
    }
    if (notice->count > NOTICE_LINES)
        buf_printf(&text, "And %zu more; see: rollcall history\n", notice->count - NOTICE_LINES);
    text_replace(&message.hub, hub);
    text_replace(&message.text, buf_text(&text));
    free(notice->at);
    *notice = (struct notice){0};
    return codec_encode(&notification_schema, &message);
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

json_object *notice_for_chat(json_object *stored)
{
    DECODED(notification, message, stored);
    auto_buf struct buf text = {0};
    json_object *chat = json_object_new_object();
    escape_for_chat(text_or(message.text, ""), &text);
    json_set_text(chat, "text", buf_text(&text));
    json_set_flag(chat, "mrkdwn", false);
    json_set_flag(chat, "unfurl_links", false);
    json_set_flag(chat, "unfurl_media", false);
    json_set_text(chat, "hub", message.hub);
    json_set(chat, "events", json_object_get(message.events));
    return chat;
}

int64_t notice_backoff(int64_t failures)
{
    return min64(FIRST_NOTICE_RETRY << min64(max64(failures - 1, 0), 20), LONGEST_NOTICE_RETRY);
}
