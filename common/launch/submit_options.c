#include "launch/submit_options.h"

#include <stdio.h>
#include <strings.h>

#include "base/text.h"
#include "ipc/message.h"
#include "launch/gpu_request.h"
#include "launch/launch.h"

#define SPACE " \t\r\v\f"
/* The short options that take no value. sbatch's -W is one too. */
#define SHORT_FLAGS "EHOQVXZhlsuv"
#define MAX_SCRIPT_WORDS 4096

/* Variables are read in this order. */
static const struct row {
    const char *name;
    char letter;
    bool flag;            /* it has no value, or only one after "=" */
    const char *variable; /* srun's */
    int since, until;     /* the releases that read that variable; 0 for any */
    const char *suffix;   /* of salloc's and sbatch's variable */
    const char *alias_of;
} rows[] = {
    {"chdir", 'D', .variable = "SLURM_REMOTE_CWD"},
    {"chdir", .variable = "SLURM_WORKING_DIR"},
    {"cpus-per-gpu", .variable = "SLURM_CPUS_PER_GPU"},
    {"cpus-per-task", 'c', .variable = "SRUN_CPUS_PER_TASK", .until = 2302},
    {"cpus-per-task", .variable = "SLURM_CPUS_PER_TASK", .since = 2311},
    {"exact", .flag = true, .variable = "SLURM_EXACT"},
    {"exclude", 'x'},
    {"exclusive", .flag = true, .variable = "SLURM_EXCLUSIVE"},
    {"external-launcher", .flag = true, .variable = "SLURM_EXTERNAL_LAUNCHER", .since = 2311},
    {"gpus", 'G', .variable = "SLURM_GPUS", .suffix = "GPUS"},
    {"gpus-per-node", .variable = "SLURM_GPUS_PER_NODE", .suffix = "GPUS_PER_NODE"},
    {"gpus-per-socket", .variable = "SLURM_GPUS_PER_SOCKET"},
    {"gpus-per-task", .variable = "SLURM_GPUS_PER_TASK", .suffix = "GPUS_PER_TASK"},
    {"gres", .variable = "SLURM_GRES", .suffix = "GRES"},
    {"jobid", .variable = "SLURM_JOB_ID"},
    {"mem", .variable = "SLURM_MEM_PER_NODE"},
    {"mem-per-cpu", .variable = "SLURM_MEM_PER_CPU"},
    {"mem-per-gpu", .variable = "SLURM_MEM_PER_GPU"},
    {"nodelist", 'w'},
    {"nodes", 'N', .variable = "SLURM_JOB_NUM_NODES"},
    {"ntasks", 'n', .variable = "SLURM_NPROCS"},
    {"ntasks", .variable = "SLURM_NTASKS"},
    {"ntasks-per-node", .variable = "SLURM_NTASKS_PER_NODE"},
    {"overcommit", 'O', .flag = true, .variable = "SLURM_OVERCOMMIT"},
    {"overlap", .flag = true, .variable = "SLURM_OVERLAP"},
    {"resv-ports", .flag = true, .variable = "SLURM_RESV_PORTS"},
    {"tasks-per-node", .alias_of = "ntasks-per-node"},
    {"threads"}, /* listed so that it is no abbreviation of the next */
    {"threads-per-core", .variable = "SLURM_THREADS_PER_CORE"},
    {"tres-per-task", .variable = "SLURM_TRES_PER_TASK", .since = 2302, .suffix = "TRES_PER_TASK"},
};

/* Each of the memory options replaces the others. */
static void set(struct submit_options *options, const struct row *row, const char *value)
{
    const char *name = text_or(row->alias_of, row->name);
    array_each (entry, &options->given)
        if (field_value(*entry, name) || (text_after(name, "mem") && text_after(*entry, "mem")))
            **entry = '\0';
    names_printf(&options->given, "%s=%s", name, value);
}

const char *submit_options_get(const struct submit_options *options, const char *name)
{
    array_each (entry, &options->given)
        if (field_value(*entry, name))
            return field_value(*entry, name);
    return NULL;
}

