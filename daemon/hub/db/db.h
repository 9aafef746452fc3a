/* The hub's database. The other headers in this folder read and write one subject each.
 *
 * Writers run between db_begin() and db_commit(). A failure is remembered until the transaction
 * ends, so a caller writes all that it has and checks once.
 */
#pragma once

#include "finding/finding.h"

/* Opens or creates hub.db in state_dir, and migrates it. Logs its own failure. */
int db_open(void);

/* Closes the database. */
void db_close(void);

/* Begins a transaction. Any transaction survives a crash of the hub, a `durable` one a power cut.
 */
void db_begin(bool durable);

/* Commits, or rolls back, logs and returns -EIO. */
int db_commit(void);

/* Why the latest transaction failed; empty if it did not. */
const char *db_error(void);

/* Sets the function to call when rows that may be cached have been rolled back or lost. */
void db_on_rollback(void (*callback)(void));

/* Whether the file is corrupt. Nothing is written then, and reads may be wrong. */
bool db_is_corrupt(void);

/* Whether the latest write succeeded. */
bool db_is_writable(void);

/* The size of the database in bytes. */
int64_t db_size(void);

/* Adds a finding if the database is corrupt or cannot be written. */
void db_findings(struct findings *out);
