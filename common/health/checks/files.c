/* Are the site's files there, with their type, owner and mode?
 *
 * A file that an ordinary user could have changed only warns. One on a shared mount is judged with
 * that mount, across its clients.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "health/site.h"
#include "procfs/mountinfo.h"

/* A probe's answer. */
struct file_facts {
    int64_t mode, uid, gid, size;
    bool exposed; /* an ordinary user could change or remove it */
};

static bool others_may_write(const struct stat *file)
{
    return (file->st_mode & S_IWOTH) || ((file->st_mode & S_IWGRP) && file->st_gid);
}

static int probe_file(int root, const char *path, int64_t timeout, void *data)
{
    (void)timeout;
    struct file_facts *answer = data;
    struct stat file;
    char above[MAX_PROBE_SUBJECT];
    snprintf(above, sizeof above, "%s", site_relative(path));
    int error = fstatat(root, above, &file, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
    bool users_link = !error && file.st_uid >= FIRST_USER_ID;
    if (!error && S_ISLNK(file.st_mode))
        error = fstatat(root, above, &file, 0) < 0 ? -errno : 0;
    if (!error)
        *answer = (struct file_facts){file.st_mode, file.st_uid, file.st_gid, file.st_size,
                                      .exposed = file.st_uid >= FIRST_USER_ID};
    answer->exposed |= users_link;
    for (char *slash; (slash = strrchr(above, '/'));) {
        *slash = '\0';
        if (fstatat(root, above, &file, 0) == 0)
            answer->exposed |= file.st_uid >= FIRST_USER_ID ||
                               (others_may_write(&file) && !(file.st_mode & S_ISVTX));
    }
    return error;
}

static void note_shared_mount(struct check_pass *pass, struct finding *finding, const char *path)
{
    auto_mount_table struct mount_table table = {0};
    mount_table_read(&table, pass->live_files, pass->live);
    const struct mounted *holder = mount_table_holder(&table, path);
    if (holder && mount_type_is_network(holder->type))
        finding_set_text(finding, SHARED_MOUNT, holder->path);
    blocks_each (struct mount_block, mount, pass->config, &mount_kind)
        if (path_is_under(path, mount->block.title) && !mount_table_at(&table, mount->block.title))
            finding_set_text(finding, SHARED_MOUNT, mount->block.title);
}

static void compare(struct check_pass *pass, struct check_result *result,
                    const struct file_block *wanted, const struct file_facts *answer,
                    struct buf *wrong)
{
    int64_t id, type = answer->mode & S_IFMT, mode = answer->mode & ALLPERMS;
    if (wanted->type >= 0 && type != wanted->type)
        buf_printf(wrong, "is a %s, not a %s", file_type_name(type), file_type_name(wanted->type));
    if (wanted->owner && site_user(pass, result, wanted->owner, &id) && id != answer->uid) {
        buf_separate(wrong, "; it ");
        buf_printf(wrong, "belongs to uid %lld, not %s", (long long)answer->uid, wanted->owner);
    }
    if (wanted->group && site_group(pass, result, wanted->group, &id) && id != answer->gid) {
        buf_separate(wrong, "; it ");
        buf_printf(wrong, "has group %lld, not %s", (long long)answer->gid, wanted->group);
    }
    if (wanted->mode >= 0 && mode != wanted->mode) {
        buf_separate(wrong, "; it ");
        buf_printf(wrong, "has mode %04o, not %04o", (unsigned)mode, (unsigned)wanted->mode);
    }
}

static void judge(struct check_pass *pass, struct check_result *result,
                  const struct file_block *wanted, int error, const struct file_facts *answer)
{
    const char *path = wanted->block.title;
    bool missing = error == -ENOENT || error == -ENOTDIR;
    bool exposed = answer->exposed;
    auto_buf struct buf wrong = {0};
    if (missing)
        buf_puts(&wrong, "is missing");
    else if (error)
        site_unknown(result, "%s cannot be examined (%s)", path,
                     error == -ETIME ? "no answer" : strerror(-error));
    else
        compare(pass, result, wanted, answer, &wrong);
    if (!error && !wrong.length && answer->size < wanted->size_min) {
        buf_printf(&wrong, "holds %s, under %s", text_size(answer->size).text,
                   text_size(wanted->size_min).text);
        exposed |= others_may_write(
            &(struct stat){.st_mode = (mode_t)answer->mode, .st_gid = (gid_t)answer->gid});
    }
    if (!wrong.length)
        return;
    struct finding *finding =
        site_report(result, missing ? CODE_FS_FILE_MISSING : CODE_FS_FILE_WRONG,
                    exposed ? SEVERITY_WARN : SEVERITY_FAIL, path, "%s %s", path, buf_text(&wrong));
    finding_advise(finding, "Restore it, or correct its file block in rollcall.conf.");
    if (exposed)
        finding_advise(finding, "An ordinary user can change it, so it drains nothing.");
    note_shared_mount(pass, finding, path);
}

static void run(struct check_pass *pass, struct check_result *result)
{
    size_t count = 0;
    blocks_each (struct file_block, wanted, pass->config, &file_kind) {
        struct probe_request request = {probe_file,
                                        wanted->block.title,
                                        0,
                                        pass->config->check_interval,
                                        pass->config->probe_timeout,
                                        sizeof(struct file_facts)};
        const struct probe *probe = site_probe(pass, result, &request);
        if (probe)
            judge(pass, result, wanted, probe->error, probe->answer);
        count++;
    }
    site_summarize(result, count, "file", "files");
}

const struct check files_check = {
    .name = "files",
    .codes = CHECK_CODES(CODE_FS_FILE_MISSING, CODE_FS_FILE_WRONG),
    .run = run,

};
