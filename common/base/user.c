#include "base/user.h"

#include <pwd.h>
#include <stdio.h>

#include "base/lookup.h"

#define MAX_AGE (10 * MINUTE)

static bool find_name(uid_t uid, struct label *name)
{
    char room[4096];
    if (lookup_cache_is_enabled()) {
        snprintf(room, sizeof room, "%u", uid);
        const char *line = uid ? lookup_get("passwd", room, MAX_AGE) : "root";
        if (!line)
            return false;
        snprintf(room, sizeof room, "%.*s", (int)strcspn(line, ":"), line);
        text_set(name->text, room);
        return true;
    }
    struct passwd entry, *found = NULL;
    if (getpwuid_r(uid, &entry, room, sizeof room, &found) != 0 || !found)
        return false;
    text_set(name->text, found->pw_name);
    return true;
}

struct label user_name(uid_t uid)
{
    struct label label;
    if (!find_name(uid, &label))
        snprintf(label.text, sizeof label.text, "uid %u", uid);
    return label;
}

/* The uid for a name or a number, or -1. */
static int64_t cached_uid(const char *name)
{
    if (text_equal(name, "root"))
        return 0;
    if (!name[strspn(name, "0123456789")])
        return strtoll(name, NULL, 10);
    const char *field = lookup_get("passwd", name, MAX_AGE); /* name:password:uid:... */
    for (int i = 0; field && i < 2; i++)
        field = text_after(strchr(field, ':'), ":");
    return field && strspn(field, "0123456789") ? strtoll(field, NULL, 10) : -1;
}

/* Resolves the list's names and not the uid: they are known in advance, and stay cached through an
 * outage of the name service. */
static bool cached_list_has(const char *list, uid_t uid)
{
    auto_free char *copy = text_copy(list);
    char *rest = copy;
    for (const char *name; (name = strsep(&rest, ", \t"));)
        if (*name && cached_uid(name) == uid)
            return true;
    return false;
}

bool user_in_list(const char *list, uid_t uid)
{
    struct label name;
    snprintf(name.text, sizeof name.text, "%u", uid);
    if (!list || !*list)
        return false;
    if (text_in_list(list, name.text))
        return true;
    if (lookup_cache_is_enabled())
        return cached_list_has(list, uid);
    return find_name(uid, &name) && text_in_list(list, name.text);
}

bool user_job_in_scope(const char *users, const char *partitions, uid_t uid, const char *partition)
{
    return (!text_or(partitions, NULL) || text_in_list(partitions, text_or(partition, ""))) &&
           (!text_or(users, NULL) || user_in_list(users, uid));
}

void user_list_prefetch(const char *list)
{
    cached_list_has(list, (uid_t)-1);
}
