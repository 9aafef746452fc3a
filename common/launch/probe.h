/* The state of one launch check, shared by the files of this folder.
 *
 * A probe lives in a child that exits when it is done, so it may change its working directory, and
 * what it points to is never freed. The child exits when an allocation fails, so code that takes a
 * probe need not check for that.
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
    char *touching; /* PATH_MAX bytes that the parent reads if this child hangs */

    /* What the wrappers so far have made of the launch. */
    char *const *env;
    int home; /* the first working directory, once it has been left; else -1 */
    int depth;
    enum starter starter;
    int64_t rank_count;
    bool runtime_unknown; /* a script has set up a container's runtime in a way that is not known */
    bool may_have_ended;  /* an earlier command of a script may have ended it */

    struct findings findings;
    struct buf fields;
    bool unsure; /* something could not be examined */

    /* The fields of these names in launch.h. */
    const char *path, *program, *mpi;
    int64_t libraries;
    bool indirect, fabric, proxy, starts_container, own_loader, ran_commands;
    struct names program_builds, library_builds;
};

/* A file, and its name in messages. */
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

/* Call first in the child. A check that lacks some data could report a fault that is not there. */
void probe_exit_when_out_of_memory(void);

/* Call before any use of a path that may lie on a stuck filesystem. */
void probe_touch(struct probe *probe, const char *path);

/* Sets the variable named by the first `length` bytes of `name`, or removes it if `value` is NULL.
 * The earlier environment stays valid. */
void probe_set_variable(struct probe *probe, const char *name, size_t length, const char *value);

/* Sets a variable from "NAME=VALUE". */
void probe_assign(struct probe *probe, const char *assignment);

/* Changes the working directory. False on failure. */
bool probe_enter(struct probe *probe, const char *folder);

/* Goes back to an earlier environment and the first working directory. */
void probe_reset(struct probe *probe, char *const *env);

/* Sets the certainty of each `fail` from position `first` on that has none. */
void probe_mark(struct probe *probe, size_t first, const char *certainty);

/* Whether the exit code rules out a fault in the host's files. */
static inline bool probe_skips_host(const struct probe *probe)
{
    return probe->request->exit_code && !launch_could_not_run(probe->request->exit_code);
}

/* Adds a `fail` blamed on the job. */
#define probe_fail(probe, code, ...)                                                               \
    findings_add(&(probe)->findings, code, SEVERITY_FAIL, BLAME_JOB, __VA_ARGS__)

/* step.c: what Slurm does to a command before it runs it. */
void step_check(struct probe *probe);

/* Whether the step runs in a container, where the host's files are irrelevant. */
bool step_in_container(char *const *env);

/* Appends the "memlock" field. */
void step_put_memlock(char *const *env, struct buf *fields);

/* multiprog.c: false if the command is no --multi-prog config. */
bool multiprog_check(struct probe *probe);

/* command.c: finds a command, and follows it through wrappers to the user's program. */
void command_check(struct probe *probe, char *const *argv, enum lookup lookup);

/* wrapper.c: programs that start the command or the script that their arguments name. */
const struct wrapper *wrapper_find(const char *name);

/* Whether the arguments are understood, and name a command or a script. */
bool wrapper_starts_something(const struct wrapper *wrapper, char *const *argv);

/* Checks what the wrapper starts. */
void wrapper_follow(struct probe *probe, const struct wrapper *wrapper, char *const *argv);

/* The first operand after argv[0], or NULL if there is none or an option is not among those listed.
 * `letters` is as for getopt; in `words`, "=" marks the long options that take a value. */
char *const *wrapper_skip_options(const char *letters, const char *words, char *const *argv);

/* container.c: whether a program of this name runs a command in a container. */
bool container_is_runtime(const char *name);

/* Whether this variable can change what such a container holds. */
bool container_reads_variable(const char *name);

/* After a failure, checks the runtime's command inside its container. */
void container_follow(struct probe *probe, const char *path, char *const *argv);

/* mpirun.c: whether a program of this name is an MPI's launcher. */
bool mpirun_is_launcher(const char *name);

/* Whether it is the proxy that such a launcher starts on each node. */
bool mpirun_is_proxy(const char *name);

/* Checks the programs on a launcher's command line. */
void mpirun_follow(struct probe *probe, const char *path, char *const *argv);

/* Checks this node's programs on the forwarded command line of the proxy's launcher. */
void mpirun_follow_proxy(struct probe *probe, const char *name);

/* script.c: after a failure, checks the commands that a shell would have started. `arguments` are
 * $1 and those after it, or NULL if unknown. */
void script_check_text(struct probe *probe, const char *text, char *const *arguments,
                       bool stops_on_error);

/* The same for a script file. */
void script_check_file(struct probe *probe, const struct target *script, bool stops_on_error);

/* lookup.c: the file that a name stands for, which the caller frees. NULL if a search fails. */
char *lookup_find(struct probe *probe, const char *name, enum lookup lookup);

/* Reports a missing program, with advice on where it or a similar name exists. */
void lookup_report_absent(struct probe *probe, const char *name, const char *path);

/* Adds such advice for a missing interpreter. */
void lookup_advise_interpreter(struct probe *probe, struct finding *finding, const char *name);

/* Adds such advice for a missing library. */
void lookup_advise_library(struct probe *probe, struct finding *finding, const char *library,
                           const char *program);

/* program.c: follows a file to the program that the kernel runs. */
void program_check(struct probe *probe, const struct target *target);

/* Whether the file exists and may be executed. Otherwise adds a finding. */
bool program_may_execute(struct probe *probe, const struct target *target);

/* Reports a script with Windows line endings. */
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
