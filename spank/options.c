/* The options of srun, salloc and sbatch. An option overrides its environment variable. */
#include <stdio.h>

#include "launch/launch.h"
#include "plugin.h"

static const char *const modes[] = {"off", "warn", "strict"};
static const char *const hang_actions[] = {"report", "cancel", "off"};
static const char *const switches[] = {"off", "on", "0", "1", "no", "yes", "false", "true"};

static int on_option(int row, const char *argument, int remote);

enum { OPTION_MODE, OPTION_REPORT, OPTION_HANG, OPTION_REQUEUE };

static struct option_row {
    struct spank_option spank;
    const char *variable;
    /* Slurm passes on a variable that starts with SLURM_ even under --export=NONE. */
    const char *forwarded;
    const char *const *words;
    size_t word_count;
    int fallback, given;
} rows[] = {
    {{"rollcall", "off|warn|strict",
      "Explain what goes wrong (warn, the default), also end a step that cannot start (strict), "
      "or do nothing (off). Also $ROLLCALL.",
      1, OPTION_MODE, on_option},
     "ROLLCALL",
     "SLURM_ROLLCALL",
     modes,
     COUNT(modes),
     MODE_WARN,
     -1},
    {{"rollcall-report", "on|off", "Print the binding and a launch summary. Also $ROLLCALL_REPORT.",
      2, OPTION_REPORT, on_option},
     "ROLLCALL_REPORT",
     "SLURM_ROLLCALL_REPORT",
     switches,
     COUNT(switches),
     0,
     -1},
    {{"rollcall-hang", "report|cancel|off",
      "Say when the job hangs (report, the default), also end an MPI run that is proven stuck "
      "(cancel), or do not watch (off). Also $ROLLCALL_HANG.",
      1, OPTION_HANG, on_option},
     "ROLLCALL_HANG",
     "SLURM_ROLLCALL_HANG",
     hang_actions,
     COUNT(hang_actions),
     HANG_REPORT,
     -1},
    {{"rollcall-requeue", "on|off",
      "Run a batch job again, elsewhere, if a node's fault makes it crash or hang. Also "
      "$ROLLCALL_REQUEUE.",
      2, OPTION_REQUEUE, on_option},
     "ROLLCALL_REQUEUE",
     "SLURM_ROLLCALL_REQUEUE",
     switches,
     COUNT(switches),
     -1, /* the site decides */
     -1},
};

static void print_invalid(const char *dashes, const char *name, const struct option_row *row,
                          const char *value, const char *outcome)
{
    char shown[80];
    text_set(shown, value);
    fprintf(stderr, "rollcall: %s%s is \"%s\", but must be one of %s%s\n", dashes, name, shown,
            row->spank.arginfo, outcome);
}

static int on_option(int row, const char *argument, int remote)
{
    /* An optional argument that was left out arrives in any of three forms. */
    bool bare = rows[row].spank.has_arg == 2 &&
                (!text_or(argument, NULL) || text_equal(argument, "(null)"));
    rows[row].given = text_choose(bare ? "on" : argument, rows[row].words, rows[row].word_count);
    if (rows[row].given >= 0 || remote)
        return 0;
    print_invalid("--", rows[row].spank.name, &rows[row], argument, "");
    return -1;
}

void options_register(spank_t spank)
{
    for (size_t i = 0; i < COUNT(rows); i++)
        spank_option_register(spank, &rows[i].spank);
}

void options_forward(void)
{
    static bool done; /* the hook runs for each component of a heterogeneous job */
    for (struct option_row *row = rows; !done && row < rows + COUNT(rows); row++) {
        const char *value = text_or(getenv(row->variable), NULL);
        if (value && text_choose(value, row->words, row->word_count) < 0)
            print_invalid("$", row->variable, row, value, "; it is ignored");
        if (value)
            setenv(row->forwarded, value, 1);
        else
            unsetenv(row->forwarded);
    }
    int64_t check_in;
    const char *written = text_or(getenv("ROLLCALL_CHECK_IN"), NULL);
    if (!done && written && text_parse_duration(written, &check_in) < 0)
        fputs("rollcall: $ROLLCALL_CHECK_IN must be a time such as 2m; it is ignored\n", stderr);
    if (written)
        setenv("SLURM_ROLLCALL_CHECK_IN", written, 1);
    else
        unsetenv("SLURM_ROLLCALL_CHECK_IN");
    done = true;
}

static int choice(const struct option_row *row, char *const *env)
{
    const char *value = text_or(env_get(env, row->variable), env_get(env, row->forwarded));
    int chosen = row->given >= 0 ? row->given : text_choose(value, row->words, row->word_count);
    return chosen >= 0 ? chosen : row->fallback;
}

struct options options_in_force(char *const *env)
{
    struct options options = {choice(&rows[OPTION_MODE], env), choice(&rows[OPTION_HANG], env),
                              choice(&rows[OPTION_REPORT], env) % 2};
    int requeue = choice(&rows[OPTION_REQUEUE], env);
    options.requeue = requeue < 0 ? REQUEUE_UNSET : requeue % 2 ? REQUEUE_ON : REQUEUE_OFF;
    if (text_parse_duration(text_or(env_get(env, "SLURM_ROLLCALL_CHECK_IN"), ""),
                            &options.check_in) < 0)
        options.check_in = CHECK_IN;
    return options;
}
