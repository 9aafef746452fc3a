/* The database's files: which filesystems can hold them, and what to do when they are deleted,
 * replaced or truncated while they are open. */
#pragma once

#include "hub/db/store.h"

enum store_loss {
    STORE_INTACT,
    STORE_DELETED,       /* the database's name is gone; the connection still has all of it */
    STORE_REPLACED,      /* another file has that name; the connection still has all of it */
    STORE_LOG_DELETED,   /* the -wal or -shm file is gone or replaced; nothing is lost */
    STORE_LOG_TRUNCATED, /* changes since the latest checkpoint are lost */
    STORE_OVERWRITTEN,   /* truncated, or overwritten in place; the content is lost */
};

/* The name of a filesystem that cannot hold the database, from statfs's f_type; otherwise NULL. */
const char *store_unsafe_filesystem(uint32_t type);

/* Whether the database at `path`, which need not exist yet, is on a safe filesystem. If not, `why`
 * says so, and what to do. */
bool store_check_filesystem(const char *path, struct buf *why);

/* Remembers which files the open connection uses. */
void store_files_record(struct store *store);

/* Compares the files on disk with those. */
enum store_loss store_files_check(struct store *store);

/* Saves what can be saved, and reopens the store on it. If a file that is not the store's has the
 * database's name, it is left alone and the store moves to `spare_path`. On failure `why` says why,
 * and the call can be repeated. */
int store_files_recover(struct store *store, enum store_loss loss, const char *spare_path,
                        struct buf *why);
