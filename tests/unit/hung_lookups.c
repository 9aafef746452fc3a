/* A preloaded name service in which "ann" is uid 4242 and "hub.test" is 127.0.0.1. All lookups hang
 * while the file $HANG_WHILE exists. */
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC visibility push(default)

static struct passwd ann = {"ann", "x", 4242, 4242, "", "/", "/bin/sh"};

/* The hub's Slurm helper needs real names, or the hub would know no node. */
__attribute__((constructor)) static void spare_slurm_helper(int argc, char **argv)
{
    (void)argc;
    if (strcmp(program_invocation_short_name, "rollcall-slurm") == 0 && getenv("LD_PRELOAD") &&
        unsetenv("LD_PRELOAD") == 0)
        execv("/proc/self/exe", argv);
}

static void hang(void)
{
    const char *path = getenv("HANG_WHILE");
    while (path && access(path, F_OK) == 0)
        usleep(10000);
}

struct passwd *getpwuid(uid_t uid)
{
    hang();
    return uid == ann.pw_uid ? &ann : NULL;
}

int getpwuid_r(uid_t uid, struct passwd *resultbuf, char *buffer, size_t buflen,
               struct passwd **result)
{
    (void)resultbuf, (void)buffer, (void)buflen;
    *result = getpwuid(uid);
    return 0;
}

struct passwd *getpwnam(const char *name)
{
    hang();
    return strcmp(name, ann.pw_name) == 0 ? &ann : NULL;
}

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai)
{
    __typeof__(getaddrinfo) *next = dlsym(RTLD_NEXT, "getaddrinfo");
    struct addrinfo numeric = {.ai_flags = AI_NUMERICHOST};
    bool is_address = !name || !strpbrk(name, "ghijklmnopqrstuvwxyz");
    if (is_address || (req && req->ai_flags & AI_NUMERICHOST))
        return next(name, service, req, pai);
    hang();
    return strcmp(name, "hub.test") == 0 ? next("127.0.0.1", service, &numeric, pai) : EAI_NONAME;
}
