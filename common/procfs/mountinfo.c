/* Parses /proc/self/mountinfo. */
#include "procfs/mountinfo.h"

#include "base/io.h"
#include "base/text.h"

bool mount_type_is_network(const char *type)
{
    /* These serve a machine's own containers and desktops. */
    if (text_in_list("fuse.lxcfs fuse.snapfuse fuse.squashfuse fuse.fuse-overlayfs fuse.portal "
                     "fuse.gvfsd-fuse",
                     type))
        return false;
    return text_after(type, "fuse.") ||
           text_in_list("nfs nfs4 lustre gpfs mmfs beegfs ceph cifs smb3 glusterfs panfs wekafs "
                        "pvfs2 afs dvs gfs2 ocfs2 9p virtiofs fuse",
                        type);
}

bool mount_type_is_disk(const char *type)
{
    return text_in_list("ext2 ext3 ext4 xfs btrfs f2fs zfs", type);
}

/* The kernel writes a space as \040. */
static char *unescape(char *text)
{
    char *to = strchr(text, '\\');
    if (!to)
        return text;
    for (const char *at = to; *at; to++) {
        bool escaped = *at == '\\' && strspn(at + 1, "01234567") >= 3;
        *to = (char)(escaped ? (at[1] - '0') * 64 + (at[2] - '0') * 8 + (at[3] - '0') : *at);
        at += escaped ? 4 : 1;
    }
    *to = '\0';
    return text;
}

static bool starts_read_only(const char *options)
{
    return text_equal(options, "ro") || text_after(options, "ro,");
}

/* "ID PARENT DEVICE ROOT PATH OPTIONS [TAG...] - TYPE SOURCE OPTIONS" */
static bool read_line(char *line, struct mounted *mount)
{
    char *own[6], *shared[3], *rest = strstr(line, " - ");
    if (!rest)
        return false;
    *rest = '\0';
    rest += strlen(" - ");
    for (size_t i = 0; i < COUNT(own); i++)
        if (!(own[i] = strsep(&line, " ")))
            return false;
    for (size_t i = 0; i < COUNT(shared); i++)
        if (!(shared[i] = strsep(&rest, " ")))
            return false;
    const char *owner = text_after(shared[0], "fuse") ? strstr(shared[2], "user_id=") : NULL;
    bool below = starts_read_only(shared[2]) || strstr(shared[2], ",emergency_ro");
    *mount = (struct mounted){.path = unescape(own[4]),
                              .type = shared[0],
                              .source = unescape(shared[1]),
                              .id = strtoull(own[0], NULL, 10),
                              .whole = text_equal(own[3], "/"),
                              .read_only = below || starts_read_only(own[5]),
                              .forced = below && !starts_read_only(own[5])};
    return *mount->path == '/' && (!owner || !strtoul(owner + strlen("user_id="), NULL, 10));
}

int mount_table_read(struct mount_table *table, struct file_cache *cache, int live)
{
    int error = file_cache_read(cache, live, MOUNTINFO, MAX_MOUNT_TABLE_BYTES, &table->text);
    for (char *rest = table->text.data, *line; !error && (line = strsep(&rest, "\n"));) {
        struct mounted mount, *slot;
        if (!read_line(line, &mount))
            continue;
        if (!(slot = array_push(table)))
            return -ENOMEM;
        *slot = mount;
    }
    return error ? error : table->count ? 0 : -ENODATA;
}

void mount_table_free(struct mount_table *table)
{
    free(table->at);
    buf_free(&table->text);
}

bool path_is_under(const char *path, const char *folder)
{
    const char *rest = text_after(path, folder);
    return rest && (!*rest || *rest == '/' || text_equal(folder, "/"));
}

const struct mounted *mount_table_at(const struct mount_table *table, const char *path)
{
    for (size_t i = table->count; i-- > 0;)
        if (strcmp(table->at[i].path, path) == 0)
            return &table->at[i];
    return NULL;
}

const struct mounted *mount_table_holder(const struct mount_table *table, const char *path)
{
    const struct mounted *holder = NULL;
    array_each (mount, table)
        if (path_is_under(path, mount->path) &&
            (!holder || strlen(mount->path) >= strlen(holder->path)))
            holder = mount;
    return holder;
}

bool mount_table_automounts(const struct mount_table *table, const char *path)
{
    array_each (mount, table)
        if (text_equal(mount->type, "autofs") && path_is_under(path, mount->path))
            return true;
    return false;
}
