/* A bounded walk over a folder that users can write to. */
#include "health/tree.h"

#include <fcntl.h>

#include "base/io.h"

struct walk {
    tree_visit *visit;
    void *context;
    dev_t device;
    size_t entries;
};

static void walk_folder(struct walk *walk, int fd, int depth)
{
    auto_closedir DIR *dir = dir_open(fd, ".");
    for (struct dirent *entry; dir && walk->entries < MAX_SHM_ENTRIES && (entry = dir_next(dir));) {
        struct stat file;
        walk->entries++;
        /* A user's FUSE mount could block this; it refuses root, so the stat fails at once. */
        if (fstatat(fd, entry->d_name, &file, AT_SYMLINK_NOFOLLOW) < 0 ||
            file.st_dev != walk->device)
            continue;
        if (S_ISDIR(file.st_mode) && depth < MAX_SHM_DEPTH) {
            auto_close int inner =
                openat(fd, entry->d_name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
            if (inner >= 0)
                walk_folder(walk, inner, depth + 1);
        }
        walk->visit(walk->context, fd, entry->d_name, &file);
    }
}

void tree_walk(int dir, const char *path, tree_visit *visit, void *context)
{
    struct stat top;
    auto_close int fd = openat(dir, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, &top) == 0)
        walk_folder(&(struct walk){visit, context, top.st_dev, 0}, fd, 1);
}
