/* The socket's protocol is the same from Slurm 23.11 to 26.05. libslurm has no public call for it,
 * and its internal one has changed its arguments. */
#include "client/sack.h"

#include <arpa/inet.h>
#include <glob.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/text.h"

#define PROTOCOL_23_11 (40 << 8)
#define SACK_CREATE 64001
#define MAX_TOKEN_BYTES MB

/* Slurm accepts a token only in a process of the uid that it is restricted to. */
#define UNUSED_UID (UINT32_MAX - 1)

static int connect_to(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct timeval timeout = {.tv_sec = CREDENTIAL_DEADLINE / SECOND};
    if (strlen(path) >= sizeof address.sun_path)
        return -ENOENT;
    memcpy(address.sun_path, path, strlen(path));
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    int error = errno == EAGAIN ? -ETIMEDOUT : -ENOENT;
    close(fd);
    return error;
}

/* A daemon that has ended leaves its socket behind, so each is tried. The last pattern is for a
 * sackd that has a folder for its cluster. */
static int connect_to_any(void)
{
    static const char *const patterns[] = {"/run/slurm/sack.socket", "/run/slurmctld/sack.socket",
                                           "/run/slurmdbd/sack.socket", "/run/slurm-*/sack.socket"};
    const char *chosen = getenv("SLURM_SACK_SOCKET");
    if (chosen)
        return connect_to(chosen);
    int fd = -ENOENT;
    for (size_t i = 0; i < COUNT(patterns) && fd == -ENOENT; i++) {
        glob_t found = {0};
        glob(patterns[i], 0, NULL, &found);
        for (size_t j = 0; j < found.gl_pathc && fd == -ENOENT; j++)
            fd = connect_to(found.gl_pathv[j]);
        globfree(&found);
    }
    return fd;
}

static int receive(int fd, void *bytes, size_t length)
{
    ssize_t got = recv(fd, bytes, length, MSG_WAITALL);
    return got == (ssize_t)length ? 0 : got < 0 && errno == EAGAIN ? -ETIMEDOUT : -EPROTO;
}

int sack_create_token(const char *payload, struct buf *token)
{
    auto_close int fd = connect_to_any();
    if (fd < 0)
        return fd;
    /* The first number is the length of all that follows the version. */
    uint32_t length = (uint32_t)strlen(payload);
    uint32_t numbers[] = {htonl(16 + length), htonl(SACK_CREATE), htonl(UNUSED_UID), htonl(length)};
    auto_buf struct buf request = {0};
    buf_add(&request, &(uint16_t){htons(PROTOCOL_23_11)}, sizeof(uint16_t));
    buf_add(&request, numbers, sizeof numbers);
    buf_puts(&request, payload);
    if (request.failed ||
        send(fd, request.data, request.length, MSG_NOSIGNAL) != (ssize_t)request.length)
        return -EPROTO;

    int error = receive(fd, &length, sizeof length);
    length = ntohl(length);
    if (error || !length || length > MAX_TOKEN_BYTES)
        return error ? error : -EPROTO;
    auto_free char *text = xcalloc(1, (size_t)length + 1);
    error = receive(fd, text, length);
    if (!error)
        buf_puts(token, text);
    return error;
}
