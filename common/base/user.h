/* Users' names. In a daemon these use the cache of lookup.h, and never block for long. Elsewhere
 * they ask the name service directly, so keep them off hot paths. */
#pragma once

#include <sys/types.h>

#include "base/text.h"

/* "uid 1234" if there is no such user, or the name service has not answered yet. */
struct label user_name(uid_t uid);

/* Whether a list of names or numbers, separated by commas, holds this user. A name that has not
 * been resolved matches nobody. */
bool user_in_list(const char *list, uid_t uid);

/* Whether a job is among a setting's users and partitions. An empty or NULL list has them all. */
bool user_job_in_scope(const char *users, const char *partitions, uid_t uid, const char *partition);

/* Starts resolving a list's names, so that they are cached before user_in_list needs them. */
void user_list_prefetch(const char *list);
