#include "hub/db/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/map.h"
#include "hub/db/schema.h"
#include "hub/db/store_files.h"

#define APPLICATION_ID 0x526f6c6c /* "Roll" */
#define SMALLEST_PAGE 512
#define CHECKED_AT_START (32 * MB) /* in a larger file, only the tables that the policy needs */
#define MARKER_SUFFIX ".damaged"

/* The prepared statements for one SQL text: several if a query is nested in itself. */
struct prepared {
    const char *sql;
    struct {
        sqlite3_stmt *statement;
    } * at;
    size_t count;
    UT_hash_handle hh;
};

/* Identifies the file's present content. The caller frees it. */
static char *stamp_of(const char *path)
{
    struct stat file;
    return stat(path, &file) < 0
               ? NULL
               : text_format("%llu %lld %lld.%ld ", (unsigned long long)file.st_ino,
                             (long long)file.st_size, (long long)file.st_mtim.tv_sec,
                             file.st_mtim.tv_nsec);
}

/* Also writes a marker file for the next start, whose quick check may miss the corruption. */
static void mark_corrupt(struct store *store, const char *how)
{
    char line[200];
    if (store->damage.length)
        return;
    text_set(line, how);
    buf_puts(&store->damage, line);
    if (!store->error.length)
        buf_printf(&store->error, "it is damaged: %s", line);
    if (!store->path)
        return;
    if (store->db) /* closing would copy the log into the file */
        sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    auto_free char *stamp = stamp_of(store->path);
    auto_free char *path = text_format("%s" MARKER_SUFFIX, store->path);
    auto_free char *marker = stamp ? text_format("%s%s\n", stamp, line) : NULL;
    if (marker)
        file_replace(path, marker, strlen(marker));
}

/* The hub recovers from truncation by itself, so that does not count as corruption. */
static bool is_truncated(struct store *store)
{
    enum store_loss loss = store_files_check(store);
    return loss == STORE_OVERWRITTEN || loss == STORE_LOG_TRUNCATED;
}

static void fail(struct store *store)
{
    int code = sqlite3_errcode(store->db);
    if ((code == SQLITE_CORRUPT || code == SQLITE_NOTADB) && !is_truncated(store))
        mark_corrupt(store, sqlite3_errmsg(store->db));
    if (!store->error.length)
        buf_puts(&store->error, sqlite3_errmsg(store->db));
}

static void execute(struct store *store, const char *sql)
{
    if (sqlite3_exec(store->db, sql, NULL, NULL, NULL) != SQLITE_OK)
        fail(store);
}

static sqlite3_stmt *prepare(struct store *store, const char *sql)
{
    struct prepared *entry;
    HASH_FIND_PTR(store->prepared, &sql, entry);
    if (!entry) {
        entry = xcalloc(1, sizeof *entry);
        entry->sql = sql;
        HASH_ADD_PTR(store->prepared, sql, entry);
    }
    array_each (known, entry)
        if (!sqlite3_stmt_busy(known->statement))
            return known->statement;
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v3(store->db, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL))
        fail(store);
    else
        array_push(entry)->statement = statement;
    return statement;
}

sqlite3_stmt *store_bind(struct store *store, const char *sql, const struct sql_value *values)
{
    sqlite3_stmt *statement = prepare(store, sql);
    for (int i = 0; statement && values[i].type != SQL_END; i++) {
        /* NOLINTBEGIN(performance-no-int-to-ptr): SQLITE_TRANSIENT */
        if (values[i].type == SQL_NUMBER)
            sqlite3_bind_int64(statement, i + 1, values[i].number);
        else if (values[i].type == SQL_BLOB)
            sqlite3_bind_blob(statement, i + 1, values[i].text, (int)values[i].number,
                              SQLITE_TRANSIENT);
        else
            sqlite3_bind_text(statement, i + 1, values[i].text, -1, SQLITE_TRANSIENT);
        /* NOLINTEND(performance-no-int-to-ptr) */
    }
    return statement;
}

bool store_step(struct store *store, sqlite3_stmt *row)
{
    /* After an error SQLite may have rolled back, and a write would then be committed alone. */
    if (!row || (store->error.length && !sqlite3_stmt_readonly(row)))
        return false;
    int result = sqlite3_step(row);
    if (result != SQLITE_ROW && result != SQLITE_DONE)
        fail(store);
    return result == SQLITE_ROW;
}

