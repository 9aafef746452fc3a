/* A SPANK plugin that stands in for pyxis and enroot. It has their name, options and order of
 * events: in task_init, one task of a node imports the image and starts a process in new user and
 * mount namespaces while the others wait; each task then takes the image's environment and joins
 * those namespaces.
 *
 * An image is a folder. Its import lasts while the file IMAGE.importing-NODE exists. The plugin's
 * argument is enroot's configuration folder, of which hooks.d is run, with its bin on the PATH.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <slurm/spank.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

SPANK_PLUGIN(pyxis, 1)

/* Where the container's root is assembled, in its own mount namespace. */
#define ROOT "/mnt"

enum { IMAGE, MOUNTS, WORKDIR, REMAP_ROOT, OPTION_COUNT };

static char *values[OPTION_COUNT];

static struct {
    pthread_mutex_t lock;
    pid_t holder; /* the stopped process whose namespaces the tasks join */
    atomic_uint joined;
} * shared;

static int take_option(int option, const char *value, int remote)
{
    (void)remote;
    values[option] = strdup(value ? value : "");
    return 0;
}

static void must(int succeeded, const char *what)
{
    if (succeeded)
        return;
    warn("pyxis: %s", what);
    _exit(1);
}

static void run(char *const argv[])
{
    int status = 1;
    pid_t child = fork();
    if (!child)
        _exit(execv(argv[0], argv));
    must(waitpid(child, &status, 0) == child && !status, argv[0]);
}

static void write_file(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY);
    must(fd >= 0 && write(fd, text, strlen(text)) > 0, path);
    close(fd);
}

static void bind_in(const char *source, const char *destination)
{
    char path[PATH_MAX];
    struct stat file;
    snprintf(path, sizeof path, ROOT "%s", destination);
    must(stat(source, &file) == 0, source);
    if (access(path, F_OK) < 0 && S_ISDIR(file.st_mode))
        run((char *[]){"/bin/mkdir", "-p", path, NULL});
    else if (access(path, F_OK) < 0)
        run((char *[]){"/usr/bin/install", "-D", "/dev/null", path, NULL});
    must(mount(source, path, NULL, MS_BIND | MS_REC, NULL) == 0, path);
}

/* Hooks get the job's environment but for LD_PRELOAD, and add to the container's. They keep the
 * namespace's capabilities only with --container-remap-root. */
static void run_hooks(spank_t spank, const char *configuration)
{
    char pattern[PATH_MAX], **job = NULL;
    glob_t files = {0};
    spank_get_item(spank, S_JOB_ENV, &job);
    for (; job && *job; job++)
        putenv(*job);
    unsetenv("LD_PRELOAD");
    snprintf(pattern, sizeof pattern, "%s/bin:/usr/bin", configuration);
    setenv("PATH", pattern, 1);
    setenv("ENROOT_ROOTFS", ROOT, 1);
    setenv("ENROOT_RUNTIME_PATH", ROOT "/tmp", 1);
    setenv("ENROOT_ENVIRON", ROOT "/etc/environment", 1);
    snprintf(pattern, sizeof pattern, "%s/hooks.d/*.sh", configuration);
    glob(pattern, 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++)
        run((char *[]){files.gl_pathv[i], NULL});
    globfree(&files);
}

static void hold_container(spank_t spank, const char *configuration, const char *script)
{
    char users[32], groups[32];
    snprintf(users, sizeof users, "%u %u 1", values[REMAP_ROOT] ? 0 : getuid(), getuid());
    snprintf(groups, sizeof groups, "%u %u 1", values[REMAP_ROOT] ? 0 : getgid(), getgid());
    prctl(PR_SET_DUMPABLE, 1);
    must(unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0, "unshare");
    write_file("/proc/self/setgroups", "deny");
    write_file("/proc/self/uid_map", users);
    write_file("/proc/self/gid_map", groups);
    must(mount("tmpfs", ROOT, "tmpfs", 0, NULL) == 0, ROOT);
    run((char *[]){"/bin/cp", "-RT", values[IMAGE], ROOT, NULL});
    bind_in("/proc", "/proc");
    bind_in("/sys", "/sys");
    bind_in("/dev", "/dev");
    if (configuration)
        run_hooks(spank, configuration);
    if (script)
        bind_in(script, script);
    for (char *rest = values[MOUNTS], *item; (item = strsep(&rest, ","));) {
        const char *source = strsep(&item, ":");
        bind_in(source, item ? strsep(&item, ":") : source);
    }
    must(chdir(ROOT) == 0 && syscall(SYS_pivot_root, ".", ".") == 0 &&
             umount2(".", MNT_DETACH) == 0,
         "pivot_root");
    kill(getpid(), SIGSTOP);
    _exit(0);
}

