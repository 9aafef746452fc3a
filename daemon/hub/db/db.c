#include "hub/db/db.h"

#include "hub/core/service.h"
#include "hub/db/store.h"

struct store database;

static void (*on_rollback)(void);

int db_open(void)
{
    auto_free char *path = store_path(hub_config()->state_dir);
    int error = store_open(&database, path);
    if (error)
        log_error("cannot use %s, and have left it as it is: %s", path, db_error());
    return error;
}

void db_close(void)
{
    store_close(&database);
    database = (struct store){0};
}

void db_begin(bool durable)
{
    store_begin(&database, durable);
}

void db_on_rollback(void (*callback)(void))
{
    on_rollback = callback;
}

void database_invalidate_caches(void)
{
    if (on_rollback)
        on_rollback();
}

int db_commit(void)
{
    bool failing = database.failure.length;
    int error = store_commit(&database);
    if (error && !failing)
        log_error("cannot write to the database: %s; nothing is drained until it can", db_error());
    else if (failing && !database.failure.length)
        log_info("the database can be written again");
    if (error)
        database_invalidate_caches();
    return error;
}

const char *db_error(void)
{
    return buf_text(&database.error);
}

bool db_is_corrupt(void)
{
    return database.damage.length;
}

bool db_is_writable(void)
{
    return !database.failure.length && !db_is_corrupt();
}

int64_t db_size(void)
{
    return store_number(&database, 0,
                        "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
                        {0});
}

void db_findings(struct findings *out)
{
    if (database.damage.length)
        finding_advise(findings_add(out, CODE_HUB_DAMAGED, SEVERITY_FAIL, BLAME_SITE,
                                    "the hub's database %s is damaged, and is left as it is: %s",
                                    database.path, buf_text(&database.damage)),
                       "Nothing is stored, drained or returned. Stop the hub, and run rollcall-hub "
                       "--restore FILE or move the database away.");
    else if (database.failure.length)
        finding_advise(findings_add(out, CODE_HUB_CANNOT_STORE, SEVERITY_FAIL, BLAME_SITE,
                                    "the hub cannot write to %s: %s", database.path,
                                    buf_text(&database.failure)),
                       "Until it can, nothing is drained or returned, and the nodes keep their "
                       "events.");
}