int64_t store_finish(struct store *store, sqlite3_stmt *statement, int64_t otherwise)
{
    if (store_step(store, statement) && sqlite3_column_type(statement, 0) != SQLITE_NULL)
        otherwise = row_number(statement, 0);
    sqlite3_reset(statement);
    return otherwise;
}

bool store_finish_change(struct store *store, sqlite3_stmt *statement)
{
    store_finish(store, statement, 0);
    return !store->error.length && sqlite3_changes(store->db);
}

json_object *row_json(sqlite3_stmt *row, int column)
{
    const char *text = row_text(row, column);
    return text ? json_parse(text, strlen(text)) : NULL;
}

void row_findings(sqlite3_stmt *row, int column, struct findings *out)
{
    auto_json json_object *body = row_json(row, column);
    json_findings(body, out);
}

void store_begin(struct store *store, bool durable)
{
    buf_clear(&store->error);
    store->changes = sqlite3_total_changes(store->db);
    if (store->damage.length)
        buf_puts(&store->error, "the database is damaged");
    else if (is_truncated(store))
        buf_puts(&store->error, "the database was truncated or overwritten");
    else
        execute(store, durable ? "PRAGMA synchronous = FULL; BEGIN IMMEDIATE"
                               : "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE");
}

int store_commit(struct store *store)
{
    if (!store->error.length)
        execute(store, "COMMIT");
    if (!sqlite3_get_autocommit(store->db))
        execute(store, "ROLLBACK");
    if (store->error.length || sqlite3_total_changes(store->db) != store->changes) {
        buf_clear(&store->failure);
        buf_puts(&store->failure, buf_text(&store->error));
    }
    return store->error.length ? -EIO : 0;
}

/* Stops at the first error: SQLite may have rolled back, and would commit the rest on its own. */
static int migrate(struct store *store, int64_t version)
{
    auto_free char *stamp = text_format("PRAGMA application_id = %d; PRAGMA user_version = %zu",
                                        APPLICATION_ID, schema_version);
    store_begin(store, true);
    for (size_t i = (size_t)version; i < schema_version && !store->error.length; i++)
        execute(store, migrations[i]);
    if (!store->error.length)
        execute(store, stamp);
    return store_commit(store);
}

char *store_path(const char *state_dir)
{
    return text_format("%s/hub.db", state_dir);
}

static void remove_beside(const char *path, const char *suffix)
{
    auto_free char *name = text_format("%s%s", path, suffix);
    unlink(name);
}

/* The logs of a deleted database would corrupt the next one with its name. */
static void remove_logs(const char *path)
{
    remove_beside(path, "-wal");
    remove_beside(path, "-shm");
    remove_beside(path, "-journal");
}

/* The file is private, as it holds every user's jobs. SQLite gives its logs the same mode. */
static int create_empty_file(const char *path)
{
    unlink(path);
    remove_logs(path);
    auto_close int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file < 0 ? -errno : 0;
}

int store_copy_pages(sqlite3 *source, const char *path, struct buf *why)
{
    sqlite3 *copy = NULL;
    int error = create_empty_file(path);
    if (error) {
        buf_printf(why, "%s: %s", path, strerror(-error));
        return error;
    }
    int result = sqlite3_open_v2(path, &copy, SQLITE_OPEN_READWRITE, NULL);
    sqlite3_backup *backup = result ? NULL : sqlite3_backup_init(copy, "main", source, "main");
    result = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(copy);
    sqlite3_backup_finish(backup);
    sqlite3_close(copy);
    if (result == SQLITE_DONE)
        return 0;
    unlink(path);
    buf_printf(why, "%s: %s", path, sqlite3_errstr(result));
    return -EIO;
}

static void connect_to(struct store *store, const char *path)
{
    /* Only one thread uses a connection. */
    if (sqlite3_open_v2(path, &store->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL))
        fail(store);
    sqlite3_busy_timeout(store->db, (int)SECOND);
}

static void disconnect(struct store *store)
{
    struct prepared *entry = store->prepared;
    HASH_CLEAR(hh, store->prepared);
    for (struct prepared *next; entry; entry = next) {
        next = entry->hh.next;
        array_each (known, entry)
            sqlite3_finalize(known->statement);
        free(entry->at);
        free(entry);
    }
    sqlite3_close(store->db);
    store->db = NULL;
}

/* Builds the file under another name, so that an empty hub.db always means lost content. */
static void create(struct store *store)
{
    auto_free char *temporary = text_format("%s.new", store->path);
    int error = create_empty_file(temporary);
    if (!error) {
        connect_to(store, temporary);
        migrate(store, 0);
        disconnect(store);
        remove_logs(store->path);
    }
    if (error || (!store->error.length && rename(temporary, store->path) < 0))
        buf_puts(&store->error, strerror(error ? -error : errno));
}

