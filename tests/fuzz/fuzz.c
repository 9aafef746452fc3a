#include "fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>

#include "base/child.h"
#include "base/io.h"

const struct fuzz_target fuzz_targets[] = {
    {"socket", fuzz_socket},     {"user-socket", fuzz_user_socket},
    {"page", fuzz_page},         {"files", fuzz_files},
    {"api", fuzz_api},           {"snapshot", fuzz_snapshot},
    {"stacks", fuzz_stacks},     {"claim", fuzz_claim},
    {"config", fuzz_config},     {"elf", fuzz_elf},
    {"ldcache", fuzz_ldcache},   {"launch", fuzz_launch},
    {"hostlist", fuzz_hostlist}, {"ranges", fuzz_ranges},
    {"words", fuzz_words},       {"python", fuzz_python},
};
const size_t fuzz_target_count = COUNT(fuzz_targets);

const char *fuzz_child_output;

static char folder[PATH_MAX];
static bool written;

void fuzz_fail(const char *promise, const char *file, int line)
{
    fprintf(stderr, "%s:%d: broken promise: %s\n", file, line, promise);
    abort();
}

void require_clean(const char *lines)
{
    size_t size = strlen(lines) + 4;
    auto_free char *copy = strdup(lines), *clean = malloc(size);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        text_clean(clean, size, line);
        require(text_equal(clean, line));
    }
}

void require_clean_findings(const struct findings *findings)
{
    auto_buf struct buf lines = {0};
    findings_render(findings, &lines);
    require_clean(buf_text(&lines));
}

bool fuzz_write(const char *path, const char *bytes, size_t size)
{
    auto_free char *parent = strdup(path);
    written = true;
    for (char *slash = parent; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(parent, 0755);
    }
    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0755);
    return fd >= 0 && fd_write_all(fd, bytes, size) == 0;
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *place)
{
    (void)file, (void)type;
    return place->level ? remove(path) : 0;
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    rmdir(folder);
}

void fuzz_run(const struct fuzz_target *target, const void *bytes, size_t size)
{
    if (!*folder) {
        snprintf(folder, sizeof folder, "%s/rollcall-fuzz-XXXXXX",
                 text_or(getenv("TMPDIR"), "/tmp"));
        require(mkdtemp(folder) && atexit(remove_folder) == 0);
    }
    auto_close int home = open(".", O_PATH | O_CLOEXEC);
    auto_free char *input = calloc(size + 1, 1);
    require(input && chdir(folder) == 0);
    target->run(size ? memcpy(input, bytes, size) : input, size);
    require(fchdir(home) == 0);
    require(!written || nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0);
    written = false;
}

void *no_worker(void) __asm__("__wrap_worker_run");
void *no_worker(void)
{
    return NULL;
}

void *no_fork(void) __asm__("__wrap_worker_call");
void *no_fork(void)
{
    return NULL;
}

int no_signal(void) __asm__("__wrap_kill");
int no_signal(void)
{
    return 0;
}

int no_pidfd_signal(void) __asm__("__wrap_process_signal");
int no_pidfd_signal(void)
{
    return 0;
}

int no_child(struct child *child) __asm__("__wrap_child_run");
int no_child(struct child *child)
{
    buf_puts(&child->output, text_or(fuzz_child_output, ""));
    child->status = strstr(buf_text(&child->output), "error") ? 127 << 8 : 0;
    return 0;
}
