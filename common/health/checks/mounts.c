/* Are the filesystems there, writable, answering, and not full?
 *
 * The check covers the site's mount blocks, and without any config every disk and network mount.
 * It leaves out what an automounter has mounted unasked: a probe would keep that from expiring.
 * Any user can fill a filesystem, so a full one only warns.
 */
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "health/site.h"
#include "procfs/mountinfo.h"

/* Every node probes the same file server, so probes are less frequent than passes. */
#define PASSES_BETWEEN_PROBES 5

/* Where the site has set no floor: a hundredth, but no more than these. */
#define USUAL_FREE_BYTES (64 * MB)
#define USUAL_FREE_INODES 1000

struct watched {
    const char *path;
    const struct mount_block *wanted; /* NULL if the site does not name it */
    const struct mounted *mount;      /* NULL if it is not in the table */
    bool network;
};

/* A probe's answer. */
struct space {
    int64_t bytes, bytes_free, inodes, inodes_free;
};

static int64_t product(uint64_t count, uint64_t size)
{
    int64_t total;
    return __builtin_mul_overflow(count, size, &total) ? INT64_MAX : total;
}

static int measure(int root, const char *path, bool ask_server, struct space *answer)
{
    struct statfs space;
    struct stat file;
    /* O_DIRECTORY triggers an automounter. */
    auto_close int mount = openat(root, site_relative(path), O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (mount < 0 || fstatfs(mount, &space) < 0 || (fstat(mount, &file) < 0 && errno != ENOSYS))
        return -errno;
    uint64_t unit = (uint64_t)(space.f_frsize ? space.f_frsize : space.f_bsize);
    answer->bytes = product(space.f_blocks, unit);
    answer->bytes_free = product(space.f_bavail, unit);
    answer->inodes = product(space.f_files, 1);
    answer->inodes_free = product(space.f_ffree, 1);

    /* Clients answer statfs from a cache, but not the look-up of a name that is new to them. */
    char name[40];
    snprintf(name, sizeof name, ".rollcall-probe-%d", getpid());
    if (ask_server && fstatat(mount, name, &file, AT_SYMLINK_NOFOLLOW) < 0 && errno != ENOENT)
        return errno == EACCES || errno == EPERM ? 0 : -errno;
    return 0;
}

static int probe_local(int root, const char *path, int64_t timeout, void *answer)
{
    (void)timeout;
    return measure(root, path, false, answer);
}

static int probe_network(int root, const char *path, int64_t timeout, void *answer)
{
    (void)timeout;
    return measure(root, path, true, answer);
}

static bool is_broken(int error)
{
    static const int errors[] = {ESTALE,    EIO,          ENOTCONN,  ESHUTDOWN,    ECONNABORTED,
                                 EHOSTDOWN, EHOSTUNREACH, ETIMEDOUT, ECONNREFUSED, ENODEV};
    for (size_t i = 0; i < COUNT(errors); i++)
        if (error == -errors[i])
            return true;
    return false;
}

static void fault(struct check_result *result, const struct watched *watched, const char *code,
                  const char *what, const char *advice)
{
    struct finding *finding =
        site_report(result, code, SEVERITY_FAIL, watched->path, "%s %s", watched->path, what);
    finding_advise(finding, "%s", advice);
    finding_set_text(finding, watched->network ? SHARED_MOUNT : "mount", watched->path);
    if (watched->mount) {
        finding_set_text(finding, "type", watched->mount->type);
        finding_set_text(finding, "source", watched->mount->source);
    }
}

static void report_missing(struct check_result *result, const struct watched *watched)
{
    fault(result, watched, CODE_FS_MISSING, "is not mounted",
          "Mount it, or correct its mount block in rollcall.conf.");
}

static bool matches(const char *pattern, const char *text)
{
    return !pattern || fnmatch(pattern, text, 0) == 0;
}

static void judge_listing(struct check_result *result, const struct watched *watched)
{
    const struct mounted *mount = watched->mount;
    const struct mount_block *wanted = watched->wanted;
    if (wanted &&
        (!matches(wanted->type, mount->type) || !matches(wanted->source, mount->source))) {
        auto_free char *what =
            text_format("is %s from %s, not %s from %s", mount->type, mount->source,
                        text_or(wanted->type, mount->type), text_or(wanted->source, mount->source));
        fault(result, watched, CODE_FS_WRONG_MOUNT, what,
              "Mount the right one, or correct its mount block in rollcall.conf.");
    } else if (wanted && wanted->read_only && !mount->read_only) {
        fault(result, watched, CODE_FS_WRONG_MOUNT, "is writable, and should be read-only",
              "Mount it again with -o ro.");
    } else if (wanted ? mount->read_only && !wanted->read_only
                      : mount->forced && !watched->network) {
        fault(result, watched, CODE_FS_READ_ONLY, "is read-only",
              "See the kernel log: a filesystem turns read-only after an error.");
    }
}

static int64_t floor_of(const struct amount *set, int64_t whole, int64_t usual)
{
    return set && set->value >= 0 ? amount_of(*set, whole) : min64(whole / 100, usual);
}

static void report_full(struct finding *finding, const struct watched *watched, int64_t left,
                        int64_t need)
{
    finding_set_text(finding, "mount", watched->path);
    finding_set_number(finding, "free", left);
    finding_set_number(finding, "need", need);
    finding_advise(finding, "Find what fills it with: du -x%s %s",
                   text_equal(finding->code, CODE_FS_INODES) ? " --inodes" : "h", watched->path);
    if (watched->network)
        finding->blame = BLAME_SITE;
}

static void judge_space(struct check_result *result, const struct watched *watched,
                        const struct space *answer)
{
    const struct mount_block *wanted = watched->wanted;
    const char *path = watched->path;
    int64_t left = answer->bytes_free, whole = answer->bytes;
    int64_t need = floor_of(wanted ? &wanted->free_min : NULL, whole, USUAL_FREE_BYTES);
    if (whole && left < need)
        report_full(site_report(result, CODE_FS_FULL, SEVERITY_WARN, path,
                                "%s has only %s of %s free, under %s", path, text_size(left).text,
                                text_size(whole).text, text_size(need).text),
                    watched, left, need);

    left = answer->inodes_free, whole = answer->inodes;
    need = floor_of(wanted ? &wanted->inodes_min : NULL, whole, USUAL_FREE_INODES);
    if (whole && left < need) /* some filesystems count none */
        report_full(site_report(result, CODE_FS_INODES, SEVERITY_WARN, path,
                                "%s has only %lld of %lld inodes free, under %lld", path,
                                (long long)left, (long long)whole, (long long)need),
                    watched, left, need);
}

/* Such a block is about the filesystem that holds its path, which need not be a mount point. */
static bool has_only_floors(const struct mount_block *wanted)
{
    return (wanted->free_min.value >= 0 || wanted->inodes_min.value >= 0) && !wanted->type &&
           !wanted->source && !block_written(&wanted->block, "read_only");
}

/* Probes the mount. True if it responds. */
static bool judge_answer(struct check_pass *pass, struct check_result *result,
                         const struct watched *watched)
{
    const struct config *config = pass->config;
    struct probe_request request = {watched->network ? probe_network : probe_local,
                                    watched->path,
                                    watched->mount ? watched->mount->id : 0,
                                    PASSES_BETWEEN_PROBES * config->check_interval,
                                    config->probe_timeout,
                                    sizeof(struct space)};
    bool was_incomplete = result->incomplete;
    struct probe *probe = site_probe(pass, result, &request);
    if (pass->state && !watched->wanted && !watched->network)
        result->incomplete = was_incomplete; /* do not delay the node's first report */
    if (!probe)
        return false;

    int error = probe->error;
    char what[96];
    if (!error) {
        if (!watched->mount || !watched->mount->read_only)
            judge_space(result, watched, probe->answer);
        return true;
    }
    if (error == -ETIME ? watched->network : is_broken(error)) {
        snprintf(what, sizeof what, "is mounted, but does not answer (%s%s)",
                 error == -ETIME ? "waited " : "",
                 error == -ETIME ? text_duration(config->probe_timeout).text : strerror(-error));
        fault(result, watched, CODE_FS_STALE, what,
              watched->network ? "Check its server and the way there, then mount it again."
                               : "See the kernel log for its disk.");
        probe->due = min64(probe->due, pass->now + config->check_interval);
    } else if (error == -ENOENT && !watched->mount && !has_only_floors(watched->wanted)) {
        report_missing(result, watched);
    } else if (error == -ETIME) { /* a job can keep a disk this busy */
        site_unknown(result, "%s does not answer in time", watched->path);
    } else if (watched->wanted && error != -ENOTDIR) {
        site_unknown(result, "%s cannot be checked (%s)", watched->path, strerror(-error));
    }
    return false;
}

static void judge(struct check_pass *pass, struct check_result *result,
                  const struct watched *watched, bool may_probe)
{
    if (watched->mount)
        judge_listing(result, watched);
    if (may_probe && judge_answer(pass, result, watched) && (watched->network || watched->wanted))
        names_add(&result->mounts, watched->path);
}

static void judge_wanted(struct check_pass *pass, struct check_result *result,
                         const struct mount_table *table, const struct mount_block *wanted)
{
    const char *path = wanted->block.title;
    struct watched watched = {path, wanted, mount_table_at(table, path)};
    if (watched.mount && text_equal(watched.mount->type, "autofs") &&
        !text_equal(wanted->type, "autofs"))
        watched.mount = NULL;
    /* What is not there may be a server's, unless the block says otherwise. */
    watched.network = watched.mount ? mount_type_is_network(watched.mount->type)
                                    : !wanted->type || !(mount_type_is_disk(wanted->type) ||
                                                         text_equal(wanted->type, "tmpfs"));
    if (watched.mount || mount_table_automounts(table, path)) {
        judge(pass, result, &watched, true);
    } else if (has_only_floors(wanted)) {
        watched.mount = mount_table_holder(table, path);
        watched.network = watched.mount && mount_type_is_network(watched.mount->type);
        if (judge_answer(pass, result, &watched))
            names_add(&result->mounts, path);
    } else {
        report_missing(result, &watched);
    }
}

static bool is_wanted(const struct config *config, const char *path)
{
    blocks_each (struct mount_block, wanted, config, &mount_kind)
        if (text_equal(wanted->block.title, path))
            return true;
    return false;
}

/* ZFS and NFS mount a snapshot when any user enters it. It is read-only, and goes stale when the
 * server deletes it. */
static bool is_snapshot(const char *path)
{
    const char *rest = text_after(strstr(path, "/.snapshot"), "/.snapshot");
    return strstr(path, "/.zfs/") || (rest && (!*rest || *rest == '/'));
}

/* The mounts in a captured table from another machine cannot be probed. */
static bool is_this_machine(const struct check_pass *pass)
{
    struct statfs kind;
    if (pass->live_files)
        return true;
    auto_close int proc = openat(pass->live, "proc/.", O_PATH | O_CLOEXEC);
    return fstatfs(proc, &kind) == 0 && kind.f_type == PROC_SUPER_MAGIC;
}

static void run(struct check_pass *pass, struct check_result *result)
{
    auto_mount_table struct mount_table table = {0};
    int error = mount_table_read(&table, pass->live_files, pass->live);
    if (error) {
        check_set_unknown(result, MOUNTINFO, error);
        return;
    }
    size_t count = 0;
    blocks_each (struct mount_block, wanted, pass->config, &mount_kind) {
        judge_wanted(pass, result, &table, wanted);
        count++;
    }
    bool may_probe = is_this_machine(pass);
    array_each (mount, &table) {
        bool disk = mount_type_is_disk(mount->type);
        struct watched watched = {mount->path, NULL, mount,
                                  !disk && mount_type_is_network(mount->type)};
        if (!mount->whole || !(disk || watched.network) || count >= MAX_PROBES / 2 ||
            mount != mount_table_at(&table, mount->path) || is_wanted(pass->config, mount->path) ||
            mount_table_automounts(&table, mount->path) || is_snapshot(mount->path))
            continue;
        judge(pass, result, &watched, may_probe);
        count++;
    }
    site_summarize(result, count, "filesystem", "filesystems");
}

const struct check mounts_check = {
    .name = "mounts",
    .codes = CHECK_CODES(CODE_FS_MISSING, CODE_FS_WRONG_MOUNT, CODE_FS_READ_ONLY, CODE_FS_STALE,
                         CODE_FS_FULL, CODE_FS_INODES),
    .run = run,

};
