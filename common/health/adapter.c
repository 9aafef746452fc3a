#include "health/adapter.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"

#define ADAPTER_PATIENCE (SECOND / 2)

static void read_line(int root, const char *path, int64_t timeout, struct probe_answer *answer)
{
    (void)root, (void)timeout;
    answer->error = file_read_line(AT_FDCWD, path, answer->line, sizeof answer->line);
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

    struct probes *probes = pass->memory ? &pass->memory->adapter_probes : &pass->adapter_probes;
    int64_t timeout = pass->config->probe_timeout, start = clock_steady();
    int64_t now = pass->now + pass->adapter_wait;
    struct question question = {read_line, buf_text(&full), .timeout = timeout};
    struct probe *probe = probes_ask(probes, &question, now);
    if (!probe)
        return -ENOSPC;
    int64_t patience = (pass->memory ? ADAPTER_PATIENCE : timeout + SECOND) - pass->adapter_wait;
    probes_await(probes, probe, pass->live, now, probe->answer.error == -ETIME ? 0 : patience);
    pass->adapter_wait += clock_steady() - start;
    snprintf(line, size, "%s", probe->answer.line);
    return probe->answers ? probe->answer.error : -EAGAIN;
}

int64_t adapter_instance(struct check_pass *pass, const char *folder)
{
    struct stat file;
    return fstatat(pass->root, folder, &file, 0) < 0 ? 0 : (int64_t)(file.st_ino % INT32_MAX) + 1;
}

static bool booted_recently(const struct check_pass *pass)
{
    char line[64];
    return file_read_line(pass->root, "proc/uptime", line, sizeof line) == 0 && *line &&
           strtod(line, NULL) * SECOND < (double)pass->config->link_grace;
}

bool adapter_link_is_training(struct check_pass *pass, const char *name, int64_t instance, bool up)
{
    struct peaks *saved = check_peaks(pass);
    if (!saved)
        return !up && booted_recently(pass);
    char last_up[GAUGE_NAME_SIZE], waiting[GAUGE_NAME_SIZE];
    snprintf(last_up, sizeof last_up, "instance up %s", name);
    snprintf(waiting, sizeof waiting, "training since %s", name);
    if (up) {
        peak_set(saved, last_up, instance);
        peak_set(saved, waiting, 0);
        return false;
    }
    int64_t was_up = peak_get(saved, last_up);
    if (was_up && (was_up == instance || !instance))
        return false;
    /* Only coming up resets this, so a driver that keeps reloading gets one grace. */
    if (!peak_get(saved, waiting))
        peak_set(saved, waiting, max64(pass->now, 1));
    return max64(pass->now, 1) - peak_get(saved, waiting) < pass->config->link_grace;
}
