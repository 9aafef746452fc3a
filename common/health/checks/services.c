/* Do the site's services run? A service is a process with its name and its user, so that no other
 * user can impersonate it. The daemon remembers the pid, and searches only when that has gone. */
#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "health/site.h"
#include "procfs/procfile.h"

#define NAME_LENGTH 15 /* the kernel keeps no more */

/* rollcalld starts before slurmd, and before much else. */
#define BOOT_GRACE (2 * MINUTE)

struct services {
    struct service {
        uint64_t key; /* a hash of its name */
        int64_t pid;
        int64_t missing_since; /* -1 while it runs */
    } * at;
    size_t count;
};

static bool has_name(const char *seen, const char *name)
{
    size_t length = strcspn(seen, "\n");
    return length == strnlen(name, NAME_LENGTH) && strncmp(seen, name, length) == 0;
}

static bool still_runs(struct check_pass *pass, int64_t pid, const char *name, int64_t uid)
{
    char path[48];
    auto_buf struct buf status = {0};
    snprintf(path, sizeof path, "proc/%lld/status", (long long)pid);
    if (!pid ||
        file_cache_read(pass->live_files, pass->live, path, MAX_KERNEL_FILE_BYTES, &status) < 0)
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

static struct service *service_find(struct services *services, const char *name)
{
    uint64_t key = text_hash(TEXT_HASH_START, name, strlen(name));
    array_each (service, services)
        if (service->key == key)
            return service;
    struct service *service = array_push(services);
    *service = (struct service){.key = key, .missing_since = -1};
    return service;
}

static void judge(struct check_pass *pass, struct check_result *result,
                  const struct service_block *wanted, int64_t uid)
{
    const char *name = wanted->block.title;
    struct service *service = service_find(check_data(pass), name);
    if (!still_runs(pass, service->pid, name, uid))
        service->pid = search(pass, name, uid);
    if (service->pid) {
        service->missing_since = -1;
        return;
    }
    if (service->missing_since < 0)
        service->missing_since = pass->now;
    if (pass->scan_error || (geteuid() != 0 && faccessat(pass->live, "proc/1/status", R_OK, 0) < 0))
        site_unknown(result, "the processes of %s cannot be seen", wanted->user);
    else if (pass->state && (pass->now - service->missing_since < wanted->grace ||
                             procfile_booted_within(pass->live, BOOT_GRACE)))
        result->incomplete = true;
    else
        finding_advise(site_report(result, CODE_SERVICE_DOWN, SEVERITY_FAIL, name,
                                   "no process named %s runs as %s", name, wanted->user),
                       "Start it, and see in its log why it stopped.");
}

static void run(struct check_pass *pass, struct check_result *result)
{
    size_t count = 0;
    blocks_each (struct service_block, wanted, pass->config, &service_kind) {
        int64_t uid;
        if (site_user(pass, result, wanted->user, &uid))
            judge(pass, result, wanted, uid);
        count++;
    }
    site_summarize(result, count, "service", "services");
}

static void free_data(void *data)
{
    free(((struct services *)data)->at);
}

const struct check services_check = {
    .name = "services",
    .codes = CHECK_CODES(CODE_SERVICE_DOWN),
    .run = run,
    .data_size = sizeof(struct services),
    .free = free_data,
};
