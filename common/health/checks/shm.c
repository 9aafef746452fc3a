/* Is there room in /dev/shm, which MPI needs between the ranks of a node?
 *
 * Anyone can fill it, so it is the node's fault only when root's own files do.
 */
#include <fcntl.h>
#include <sys/statvfs.h>

#include "base/user.h"
#include "health/check.h"
#include "health/tree.h"

#define FOLDER "dev/shm"

struct owner {
    uid_t uid;
    int64_t bytes, files;
};

struct owners {
    struct owner *at;
    size_t count;
};

static void count_file(void *context, int dir, const char *name, const struct stat *file)
{
    (void)dir;
    (void)name;
    struct owners *owners = context;
    /* A user can hard-link root's files, or write to those that root left writable. */
    bool root_only = file->st_nlink == 1 && !(file->st_mode & (S_IWGRP | S_IWOTH));
    if (file->st_uid == 0 && !root_only)
        return;
    struct owner *owner = NULL;
    array_each (known, owners)
        if (known->uid == file->st_uid)
            owner = known;
    if (!owner)
        owner = array_push(owners);
    owner->uid = file->st_uid;
    owner->bytes += file->st_blocks * 512;
    owner->files++;
}

static void report(struct check_pass *pass, int64_t used, int64_t size, bool by_count,
                   struct findings *out)
{
    struct owners owners = {0};
    tree_walk(pass->live, FOLDER, count_file, &owners);
    struct owner most = {0}, root = {0};
    array_each (owner, &owners) {
        if (owner->uid == 0)
            root = *owner;
        else if (by_count ? owner->files > most.files : owner->bytes > most.bytes)
            most = *owner;
    }
    free(owners.at);

    struct finding *finding =
        findings_add(out, CODE_FABRIC_SHM_FULL, SEVERITY_WARN, BLAME_UNKNOWN,
                     "/dev/shm has %s of %s in use%s with no job running", text_size(used).text,
                     text_size(size).text, by_count ? ", and hardly room for another file," : "");
    finding_set_number(finding, "used_bytes", used);
    finding_set_number(finding, "size_bytes", size);
    if (root.bytes && root.bytes >= share_of(size, pass->config->shm_full)) {
        finding->severity = SEVERITY_FAIL;
        finding->blame = BLAME_NODE;
        finding_advise(finding, "root's own files fill it: remove them.");
    } else if (most.files) {
        struct label owner = user_name(most.uid);
        finding->blame = BLAME_JOB;
        finding_summarize(finding, "%s left %s in %lld %s in /dev/shm, which has %s of %s in use",
                          owner.text, text_size(most.bytes).text, (long long)most.files,
                          text_plural((uint64_t)most.files, "file", "files"), text_size(used).text,
                          text_size(size).text);
        finding_advise(
            finding,
            "MPI jobs may fail there until the files are removed; clean_up = on does that.");
        finding_set_text(finding, "owner", owner.text);
        finding_set_number(finding, "uid", most.uid);
    } else {
        finding_advise(finding, "A process may hold deleted files open: see lsof /dev/shm.");
    }
}

static void run(struct check_pass *pass, struct check_result *result)
{
    struct statvfs space;
    struct stat shm, parent;
    auto_close int fd = openat(pass->live, FOLDER, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstatvfs(fd, &space) < 0 || fstat(fd, &shm) < 0 ||
        fstatat(fd, "..", &parent, 0) < 0) {
        check_set_unknown(result, FOLDER, -errno);
        return;
    }
    if (!space.f_blocks || shm.st_dev == parent.st_dev) {
        check_skip(result, "/dev/shm has no size of its own");
        return;
    }
    int64_t size = (int64_t)(space.f_blocks * space.f_frsize);
    int64_t used = size - (int64_t)(space.f_bavail * space.f_frsize),
            share = pass->config->shm_full;
    check_measure(result, "shm_size_bytes", NULL, size);
    check_measure(result, "shm_used_bytes", NULL, used);
    check_describe(result, "%s of %s in use", text_size(used).text, text_size(size).text);

    bool no_bytes = used >= share_of(size, share);
    bool no_files = space.f_files && (int64_t)(space.f_files - space.f_favail) >=
                                         share_of((int64_t)space.f_files, share);
    if ((no_bytes || no_files) && !check_yields_to_job(pass, result))
        report(pass, used, size, !no_bytes, &result->findings);
}

const struct check shm_check = {
    .name = "shm",
    .codes = CHECK_CODES(CODE_FABRIC_SHM_FULL),
    .run = run,

};
