/* The state of one launch check, shared by the files of this folder.
 *
 * A probe lives in a child that exits when it is done, so it may change its working directory, and
 * what it points to is never freed.
 */
#pragma once

#include <limits.h>

#include "launch/elf.h"
#include "launch/launch.h"

/* How many wrappers and scripts are followed, one inside another. */
#define MAX_WRAPPERS 8

/* Who starts the ranks. */
enum starter { STARTER_SLURM, STARTER_OPEN_MPI, STARTER_HYDRA, STARTER_UNKNOWN };

struct probe {
    const struct launch_request *request;
    int64_t deadline;
    char *touching; /* PATH_MAX bytes that the parent reads if this child sticks */

    /* What the wrappers so far have made of the launch. */
    char *const *env;
    int home; /* the first working directory, once it has been left; else -1 */
    int depth;
    enum starter starter;
    int64_t rank_count;

    struct findings findings;
    struct buf fields;
    bool unsure; /* something could not be examined */

    /* The fields of these names in launch.h. */
    const char *path, *program, *mpi;
    int64_t libraries;
    bool indirect, fabric, proxy;
    struct names program_builds, library_builds;
};

/* A file, and how to speak of it. */
struct target {
    const char *name;
    const char *path;
    const char *script;  /* the script that it interprets, if it does */
    int depth;           /* of interpreters */
    char *const *argv;   /* the command, if this file is its first word */
    bool shell_fallback; /* whoever starts it hands a text without "#!" to a shell */
    bool is_helper;      /* a wrapper or a launcher, not the user's program */
};

/* Whose rules turn a name into a file. */
enum lookup { LOOKUP_SLURM, LOOKUP_SHELL, LOOKUP_MPIRUN };

/* Call before any use of a path that may lie on a stuck filesystem. */
void probe_touch(struct probe *probe, const char *path);

/* Sets the variable named by the first `length` bytes of `name`, or removes it if `value` is NULL.
 * The earlier environment stays valid. */
void probe_set_variable(struct probe *probe, const char *name, size_t length, const char *value);
void probe_assign(struct probe *probe, const char *assignment); /* "NAME=VALUE" */
bool probe_enter(struct probe *probe, const char *folder);

/* Goes back to an earlier environment and the first working directory. */
void probe_reset(struct probe *probe, char *const *env);

/* Sets the certainty of each `fail` from position `first` on that has none. */
void probe_mark(struct probe *probe, size_t first, const char *certainty);

/* Adds a `fail` blamed on the job. */
#define probe_fail(probe, code, ...)                                                               \
    findings_add(&(probe)->findings, code, SEVERITY_FAIL, BLAME_JOB, __VA_ARGS__)

/* step.c: what Slurm does to a command before it runs it. */
void step_check(struct probe *probe);
bool step_in_container(char *const *env);
void step_put_memlock(char *const *env, struct buf *fields);

/* multiprog.c: false if the command is no --multi-prog config. */
bool multiprog_check(struct probe *probe);

/* command.c: finds a command, and follows it through wrappers to the user's program. */
void command_check(struct probe *probe, char *const *argv, enum lookup lookup);

/* wrapper.c: programs that start the command or the script that their arguments name. */
const struct wrapper *wrapper_find(const char *name);
bool wrapper_starts_something(const struct wrapper *wrapper, char *const *argv);
void wrapper_follow(struct probe *probe, const struct wrapper *wrapper, char *const *argv);

/* mpirun.c: the same for MPI's launchers, and for the proxies that they start on each node. */
bool mpirun_is_launcher(const char *name);
bool mpirun_is_proxy(const char *name);
void mpirun_follow(struct probe *probe, const char *path, char *const *argv);
void mpirun_follow_proxy(struct probe *probe, const char *name);

/* script.c: after a failure, checks the commands that a shell would have started. `arguments` are
 * $1 and those after it, or NULL if unknown. */
void script_check_text(struct probe *probe, const char *text, char *const *arguments,
                       bool stops_on_error);
void script_check_file(struct probe *probe, const struct target *script, bool stops_on_error);

/* lookup.c: the file that a name stands for, which the caller frees. NULL if a search fails. */
char *lookup_find(struct probe *probe, const char *name, enum lookup lookup);

/* Says that a program is not there, and where it or something like it is. */
void lookup_report_absent(struct probe *probe, const char *name, const char *path);
void lookup_advise_interpreter(struct probe *probe, struct finding *finding, const char *name);
void lookup_advise_library(struct probe *probe, struct finding *finding, const char *library,
                           const char *program);

/* program.c: follows a file to the program that the kernel runs. */
void program_check(struct probe *probe, const struct target *target);
bool program_may_execute(struct probe *probe, const struct target *target);
void program_report_line_ends(struct probe *probe, const struct target *script);

/* loader.c: asks a program's loader for its libraries. */
void loader_check(struct probe *probe, const struct target *target, int fd, const struct elf *elf);

/* resolve.c: true, with the libraries' paths, if the loader is sure to find all that it needs. */
bool resolve_libraries(struct probe *probe, const char *program, const char *loader,
                       struct names *paths);

/* mpi.c: which MPI a program uses and, if it `starts`, whether its ranks will find each other. */
void mpi_check(struct probe *probe, const char *name, int fd, const struct elf *elf,
               const struct names *libraries, bool starts);

/* build.c: adds a file's "ID NAME" to `builds`. `elf` is NULL for a script. */
void build_note(struct probe *probe, struct names *builds, const char *name, int fd,
                const struct elf *elf);

/* binfmt.c: whether the site has taught the kernel to run files like this one. */
bool binfmt_accepts(const char *path, const unsigned char *head, size_t length);

/* The names as an argv, valid until one is added. NULL when out of memory. */
static inline char *const *names_vector(struct names *names)
{
    if (!array_push(names))
        return NULL;
    names->count--;
    return names->at;
}
