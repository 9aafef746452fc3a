/* salloc runs a shell that announces the allocation and waits at a gate, so that the node can be
 * drained again before the program starts. If this process dies, the gate closes and the job ends.
 */
#include "slurm-helper/test_job.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <wordexp.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/spawn.h"
#include "base/text.h"

#define QUEUED "queued and waiting"
#define GRANTED "rollcall-granted\n"
#define TAIL_BYTES (16 * KB)
#define QUOTED_LINES 3

static void exec_salloc(void *context)
{
    const struct test_job_setup *setup = context;
    const struct passwd *user = setup->user;
    struct names words = {0};
    wordexp_t options;
    if (user->pw_uid != geteuid() && (initgroups(user->pw_name, user->pw_gid) < 0 ||
                                      setgid(user->pw_gid) < 0 || setuid(user->pw_uid) < 0)) {
        fprintf(stderr, "the hub cannot become test_user: %s\n", strerror(errno));
        _exit(1);
    }
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    setenv("HOME", user->pw_dir, 1);
    setenv("USER", user->pw_name, 1);
    setenv("LOGNAME", user->pw_name, 1);
    setenv("ROLLCALL_HANG", "cancel", 0);
    if (wordexp(text_or(setup->order->options, ""), &options, WRDE_NOCMD) != 0) {
        fputs("test_options has an open quote, or a shell's ; | & < >\n", stderr);
        _exit(1);
    }
    names_add(&words, SLURM_BIN_DIR "/salloc");
    names_add(&words, "--job-name=rollcall-test");
    names_add(&words, "--no-bell");
    names_add(&words, "--mem=0");
    names_add(&words, "--chdir=/");
    names_printf(&words, "--partition=%s", setup->partition);
    names_printf(&words, "--time=%lld", (long long)setup->minutes);
    if (setup->gpus)
        names_printf(&words, "--gres=gpu:%lld", (long long)setup->gpus);
    /* The site's options override those above, and not those below. */
    for (size_t i = 0; i < options.we_wordc; i++)
        names_add(&words, options.we_wordv[i]);
    names_add(&words, "--exclusive");
    names_add(&words, "--nodes=1");
    names_printf(&words, "--nodelist=%s", setup->order->node);
    names_printf(&words, "--reservation=%s", setup->reservation);
    names_add(&words, "/bin/sh");
    names_add(&words, "-c");
    names_add(&words, "printf '" GRANTED "'; read -r go && exec \"$0\" --ntasks=1 --overlap "
                      "--cpu-bind=none /bin/sh -c \"$1\" </dev/null");
    names_add(&words, SLURM_BIN_DIR "/srun");
    names_add(&words, text_or(setup->order->program, "/bin/true"));
    array_push(&words); /* the final NULL */
    execv(words.at[0], words.at);
    fprintf(stderr, "cannot run %s: %s\n", words.at[0], strerror(errno));
    _exit(127);
}

/* Reads what comes by the deadline. False at the end of the output, or at the deadline. */
static bool read_more(struct test_job *job, int64_t deadline)
{
    char chunk[4096];
    ssize_t length = clock_steady() < deadline && fd_wait(job->output, POLLIN, deadline) == 0
                         ? read(job->output, chunk, sizeof chunk)
                         : 0;
    for (ssize_t i = 0; i < length; i++)
        if (!chunk[i])
            chunk[i] = ' ';
    if (job->text.length > 2 * TAIL_BYTES) {
        auto_free char *tail = xstrdup(job->text.data + job->text.length - TAIL_BYTES);
        buf_clear(&job->text);
        buf_puts(&job->text, tail);
    }
    buf_add(&job->text, chunk, (size_t)max64(length, 0));
    return length > 0;
}

static bool has_printed(const struct test_job *job, const char *text)
{
    return strstr(buf_text(&job->text), text);
}

bool test_job_submit(struct test_job *job, const struct test_job_setup *setup)
{
    int gate[2], output[2];
    int64_t deadline = clock_steady() + MINUTE;
    *job = (struct test_job){.gate = -1, .output = -1};
    if (pipe2(gate, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0)
        return false;
    struct spawn streams = {gate[0], output[1], output[1], .extra = -1, .group = SPAWN_NEW_SESSION};
    job->salloc = spawn_call(&streams, exec_salloc, (void *)setup);
    job->gate = gate[1];
    job->output = output[0];
    close(gate[0]);
    close(output[1]);
    while (!has_printed(job, QUEUED) && !has_printed(job, GRANTED))
        if (!read_more(job, deadline))
            return false;
    return true;
}

bool test_job_await_start(struct test_job *job)
{
    int64_t deadline = clock_steady() + RETEST_START_TIMEOUT;
    while (!has_printed(job, GRANTED))
        if (!read_more(job, deadline))
            return false;
    buf_clear(&job->text);
    return true;
}

int test_job_run(struct test_job *job, int64_t timeout)
{
    int64_t deadline = clock_steady() + timeout;
    int status;
    fd_write_all(job->gate, "\n", 1);
    while (read_more(job, deadline))
        continue;
    if (!spawn_wait(job->salloc, &status, max64(deadline - clock_steady(), 0)))
        return -ETIMEDOUT;
    job->salloc = 0;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* Whether a line says no more than the exit status does. */
static bool is_noise(const char *line)
{
    return !line[strspn(line, " \t\r")] || text_after(line, "rollcall:") ||
           text_after(line, "salloc: Relinquishing") ||
           (text_after(line, "salloc: Job allocation") && strstr(line, "revoked")) ||
           (text_after(line, "srun: ") && strstr(line, "Exited with exit code"));
}

char *test_job_last_output(const struct test_job *job)
{
    auto_free char *copy = xstrdup(buf_text(&job->text));
    auto_names struct names lines = {0};
    auto_buf struct buf joined = {0};
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));)
        if (!is_noise(line))
            names_add(&lines, line);
    for (size_t i = lines.count > QUOTED_LINES ? lines.count - QUOTED_LINES : 0; i < lines.count;
         i++) {
        char line[120];
        text_set(line, lines.at[i]);
        buf_separate(&joined, " | ");
        buf_puts(&joined, line);
    }
    return xstrdup(text_or(joined.data, "no output"));
}

void test_job_close(struct test_job *job)
{
    if (job->salloc > 0)
        kill(job->salloc, SIGHUP);
    close_pointer(&job->gate);
    close_pointer(&job->output);
    buf_free(&job->text);
}
