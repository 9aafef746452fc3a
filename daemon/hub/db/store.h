/* An SQLite connection, and short forms for statements. Private to db/.
 *
 * A failure is remembered until the transaction ends. Statements are cached by the address of their
 * text, so pass literals. Once a file is found to be corrupt, nothing is written to it.
 */
#pragma once

#include <sqlite3.h>
#include <sys/types.h>

#include "proto/json.h"

#define STORE_FILE_COUNT 3 /* the database, its -wal and its -shm */

struct store {
    sqlite3 *db;
    struct prepared *prepared; /* a hash map */
    struct buf error;          /* empty unless something has failed since store_begin */
    struct buf failure;        /* of the latest transaction that had anything to write */
    struct buf damage;         /* empty unless the file is corrupt */
    char *path;                /* NULL for a copy */
    int changes;               /* SQLite's count at store_begin */

    /* The files that the connection has open, for store_files.h. Zero for a copy. */
    char *real_path; /* `path` without symbolic links */
    struct store_file {
        dev_t device;
        ino_t inode;
        int64_t size;
    } files[STORE_FILE_COUNT];
};

/* A statement's parameter. Make it with the macros below. */
struct sql_value {
    enum { SQL_END, SQL_NUMBER, SQL_TEXT, SQL_BLOB } type;
    int64_t number;
    const char *text;
};

#define NUMBER(value) ((struct sql_value){SQL_NUMBER, (int64_t)(value), NULL})
#define TEXT(value) ((struct sql_value){SQL_TEXT, 0, (value)})
#define BLOB(buf) ((struct sql_value){SQL_BLOB, (int64_t)(buf)->length, buf_text(buf)})
#define SQL_VALUES(...) ((const struct sql_value[]){__VA_ARGS__, {SQL_END, 0, NULL}})

/* The database's path in a state folder. The caller frees it. */
char *store_path(const char *state_dir);

/* Creates or migrates the file. A later version is refused. A corrupt file is left as it is, and
 * gives an empty store with `damage`. */
int store_open(struct store *store, const char *path);

/* Closes the store and opens `path`. If that fails, the store is empty and has `damage`. */
void store_reopen(struct store *store, const char *path);

/* Copies a consistent snapshot of `source` to a new file. On failure `why` says why. */
int store_copy_pages(sqlite3 *source, const char *path, struct buf *why);

/* Opens such a copy, and checks all of it. */
int store_open_copy(struct store *store, const char *path);

/* Closes the store. */
void store_close(struct store *store);

/* Begins a transaction, as db_begin() does. */
void store_begin(struct store *store, bool durable);

/* Rolls back and returns -EIO if anything failed; `error` then says what. */
int store_commit(struct store *store);

/* A cached statement with these parameters, or NULL after an error. */
sqlite3_stmt *store_bind(struct store *store, const char *sql, const struct sql_value *values);

/* Moves to the next row. False at the end, or after an error. */
bool store_step(struct store *store, sqlite3_stmt *row);

/* Runs and resets the statement. Returns its first value, or `otherwise`. */
int64_t store_finish(struct store *store, sqlite3_stmt *statement, int64_t otherwise);

/* Runs and resets a statement that writes. Returns whether it has changed a row. */
bool store_finish_change(struct store *store, sqlite3_stmt *statement);

/* Resets a statement, as a cleanup function. */
static inline void store_release(sqlite3_stmt **row)
{
    sqlite3_reset(*row);
}

/* A loop over a query's rows. Pass {0} for no parameters. */
#define store_each(row, store, sql, ...)                                                           \
    for (CLEANUP(store_release) sqlite3_stmt * (row) =                                             \
             store_bind(store, sql, SQL_VALUES(__VA_ARGS__));                                      \
         store_step(store, row);)

/* The first column of the first row. */
#define store_number(store, otherwise, sql, ...)                                                   \
    store_finish(store, store_bind(store, sql, SQL_VALUES(__VA_ARGS__)), otherwise)

/* Runs a statement for its effect. */
#define store_run(store, sql, ...) ((void)store_number(store, 0, sql, __VA_ARGS__))

/* Runs a statement that writes, and gives whether it has changed a row. */
#define store_change(store, sql, ...)                                                              \
    store_finish_change(store, store_bind(store, sql, SQL_VALUES(__VA_ARGS__)))

/* A column as a number; 0 for NULL. */
static inline int64_t row_number(sqlite3_stmt *row, int column)
{
    return sqlite3_column_int64(row, column);
}

/* A column as text, valid until the next row; or NULL. */
static inline const char *row_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

/* A column parsed as JSON, which the caller drops; or NULL. */
json_object *row_json(sqlite3_stmt *row, int column);

/* Appends the findings in a column that holds {"findings": [...]}. */
void row_findings(sqlite3_stmt *row, int column, struct findings *out);

/* The hub's own database, which db_open() opens. */
extern struct store database;

/* Calls the callback of db_on_rollback(). */
void database_invalidate_caches(void);
