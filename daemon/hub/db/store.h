/* The hub's SQLite database: its schema, and short forms for statements.
 *
 * A failure is remembered until the transaction ends, so a caller writes all that it has and checks
 * once. Statements are prepared once and known by the address of their text: pass literals.
 *
 * Damage is remembered for as long as the file stays the same, and from then on nothing is written.
 */
#pragma once

#include <sqlite3.h>
#include <sys/types.h>

#include "proto/json.h"

#define STORE_FILE_COUNT 3 /* the database, its -wal and its -shm */

struct store {
    sqlite3 *db;
    struct {
        struct prepared {
            const char *sql;
            sqlite3_stmt *statement;
        } * at;
        size_t count;
    } prepared;
    struct buf error;   /* empty unless something has failed since store_begin */
    struct buf failure; /* of the latest transaction that had anything to write */
    struct buf damage;
    char *path;  /* NULL for a copy */
    int changes; /* SQLite's count at store_begin */

    /* The files that the connection has open, for store_files.h. Zero for a copy. */
    char *real_path; /* `path` without symbolic links */
    struct store_file {
        dev_t device;
        ino_t inode;
        int64_t size;
    } files[STORE_FILE_COUNT];
};

struct sql_value {
    enum { SQL_END, SQL_NUMBER, SQL_TEXT, SQL_BLOB } type;
    int64_t number;
    const char *text;
};

#define NUMBER(value) ((struct sql_value){SQL_NUMBER, (int64_t)(value), NULL})
#define TEXT(value) ((struct sql_value){SQL_TEXT, 0, (value)})
#define BLOB(buf) ((struct sql_value){SQL_BLOB, (int64_t)(buf)->length, buf_text(buf)})
#define SQL_VALUES(...) ((const struct sql_value[]){__VA_ARGS__, {SQL_END, 0, NULL}})

/* The caller frees it. */
char *store_path(const char *state_dir);

/* Makes the file if there is none, and brings an older schema up to date. A later one is refused
 * and left as it is. So is a damaged file, but that gives an empty store with `damage`. */
int store_open(struct store *store, const char *path);

/* Closes the store and opens `path`. If that fails, the store is empty and has `damage`. */
void store_reopen(struct store *store, const char *path);

/* For backups: makes an empty file for SQLite; opens a copy, and checks all of it. */
int store_make_draft(const char *path);
int store_open_copy(struct store *store, const char *path);
void store_close(struct store *store);

/* `lasting` is for what must outlive a power cut. Any transaction outlives a crash of the hub. */
void store_begin(struct store *store, bool lasting);

/* Rolls back and returns -EIO if anything failed; `error` then says what. */
int store_commit(struct store *store);

sqlite3_stmt *store_bind(struct store *store, const char *sql, const struct sql_value *values);
bool store_step(struct store *store, sqlite3_stmt *row);
int64_t store_finish(struct store *store, sqlite3_stmt *statement, int64_t otherwise);

static inline void store_release(sqlite3_stmt **row)
{
    sqlite3_reset(*row);
}

#define store_each(row, store, sql, ...)                                                           \
    for (CLEANUP(store_release) sqlite3_stmt * (row) =                                             \
             store_bind(store, sql, SQL_VALUES(__VA_ARGS__));                                      \
         store_step(store, row);)

/* The first column of the first row. */
#define store_number(store, otherwise, sql, ...)                                                   \
    store_finish(store, store_bind(store, sql, SQL_VALUES(__VA_ARGS__)), otherwise)
#define store_run(store, sql, ...) ((void)store_number(store, 0, sql, __VA_ARGS__))

static inline int64_t row_number(sqlite3_stmt *row, int column)
{
    return sqlite3_column_int64(row, column);
}

static inline const char *row_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

/* The caller drops it. */
json_object *row_json(sqlite3_stmt *row, int column);

/* Appends the findings in a column that holds {"findings": [...]}. */
void row_findings(sqlite3_stmt *row, int column, struct findings *out);

/* The hub's own database, which db_open() opens. */
extern struct store database;

/* Calls the callback of db_on_rollback(). */
void database_invalidate_caches(void);
