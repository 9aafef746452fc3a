#include "hub/db/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "hub/db/store_files.h"

#define APPLICATION_ID 0x526f6c6c /* "Roll" */
#define SMALLEST_PAGE 512
#define CHECKED_AT_START (32 * MB) /* of a larger file, only what the policy rests on */
#define NOTE_SUFFIX ".damaged"

/* Item N takes a database from version N to N + 1. A released item is never changed. Times are
 * milliseconds since 1970. */
static const char *const migrations[] = {
    "CREATE TABLE node (name TEXT PRIMARY KEY, health TEXT, edition TEXT, hold TEXT) WITHOUT ROWID;"
    /* The last event stored of each run of each daemon. */
    "CREATE TABLE stream (node TEXT, name TEXT, number INTEGER NOT NULL, time INTEGER NOT NULL,"
    "  PRIMARY KEY (node, name)) WITHOUT ROWID;"
    /* Either a change of health, with its codes and findings, or a note. */
    "CREATE TABLE past (id INTEGER PRIMARY KEY, node TEXT NOT NULL, time INTEGER NOT NULL,"
    "  codes TEXT, findings TEXT, note TEXT);"
    "CREATE INDEX past_by_node ON past (node, id);"
    "CREATE INDEX past_by_time ON past (time);"
    /* A node's readings over time, as series_encode writes them. */
    "CREATE TABLE trend (node TEXT PRIMARY KEY, time INTEGER NOT NULL, series BLOB NOT NULL);"
    "CREATE INDEX trend_by_time ON trend (time);"
    "CREATE TABLE action (id INTEGER PRIMARY KEY AUTOINCREMENT, time INTEGER NOT NULL,"
    "  verb TEXT NOT NULL, nodes TEXT NOT NULL, code TEXT, reason TEXT, actor TEXT NOT NULL,"
    "  dry_run INTEGER NOT NULL, outcome TEXT NOT NULL, error TEXT, evidence TEXT,"
    "  announced INTEGER NOT NULL DEFAULT 0);"
    "CREATE INDEX action_by_kind ON action (verb, outcome, dry_run);"
    "CREATE INDEX action_unannounced ON action (id) WHERE announced = 0;"
    /* Notifications that are not delivered yet; standing findings that admins have been told of. */
    "CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, channel TEXT NOT NULL,"
    "  time INTEGER NOT NULL, body TEXT NOT NULL);"
    "CREATE TABLE alarm (code TEXT PRIMARY KEY) WITHOUT ROWID;"
    "CREATE TABLE step (key INTEGER PRIMARY KEY AUTOINCREMENT, job INTEGER NOT NULL,"
    "  restart INTEGER NOT NULL,"
    "  id INTEGER NOT NULL, uid INTEGER NOT NULL, array_job INTEGER NOT NULL,"
    "  array_task INTEGER NOT NULL, started INTEGER NOT NULL, time INTEGER NOT NULL,"
    "  troubled INTEGER NOT NULL, builds INTEGER NOT NULL, notes TEXT, UNIQUE (job, restart, id));"
    "CREATE INDEX step_by_user ON step (uid, started);"
    "CREATE INDEX step_by_array ON step (array_job) WHERE array_job != 0;"
    "CREATE INDEX step_by_time ON step (troubled, time);"
    "CREATE TABLE part (step INTEGER NOT NULL REFERENCES step ON DELETE CASCADE,"
    "  world TEXT NOT NULL, node TEXT NOT NULL, body TEXT NOT NULL, UNIQUE (step, world, node));"
    /* Steps whose end is not in their job's outcome yet. `ending` is an enum ending. */
    "CREATE TABLE unjudged (step INTEGER PRIMARY KEY REFERENCES step ON DELETE CASCADE,"
    "  time INTEGER NOT NULL);"
    "CREATE TABLE outcome (job INTEGER NOT NULL, restart INTEGER NOT NULL, uid INTEGER NOT NULL,"
    "  array_job INTEGER NOT NULL, program INTEGER NOT NULL, started INTEGER NOT NULL,"
    "  ending INTEGER NOT NULL, nodes TEXT NOT NULL, UNIQUE (job, restart, uid));"
    "CREATE INDEX outcome_by_time ON outcome (started);"
    /* The own ids of a heterogeneous step's later components. */
    "CREATE TABLE component (step INTEGER REFERENCES step ON DELETE CASCADE, job INTEGER,"
    "  PRIMARY KEY (step, job)) WITHOUT ROWID;"
    "CREATE INDEX component_by_job ON component (job);"
    "CREATE TABLE told (scope TEXT, code TEXT,"
    "  step INTEGER NOT NULL REFERENCES step ON DELETE CASCADE,"
    "  PRIMARY KEY (scope, code)) WITHOUT ROWID;"
    "CREATE INDEX told_by_step ON told (step);",

    /* Jobs that share an id are kept apart: see identity.h. SQLite cannot change a UNIQUE
     * constraint, so two tables are copied. Their keys stay, and so do the rows that refer to them.
     */
    "CREATE TABLE new_step (key INTEGER PRIMARY KEY AUTOINCREMENT, job INTEGER NOT NULL,"
    "  restart INTEGER NOT NULL,"
    "  id INTEGER NOT NULL, uid INTEGER NOT NULL, array_job INTEGER NOT NULL,"
    "  array_task INTEGER NOT NULL, started INTEGER NOT NULL, time INTEGER NOT NULL,"
    "  troubled INTEGER NOT NULL, builds INTEGER NOT NULL, notes TEXT,"
    "  generation INTEGER NOT NULL DEFAULT 0, submitted INTEGER NOT NULL DEFAULT 0,"
    "  UNIQUE (job, uid, generation, restart, id));"
    "INSERT INTO new_step SELECT *, 0, 0 FROM step;"
    "DROP TABLE step;"
    "ALTER TABLE new_step RENAME TO step;"
    "CREATE INDEX step_by_job ON step (job, started);"
    "CREATE INDEX step_by_user ON step (uid, started);"
    "CREATE INDEX step_by_array ON step (array_job) WHERE array_job != 0;"
    "CREATE INDEX step_by_time ON step (troubled, time);"
    "CREATE TABLE new_outcome (job INTEGER NOT NULL, restart INTEGER NOT NULL,"
    "  uid INTEGER NOT NULL, array_job INTEGER NOT NULL, program INTEGER NOT NULL,"
    "  started INTEGER NOT NULL, ending INTEGER NOT NULL, nodes TEXT NOT NULL,"
    "  generation INTEGER NOT NULL DEFAULT 0, submitted INTEGER NOT NULL DEFAULT 0,"
    "  UNIQUE (job, uid, generation, restart));"
    "INSERT INTO new_outcome SELECT *, 0, 0 FROM outcome ORDER BY rowid;"
    "DROP TABLE outcome;"
    "ALTER TABLE new_outcome RENAME TO outcome;"
    "CREATE INDEX outcome_by_time ON outcome (started);"
    "UPDATE told SET scope = scope || ' #0';",
};

