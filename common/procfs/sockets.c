#include "procfs/sockets.h"

#include <stdio.h>

#include "base/io.h"
#include "base/text.h"

#define MAX_DESCRIPTORS 16384

static uint16_t cut_port(char *address)
{
    strsep(&address, ":");
    return (uint16_t)strtoul(text_or(address, ""), NULL, 16);
}

/* A line is: slot, local, remote, state, sent:received queues, timer, retries, uid, probes, inode.
 */
bool socket_line_parse(struct socket_line *out, char *line)
{
    char *columns[10], *rest;
    for (size_t i = 0; i < COUNT(columns); i++)
        if (!(columns[i] = strtok_r(i ? NULL : line, " ", &rest)))
            return false;
    *out = (struct socket_line){columns[1],
                                columns[2],
                                cut_port(columns[1]),
                                cut_port(columns[2]),
                                (unsigned)strtoul(columns[3], NULL, 16),
                                strtoull(columns[4], NULL, 16),
                                (uint32_t)strtoul(columns[9], NULL, 10)};
    return out->inode;
}

void socket_inodes_read(int proc, int pid, struct ranges *inodes)
{
    char path[32];
    snprintf(path, sizeof path, "%d/fd", pid);
    auto_closedir DIR *folder = dir_open(proc, path);
    struct dirent *entry;
    for (int left = MAX_DESCRIPTORS; folder && left && (entry = dir_next(folder)); left--) {
        char target[48] = "";
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) < 0 ||
            !text_after(target, "socket:["))
            continue;
        uint32_t inode = (uint32_t)strtoul(text_after(target, "socket:["), NULL, 10);
        ranges_add(inodes, inode, inode);
    }
}