static void read_corruption_marker(struct store *store)
{
    auto_free char *stamp = stamp_of(store->path);
    auto_free char *path = text_format("%s" MARKER_SUFFIX, store->path);
    char marker[400];
    if (!stamp || file_read_line(AT_FDCWD, path, marker, sizeof marker) < 0)
        return;
    if (text_after(marker, stamp))
        mark_corrupt(store, text_after(marker, stamp));
    else
        unlink(path);
}

/* Checks that this release can read the file, and returns its schema version. */
static int64_t check_version(struct store *store)
{
    int64_t version = store_number(store, 0, "PRAGMA user_version", {0});
    bool ours = store_number(store, 0, "PRAGMA application_id", {0}) == APPLICATION_ID;
    if (!store->error.length && (!ours || version < 1))
        buf_puts(&store->error, "it is not Rollcall's database");
    else if (version > (int64_t)schema_version)
        buf_printf(&store->error, "it has version %lld, from a later release; this one reads %zu",
                   (long long)version, schema_version);
    return version;
}

static void check(struct store *store, const char *pragma)
{
    if (store->error.length)
        return;
    store_each (row, store, pragma, {0}) {
        const char *result = text_or(row_text(row, 0), "ok"), *last = strrchr(result, '\n');
        if (!text_equal(result, "ok"))
            mark_corrupt(store, last ? last + 1 : result);
    }
}

/* The hub keeps running on an empty database, so that it can report the corruption. */
static int fall_back_to_memory(struct store *store)
{
    disconnect(store);
    buf_clear(&store->error);
    connect_to(store, ":memory:");
    for (size_t i = 0; i < schema_version; i++)
        execute(store, migrations[i]);
    return store->error.length ? -EIO : 0;
}

int store_open(struct store *store, const char *path)
{
    struct stat file = {0};
    store->path = xstrdup(path);
    if (!store_check_filesystem(path, &store->error))
        return -EIO;
    if (lstat(path, &file) < 0 && errno == ENOENT)
        create(store);
    if (!store->error.length && (access(path, R_OK | W_OK) < 0 || stat(path, &file) < 0))
        buf_puts(&store->error, strerror(errno));
    if (store->error.length)
        return -EIO;
    read_corruption_marker(store);
    if (file.st_size < SMALLEST_PAGE) /* SQLite would start afresh, and delete the log */
        mark_corrupt(store, "it is empty or cut short");
    if (store->damage.length)
        return fall_back_to_memory(store);

    connect_to(store, path);
    int64_t version = check_version(store);
    if (file.st_size <= CHECKED_AT_START) {
        check(store, "PRAGMA quick_check(1)");
    } else {
        check(store, "PRAGMA quick_check(node)");
        check(store, "PRAGMA quick_check(stream)");
    }
    /* Keeping the WAL index lets the hub start on a full disk. With a size limit the WAL is left
     * empty on close, so it cannot corrupt a database that is copied into place. */
    sqlite3_file_control(store->db, NULL, SQLITE_FCNTL_PERSIST_WAL, &(int){1});
    if (!store->error.length)
        execute(store, "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 67108864;"
                       " PRAGMA foreign_keys = OFF; PRAGMA cell_size_check = ON");
    /* With foreign keys on, replacing a table would delete the rows that refer to it. */
    if (!store->error.length && version < (int64_t)schema_version)
        migrate(store, version);
    if (!store->error.length)
        execute(store, "PRAGMA foreign_keys = ON");
    if (!store->error.length)
        store_files_record(store);
    return store->damage.length ? fall_back_to_memory(store) : store->error.length ? -EIO : 0;
}

void store_reopen(struct store *store, const char *path)
{
    store_close(store);
    *store = (struct store){0};
    if (store_open(store, path) == 0)
        return;
    buf_puts(&store->damage, text_or(store->error.data, "it cannot be opened again"));
    fall_back_to_memory(store);
}

int store_open_copy(struct store *store, const char *path)
{
    connect_to(store, path);
    execute(store, "PRAGMA journal_mode = DELETE"); /* so that it is one file */
    check_version(store);
    check(store, "PRAGMA integrity_check(1)");
    return store->error.length ? -EIO : 0;
}

void store_close(struct store *store)
{
    disconnect(store);
    free(store->path);
    free(store->real_path);
    buf_free(&store->error);
    buf_free(&store->failure);
    buf_free(&store->damage);
}
