/* Users' names. Both calls may ask a directory service, so keep them off hot paths. */
#pragma once

#include <sys/types.h>

#include "base/text.h"

/* "uid 1234" if there is no such user. */
struct label user_name(uid_t uid);

/* Whether a list of names or numbers, separated by commas, holds this user. */
bool user_in_list(const char *list, uid_t uid);
