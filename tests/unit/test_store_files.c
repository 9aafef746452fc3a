/* The database's files are deleted, replaced or truncated under an open hub. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "hub/core/service.h"
#include "hub/db/actions.h"
#include "hub/db/db.h"
#include "hub/db/nodes.h"
#include "hub/db/schema.h"
#include "hub/db/store.h"
#include "hub/db/store_files.h"
#include "hub/db/store_monitor.h"
#include "support.h"

#define MUTED_UNTIL 4000000000000

static struct node node;
static struct cluster cluster;

static const char *db_path(void)
{
    return scratch("state/hub.db");
}

/* In another process, since closing one of these files would drop this one's locks. */
static void shell(const char *command)
{
    /* NOLINTNEXTLINE(cert-env33-c) */
    assert_int_equal(system(format("cd %s && %s", scratch("state"), command)), 0);
}

static void add_action(const char *reason)
{
    db_begin(false);
    db_action_add(
        &(struct action_record){.verb = "mute", .nodes = "n1", .reason = reason, .actor = "root"});
    assert_int_equal(db_commit_holds(&cluster), 0);
}

/* One action is in the database proper. Another, and a mute, are only in its log. */
static void boot(void)
{
    hub_service = (struct service){.base = event_base_new()};
    cluster = (struct cluster){0};
    hub_service.config.state_dir = (char *)scratch("state");
    assert_int_equal(service_lock(&hub_service), 0);
    assert_int_equal(store_open(&database, db_path()), 0);
    store_monitor_open(&cluster);
    add_action("old");
    sqlite3_wal_checkpoint_v2(database.db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    node = (struct node){.name = "n1", .hold.muted_until = MUTED_UNTIL, .hold_changed = true};
    cluster.nodes.at = &node;
    cluster.nodes.count = 1;
    add_action("new");
}

static void assert_reported(enum severity severity, const char *words)
{
    auto_findings struct findings findings = {0};
    store_monitor_check();
    store_monitor_findings(&findings);
    db_findings(&findings);
    assert_int_equal(findings.count, 1);
    assert_string_equal(findings.at[0].code,
                        severity == SEVERITY_FAIL ? "hub.database-lost" : "hub.database-recovered");
    assert_int_equal(findings.at[0].severity, severity);
    assert_contains(findings.at[0].summary, words);
}

/* Stops the hub, and reads the file that it used last as a new one would. */
static void assert_kept(int actions)
{
    struct store store = {0};
    store_monitor_close();
    const char *path = format("%s", database.path);
    db_close();
    event_base_free(hub_service.base);
    close(hub_service.lock);
    assert_int_equal(store_open(&store, path), 0);
    assert_int_equal(
        store_number(&store, 0, "SELECT count(*) FROM action WHERE verb = 'mute'", {0}), actions);
    assert_int_equal(
        store_number(&store, 0, "SELECT json_extract(hold, '$.muted_until') FROM node", {0}),
        MUTED_UNTIL);
    store_close(&store);
    shell("rm -f hub.db*");
}

TEST(whatever_is_deleted_is_written_again_whole)
{
    static const char *const commands[] = {
        "rm hub.db",      "rm hub.db*",      "rm hub.db-wal",       "rm hub.db-shm",
        "rm -r ../state", "mv hub.db moved", "mv ../state ../moved"};
    for (size_t i = 0; i < COUNT(commands); i++) {
        boot();
        shell(commands[i]);
        add_action("before it is noticed");
        assert_reported(SEVERITY_WARN, "saved all of it");
        assert_string_equal(database.path, db_path());
        assert_int_equal(store_files_check(&database), STORE_INTACT);
        shell("! flock -n *.lock true");
        add_action("after");
        assert_kept(4);
    }
}

TEST(a_hub_that_stops_at_once_still_saves_a_deleted_database)
{
    boot();
    shell("rm hub.db");
    assert_kept(2);
}

TEST(a_file_that_someone_put_there_is_left_alone)
{
    static const char *const commands[] = {"cp theirs new; mv new hub.db", "cp theirs hub.db",
                                           ": >theirs; : >hub.db",
                                           "truncate -s 8192 hub.db; cp hub.db theirs"};
    for (size_t i = 0; i < COUNT(commands); i++) {
        boot();
        shell(format("cp /bin/sh theirs; %s", commands[i]));
        assert_reported(SEVERITY_FAIL, i ? "truncated or overwritten" : "replaced");
        assert_contains(database.path, "hub.db.rescued-");
        add_action("after");
        shell("cmp hub.db theirs && test ! -e hub.db-wal");
        assert_kept(i ? 1 : 3);
    }
}

TEST(a_truncated_log_costs_the_latest_history_but_no_mute)
{
    boot();
    shell(": >hub.db-wal");
    assert_reported(SEVERITY_WARN, "-wal file truncated");
    assert_kept(1);
}

TEST(nothing_is_written_between_a_truncation_and_its_recovery)
{
    boot();
    shell(": >hub.db-wal");
    db_begin(false);
    store_run(&database, "DELETE FROM action", {0});
    assert_int_equal(store_commit(&database), -EIO);
    assert_reported(SEVERITY_WARN, "-wal file truncated");
    assert_kept(1);
}

TEST(a_failed_recovery_is_reported_and_retried)
{
    boot();
    shell("rm -r ../state; touch ../state");
    assert_reported(SEVERITY_FAIL, "cannot be saved");
    unlink(scratch("state"));
    assert_reported(SEVERITY_WARN, "saved all of it");
    assert_kept(2);
}

TEST(an_admins_vacuum_checkpoint_or_touch_is_no_loss)
{
    sqlite3 *other = NULL;
    boot();
    sqlite3_open(db_path(), &other);
    static const char *const statements[] = {
        "UPDATE action SET evidence = zeroblob(1e6)", "PRAGMA wal_checkpoint(TRUNCATE)",
        "UPDATE action SET evidence = NULL; VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"};
    for (size_t i = 0; i < COUNT(statements); i++) {
        assert_int_equal(sqlite3_exec(other, statements[i], NULL, NULL, NULL), SQLITE_OK);
        shell("touch hub.db*; cp hub.db copy");
        assert_int_equal(store_files_check(&database), STORE_INTACT);
    }
    sqlite3_close(other);
    assert_kept(2);
}

TEST(a_migration_that_runs_out_of_space_is_done_at_the_next_start)
{
    const char *path = scratch("old.db");
    struct store store = {0};
    struct rlimit usual;
    sqlite3 *old = NULL;
    sqlite3_open(path, &old);
    assert_int_equal(sqlite3_exec(old, migrations[0], NULL, NULL, NULL), SQLITE_OK);
    /* More than SQLite's cache holds, so that the write fails before the commit. */
    assert_int_equal(
        sqlite3_exec(
            old,
            "PRAGMA application_id = 0x526f6c6c; PRAGMA user_version = 1;"
            "INSERT INTO step VALUES (1, 7, 0, 0, 1000, 0, 0, 1, 1, 0, 0, hex(zeroblob(4e6)))",
            NULL, NULL, NULL),
        SQLITE_OK);
    sqlite3_close(old);

    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){MB, usual.rlim_max});
    int error = store_open(&store, path);
    store_close(&store);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(error, -EIO);

    store = (struct store){0};
    assert_int_equal(store_open(&store, path), 0);
    assert_int_equal(store_number(&store, -1, "SELECT job FROM step WHERE generation = 0", {0}), 7);
    store_close(&store);
}

TEST(network_filesystems_are_refused_and_local_ones_are_not)
{
    static const uint32_t local[] = {
        0xef53,     0x58465342, 0x9123683e,
        0x2fc12fc1, 0x01021994, 0x794c7630}; /* ext4, XFS, Btrfs, ZFS, tmpfs, overlay */
    assert_string_equal(store_unsafe_filesystem(0x6969), "NFS");
    assert_string_equal(store_unsafe_filesystem(0xff534d42), "CIFS");
    assert_string_equal(store_unsafe_filesystem(0x0bd00bd0), "Lustre");
    for (size_t i = 0; i < COUNT(local); i++)
        assert_null(store_unsafe_filesystem(local[i]));
}
