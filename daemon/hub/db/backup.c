/* --backup and --restore. A copy is made under another name and checked whole before it takes the
 * place of anything, and a restore deletes nothing. */
#include "hub/db/backup.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/user.h"
#include "hub/core/service.h"
#include "hub/db/store.h"
#include "hub/db/store_files.h"

#define PATIENCE (10 * SECOND) /* for a hub that is recovering its log */

static void close_database(sqlite3 **db)
{
    sqlite3_close(*db);
}

static bool fail_on(const char *path, struct buf *why)
{
    buf_printf(why, "%s: %s", path, strerror(errno));
    return false;
}

/* In one step, so from one moment. The hub's writes go on meanwhile, to its log. */
static bool copy_pages(const char *from, const char *to, struct buf *why)
{
    CLEANUP(close_database) sqlite3 *source = NULL, *copy = NULL;
    if (access(from, R_OK) < 0)
        return fail_on(from, why);
    if (store_make_draft(to) < 0)
        return fail_on(to, why);
    int result = sqlite3_open_v2(from, &source, SQLITE_OPEN_READONLY, NULL);
    sqlite3_busy_timeout(source, (int)PATIENCE);
    if (result == SQLITE_OK)
        result = sqlite3_open_v2(to, &copy, SQLITE_OPEN_READWRITE, NULL);
    sqlite3_backup *backup = result ? NULL : sqlite3_backup_init(copy, "main", source, "main");
    if (backup)
        result = sqlite3_backup_step(backup, -1);
    sqlite3_backup_finish(backup);
    if (result != SQLITE_DONE)
        buf_puts(why, sqlite3_errstr(result ? result : sqlite3_errcode(copy)));
    return result == SQLITE_DONE;
}

/* Since the backup, Slurm may have been told anything about the nodes that were held then. */
static void note_restore(struct store *store, const char *file)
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

static bool draft_copy(const char *from, const char *draft, bool restoring, struct buf *why)
{
    struct store store = {0};
    if (!copy_pages(from, draft, why))
        return false;
    if (store_open_copy(&store, draft) == 0 && restoring)
        note_restore(&store, from);
    buf_puts(why, buf_text(&store.error));
    store_close(&store);
    return !why->length;
}

static bool put_in_place(const char *draft, const char *path, struct buf *why)
{
    auto_free char *name = strdup(path);
    auto_close int file = open(draft, O_RDONLY | O_CLOEXEC);
    auto_close int folder = name ? open(dirname(name), O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (file < 0 || fsync(file) < 0 || rename(draft, path) < 0)
        return fail_on(path, why);
    fsync(folder);
    return true;
}

/* rename would replace a device or a link, and the hub's own files must stay the hub's. */
static bool may_replace(const char *file, const char *folder, struct buf *why)
{
    struct stat old, own, beside;
    auto_free char *name = strdup(file);
    if (lstat(file, &old) == 0 && !S_ISREG(old.st_mode))
        buf_printf(why, "%s is not a plain file", file);
    else if (name && stat(folder, &own) == 0 && stat(dirname(name), &beside) == 0 &&
             own.st_dev == beside.st_dev && own.st_ino == beside.st_ino)
        buf_puts(why, "name a file outside state_dir");
    return !why->length;
}

int backup_make(struct service *service, const char *file)
{
    auto_buf struct buf why = {0};
    auto_free char *path = store_path(service->config.state_dir);
    auto_free char *draft = text_format("%s.%d.new", file, getpid());
    if (!path || !draft)
        return -ENOMEM;
    if (may_replace(file, service->config.state_dir, &why) &&
        draft_copy(path, draft, false, &why) && put_in_place(draft, file, &why))
        return 0;
    unlink(draft);
    log_error("cannot back up %s: %s", path, buf_text(&why));
    return -EIO;
}

/* A log belongs to its database alone, and would damage another. */
static bool set_aside(const char *path, const char *aside, struct buf *why)
{
    static const char *const ends[] = {"", "-wal", "-shm"};
    for (size_t i = 0; i < COUNT(ends); i++) {
        auto_free char *from = text_format("%s%s", path, ends[i]);
        auto_free char *to = text_format("%s%s", aside, ends[i]);
        if (!from || !to || (rename(from, to) < 0 && errno != ENOENT))
            return fail_on(path, why);
    }
    return true;
}

/* Root may restore for a hub that runs as SlurmUser. */
static bool hand_over(const struct service *service, const char *draft, struct buf *why)
{
    struct stat folder;
    if (geteuid() != 0)
        return true;
    return (stat(service->config.state_dir, &folder) == 0 &&
            lchown(draft, folder.st_uid, folder.st_gid) == 0 &&
            fchown(service->lock, folder.st_uid, folder.st_gid) == 0) ||
           fail_on(draft, why);
}

int backup_restore(struct service *service, const char *file)
{
    auto_buf struct buf why = {0};
    auto_free char *path = store_path(service->config.state_dir);
    auto_free char *draft = path ? text_format("%s.new", path) : NULL;
    auto_free char *aside =
        path ? text_format("%s.before-%lld", path, (long long)clock_wall()) : NULL;
    if (!draft || !aside)
        return -ENOMEM;
    if (!store_check_filesystem(path, &why) || !draft_copy(file, draft, true, &why) ||
        !hand_over(service, draft, &why) || !set_aside(path, aside, &why) ||
        !put_in_place(draft, path, &why)) {
        unlink(draft);
        log_error("cannot restore %s: %s", file, buf_text(&why));
        return -EIO;
    }
    printf("%s is restored from %s\n", path, file);
    if (access(aside, F_OK) == 0)
        printf("The database that was there is now %s\n", aside);
    return 0;
}
