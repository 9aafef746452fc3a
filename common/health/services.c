/* Do the site's services run? A service is a process with its name and its user, so that no other
 * user can stand in for it. The daemon remembers the pid, and searches only when that has gone. */
#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "health/site.h"
#include "procfs/procfile.h"

#define NAME_LENGTH 15 /* the kernel keeps no more */

/* rollcalld starts before slurmd, and before much else. */
#define BOOT_GRACE (2 * MINUTE)

static bool has_name(const char *seen, const char *name)
{
    size_t length = strcspn(seen, "\n");
    return length == strnlen(name, NAME_LENGTH) && strncmp(seen, name, length) == 0;
}

static bool still_runs(int live, int64_t pid, const char *name, int64_t uid)
{
    char path[48];
    auto_buf struct buf status = {0};
    snprintf(path, sizeof path, "proc/%lld/status", (long long)pid);
    if (!pid || file_read(live, path, MAX_KERNEL_FILE_BYTES, &status) < 0)
        return false;
    const char *text = buf_text(&status), *user = procfile_field(text, "Uid");
    return has_name(text_or(procfile_field(text, "Name"), ""), name) && user &&
           strtoll(user, NULL, 10) == uid && procfile_field(text, "VmRSS");
}

static int64_t search(struct check_pass *pass, const char *name, int64_t uid)
{
    array_each (process, check_processes(pass))
        if (process->uid == uid && has_name(process->name, name))
            return process->pid;
    return 0;
}

static bool is_booting(int live)
{
    char line[64];
    return file_read_line(live, "proc/uptime", line, sizeof line) == 0 &&
           strtoll(line, NULL, 10) < BOOT_GRACE / SECOND;
}

/* `mark` is the service, and `since` when it was first missed, or -1. */
static struct tracked_pid *sighting_of(struct tracked_pids *known, const char *name)
{
    int64_t mark = (int64_t)text_hash(TEXT_HASH_START, name, strlen(name));
    array_each (seen, known)
        if (seen->mark == mark)
            return seen;
    struct tracked_pid *seen = array_push(known);
    if (seen)
        *seen = (struct tracked_pid){.mark = mark, .since = -1};
    return seen;
}

static void judge(struct check_pass *pass, struct check_result *result,
                  const struct service_block *wanted, int64_t uid)
{
    const char *name = wanted->block.title;
    struct tracked_pid *seen = pass->memory ? sighting_of(&pass->memory->services, name) : NULL;
    int64_t pid =
        seen && still_runs(pass->live, seen->pid, name, uid) ? seen->pid : search(pass, name, uid);
    if (seen) {
        seen->pid = pid;
        seen->since = pid ? -1 : seen->since < 0 ? pass->now : seen->since;
    }
    if (pid)
        return;
    if (pass->scan_result < 0 ||
        (geteuid() != 0 && faccessat(pass->live, "proc/1/status", R_OK, 0) < 0))
        site_doubt(result, "the processes of %s cannot be seen", wanted->user);
    else if (seen && (pass->now - seen->since < wanted->grace || is_booting(pass->live)))
        result->incomplete = true;
    else
        finding_advise(site_report(result, CODE_SERVICE_DOWN, SEVERITY_FAIL, name,
                                   "no process named %s runs as %s", name, wanted->user),
                       "Start it, and see in its log why it stopped.");
}

void services_check(struct check_pass *pass, struct check_result *result)
{
    size_t count = 0;
    blocks_each (struct service_block, wanted, pass->config, &service_kind) {
        int64_t uid;
        if (site_user(pass, result, wanted->user, &uid))
            judge(pass, result, wanted, uid);
        count++;
    }
    site_conclude(result, count, "service", "services");
}
