#include "base/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"

#define PASSED (SPAWN_EXTRA_FD + 1)

/* Calls `visit` for each open descriptor from `first` on. Without /proc, for each possible one. */
static void each_descriptor(int first, void (*visit)(int fd, void *context), void *context)
{
    auto_closedir DIR *open_fds = dir_open(AT_FDCWD, "/proc/self/fd");
    for (int fd = first, limit = open_fds ? 0 : getdtablesize(); fd < limit; fd++)
        visit(fd, context);
    for (struct dirent *entry; open_fds && (entry = dir_next(open_fds));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd >= first && fd != dirfd(open_fds))
            visit(fd, context);
    }
}

static void close_now(int fd, void *unused)
{
    (void)unused;
    close(fd);
}

/* close_range needs Linux 5.9, and seccomp filters may refuse it. */
static void close_from(int first)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    each_descriptor(first, close_now, NULL);
}

/* Gives each descriptor to be passed a number from PASSED on, so that none overwrites another as
 * they are put in place. `copies` gets the new descriptors, or -1 where none was needed. */
static bool move_aside(const struct spawn *setup, int sources[PASSED], int copies[PASSED])
{
    const int wanted[PASSED] = {setup->input, setup->output, setup->errors, setup->extra};
    bool moved = true;
    for (int i = 0; i < PASSED; i++) {
        bool low = wanted[i] >= 0 && wanted[i] < PASSED;
        copies[i] = low ? fcntl(wanted[i], F_DUPFD_CLOEXEC, PASSED) : -1;
        sources[i] = low ? copies[i] : wanted[i];
        moved &= !low || copies[i] >= 0;
    }
    return moved;
}

static bool set_up_child(const struct spawn *setup, pid_t parent)
{
    int sources[PASSED], copies[PASSED];
    sigset_t none;
    if (setup->group == SPAWN_NEW_GROUP)
        setpgid(0, 0);
    if (setup->group == SPAWN_NEW_SESSION)
        setsid();
    if (setup->name)
        prctl(PR_SET_NAME, setup->name);
    if (setup->crash_signal &&
        (prctl(PR_SET_PDEATHSIG, setup->crash_signal) < 0 || getppid() != parent))
        return false;
    if (!move_aside(setup, sources, copies))
        return false;
    for (int fd = 0; fd < PASSED; fd++) {
        close(fd);
        if (sources[fd] >= 0 ? dup3(sources[fd], fd, fd == SPAWN_EXTRA_FD ? O_CLOEXEC : 0) < 0
                             : fd != SPAWN_EXTRA_FD && open("/dev/null", O_RDWR) != fd)
            return false;
    }
    close_from(PASSED);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&none);
    return sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

/* Signals are blocked across the fork, so that none of the caller's handlers runs in the child. */
pid_t spawn_call(const struct spawn *setup, void (*work)(void *context), void *context)
{
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    pid_t parent = getpid(), pid = fork();
    if (pid == 0) {
        if (!set_up_child(setup, parent))
            _exit(EXIT_FAILURE);
        work(context);
        _exit(EXIT_SUCCESS);
    }
    pid = pid < 0 ? -errno : pid;
    if (pid > 0 && setup->group == SPAWN_NEW_GROUP)
        setpgid(pid, pid); /* so that the caller can signal the group at once */
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return pid;
}

#if !__GLIBC_PREREQ(2, 34)
static void close_in_child(int fd, void *files)
{
    if (!(fcntl(fd, F_GETFD) & FD_CLOEXEC))
        posix_spawn_file_actions_addclose(files, fd);
}
#endif

static int plan_descriptors(posix_spawn_file_actions_t *files, const int sources[PASSED])
{
    int error = 0;
    for (int fd = 0; fd < PASSED && !error; fd++)
        error = sources[fd] >= 0 ? posix_spawn_file_actions_adddup2(files, sources[fd], fd)
                : fd == SPAWN_EXTRA_FD
                    ? posix_spawn_file_actions_addclose(files, fd)
                    : posix_spawn_file_actions_addopen(files, fd, "/dev/null", O_RDWR, 0);
#if __GLIBC_PREREQ(2, 34)
    return error ? error : posix_spawn_file_actions_addclosefrom_np(files, PASSED);
#else
    each_descriptor(PASSED, close_in_child, files);
    return error;
#endif
}

pid_t spawn_program(const struct spawn *setup, const char *path, char *const argv[],
                    char *const env[])
{
    static const short groups[] = {0, POSIX_SPAWN_SETPGROUP, POSIX_SPAWN_SETSID};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t all, none;
    int sources[PASSED], copies[PASSED];
    pid_t pid = -1;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, (short)(POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK |
                                                  groups[setup->group]));
    int error = move_aside(setup, sources, copies) ? plan_descriptors(&files, sources) : EMFILE;
    if (error == ENOMEM)
        alloc_checked(NULL);
    if (!error)
        error = path ? posix_spawnp(&pid, path, &files, &attributes, argv, env) : ENOENT;
    for (int i = 0; i < PASSED; i++)
        close_pointer(&copies[i]);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return error ? -error : pid;
}

bool spawn_wait(pid_t pid, int *status, int64_t timeout)
{
    int64_t began = clock_steady();
    while (waitpid(pid, status, WNOHANG) == 0) {
        int64_t waited = clock_steady() - began;
        if (waited > timeout)
            return false;
        usleep((useconds_t)min64(1 + waited / 10, 20) * 1000);
    }
    return true;
}
