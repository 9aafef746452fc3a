/* rollcall-hub --backup and --restore. */
#pragma once

#include "lib/service.h"

/* Writes a checked copy of the database to `file`. Logs its own failure. */
int backup_make(struct service *service, const char *file);

/* Puts such a copy in the database's place, and keeps the old one. Logs its own failure. */
int backup_restore(struct service *service, const char *file);
