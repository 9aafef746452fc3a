/* Reads adapters' files in probes, and tracks when each link came up. */
#include "health/adapter.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "procfs/procfile.h"

#define MAX_WAIT_PER_PASS (SECOND / 2)
#define LINE_SIZE 64

static int read_line(int root, const char *path, int64_t timeout, void *line)
{
    (void)root, (void)timeout;
    return file_read_line(AT_FDCWD, path, line, LINE_SIZE);
}

int adapter_read(struct check_pass *pass, char *line, size_t size, const char *path, ...)
{
    auto_buf struct buf full = {0};
    va_list arguments;
    va_start(arguments, path);
    buf_printf(&full, "%s/", pass->root_path);
    buf_vprintf(&full, path, arguments);
    va_end(arguments);
    *line = '\0';
    if (access(buf_text(&full), F_OK) < 0) /* a lookup does not reach the driver */
        return -errno;

    struct probes **pool = &check_state_of(pass)->adapter_probes;
    int64_t timeout = pass->config->probe_timeout, start = clock_steady();
    int64_t now = pass->now + pass->adapter_wait;
    struct probe_request request = {read_line, buf_text(&full), .timeout = timeout,
                                    .answer_size = LINE_SIZE};
    struct probe *probe = probes_ask(pool, &request, now);
    if (!probe)
        return -ENOSPC;
    int64_t wait = (pass->state ? MAX_WAIT_PER_PASS : timeout + SECOND) - pass->adapter_wait;
    probes_await(*pool, probe, pass->live, now, probe->error == -ETIME ? 0 : wait);
    pass->adapter_wait += clock_steady() - start;
    snprintf(line, size, "%s", (const char *)probe->answer);
    return probe->answers ? probe->error : -EAGAIN;
}

static int read_port_file(void *pass, const char *path, char *line, size_t size)
{
    return adapter_read(pass, line, size, "%s", path);
}

int adapter_read_ports(struct check_pass *pass, struct ports *ports)
{
    return ports_read(ports, pass->root, read_port_file, pass);
}

int64_t adapter_instance(struct check_pass *pass, const char *folder)
{
    struct stat file;
    return fstatat(pass->root, folder, &file, 0) < 0 ? 0 : (int64_t)(file.st_ino % INT32_MAX) + 1;
}

bool adapter_link_is_training(struct check_pass *pass, const char *name, int64_t instance, bool up)
{
    struct gauges *saved = check_gauges(pass);
    if (!pass->state)
        return !up && procfile_booted_within(pass->root, pass->config->link_grace);
    char last_up[GAUGE_NAME_SIZE], waiting[GAUGE_NAME_SIZE];
    snprintf(last_up, sizeof last_up, "instance up %s", name);
    snprintf(waiting, sizeof waiting, "training since %s", name);
    if (up) {
        peak_set(saved, last_up, instance);
        peak_set(saved, waiting, 0);
        return false;
    }
    int64_t was_up = peak_get(saved, "%s", last_up);
    if (was_up && (was_up == instance || !instance))
        return false;
    /* Only coming up resets this, so a driver that keeps reloading gets one grace period. */
    if (!peak_get(saved, "%s", waiting))
        peak_set(saved, waiting, max64(pass->now, 1));
    return max64(pass->now, 1) - peak_get(saved, "%s", waiting) < pass->config->link_grace;
}

bool adapter_link_was_up(struct check_pass *pass, const char *name)
{
    return peak_get(check_gauges(pass), "instance up %s", name) != 0;
}
