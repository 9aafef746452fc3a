#include "deferred_check.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "confinement.h"
#include "launch/cached_path.h"
#include "launch/forwarded.h"
#include "launch/probe.h"

#define MAX_WORDS_BYTES (256 * KB) /* a larger command and environment are checked before exec */

/* Shared with the tasks until their exec. */
static struct shared {
    _Atomic uint64_t program; /* see launch_file_identity; 0 until it is known */
    struct launch_step step;
    size_t argument_count, length;
    char words[MAX_WORDS_BYTES]; /* the arguments and then the variables, each with its NUL */
} * left;

/* Ranks with the wrong PMI may each run alone and succeed at once. That fault is the whole step's,
 * so its first node looks for it. */
void deferred_check_open(const struct step *step)
{
    left = NULL;
    if (!step_has_ranks(step) || step->strict || step->report || step->multi_prog ||
        step->het_step || (step->node_index == 0 && step->task_count > 1))
        return;
    void *shared =
        mmap(NULL, sizeof *left, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    left = shared == MAP_FAILED ? NULL : shared;
}

/* Whether the command is the user's program itself. What a wrapper or a launcher starts, or --bcast
 * has named, could be removed or replaced unnoticed. */
static bool is_direct(const char *command)
{
    const char *name = text_basename(command);
    return *name && !wrapper_find(name) && !mpirun_is_launcher(name) && !mpirun_is_proxy(name);
}

/* launch.no-workdir is shown even if the tasks succeed. */
static bool is_in_wanted_folder(char *const *env)
{
    const char *wanted = env_get(env, FORWARDED_WORKDIRS), *folder = confinement_folder();
    return *folder && (!wanted || text_equal(text_after(wanted, folder), FORWARDED_END));
}

static bool add_words(char *const *words, size_t *count)
{
    for (*count = 0; words && words[*count]; ++*count) {
        size_t size = strlen(words[*count]) + 1;
        if (size > sizeof left->words - left->length)
            return false;
        memcpy(left->words + left->length, words[*count], size);
        left->length += size;
    }
    return true;
}

static bool is_searched_for(const char *command)
{
    return *command != '/' && *command != '.';
}

/* A TaskProlog may take a stuck folder off PATH, so the task itself must not wait for one. It has
 * only the cached attributes then, which may be stale on a filesystem without a block device. */
static bool note_program_on_path(const char *command, char *const *env)
{
    auto_close int fd = cached_path_open_program(command, env_get(env, "PATH"));
    struct statx file;
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &file) < 0 ||
        !file.stx_dev_major)
        return false;
    left->program = launch_file_identity(fd, "");
    return true;
}

bool deferred_check_leave(char *const *argv, char *const *env, const struct launch_step *step)
{
    size_t variables;
    if (!left || !is_direct(argv[0]) || !is_in_wanted_folder(env) || step_in_container(env) ||
        env_get(env, FORWARDED_TASK_SCRIPT) || !confinement_can_be_repeated())
        return false;
    left->step = *step;
    return add_words(argv, &left->argument_count) && add_words(env, &variables) &&
           (!is_searched_for(argv[0]) || note_program_on_path(argv[0], env));
}

void deferred_check_note_program(const char *command)
{
    if (!is_searched_for(command))
        left->program = launch_file_identity(AT_FDCWD, command);
}

void deferred_check_run(const struct task_owner *owner, int64_t started, struct buf *fields)
{
    auto_buf struct buf words = {0};
    auto_names struct names argv = {0}, env = {0};
    unsigned failures = alloc_failures();
    if (!left)
        return;
    size_t length = left->length;
    buf_add(&words, left->words, length < sizeof left->words ? length : 0);
    for (size_t at = 0; at < words.length; at += strlen(words.data + at) + 1)
        names_add(argv.count < left->argument_count ? &argv : &env, words.data + at);
    struct launch_request request = {.argv = names_vector(&argv),
                                     .env = names_vector(&env),
                                     .quick = true,
                                     .program = left->program,
                                     .started = started,
                                     .step = left->step};
    request.step.node = text_or(env_get(request.env, "SLURMD_NODENAME"), "");
    if (alloc_failures() == failures)
        confirm_check_as_owner(owner, request, LAUNCH_DEADLINE, fields);
}
