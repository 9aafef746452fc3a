#include "base/user.h"

#include <pwd.h>
#include <stdio.h>

struct label user_name(uid_t uid)
{
    struct label label;
    struct passwd entry, *found = NULL;
    char room[4096];
    if (getpwuid_r(uid, &entry, room, sizeof room, &found) == 0 && found)
        text_set(label.text, found->pw_name);
    else
        snprintf(label.text, sizeof label.text, "uid %u", uid);
    return label;
}

bool user_in_list(const char *list, uid_t uid)
{
    char number[16];
    snprintf(number, sizeof number, "%u", uid);
    return list && *list && (text_in_list(list, number) || text_in_list(list, user_name(uid).text));
}
