/* A copy is written under a temporary name, and checked before it replaces anything. A restore
 * deletes nothing. */
#include "hub/db/backup.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/user.h"
#include "hub/db/store.h"
#include "hub/db/store_files.h"

#define BUSY_TIMEOUT (10 * SECOND) /* for a hub that is recovering its log */

static void close_database(sqlite3 **db)
{
    sqlite3_close(*db);
}

static bool fail_on(const char *path, struct buf *why)
{
    buf_printf(why, "%s: %s", path, strerror(errno));
    return false;
}

/* A running hub goes on writing to its WAL meanwhile. */
static bool copy_pages(const char *from, const char *to, struct buf *why)
{
    CLEANUP(close_database) sqlite3 *source = NULL;
    if (access(from, R_OK) < 0)
        return fail_on(from, why);
    int result = sqlite3_open_v2(from, &source, SQLITE_OPEN_READONLY, NULL);
    sqlite3_busy_timeout(source, (int)BUSY_TIMEOUT);
    if (result != SQLITE_OK)
        buf_puts(why, sqlite3_errstr(result));
    return result == SQLITE_OK && store_copy_pages(source, to, why) == 0;
}

/* The nodes may have been resumed since the backup, so their holds are marked as unconfirmed. */
static void record_restore(struct store *store, const char *file)
{
    auto_free char *reason = text_format("the database was restored from %s", file);
    store_begin(store, true);
    store_run(store, "UPDATE node SET hold = json_set(hold, '$.unsure', json('true'))", {0});
    store_run(store,
              "INSERT INTO action (time, verb, nodes, reason, actor, dry_run, outcome)"
              " VALUES (?, 'restore', '', ?, ?, 0, 'done')",
              NUMBER(clock_wall()), TEXT(reason), TEXT(user_name(getuid()).text));
    store_commit(store);
}

static bool make_checked_copy(const char *from, const char *temporary, bool restoring,
                              struct buf *why)
{
    struct store store = {0};
    if (!copy_pages(from, temporary, why))
        return false;
    if (store_open_copy(&store, temporary) == 0 && restoring)
        record_restore(&store, from);
    buf_puts(why, buf_text(&store.error));
    store_close(&store);
    return !why->length;
}

static bool put_in_place(const char *temporary, const char *path, struct buf *why)
{
    auto_free char *name = xstrdup(path);
    auto_close int file = open(temporary, O_RDONLY | O_CLOEXEC);
    auto_close int folder = open(dirname(name), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (file < 0 || fsync(file) < 0 || rename(temporary, path) < 0)
        return fail_on(path, why);
    fsync(folder);
    return true;
}

/* rename() would also replace a device, a link, or one of the hub's own files. */
static bool may_replace(const char *file, const char *folder, struct buf *why)
{
    struct stat old, own, beside;
    auto_free char *name = xstrdup(file);
    if (lstat(file, &old) == 0 && !S_ISREG(old.st_mode))
        buf_printf(why, "%s is not a plain file", file);
    else if (stat(folder, &own) == 0 && stat(dirname(name), &beside) == 0 &&
             own.st_dev == beside.st_dev && own.st_ino == beside.st_ino)
        buf_puts(why, "name a file outside state_dir");
    return !why->length;
}

int backup_make(struct service *service, const char *file)
{
    auto_buf struct buf why = {0};
    auto_free char *path = store_path(service->config.state_dir);
    auto_free char *temporary = text_format("%s.%d.new", file, getpid());
    if (may_replace(file, service->config.state_dir, &why) &&
        make_checked_copy(path, temporary, false, &why) && put_in_place(temporary, file, &why))
        return 0;
    unlink(temporary);
    log_error("cannot back up %s: %s", path, buf_text(&why));
    return -EIO;
}

/* The logs move with their database, because they would corrupt the restored one. */
static bool set_aside(const char *path, const char *aside, struct buf *why)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    for (size_t i = 0; i < COUNT(suffixes); i++) {
        auto_free char *from = text_format("%s%s", path, suffixes[i]);
        auto_free char *to = text_format("%s%s", aside, suffixes[i]);
        if (rename(from, to) < 0 && errno != ENOENT)
            return fail_on(path, why);
    }
    return true;
}

/* Root may restore for a hub that runs as SlurmUser. */
static bool chown_to_hub(const struct service *service, const char *temporary, struct buf *why)
{
    struct stat folder;
    if (geteuid() != 0)
        return true;
    return (stat(service->config.state_dir, &folder) == 0 &&
            lchown(temporary, folder.st_uid, folder.st_gid) == 0 &&
            fchown(service->lock, folder.st_uid, folder.st_gid) == 0) ||
           fail_on(temporary, why);
}

int backup_restore(struct service *service, const char *file)
{
    auto_buf struct buf why = {0};
    auto_free char *path = store_path(service->config.state_dir);
    auto_free char *temporary = text_format("%s.new", path);
    auto_free char *aside = text_format("%s.before-%lld", path, (long long)clock_wall());
    if (!store_check_filesystem(path, &why) || !make_checked_copy(file, temporary, true, &why) ||
        !chown_to_hub(service, temporary, &why) || !set_aside(path, aside, &why) ||
        !put_in_place(temporary, path, &why)) {
        unlink(temporary);
        log_error("cannot restore %s: %s", file, buf_text(&why));
        return -EIO;
    }
    printf("%s is restored from %s\n", path, file);
    if (access(aside, F_OK) == 0)
        printf("The database that was there is now %s\n", aside);
    return 0;
}
