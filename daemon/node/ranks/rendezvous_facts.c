#include "node/ranks/rendezvous_facts.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include "base/io.h"
#include "binding/process_tree.h"
#include "job/missing_peers.h"
#include "procfs/sockets.h"

#define MAX_PROCESSES 4096

/* One of the process's TCP sockets. Addresses are in hex, as /proc shows them. */
struct tcp_socket {
    char local[33], remote[33];
    unsigned long port, state;
};

struct tcp_sockets {
    struct tcp_socket *at;
    size_t count;
};

static void read_sockets(int pid, const char *table, const struct ranges *inodes,
                         struct tcp_sockets *out)
{
    char path[48], line[256];
    snprintf(path, sizeof path, "/proc/%d/net/%s", pid, table);
    FILE *file = fopen(path, "re");
    while (file && fgets(line, sizeof line, file)) {
        struct socket_line read;
        if (!socket_line_parse(&read, line) || !ranges_has(inodes, read.inode))
            continue;
        struct tcp_socket *socket = array_push(out);
        *socket = (struct tcp_socket){.port = read.local_port, .state = read.state};
        text_set(socket->local, read.local);
        text_set(socket->remote, read.remote);
    }
    if (file)
        fclose(file);
}

/* A connection within this host has one address at both ends, or one in 127/8. The kernel prints
 * that in host byte order. */
static bool is_remote(const struct tcp_socket *socket)
{
    const char *ipv4 =
        text_or(text_after(socket->remote, "0000000000000000FFFF0000"), socket->remote);
    return socket->state == TCP_ESTABLISHED && !text_equal(socket->local, socket->remote) &&
           !(strlen(ipv4) == 8 && text_equal(ipv4 + 6, "7F"));
}

/* For a server only its clients count, and not a connection to a logging service. */
static void read_connections(int proc, int pid, struct peer_wait *wait)
{
    auto_ranges struct ranges inodes = {0}, ports = {0};
    auto_names struct names hosts = {0};
    struct tcp_sockets sockets = {0};
    socket_inodes_read(proc, pid, &inodes);
    read_sockets(pid, "tcp", &inodes, &sockets);
    read_sockets(pid, "tcp6", &inodes, &sockets);
    array_each (socket, &sockets)
        if (socket->state == TCP_LISTEN)
            ranges_add(&ports, (uint32_t)socket->port, (uint32_t)socket->port);
    wait->serves_store &= ports.count > 0;
    array_each (socket, &sockets)
        if (is_remote(socket) && !names_has(&hosts, socket->remote) &&
            (!wait->serves_store || ranges_has(&ports, (uint32_t)socket->port)))
            names_add(&hosts, socket->remote);
    wait->remote_hosts = (int64_t)hosts.count;
    free(sockets.at);
}

static bool has_launcher(int proc, const struct live_step *step)
{
    struct process_tree tree = {0}, own = {0};
    struct proc_stat stat;
    bool found = false;
    process_tree_read(&tree);
    array_each (task, &step->report.tasks)
        if (!task->ended)
            process_tree_descend(&tree, (int)task->pid, MAX_PROCESSES, &own);
    array_each (process, &own)
        found |= process->launcher || (proc_stat_read(&stat, proc, "%d/stat", process->pid) &&
                                       text_in_list("ssh,rsh,pdsh,clush", stat.name));
    free(own.at);
    free(tree.at);
    return found;
}

void rendezvous_facts_read(const struct live_step *step, int pid, struct peer_wait *wait)
{
    auto_close int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_buf struct buf command = {0}, environment = {0};
    struct message words = {0}, variables = {0};
    process_read_fields(proc, pid, "cmdline", &command, &words);
    process_read_fields(proc, pid, "environ", &environment, &variables);
    wait->expected = wait->by_torchrun ? missing_peers_least_nodes(&words, &variables)
                                       : max64(message_number(&variables, "WORLD_SIZE", 0), 0);
    wait->has_launcher = has_launcher(proc, step);
    read_connections(proc, pid, wait);
}
