#include "support.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>

#include "base/io.h"

struct config config;

static struct {
    struct CMUnitTest *at;
    size_t count;
} tests;
static struct names kept_texts;
static const char *scratch_folder;
static uint64_t random_state;

void check_contains(const char *text, const char *part, const char *file, int line)
{
    if (!text || !strstr(text, part))
        _assert_true(false, format("\"%s\" lacks \"%s\"", text_or(text, ""), part), file, line);
}

void configure(const char *text)
{
    auto_buf struct buf error = {0};
    config_free(&config);
    config_parse(&config, "test.conf", text, strlen(text), &error);
    assert_string_equal(buf_text(&error), "");
}

const char *kept(char *text)
{
    char **slot = array_push(&kept_texts);
    if (!text || !slot)
        abort();
    return *slot = text;
}

const char *scratch(const char *path)
{
    if (!scratch_folder) {
        char *name = text_format("%s/rollcall-unit-XXXXXX", text_or(getenv("TMPDIR"), "/tmp"));
        scratch_folder = kept(mkdtemp(name));
    }
    return format("%s/%s", scratch_folder, path);
}

static const char *with_parents(const char *path)
{
    char *whole = (char *)scratch(path);
    for (char *slash = whole + strlen(scratch_folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(whole, 0755);
        *slash = '/';
    }
    return whole;
}

void scratch_mkdir(const char *path)
{
    assert_true(mkdir(with_parents(path), 0755) == 0 || errno == EEXIST);
}

void scratch_write_bytes(const char *path, const void *bytes, size_t length)
{
    /* Truncating a file makes ext4 flush it, which thousands of rewrites cannot afford. */
    unlink(scratch(path));
    auto_close int fd = open(with_parents(path), O_WRONLY | O_CREAT | O_EXCL, 0644);
    assert_int_equal(fd_write_all(fd, bytes, length), 0);
}

void scratch_write(const char *path, const char *text)
{
    scratch_write_bytes(path, text, strlen(text));
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *place)
{
    (void)file, (void)type, (void)place;
    return remove(path);
}

void scratch_remove(const char *path)
{
    nftw(scratch(path), remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *data_missing(void)
{
    return access(DATA_DIR, R_OK | X_OK) == 0 ? NULL : "no captures in " DATA_DIR;
}

const char *data_path(const char *path)
{
    return format("%s/%s", DATA_DIR, path);
}

const char *data_text(const char *path)
{
    struct buf text = {0};
    assert_int_equal(file_read(AT_FDCWD, data_path(path), MB, &text), 0);
    return kept(buf_take(&text));
}

void random_seed(uint64_t seed)
{
    random_state = seed;
}

uint32_t random_below(uint32_t limit)
{
    random_state = random_state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(((random_state >> 32) * limit) >> 32);
}

const char *random_damage(const char *text)
{
    static const char telling[] = "0199-,:.[]{}=\"'\\#\n\r \t";
    struct buf out = {0};
    uint32_t length = (uint32_t)strlen(text);
    uint32_t end = random_below(8) ? length : random_below(length);
    for (uint32_t i = 0; i < end; i++) {
        uint32_t fate = random_below(2 * length);
        char byte = (char)(random_below(4) ? (uint8_t)telling[random_below(sizeof telling - 1)]
                                           : 1 + random_below(255));
        if (fate < 2)
            buf_add(&out, &byte, 1);
        if (fate != 0 && fate != 2)
            buf_add(&out, &text[i], 1);
    }
    return kept(buf_take(&out));
}

static int set_up(void **state)
{
    (void)state;
    random_seed(1);
    config_defaults(&config);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    if (scratch_folder)
        scratch_remove("");
    scratch_folder = NULL;
    config_free(&config);
    names_free(&kept_texts);
    return 0;
}

static void skipped_test(void **state)
{
    (void)state;
}

/* cmocka's own skip() gives no reason, and before version 1.1.6 prints "not ok", which meson takes
 * for a failure. So a skipped test runs as an empty one, with TAP's SKIP directive in its name. */
void test_register(const char *name, CMUnitTestFunction run, test_obstacle *obstacle)
{
    const char *reason = obstacle ? obstacle() : NULL;
    if (reason) {
        name = xalloc(text_format("%s # SKIP %s", name, reason));
        run = skipped_test;
    }
    *array_push(&tests) = (struct CMUnitTest){name, run, set_up, tear_down, NULL};
}

int main(void)
{
    return _cmocka_run_group_tests(program_invocation_short_name, tests.at, tests.count, NULL,
                                   NULL) != 0;
}
