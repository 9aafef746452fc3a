/* The database's tables, as a list of migrations. */
#pragma once

#include <stddef.h>

/* Item N is the SQL that takes a database from version N to N + 1. Never change a released item. */
extern const char *const migrations[];

/* The number of migrations, which is the version that this release writes. */
extern const size_t schema_version;