/* Names the file's present content. The caller frees it. */
static char *stamp_of(const char *path)
{
    struct stat file;
    return stat(path, &file) < 0
               ? NULL
               : text_format("%llu %lld %lld.%ld ", (unsigned long long)file.st_ino,
                             (long long)file.st_size, (long long)file.st_mtim.tv_sec,
                             file.st_mtim.tv_nsec);
}

/* The note is for the next start, which may not look where the damage is. */
static void condemn(struct store *store, const char *how)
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
    auto_free char *path = text_format("%s" NOTE_SUFFIX, store->path);
    auto_free char *note = stamp ? text_format("%s%s\n", stamp, line) : NULL;
    if (path && note)
        file_replace(path, note, strlen(note));
}

/* The hub recovers from this by itself, so it does not count as damage. */
static bool is_truncated(struct store *store)
{
    enum store_loss loss = store_files_check(store);
    return loss == STORE_OVERWRITTEN || loss == STORE_LOG_TRUNCATED;
}

static void fail(struct store *store)
{
    int code = sqlite3_errcode(store->db);
    if ((code == SQLITE_CORRUPT || code == SQLITE_NOTADB) && !is_truncated(store))
        condemn(store, sqlite3_errmsg(store->db));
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
    array_each (known, &store->prepared)
        if (known->sql == sql && !sqlite3_stmt_busy(known->statement))
            return known->statement;
    sqlite3_stmt *statement = NULL;
    sqlite3_prepare_v3(store->db, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL);
    struct prepared *slot = statement ? array_push(&store->prepared) : NULL;
    if (!slot) {
        fail(store);
        sqlite3_finalize(statement);
        return NULL;
    }
    *slot = (struct prepared){sql, statement};
    return statement;
}

