/* Tells a process group from a pool or a data loader's workers, by their TCP connections. */
#include "binding/spawned_ranks.h"

#include <netinet/tcp.h>
#include <stdio.h>

#include "base/io.h"
#include "procfs/sockets.h"

#define MAX_CHILDREN 1024
#define MAX_TABLE_BYTES (32 * MB)
#define PID_WRAP_GAP 16384 /* of two pids from one clock tick, beyond which the counter wrapped */

struct child {
    int pid;
    int64_t started;
    bool has_outside_peer;
};

/* A socket of a child. It has ports if it is an established TCP connection. */
struct connection {
    uint64_t inode;
    struct child *owner;
    uint32_t ports; /* the local one in the upper half, the remote one in the lower */
};

struct family {
    struct {
        struct child *at;
        size_t count;
    } children;
    struct {
        struct connection *at;
        size_t count;
    } connections;
};

static void family_free(struct family *family)
{
    free(family->children.at);
    free(family->connections.at);
}

static bool is_spawned(int proc, int pid)
{
    auto_buf struct buf text = {0};
    struct message words;
    process_read_fields(proc, pid, "cmdline", &text, &words);
    message_each (word, &words)
        if (text_equal(word, "--multiprocessing-fork"))
            return true;
    return false;
}

static bool read_table(int proc, int pid, const char *name, struct buf *text)
{
    char path[48];
    snprintf(path, sizeof path, "%d/%s", pid, name);
    return file_read(proc, path, MAX_TABLE_BYTES, text) == 0;
}

static bool has_pytorch(int proc, int pid)
{
    auto_buf struct buf maps = {0};
    return read_table(proc, pid, "maps", &maps) && strstr(buf_text(&maps), "/libtorch");
}

static int compare_starts(const void *a, const void *b)
{
    const struct child *first = a, *second = b;
    if (first->started != second->started)
        return first->started < second->started ? -1 : 1;
    int gap = first->pid - second->pid;
    return abs(gap) < PID_WRAP_GAP ? gap : -gap;
}

static int compare_inodes(const void *a, const void *b)
{
    const struct connection *first = a, *second = b;
    return (first->inode > second->inode) - (first->inode < second->inode);
}

static int compare_ports(const void *a, const void *b)
{
    const struct connection *first = a, *second = b;
    return (first->ports > second->ports) - (first->ports < second->ports);
}

static void add_sockets(int proc, struct family *family, struct child *child)
{
    auto_ranges struct ranges inodes = {0};
    socket_inodes_read(proc, child->pid, &inodes);
    array_each (range, &inodes)
        for (uint64_t inode = range->first; inode <= range->last; inode++)
            *array_push(&family->connections) = (struct connection){inode, child};
}

static void add_ports(struct family *family, char *text)
{
    struct socket_line line;
    if (!socket_line_parse(&line, text) || line.state != TCP_ESTABLISHED)
        return;
    struct connection *known = bsearch(&(struct connection){line.inode}, family->connections.at,
                                       family->connections.count, sizeof *known, compare_inodes);
    if (known)
        known->ports = (uint32_t)line.local_port << 16 | line.remote_port;
}

/* Whether two children are connected. Ends are paired by their ports alone, since one may have an
 * IPv4 address and the other its IPv6 form. */
static bool read_connections(int proc, struct family *family)
{
    auto_buf struct buf text = {0};
    bool connected = false;
    array_each (child, &family->children)
        add_sockets(proc, family, child);
    if (!family->connections.count)
        return false;
    array_sort(&family->connections, compare_inodes);
    for (int ipv6 = 0; ipv6 <= 1; ipv6++)
        if (read_table(proc, family->children.at->pid, ipv6 ? "net/tcp6" : "net/tcp", &text))
            for (char *lines = text.data, *line; (line = strsep(&lines, "\n"));)
                add_ports(family, line);
    array_sort(&family->connections, compare_ports);
    array_each (own, &family->connections) {
        if (!own->ports)
            continue;
        const struct connection *peer =
            bsearch(&(struct connection){.ports = own->ports << 16 | own->ports >> 16},
                    family->connections.at, family->connections.count, sizeof *peer, compare_ports);
        connected |= peer && peer->owner != own->owner;
        own->owner->has_outside_peer |= !peer;
    }
    return connected;
}

static uint64_t hash_variable(uint64_t hash, const struct message *variables, const char *name)
{
    const char *value = text_or(message_text(variables, name), "");
    return text_hash(hash, value, strlen(value) + 1);
}

/* The first child's rank. Where the children all have peers elsewhere, the group spans several
 * parents, and by convention a rank is its parent's number times the children, plus its index. */
static struct rank_env number_first(int proc, int parent, const struct rank_env *env,
                                    const struct family *family)
{
    auto_buf struct buf text = {0};
    struct message variables;
    process_read_fields(proc, parent, "environ", &text, &variables);
    int64_t count = (int64_t)family->children.count,
            index = env ? env->rank : message_number(&variables, "SLURM_PROCID", 0),
            parents = env ? env->size : message_number(&variables, "SLURM_STEP_NUM_TASKS", 1);
    struct rank_env first = {RANK_BY_SPAWN, .size = (int)count, .local_size = (int)count,
                             .run = hash_variable(TEXT_HASH_START, &variables, "SLURM_STEP_ID")};
    bool spans = parents > 1 && index >= 0 && index < parents && parents < INT32_MAX / MAX_CHILDREN;
    array_each (child, &family->children)
        spans &= child->has_outside_peer;
    if (spans) {
        first.rank = (int)(index * count);
        first.size = (int)(parents * count);
        first.run = env ? ~env->run : first.run;
    } else {
        first.run =
            text_hash(hash_variable(first.run, &variables, "SLURM_PROCID"), &parent, sizeof parent);
    }
    return first;
}

void spawned_ranks_find(int proc, const struct process_tree *tree, int parent,
                        const struct rank_env *env, struct framework_ranks *out)
{
    CLEANUP(family_free) struct family family = {0};
    process_tree_each_child (i, tree, parent) {
        struct proc_stat stat;
        if (!tree->at[i].forked && family.children.count < MAX_CHILDREN &&
            is_spawned(proc, tree->at[i].pid) &&
            proc_stat_read(&stat, proc, "%d/stat", tree->at[i].pid))
            *array_push(&family.children) = (struct child){tree->at[i].pid, stat.started};
    }
    array_sort(&family.children, compare_starts);
    if (family.children.count < 2 || !read_connections(proc, &family) ||
        !has_pytorch(proc, family.children.at->pid))
        return;
    struct rank_env next = number_first(proc, parent, env, &family);
    array_each (child, &family.children) {
        *array_push(out) =
            (struct framework_rank){.pid = child->pid, .parent = parent, .env = next};
        next.rank++;
        next.local_rank++;
    }
}
