/* The database is inspected only through SQLite's own descriptors and by stat: closing another
 * descriptor of it would drop this process's POSIX locks. The offsets used here are from SQLite's
 * documents "Database File Format" and "WAL-mode File Format". */
#include "hub/db/store_files.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "hub/db/store.h"

#define WAL_HEADER_BYTES 32
#define WAL_FRAME_HEADER_BYTES 24
#define WAL_INDEX_REGION_BYTES 32768

enum { DATABASE, WAL, WAL_INDEX };

static const char *const suffixes[STORE_FILE_COUNT] = {"", "-wal", "-shm"};

/* WAL mode needs memory shared through a mapped file, and reliable locks. A network filesystem
 * gives neither between machines, and FUSE may be any of them. */
const char *store_unsafe_filesystem(uint32_t type)
{
    static const struct {
        uint32_t type;
        const char *name;
    } unsafe[] = {{0x6969, "NFS"},        {0x517b, "SMB"},        {0xff534d42, "CIFS"},
                  {0xfe534d42, "CIFS"},   {0x0bd00bd0, "Lustre"}, {0x47504653, "GPFS"},
                  {0x00c36400, "CephFS"}, {0x65735546, "FUSE"},   {0x19830326, "BeeGFS"},
                  {0xaad7aaea, "PanFS"},  {0x18031977, "WekaFS"}, {0x20030528, "OrangeFS"},
                  {0x01161970, "GFS2"},   {0x7461636f, "OCFS2"},  {0x01021997, "9p"},
                  {0x5346414f, "AFS"},    {0x6b414653, "AFS"}};
    for (size_t i = 0; i < COUNT(unsafe); i++)
        if (unsafe[i].type == type)
            return unsafe[i].name;
    return NULL;
}

bool store_check_filesystem(const char *path, struct buf *why)
{
    struct statfs filesystem;
    auto_free char *copy = xstrdup(path);
    bool known = statfs(path, &filesystem) == 0 || statfs(dirname(copy), &filesystem) == 0;
    const char *name = known ? store_unsafe_filesystem((uint32_t)filesystem.f_type) : NULL;
    if (name)
        buf_printf(
            why,
            "it is on %s, where SQLite's locks and shared memory are not safe. Set state_dir "
            "to a folder on a local disk. To keep a database, run rollcall-hub --backup FILE "
            "before that change and rollcall-hub --restore FILE after it",
            name);
    return !name;
}

/* SQLite resolves symbolic links, and keeps its logs beside the real file. The caller frees it. */
static char *file_name(const struct store *store, int which)
{
    return text_format("%s%s", which == DATABASE ? store->path : store->real_path, suffixes[which]);
}

/* 0 if the name leads to the connection's file, -EEXIST if to another, or stat's error. */
static int find_file(const struct store *store, int which, struct stat *file)
{
    auto_free char *name = file_name(store, which);
    if (stat(name, file) < 0)
        return -errno;
    return file->st_dev == store->files[which].device && file->st_ino == store->files[which].inode
               ? 0
               : -EEXIST;
}

void store_files_record(struct store *store)
{
    store_run(store, "SELECT count(*) FROM sqlite_master", {0}); /* opens the logs */
    text_replace(&store->real_path, sqlite3_db_filename(store->db, "main"));
    for (int which = 0; store->real_path && which < STORE_FILE_COUNT; which++) {
        struct stat file = {0};
        find_file(store, which, &file);
        store->files[which] = (struct store_file){file.st_dev, file.st_ino, file.st_size};
    }
}

static sqlite3_file *open_file(struct store *store, int opcode)
{
    sqlite3_file *file = NULL;
    sqlite3_file_control(store->db, "main", opcode, (void *)&file);
    return file && file->pMethods ? file : NULL;
}

static int64_t page_bytes(uint32_t field)
{
    return field == 1 ? 65536 : field;
}

/* A VACUUM shrinks the file too, but its header then agrees. A backup's header is not in WAL mode.
 */