sqlite3_stmt *store_bind(struct store *store, const char *sql, const struct sql_value *values)
{
    sqlite3_stmt *statement = prepare(store, sql);
    for (int i = 0; statement && values[i].type != SQL_END; i++) {
        if (values[i].type == SQL_NUMBER)
            sqlite3_bind_int64(statement, i + 1, values[i].number);
        else if (values[i].type == SQL_BLOB) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            sqlite3_bind_blob(statement, i + 1, values[i].text, (int)values[i].number,
                              SQLITE_TRANSIENT);
        else /* NOLINTNEXTLINE(performance-no-int-to-ptr): SQLite's own constant */
            sqlite3_bind_text(statement, i + 1, values[i].text, -1, SQLITE_TRANSIENT);
    }
    return statement;
}

bool store_step(struct store *store, sqlite3_stmt *row)
{
    /* SQLite may have rolled back by itself, and a later write would then stand alone. */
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

void store_begin(struct store *store, bool lasting)
{
    buf_clear(&store->error);
    store->changes = sqlite3_total_changes(store->db);
    if (store->damage.length)
        buf_puts(&store->error, "the database is damaged");
    else if (is_truncated(store))
        buf_puts(&store->error, "the database was truncated or overwritten");
    else
        execute(store, lasting ? "PRAGMA synchronous = FULL; BEGIN IMMEDIATE"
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

static int migrate(struct store *store, int64_t version)
{
    auto_free char *stamp = text_format("PRAGMA application_id = %d; PRAGMA user_version = %zu",
                                        APPLICATION_ID, COUNT(migrations));
    if (!stamp)
        return -ENOMEM;
    store_begin(store, true);
    for (size_t i = (size_t)version; i < COUNT(migrations); i++)
        execute(store, migrations[i]);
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
    if (name)
        unlink(name);
}

/* Those of a database that has gone would damage the next. */
static void remove_logs(const char *path)
{
    remove_beside(path, "-wal");
    remove_beside(path, "-shm");
    remove_beside(path, "-journal");
}

/* It holds every user's jobs. SQLite gives its other files the same mode. */
int store_make_draft(const char *path)
{
    unlink(path);
    remove_logs(path);
    auto_close int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file < 0 ? -errno : 0;
}

static void attach(struct store *store, const char *path)
{
    if (sqlite3_open_v2(path, &store->db, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
        fail(store);
    sqlite3_busy_timeout(store->db, (int)SECOND);
}

static void detach(struct store *store)
{
    array_each (known, &store->prepared)
        sqlite3_finalize(known->statement);
    store->prepared.count = 0;
    sqlite3_close(store->db);
    store->db = NULL;
}

/* Under another name, so that an empty hub.db is always one that has lost its content. */
static void create(struct store *store)
{
    auto_free char *draft = text_format("%s.new", store->path);
    int error = draft ? store_make_draft(draft) : -ENOMEM;
    if (!error) {
        attach(store, draft);
        migrate(store, 0);
        detach(store);
        remove_logs(store->path);
    }
    if (error || (!store->error.length && rename(draft, store->path) < 0))
        buf_puts(&store->error, strerror(error ? -error : errno));
}

static void recall_damage(struct store *store)
{
    auto_free char *stamp = stamp_of(store->path);
    auto_free char *path = text_format("%s" NOTE_SUFFIX, store->path);
    char note[400];
    if (!stamp || !path || file_read_line(AT_FDCWD, path, note, sizeof note) < 0)
        return;
    if (text_after(note, stamp))
        condemn(store, text_after(note, stamp));
    else
        unlink(path);
}

/* The schema's version. */
static int64_t identify(struct store *store)
{
    int64_t version = store_number(store, 0, "PRAGMA user_version", {0});
    bool ours = store_number(store, 0, "PRAGMA application_id", {0}) == APPLICATION_ID;
    if (!store->error.length && (!ours || version < 1))
        buf_puts(&store->error, "it is not Rollcall's database");
    else if (version > (int64_t)COUNT(migrations))
        buf_printf(&store->error, "it has version %lld, from a later release; this one reads %zu",
                   (long long)version, COUNT(migrations));
    return version;
}

static void check(struct store *store, const char *pragma)
{
    if (store->error.length)
        return;
    store_each (row, store, pragma, {0}) {
        const char *verdict = text_or(row_text(row, 0), "ok"), *last = strrchr(verdict, '\n');
        if (!text_equal(verdict, "ok"))
            condemn(store, last ? last + 1 : verdict);
    }
}

/* The hub goes on without the file, so that it can say what is wrong. */
static int stand_in(struct store *store)
{
    detach(store);
    buf_clear(&store->error);
    attach(store, ":memory:");
    for (size_t i = 0; i < COUNT(migrations); i++)
        execute(store, migrations[i]);
    return store->error.length ? -EIO : 0;
}

int store_open(struct store *store, const char *path)
{
    struct stat file = {0};
    if (!(store->path = strdup(path)))
        return -ENOMEM;
    if (!store_check_filesystem(path, &store->error))
        return -EIO;
    if (lstat(path, &file) < 0 && errno == ENOENT)
        create(store);
    if (!store->error.length && (access(path, R_OK | W_OK) < 0 || stat(path, &file) < 0))
        buf_puts(&store->error, strerror(errno));
    if (store->error.length)
        return -EIO;
    recall_damage(store);
    if (file.st_size < SMALLEST_PAGE) /* SQLite would start afresh, and delete the log */
        condemn(store, "it is empty or cut short");
    if (store->damage.length)
        return stand_in(store);

    attach(store, path);
    int64_t version = identify(store);
    if (file.st_size <= CHECKED_AT_START) {
        check(store, "PRAGMA quick_check(1)");
    } else {
        check(store, "PRAGMA quick_check(node)");
        check(store, "PRAGMA quick_check(stream)");
    }
    /* The log's index keeps its room on the disk, so that the hub can start when that is full. With
     * a size limit the log itself is left empty, and cannot damage a database copied into place. */
    sqlite3_file_control(store->db, NULL, SQLITE_FCNTL_PERSIST_WAL, &(int){1});
    if (!store->error.length)
        execute(store, "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 67108864;"
                       " PRAGMA foreign_keys = OFF; PRAGMA cell_size_check = ON");
    /* With foreign keys on, replacing a table would delete the rows that refer to it. */
    if (!store->error.length && version < (int64_t)COUNT(migrations))
        migrate(store, version);
    if (!store->error.length)
        execute(store, "PRAGMA foreign_keys = ON");
    if (!store->error.length)
        store_files_record(store);
    return store->damage.length ? stand_in(store) : store->error.length ? -EIO : 0;
}

void store_reopen(struct store *store, const char *path)
{
    store_close(store);
    *store = (struct store){0};
    if (store_open(store, path) == 0)
        return;
    buf_puts(&store->damage, text_or(store->error.data, "it cannot be opened again"));
    stand_in(store);
}

int store_open_copy(struct store *store, const char *path)
{
    attach(store, path);
    execute(store, "PRAGMA journal_mode = DELETE"); /* so that it is one file */
    identify(store);
    check(store, "PRAGMA integrity_check(1)");
    return store->error.length ? -EIO : 0;
}

void store_close(struct store *store)
{
    detach(store);
    free(store->prepared.at);
    free(store->path);
    free(store->real_path);
    buf_free(&store->error);
    buf_free(&store->failure);
    buf_free(&store->damage);
}
