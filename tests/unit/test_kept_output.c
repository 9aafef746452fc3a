/* A requeued job's output, over several runs. */
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <sys/wait.h>

#include "../../spank/kept_output.h"
#include "base/io.h"
#include "support.h"

/* As slurmstepd provides it, for a job of root's. */
spank_err_t spank_get_item(spank_t spank, spank_item_t item, ...)
{
    (void)spank;
    va_list arguments;
    va_start(arguments, item);
    if (item == S_JOB_SUPPLEMENTARY_GIDS) {
        *va_arg(arguments, gid_t **) = NULL;
        *va_arg(arguments, int *) = 0;
    } else {
        *va_arg(arguments, uid_t *) = 0;
    }
    va_end(arguments);
    return ESPANK_SUCCESS;
}

static const char *not_root(void)
{
    return geteuid() ? "only root can take on the job's ids" : NULL;
}

/* Starts a run whose output is opened with these flags, and then has it print `text`. */
static void run(bool restarted, int flags, const char *text)
{
    const char *path = scratch("out");
    int status;
    kept_output_open(7);
    pid_t task = fork();
    if (!task) {
        int fd = open(path, flags | O_CREAT | O_APPEND, 0600);
        dup2(fd, STDOUT_FILENO);
        dup2(fd, STDERR_FILENO);
        kept_output_task_starts(restarted);
        _exit(0);
    }
    assert_int_equal(waitpid(task, &status, 0), task);
    auto_close int file = open(path, O_WRONLY | O_APPEND);
    assert_int_equal(fd_write_all(file, text, strlen(text)), 0);
}

/* What the files hold, in the order of their names, each followed by "|". */
static const char *files(void)
{
    auto_buf struct buf all = {0};
    glob_t found;
    assert_int_equal(glob(scratch("out*"), 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        auto_buf struct buf text = {0};
        assert_true(file_read(AT_FDCWD, found.gl_pathv[i], KB, &text) >= 0);
        buf_printf(&all, "%s|", buf_text(&text));
    }
    globfree(&found);
    return format("%s", buf_text(&all));
}

static void check_three_runs(int flags)
{
    run(false, flags, "");
    kept_output_save(NULL);
    run(true, flags, "second ");
    kept_output_save(NULL);
    kept_output_save(NULL);
    run(true, flags, "third");
    assert_string_equal(files(), "second third|");
}

TEST_UNLESS(not_root, test_truncated_output_is_restored_once)
{
    check_three_runs(O_WRONLY | O_TRUNC);
}

TEST_UNLESS(not_root, test_appended_output_is_not_doubled)
{
    check_three_runs(O_WRONLY);
}

TEST_UNLESS(not_root, test_a_copy_that_could_not_be_restored_survives_the_next_requeue)
{
    run(false, O_WRONLY | O_TRUNC, "first ");
    kept_output_save(NULL);
    run(true, O_RDONLY | O_TRUNC, "second "); /* the restore's write fails, as over a quota */
    kept_output_save(NULL);
    run(true, O_WRONLY | O_TRUNC, "third");
    assert_string_equal(files(), "second third|first |");
}
