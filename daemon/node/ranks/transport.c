#include "node/ranks/transport.h"

#include <fcntl.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include "base/io.h"
#include "base/text.h"
#include "procfs/sockets.h"

#define MAX_DESCRIPTORS 16384

static void add_socket(struct socket_table *table, char *text, bool datagram)
{
    struct socket_line line;
    if (socket_line_parse(&line, text))
        *array_push(table) = (struct inet_socket){line.inode, datagram,
                                                  !datagram && line.state != TCP_LISTEN &&
                                                      (line.unsent || line.state == TCP_SYN_SENT)};
}

static int compare_inodes(const void *a, const void *b)
{
    const struct inet_socket *first = a, *second = b;
    return (first->inode > second->inode) - (first->inode < second->inode);
}

void socket_table_read(struct socket_table *table, const char *proc)
{
    static const char *const files[] = {"tcp", "tcp6", "udp", "udp6"};
    for (size_t i = 0; i < COUNT(files); i++) {
        char path[PATH_MAX], line[256];
        snprintf(path, sizeof path, "%s/net/%s", proc, files[i]);
        FILE *file = fopen(path, "re");
        table->failed |= !file && (errno != ENOENT || !i); /* a kernel may lack IPv6 */
        while (file && fgets(line, sizeof line, file))
            add_socket(table, line, *files[i] == 'u');
        if (file)
            fclose(file);
    }
    array_sort(table, compare_inodes);
}

void socket_table_free(struct socket_table *table)
{
    free(table->at);
    *table = (struct socket_table){0};
}

/* Any device but these may be a fabric adapter: verbs, Omni-Path, Slingshot, or one yet to come. */
static bool may_be_adapter(const char *target)
{
    static const char *const harmless[] = {"null", "zero",    "pts/",   "ptmx",   "tty",
                                           "shm/", "urandom", "random", "nvidia", "dri/",
                                           "kfd",  "xpmem",   "knem",   "gdrdrv", "hugepages/"};
    const char *device = text_after(target, "/dev/");
    for (size_t i = 0; device && i < COUNT(harmless); i++)
        if (text_after(device, harmless[i]))
            return false;
    return device;
}

static struct label network_namespace(const char *proc, const char *process)
{
    struct label name = {""};
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s/ns/net", proc, process);
    if (readlink(path, name.text, sizeof name.text - 1) < 0)
        *name.text = '\0';
    return name;
}

struct transport transport_read(const char *proc, int pid, const struct socket_table *table)
{
    const struct transport unknown = {true, true};
    char path[PATH_MAX], process[16];
    snprintf(process, sizeof process, "%d", pid);
    snprintf(path, sizeof path, "%s/%d/fd", proc, pid);
    auto_closedir DIR *folder = dir_open(AT_FDCWD, path);
    if (!folder || table->failed)
        return unknown;
    struct transport transport = {.hidden = !text_equal(network_namespace(proc, process).text,
                                                        network_namespace(proc, "self").text)};
    int left = MAX_DESCRIPTORS;
    for (struct dirent *entry; (entry = dir_next(folder));) {
        char target[64] = "";
        if (!left--)
            return unknown;
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) < 0)
            continue;
        const char *inode = text_after(target, "socket:[");
        const struct inet_socket *socket =
            inode && table->count ? bsearch(&(struct inet_socket){strtoull(inode, NULL, 10)},
                                            table->at, table->count, sizeof *socket, compare_inodes)
                                  : NULL;
        transport.undelivered |= socket && socket->undelivered;
        transport.hidden |= socket ? socket->datagram : may_be_adapter(target);
    }
    return transport;
}

static bool is_local(const struct world *local, int32_t peer)
{
    array_each (rank, &local->ranks)
        if (rank->rank == peer)
            return true;
    return false;
}

void transport_apply(struct world *local, struct rank_state *rank, struct transport transport)
{
    rank->flags |= transport.undelivered ? RANK_UNDELIVERED : 0;
    for (size_t i = rank->first_op; transport.hidden && i < rank->first_op + rank->waits; i++)
        if (local->ops.at[i].kind == OP_SEND && !is_local(local, local->ops.at[i].peer))
            local->ops.at[i].kind = OP_SMALL_SEND;
}