static pid_t start_container(spank_t spank, const char *configuration)
{
    char node[64] = "", mark[PATH_MAX], **argv = NULL;
    int argc = 0, status = 0;
    uint32_t step = 0;
    spank_getenv(spank, "SLURMD_NODENAME", node, sizeof node);
    spank_get_item(spank, S_JOB_STEPID, &step);
    spank_get_item(spank, S_JOB_ARGV, &argc, &argv);
    snprintf(mark, sizeof mark, "%s.importing-%s", values[IMAGE], node);
    run((char *[]){"/bin/sh", "-c", "while [ -e \"$0\" ]; do /bin/sleep 0.2; done", mark, NULL});
    pid_t holder = fork();
    if (!holder)
        hold_container(spank, configuration,
                       step == 0xfffffffb ? argv[0] : NULL); /* the batch step */
    return waitpid(holder, &status, WUNTRACED) == holder && WIFSTOPPED(status) ? holder : -1;
}

static void take_environment(spank_t spank)
{
    char line[4096];
    FILE *file = fopen("/etc/environment", "r");
    while (file && fgets(line, sizeof line, file)) {
        char *value = line, *name = strsep(&value, "=");
        if (value)
            spank_setenv(spank, name, strsep(&value, "\n"), 1);
    }
    if (file)
        fclose(file);
}

static int open_namespace(const char *kind)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/ns/%s", shared->holder, kind);
    return open(path, O_RDONLY | O_CLOEXEC);
}

int slurm_spank_init(spank_t spank, int argc, char *argv[])
{
    static struct spank_option options[] = {
        {"container-image", "PATH", "the image", 1, IMAGE, take_option},
        {"container-mounts", "SRC:DST,...", "bind mounts", 1, MOUNTS, take_option},
        {"container-workdir", "PATH", "the working directory", 1, WORKDIR, take_option},
        {"container-remap-root", NULL, "be root inside", 0, REMAP_ROOT, take_option}};
    (void)argc, (void)argv;
    for (int i = 0; i < OPTION_COUNT; i++)
        spank_option_register(spank, &options[i]);
    return 0;
}

int slurm_spank_user_init(spank_t spank, int argc, char *argv[])
{
    char image[PATH_MAX];
    pthread_mutexattr_t attributes;
    (void)argc, (void)argv;
    if (!values[IMAGE] &&
        spank_getenv(spank, "PYXIS_CONTAINER_IMAGE", image, sizeof image) == ESPANK_SUCCESS)
        take_option(IMAGE, image, 1);
    if (!values[IMAGE])
        return 0;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    return shared == MAP_FAILED ? -1 : pthread_mutex_init(&shared->lock, &attributes);
}

int slurm_spank_task_init(spank_t spank, int argc, char *argv[])
{
    uint32_t tasks = 1;
    if (!values[IMAGE])
        return 0;
    pthread_mutex_lock(&shared->lock);
    if (!shared->holder)
        shared->holder = start_container(spank, argc ? argv[0] : NULL);
    pthread_mutex_unlock(&shared->lock);

    int users = open_namespace("user"), mounts = open_namespace("mnt");
    must(setns(users, CLONE_NEWUSER) == 0 && setns(mounts, CLONE_NEWNS) == 0, "setns");
    must(chdir(values[WORKDIR] ? values[WORKDIR] : "/") == 0, "chdir");
    take_environment(spank);
    spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &tasks);
    if (++shared->joined >= tasks)
        kill(shared->holder, SIGCONT);
    return 0;
}
