/* Reads options of srun, salloc and sbatch from where their manuals say that users give them: the
 * command line, variables and #SBATCH lines. SPANK does not show them. What a cli_filter or
 * job_submit plugin changes is not seen. */
#pragma once

#include "base/hostlist.h"

/* The command whose options these are. */
enum submit_command { SUBMIT_SRUN, SUBMIT_SALLOC, SUBMIT_SBATCH };

/* The options that were given, as "NAME=VALUE". Start it with only `command`; a later source
 * overrides an earlier one. */
struct submit_options {
    enum submit_command command;
    struct names given;
};

#define auto_submit_options CLEANUP(submit_options_free)

/* Adds the options that the command's input variables give, in a Slurm release such as 2205. */
void submit_options_add_variables(struct submit_options *options, char *const *env, int release);

/* Adds `count` words that Slurm has accepted as options and their values. */
void submit_options_add_words(struct submit_options *options, char *const *words, size_t count);

/* Adds a batch script's #SBATCH lines, up to the end of its first component. */
void submit_options_add_script(struct submit_options *options, const char *script);

/* The value of a long option: "" for a flag, NULL if it was not given. Only the options in
 * submit_options.c are read. */
const char *submit_options_get(const struct submit_options *options, const char *name);

/* The working directory, for a command run in `cwd`. The caller frees it. NULL if unknown. */
char *submit_options_workdir(const struct submit_options *options, const char *cwd);

/* The option that asks for GPUs, as gpu_request_on_node takes it, or NULL. The caller frees it. */
char *submit_options_gpu_request(const struct submit_options *options);

/* Frees the options. */
void submit_options_free(struct submit_options *options);