static bool is_overwritten(struct store *store)
{
    sqlite3_file *file = open_file(store, SQLITE_FCNTL_FILE_POINTER);
    unsigned char header[32] = {0};
    sqlite3_int64 size = 0;
    if (!file || file->pMethods->xFileSize(file, &size) != SQLITE_OK)
        return false;
    int result = file->pMethods->xRead(file, header, sizeof header, 0);
    if (result != SQLITE_OK)
        return result == SQLITE_IOERR_SHORT_READ;
    int64_t pages = 0;
    for (int i = 28; i < 32; i++)
        pages = pages << 8 | header[i];
    if (memcmp(header, "SQLite format 3", 16) != 0 || header[18] != 2 ||
        (size < store->files[DATABASE].size &&
         size < pages * page_bytes((uint32_t)header[16] << 8 | header[17])))
        return true;
    store->files[DATABASE].size = size;
    return false;
}

/* Whether the log is shorter than its index says. A checkpoint that empties it resets the index
 * first. */
static bool log_is_truncated(struct store *store)
{
    sqlite3_file *file = open_file(store, SQLITE_FCNTL_FILE_POINTER);
    sqlite3_file *log = open_file(store, SQLITE_FCNTL_JOURNAL_POINTER);
    volatile void *region = NULL;
    sqlite3_int64 size = 0;
    if (!file || !log ||
        file->pMethods->xShmMap(file, 0, WAL_INDEX_REGION_BYTES, false, &region) != SQLITE_OK ||
        !region)
        return false;
    const volatile struct {
        uint8_t unused[14];
        uint16_t page_size;
        uint32_t frames;
    } *index = region;
    int64_t frames = index->frames;
    return frames && log->pMethods->xFileSize(log, &size) == SQLITE_OK &&
           size < WAL_HEADER_BYTES +
                      frames * (WAL_FRAME_HEADER_BYTES + page_bytes(index->page_size)) &&
           frames == index->frames;
}

static bool is_gone(int found)
{
    return found == -ENOENT || found == -ENOTDIR || found == -EEXIST;
}

enum store_loss store_files_check(struct store *store)
{
    struct stat file;
    if (!store->files[DATABASE].inode || store->damage.length)
        return STORE_INTACT;
    if (is_overwritten(store))
        return STORE_OVERWRITTEN;
    int found = find_file(store, DATABASE, &file);
    if (is_gone(found))
        return found == -EEXIST ? STORE_REPLACED : STORE_DELETED;
    if (log_is_truncated(store))
        return STORE_LOG_TRUNCATED;
    return is_gone(find_file(store, WAL, &file)) || is_gone(find_file(store, WAL_INDEX, &file))
               ? STORE_LOG_DELETED
               : STORE_INTACT;
}

/* The connection's logs would corrupt another database of that name. Logs that came with such a
 * database stay with it. If the name is to be the store's again, they are renamed. */
static void clear_logs(const struct store *store, bool keeps_name, const char *spare_path)
{
    for (int which = WAL; which <= WAL_INDEX; which++) {
        struct stat file;
        auto_free char *name = file_name(store, which);
        auto_free char *aside = text_format("%s.found%s", spare_path, suffixes[which]);
        int found = find_file(store, which, &file);
        if (found == 0)
            unlink(name);
        else if (found == -EEXIST && keeps_name)
            rename(name, aside);
    }
}

static bool rename_no_replace(const char *from, const char *to)
{
    auto_free char *copy = xstrdup(to);
    auto_close int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (link(from, to) < 0)
        return false;
    unlink(from);
    fsync(folder);
    return true;
}

int store_files_recover(struct store *store, enum store_loss loss, const char *spare_path,
                        struct buf *why)
{
    auto_free char *path = xstrdup(store->path);
    if ((loss == STORE_DELETED || loss == STORE_REPLACED) &&
        store_copy_pages(store->db, spare_path, why) < 0)
        return -EIO;
    if (loss == STORE_LOG_DELETED &&
        sqlite3_wal_checkpoint_v2(store->db, NULL, SQLITE_CHECKPOINT_FULL, NULL, NULL)) {
        buf_puts(why, sqlite3_errmsg(store->db));
        return -EIO;
    }
    /* Closing would copy the log into a file that may no longer be the store's. */
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    bool keeps_name = loss != STORE_REPLACED && loss != STORE_OVERWRITTEN;
    clear_logs(store, keeps_name, spare_path);
    if (loss == STORE_DELETED)
        keeps_name = rename_no_replace(spare_path, path);
    store_reopen(store, keeps_name ? path : spare_path);
    return 0;
}
