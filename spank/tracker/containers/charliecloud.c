/* Mounts the trackers in a Charliecloud container.
 *
 * ch-run fails on a --bind whose target a read-only image lacks, and a SquashFS image cannot be
 * examined beforehand. So the mounts are made from inside: ch-run calls chroot before and after
 * pivot_root, with its namespaces' capabilities, and under the lock of --join. They go over an
 * empty folder of a read-only image, which the job can neither read from nor write to.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "../core/core.h"
#include "../core/objects.h"
#include "containers.h"
#include "ipc/nccl_page.h"
#include "loaders.h"

#define MAX_INSIDE 320 /* bytes in the path of an export inside the container */

static const char mount_points[][8] = {"/srv", "/media", "/mnt/9", "/mnt", "/run"};

/* Read at the start, since --unset-env may remove the variables. Their strings stay. */
static struct {
    const struct exports *exports;
    const char *nccl_mode;
} saved;

static const char *join(char path[MAX_INSIDE], const char *folder, const char *below,
                        const char *file)
{
    snprintf(path, MAX_INSIDE, "%.16s/%.8s%s%.255s", folder, below, *file ? "/" : "", file);
    return path;
}

static bool is_unused_folder(const char *path)
{
    struct statvfs mounted, image;
    size_t entries = 0;
    char resolved[PATH_MAX];
    if (!realpath(path, resolved) || strcmp(path, resolved) != 0 || statvfs(path, &mounted) < 0 ||
        statvfs("/", &image) < 0 || !(mounted.f_flag & ST_RDONLY) || mounted.f_fsid != image.f_fsid)
        return false;
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    for (struct dirent *entry; !entries && (entry = readdir(folder));)
        entries += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    closedir(folder);
    return !entries;
}

/* glibc's loader reports a missing symbol version only in its output. */
static bool loader_accepts(const char *loader, const char *library)
{
    char output[4096] = "";
    int ends[2], status = -1;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        execle(loader, loader, "--list", library, NULL, (char *[]){NULL});
        _exit(1);
    }
    close(ends[1]);
    size_t length = 0;
    for (ssize_t got; (got = read(ends[0], output + length, sizeof output - 1 - length)) > 0;)
        length += (size_t)got;
    close(ends[0]);
    return child > 0 && waitpid(child, &status, 0) == child && status == 0 &&
           !strstr(output, "not found");
}

/* The image must have a loader for this architecture, and each that it has must accept. */
static bool image_can_load(const char *library)
{
    static const char loaders[][40] = {GLIBC_LOADER, MUSL_LOADER};
    bool any = false;
    for (size_t i = 0; i < COUNT(loaders); i++) {
        if (access(loaders[i], X_OK) < 0)
            continue;
        if (!loader_accepts(loaders[i], library))
            return false;
        any = true;
    }
    return any;
}

static bool bind_folder(int source, const char *mount_point, const char *name)
{
    char from[32], to[MAX_INSIDE];
    snprintf(from, sizeof from, "/proc/self/fd/%d", source);
    return mkdir(join(to, mount_point, name, ""), 0755) == 0 &&
           mount(from, to, NULL, MS_BIND | MS_REC, NULL) == 0;
}

static void mount_exports(int libraries, int sockets)
{
    char path[MAX_INSIDE];
    const char *target = NULL;
    for (size_t i = 0; !target && i < COUNT(mount_points); i++)
        target = is_unused_folder(mount_points[i]) ? mount_points[i] : NULL;
    if (!target || mount("rollcall", target, "tmpfs", 0, "size=4k,mode=755") < 0)
        return;
    if (!bind_folder(libraries, target, "lib") || !bind_folder(sockets, target, "run") ||
        mount(NULL, target, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL) < 0 ||
        !image_can_load(join(path, target, "lib", tracker_file)))
        umount2(target, MNT_DETACH);
}

/* A bind's source must be in the caller's mount namespace, so the folders are opened at the first
 * call: the last moment at which the host's paths resolve. */
static int wrap_chroot(const char *root)
{
    static int calls, libraries, sockets;
    if (++calls == 1) {
        libraries = open(saved.exports->libraries, O_PATH | O_CLOEXEC);
        sockets = open(saved.exports->sockets, O_PATH | O_CLOEXEC);
    }
    int result = (int)syscall(SYS_chroot, root), error = errno;
    if (calls == 2) {
        if (result == 0)
            mount_exports(libraries, sockets);
        close(libraries);
        close(sockets);
    }
    errno = error;
    return result;
}

static void set_variables(const char *mount_point)
{
    char path[MAX_INSIDE], *list;
    const char *own = getenv("LD_PRELOAD");
    if (asprintf(&list, "%s%s%s", own ? own : "", own && *own ? ":" : "",
                 join(path, mount_point, "lib", tracker_file)) < 0)
        return;
    setenv("LD_PRELOAD", list, 1);
    free(list);
    setenv(TRACKER_FOLDER, join(path, mount_point, "lib", ""), 1);
    setenv(TRACKER_SOCKET, join(path, mount_point, "run", saved.exports->socket_name), 1);
    setenv(TRACKER_ENTERING, "1", 1);
    if (saved.nccl_mode) {
        setenv(NCCL_SITE_MODE, saved.nccl_mode, 1);
        setenv(NCCL_PLUGIN_VARIABLE, join(path, mount_point, "lib", NCCL_TRACKER_FILE), 0);
    }
}

/* Under --join, another ch-run may have made the mounts. */
static int wrap_execvp(const char *file, char *const argv[])
{
    char path[MAX_INSIDE];
    for (size_t i = 0; i < COUNT(mount_points); i++) {
        if (access(join(path, mount_points[i], "run", ""), X_OK) == 0 &&
            access(join(path, mount_points[i], "lib", tracker_file), R_OK) == 0) {
            set_variables(mount_points[i]);
            break;
        }
    }
    return execvpe(file, argv, environ);
}

void charliecloud_attach(const struct exports *exports)
{
    const struct redirect redirects[] = {{"chroot", objects_symbol("chroot"), (word)wrap_chroot},
                                         {"execvp", objects_symbol("execvp"), (word)wrap_execvp}};
    saved.exports = exports;
    saved.nccl_mode = getenv(NCCL_SITE_MODE);
    if (redirects[0].original && redirects[1].original)
        objects_redirect(redirects, COUNT(redirects));
}
