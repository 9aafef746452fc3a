/* Files, and descriptors under a deadline. Deadlines are times on clock_steady. */
#pragma once

#include "base/buf.h"

/* Replaces the buffer's content with the file's. `dir` is as for openat. Never waits for a pipe.
 * -EFBIG past `limit`. */
int file_read(int dir, const char *path, size_t limit, struct buf *out);

/* The first line of a small file, without trailing white space. */
int file_read_line(int dir, const char *path, char *out, size_t size);

/* Cuts a text down to its first line, without trailing white space. */
void file_cut_line(char *text);

/* Replaces a file atomically. */
int file_replace(const char *path, const char *bytes, size_t length);

/* The absolute path without symbolic links, or NULL. The caller frees it. */
char *file_real_path(const char *path);

/* Opens a directory, from `dir` as for openat. NULL on failure. */
DIR *dir_open(int dir, const char *path);

/* The next entry other than "." and "..". */
struct dirent *dir_next(DIR *dir);

/* Writes all the bytes, retrying after short writes and signals. */
int fd_write_all(int fd, const void *bytes, size_t length);

/* Waits for poll `events`, through signals. -ETIMEDOUT at the deadline. */
int fd_wait(int fd, short events, int64_t deadline);

/* Appends all that comes until end of file. -EFBIG past `limit`. */
int fd_read_all(int fd, size_t limit, int64_t deadline, struct buf *out);