void submit_options_add_variables(struct submit_options *options, char *const *env, int release)
{
    for (const struct row *row = rows; row < rows + COUNT(rows); row++) {
        char name[48] = "";
        if (options->command == SUBMIT_SRUN)
            text_set(name, text_or(row->variable, ""));
        else if (row->suffix)
            snprintf(name, sizeof name, "%s_%s",
                     options->command == SUBMIT_SBATCH ? "SBATCH" : "SALLOC", row->suffix);
        const char *value = *name ? env_get(env, name) : NULL;
        if (value && release >= row->since && (!row->until || release <= row->until))
            set(options, row, value);
    }
}

/* Slurm has refused any ambiguous abbreviation. */
static const struct row *find_long(const char *name, size_t length)
{
    const struct row *abbreviated = NULL;
    for (const struct row *row = rows; length && row < rows + COUNT(rows); row++) {
        if (strncmp(row->name, name, length) != 0)
            continue;
        if (!row->name[length])
            return row;
        abbreviated = row;
    }
    return abbreviated;
}

/* This and take_short return whether the option's value was the next word. */
static bool take_long(struct submit_options *options, const char *word, const char *next)
{
    size_t length = strcspn(word, "=");
    const struct row *row = find_long(word, length);
    if (row)
        set(options, row, word[length] ? word + length + 1 : row->flag ? "" : next);
    return row && !row->flag && !word[length];
}

static bool take_short(struct submit_options *options, const char *letters, const char *next)
{
    for (const char *at = letters; *at; at++) {
        bool flag = strchr(SHORT_FLAGS, *at) || (*at == 'W' && options->command == SUBMIT_SBATCH);
        for (const struct row *row = rows; row < rows + COUNT(rows); row++)
            if (row->letter == *at)
                set(options, row, flag ? "" : at[1] ? at + 1 : next);
        if (!flag) /* the value of -I, -K or -k is optional */
            return !at[1] && !strchr("IKk", *at);
    }
    return false;
}

/* A word without a dash is the value of an option that is not listed, such as another plugin's. */
void submit_options_add_words(struct submit_options *options, char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *word = words[i], *next = i + 1 < count ? words[i + 1] : "";
        if (text_after(word, "--"))
            i += take_long(options, word + 2, next);
        else if (*word == '-')
            i += take_short(options, word + 1, next);
    }
}

/* sbatch knows quotes, backslashes and comments. */
static void split_directive(const char *at, const char *end, struct names *words)
{
    while (words->count < MAX_SCRIPT_WORDS && (at += strspn(at, SPACE)) < end && *at != '#') {
        auto_buf struct buf word = {0};
        for (char quote = 0; at < end && (quote || !strchr(SPACE "#", *at)); at++) {
            if (*at == '\\' && at + 1 < end)
                buf_add(&word, ++at, 1);
            else if (quote ? *at == quote : *at == '"' || *at == '\'')
                quote = (char)(quote ? 0 : *at);
            else
                buf_add(&word, at, 1);
        }
        if (names_add(words, buf_text(&word)) < 0)
            return;
    }
}

void submit_options_add_script(struct submit_options *options, const char *script)
{
    auto_names struct names words = {0};
    for (const char *line = script, *end; *line; line = end + (*end != '\0')) {
        const char *rest = text_after(line, "#SBATCH"), *first = line + strspn(line, SPACE);
        end = line + strcspn(line, "\n");
        if (first < end && *first != '#')
            break;
        if (!rest)
            continue;
        rest += strspn(rest, SPACE);
        if (strncasecmp(rest, "hetjob", 6) == 0 || strncasecmp(rest, "packjob", 7) == 0)
            break;
        split_directive(rest, end, &words);
    }
    submit_options_add_words(options, words.at, words.count);
}

char *submit_options_workdir(const struct submit_options *options, const char *cwd)
{
    const char *folder = text_or(submit_options_get(options, "chdir"), cwd);
    if (text_after(folder, "/"))
        return text_copy(folder);
    return text_after(cwd, "/") ? text_format("%s/%s", cwd, folder) : NULL;
}

char *submit_options_gpu_request(const struct submit_options *options)
{
    static const char *const names[] = {"gres", "gpus-per-node", "gpus", "gpus-per-task",
                                        "tres-per-task"};
    for (size_t i = 0; i < COUNT(names); i++) {
        const char *value = submit_options_get(options, names[i]);
        char *request = value ? text_format("%s=%s", names[i], value) : NULL;
        if (gpu_request_on_node(request, 1, 1))
            return request;
        free(request);
    }
    return NULL;
}

void submit_options_free(struct submit_options *options)
{
    names_free(&options->given);
}
