/* Slurm's options and TaskProlog, read without Slurm's help. */
#include "launch/slurm_lines.h"
#include "launch/submit_options.h"
#include "support.h"

static const char *listed(const struct submit_options *options)
{
    struct buf text = {0};
    array_each (entry, &options->given)
        if (**entry)
            buf_printf(&text, "%s;", *entry);
    return text.length ? kept(buf_take(&text)) : "";
}

static const char *of_words(enum submit_command command, const char *line)
{
    auto_submit_options struct submit_options options = {command};
    auto_names struct names words = {0};
    for (char *rest = (char *)format("%s", line), *word; (word = strsep(&rest, " "));)
        names_add(&words, word);
    submit_options_add_words(&options, words.at, words.count);
    return listed(&options);
}

TEST(test_options_are_read_as_getopt_reads_them)
{
    static const char *const cases[][2] = {
        {"-n4 -c 2 -lON3", "ntasks=4;cpus-per-task=2;overcommit=;nodes=3;"},
        {"--ntasks 4 --ntasks-per-n=2 --overl", "ntasks=4;ntasks-per-node=2;overlap=;"},
        {"-J -n4 -onode -K -n2 -W 5", "ntasks=2;"},
        {"--container-image x --container-writable --exclusive -n1", "exclusive=;ntasks=1;"},
        {"--threads=4 --gres-flags=x --mem-bind local --ntasks-per-core 1", "threads=4;"},
        {"--mem=1G --mem-per-cpu 5 -n1 -n2 --", "mem-per-cpu=5;ntasks=2;"},
        {"--tasks-per-node=3", "ntasks-per-node=3;"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(of_words(SUBMIT_SRUN, cases[i][0]), cases[i][1]);
    assert_string_equal(of_words(SUBMIT_SBATCH, "-W -D /a"), "chdir=/a;");
}

static const char *of_variables(enum submit_command command, int release)
{
    auto_submit_options struct submit_options options = {command};
    submit_options_add_variables(
        &options,
        (char *[]){"SRUN_CPUS_PER_TASK=2", "SLURM_CPUS_PER_TASK=3", "SBATCH_GPUS=4", NULL},
        release);
    return listed(&options);
}

TEST(test_each_command_and_release_has_its_own_variables)
{
    assert_string_equal(of_variables(SUBMIT_SRUN, 2302), "cpus-per-task=2;");
    assert_string_equal(of_variables(SUBMIT_SRUN, 2311), "cpus-per-task=3;");
    assert_string_equal(of_variables(SUBMIT_SBATCH, 2311), "gpus=4;");
    assert_string_equal(of_variables(SUBMIT_SALLOC, 2311), "");
}

#define SCRIPT                                                                                     \
    "#!/bin/sh\n\n##SBATCH -n9\n#SBATCH -D 'my runs'/a\\ b # -n8\n #SBATCH -n7\n"                  \
    "#SBATCH\t--gres gpu:a100:2\r\n"

TEST(test_a_scripts_directives_end_at_its_first_command_or_component)
{
    const char *scripts[] = {SCRIPT "true\n#SBATCH -n6\n", SCRIPT "#SBATCH hetjob\n#SBATCH -n6"};
    for (size_t i = 0; i < COUNT(scripts); i++) {
        auto_submit_options struct submit_options options = {SUBMIT_SBATCH};
        submit_options_add_script(&options, scripts[i]);
        assert_null(submit_options_get(&options, "ntasks"));
        assert_string_equal(kept(submit_options_workdir(&options, "/u")), "/u/my runs/a b");
        assert_null(submit_options_workdir(&options, NULL));
        assert_string_equal(kept(submit_options_gpu_request(&options)), "gres=gpu:a100:2");
    }
}

TEST(test_a_damaged_script_gives_an_absolute_folder)
{
    for (int i = 0; i < 5000; i++) {
        auto_submit_options struct submit_options options = {SUBMIT_SBATCH};
        submit_options_add_script(&options, random_damage(SCRIPT));
        assert_int_equal(*kept(submit_options_workdir(&options, "/u")), '/');
    }
}

static bool has_task_prolog(const char *included)
{
    scratch_write("slurm.conf", "#TaskProlog=/a\nTaskEpilog=/b\nInclude more.conf\n");
    scratch_write("more.conf", included);
    return slurm_may_have_task_prolog(scratch("slurm.conf"));
}

TEST(test_a_task_prolog_is_ruled_out_only_by_the_whole_config)
{
    assert_false(has_task_prolog("Prolog=/c\n"));
    assert_true(has_task_prolog("Prolog=/c taskprolog = /d\r\n"));
    assert_true(has_task_prolog("include %c.conf\n"));
    assert_true(slurm_may_have_task_prolog(scratch("absent")));
    assert_true(slurm_may_have_task_prolog(NULL));
}
