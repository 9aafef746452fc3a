/* Parses a rank's variables. Trackers compile this file too, so it uses nothing else of ours. */
#include "ipc/rank_env.h"

#include <stdlib.h>
#include <string.h>

#define MAX_WORLD_SIZE (1 << 24)

struct variables {
    rank_env_lookup *lookup;
    const void *context;
};

static const char *value_of(struct variables variables, const char *name)
{
    return variables.lookup ? variables.lookup(variables.context, name) : getenv(name);
}

/* -1 unless it is a number. Python's int() allows white space around one. */
static int number_of(struct variables variables, const char *name)
{
    const char *text = value_of(variables, name), *blanks = " \t\r\n";
    int number = -1;
    if (!text)
        return -1;
    for (text += strspn(text, blanks); *text >= '0' && *text <= '9'; text++)
        if ((number = (number < 0 ? 0 : number * 10) + *text - '0') > MAX_WORLD_SIZE)
            return -1;
    return text[strspn(text, blanks)] ? -1 : number;
}

static void add_to_run(struct rank_env *env, struct variables variables, const char *name)
{
    const char *text = value_of(variables, name);
    do
        env->run = (env->run ^ (uint8_t)(text ? *text : 0)) * UINT64_C(0x100000001b3);
    while (text && *text++);
}

/* A node counts only the restarts that its own ranks caused, so the count can identify a run only
 * within one node. MASTER_ADDR may be spelled differently on each node, so it is used only to join
 * steps that start one node each. */
static void identify_run(struct rank_env *env, struct variables variables)
{
    env->run = (uint64_t)env->size;
    add_to_run(env, variables, "TORCHELASTIC_RUN_ID");
    add_to_run(env, variables, "MASTER_PORT");
    if (env->source == RANK_BY_TORCHRUN && env->local_size == env->size) {
        add_to_run(env, variables, "TORCHELASTIC_RESTART_COUNT");
        add_to_run(env, variables, "SLURM_STEP_ID");
        add_to_run(env, variables, "SLURM_PROCID");
    } else {
        bool many_tasks = number_of(variables, "SLURM_STEP_NUM_TASKS") > 1;
        add_to_run(env, variables, many_tasks ? "SLURM_STEP_ID" : "MASTER_ADDR");
    }
}

bool rank_env_read(struct rank_env *env, rank_env_lookup *lookup, const void *context)
{
    struct variables variables = {lookup, context};
    int restart = number_of(variables, "TORCHELASTIC_RESTART_COUNT");
    *env = (struct rank_env){
        .source = value_of(variables, "TORCHELASTIC_RUN_ID") ? RANK_BY_TORCHRUN : RANK_BY_VARIABLES,
        .rank = number_of(variables, "RANK"),
        .size = number_of(variables, "WORLD_SIZE"),
        .local_rank = number_of(variables, "LOCAL_RANK"),
        .local_size = number_of(variables, "LOCAL_WORLD_SIZE"),
        .restart = restart < 0 ? 0 : restart};
    identify_run(env, variables);
    return env->rank >= 0 && env->rank < env->size;
}
