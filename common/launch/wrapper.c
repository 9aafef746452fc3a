/* Programs that start what their arguments name. Each row lists every option that may come before
 * that name. With any other option the wrapper is checked as a program in its own right, since
 * taking an option's value for the command would be a false alarm. */
#include "launch/probe.h"

enum kind {
    KIND_PLAIN,
    KIND_ENV,
    KIND_SHELL,       /* takes a script, or a text after -c */
    KIND_INTERPRETER, /* takes a script */
};

struct wrapper {
    const char *names;
    const char *letters; /* as for getopt */
    const char *words;   /* long options; "=" marks those that take a value */
    enum kind kind;
    int operands; /* that come before the command */
};

static const struct wrapper wrappers[] = {
    {"env", "ivu:C:", "ignore-environment debug unset= chdir=", KIND_ENV},
    {"numactl", "ablm:N:C:i:p:P:c:",
     "all balancing localalloc membind= cpunodebind= physcpubind= interleave= preferred= "
     "preferred-many= cpubind=",
     KIND_PLAIN},
    {"taskset", "ac", "all-tasks cpu-list", KIND_PLAIN, 1},
    {"time", "apqvf:o:", "append portability quiet verbose format= output=", KIND_PLAIN},
    {"nice", "0123456789n:", "adjustment=", KIND_PLAIN},
    {"ionice", "tc:n:", "ignore class= classdata=", KIND_PLAIN},
    {"chrt", "bfiorRv", "batch fifo idle other rr reset-on-fork verbose", KIND_PLAIN, 1},
    {"nohup", "", "", KIND_PLAIN},
    {"setsid", "cfw", "ctty fork wait", KIND_PLAIN},
    {"stdbuf", "i:o:e:", "input= output= error=", KIND_PLAIN},
    {"timeout", "vk:s:", "foreground preserve-status verbose kill-after= signal=", KIND_PLAIN, 1},
    {"sh bash dash", "ceuvxo:", "norc noprofile posix", KIND_SHELL},
    {"python python2 python3", "bBdEIOqsSuvW:X:", "", KIND_INTERPRETER},
};

/* What a wrapper's arguments say. */
struct wrapper_args {
    char *const *command;
    bool has_text, stops_on_error; /* a shell's -c and -e */
};

const struct wrapper *wrapper_find(const char *name)
{
    if (text_after(name, "python3.") && !name[8 + strspn(name + 8, "0123456789")])
        name = "python3";
    for (size_t i = 0; i < COUNT(wrappers); i++)
        if (text_in_list(wrappers[i].names, name))
            return &wrappers[i];
    return NULL;
}

/* `probe` is NULL when the arguments are only being read. */
static bool apply(struct probe *probe, const struct wrapper *wrapper, char letter,
                  const char *value, struct wrapper_args *parsed)
{
    parsed->has_text |= wrapper->kind == KIND_SHELL && letter == 'c';
    parsed->stops_on_error |= wrapper->kind == KIND_SHELL && letter == 'e';
    if (!probe || wrapper->kind != KIND_ENV)
        return true;
    if (letter == 'i')
        probe->env = NULL;
    else if (letter == 'u' && value)
        probe_set_variable(probe, value, strlen(value), NULL);
    return letter != 'C' || (value && probe_enter(probe, value));
}

/* These two return how many words the option takes up, or 0 if it is not understood. */
static int read_word(struct probe *probe, const struct wrapper *wrapper, char *const *at,
                     struct wrapper_args *parsed)
{
    const char *name = *at + 2, *value = strchr(name, '=');
    auto_free char *key = text_format("%.*s=", (int)strcspn(name, "="), name);
    /* Only env's long options change anything, and each does what one of its letters does. */
    char letter = (char)(wrapper->kind != KIND_ENV ? 0 : *name == 'c' ? 'C' : *name);
    if (!key || !text_in_list(wrapper->words, key))
        return text_in_list(wrapper->words, name) && apply(probe, wrapper, letter, NULL, parsed);
    if ((!value && !at[1]) || !apply(probe, wrapper, letter, value ? value + 1 : at[1], parsed))
        return 0;
    return value ? 1 : 2;
}

static int read_letters(struct probe *probe, const struct wrapper *wrapper, char *const *at,
                        struct wrapper_args *parsed)
{
    for (const char *letter = *at + 1; *letter; letter++) {
        const char *known = *letter == ':' ? NULL : strchr(wrapper->letters, *letter);
        const char *value = known && known[1] == ':' ? text_or(letter + 1, at[1]) : NULL;
        if (!known || (known[1] == ':' && !value) || !apply(probe, wrapper, *letter, value, parsed))
            return 0;
        if (value)
            return letter[1] ? 1 : 2;
    }
    return (*at)[1] != '\0';
}

static bool read_arguments(struct probe *probe, const struct wrapper *wrapper, char *const *argv,
                           struct wrapper_args *parsed)
{
    char *const *at = argv + 1;
    while (*at && **at == '-' && !text_equal(*at, "--")) {
        int taken = ((*at)[1] == '-' ? read_word : read_letters)(probe, wrapper, at, parsed);
        if (!taken)
            return false;
        at += taken;
    }
    at += text_equal(*at, "--");
    for (int i = 0; i < wrapper->operands && *at; i++)
        at++;
    for (; wrapper->kind == KIND_ENV && *at && strchr(*at, '='); at++)
        if (probe)
            probe_assign(probe, *at);
    parsed->command = at;
    return *at && **at != '+' && **at != '-';
}

bool wrapper_starts_something(const struct wrapper *wrapper, char *const *argv)
{
    return read_arguments(NULL, wrapper, argv, &(struct wrapper_args){0});
}

char *const *wrapper_skip_options(const char *letters, const char *words, char *const *argv)
{
    struct wrapper_args parsed = {0};
    struct wrapper wrapper = {.letters = letters, .words = words, .kind = KIND_PLAIN};
    return read_arguments(NULL, &wrapper, argv, &parsed) ? parsed.command : NULL;
}

/* The script need not be executable. bash also looks for it along PATH. */
static void check_operand(struct probe *probe, const struct wrapper *wrapper,
                          const struct wrapper_args *parsed)
{
    const char *name = parsed->command[0];
    probe_touch(probe, name);
    bool absent = access(name, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR);
    auto_free char *found =
        absent && wrapper->kind == KIND_SHELL ? lookup_find(probe, name, LOOKUP_SLURM) : NULL;
    const char *path = text_or(found, name);
    if (!probe->program)
        probe->program = text_copy(name);
    if (absent && access(path, F_OK) < 0) {
        lookup_report_absent(probe, name, name);
        return;
    }
    if (!probe->path)
        probe->path = text_copy(path);
    if (wrapper->kind == KIND_SHELL)
        script_check_file(probe,
                          &(struct target){.name = name, .path = path, .argv = parsed->command},
                          parsed->stops_on_error);
}

void wrapper_follow(struct probe *probe, const struct wrapper *wrapper, char *const *argv)
{
    struct wrapper_args parsed = {0};
    if (!read_arguments(probe, wrapper, argv, &parsed)) {
        probe->unsure = true;
    } else if (wrapper->kind == KIND_PLAIN || wrapper->kind == KIND_ENV) {
        probe->indirect = true;
        command_check(probe, parsed.command, LOOKUP_SHELL);
    } else if (!parsed.has_text) {
        check_operand(probe, wrapper, &parsed);
    } else { /* the word after the text is $0 */
        script_check_text(probe, parsed.command[0], parsed.command + (parsed.command[1] ? 2 : 1),
                          parsed.stops_on_error);
    }
}
