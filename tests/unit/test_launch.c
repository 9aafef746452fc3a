/* The fields that a launch check reports. */
#include <sys/stat.h>

#include "base/clock.h"
#include "launch/forwarded.h"
#include "launch/launch.h"
#include "support.h"

#define WORDS(...) ((char *[]){__VA_ARGS__, NULL})
#define SEARCH "PATH=/usr/bin:/bin"

/* The fields for n2 of three nodes, one a line. */
static const char *check(char **argv, char **env)
{
    auto_buf struct buf fields = {0}, lines = {0};
    struct launch_request request = {argv, env, .quick = true, .step = {3, 6, "n2", 7, 1}};
    launch_check(&request, clock_steady() + 2 * MINUTE, &fields);
    struct message message = {MESSAGE_LAUNCH, fields.data, fields.length};
    message_each (field, &message)
        buf_printf(&lines, "\n%s", field);
    return format("%s\n", buf_text(&lines));
}

static char *script(const char *name, const char *text)
{
    scratch_write(name, text);
    assert_int_equal(chmod(scratch(name), 0755), 0);
    return (char *)scratch(name);
}

TEST(test_a_wrapped_program_is_named_with_its_builds)
{
    const char *fields =
        check(WORDS("nice", "-n5", "env", "-u", "A", "B=1", "true"), WORDS(SEARCH));
    assert_contains(fields, "\nprogram=true\n");
    assert_contains(fields, "\npath=/usr/bin/true\n");
    assert_contains(fields, "\nindirect=1\n");
    assert_contains(fields, " true\nbuild=");
    assert_contains(fields, " libc.so.6\n");
    assert_contains(fields, "\nclean=1\n");
    assert_null(strstr(fields, "fabric"));
}

TEST(test_an_unknown_option_of_a_wrapper_is_not_taken_for_the_program)
{
    assert_null(strstr(check(WORDS("nice", "--novel", "gone"), WORDS(SEARCH)), "finding"));
    assert_null(strstr(check(WORDS("taskset", "-p", "1"), WORDS(SEARCH)), "finding"));
}

TEST(test_a_file_without_a_build_id_is_identified_by_its_content)
{
    const char *one = check(WORDS(script("job", "#!/bin/sh\none\n")), WORDS(SEARCH));
    assert_string_equal(one, check(WORDS(script("job", "#!/bin/sh\none\n")), WORDS(SEARCH)));
    assert_string_not_equal(one, check(WORDS(script("job", "#!/bin/sh\ntwo\n")), WORDS(SEARCH)));
}

TEST(test_a_container_gets_the_submitters_memlock_and_nothing_else)
{
    assert_string_equal(
        check(WORDS("gone"), WORDS("SLURM_CONTAINER=/x", "SLURM_RLIMIT_MEMLOCK=U0")),
        "\nmemlock=0\n");
}

TEST(test_multi_prog_checks_only_the_programs_of_this_nodes_ranks)
{
    const char *fields =
        check(WORDS("conf", "# ranks\n0-1 ./elsewhere\n2,4 ./gone%o 'a b'\n* \\\n true %t\n"),
              WORDS(SEARCH, FORWARDED_MULTI_PROG "=1", "SLURM_GTIDS=3,4,5"));
    assert_contains(fields, "f.summary=./gone1 does not exist\n");
    assert_contains(fields, "f.ranks=4\n");
    assert_null(strstr(fields, "elsewhere"));
}

static const char *behind_proxy(const char *proxy, const char *options)
{
    char *line = (char *)format(FORWARDED_MPIRUN "=mpirun %s ", options);
    for (char *space; (space = strchr(line, ' '));)
        *space = *FORWARDED_END;
    return check(WORDS(script(proxy, "#!/bin/sh\n")),
                 WORDS(SEARCH, line, "SLURM_JOB_NODELIST=n[1-3]",
                       (char *)format("%s=4(x2),2", FORWARDED_SLOTS)));
}

static const char *behind_orted(const char *options)
{
    return behind_proxy("orted", options);
}

TEST(test_where_an_oversubscribed_open_mpi_5_puts_its_ranks_is_unknown)
{
    assert_null(strstr(behind_proxy("prted", "--oversubscribe true"), "local_ranks"));
    assert_null(strstr(behind_proxy("prted", "--map-by core:OVERSUBSCRIBE true"), "local_ranks"));
    assert_contains(behind_proxy("prted", "--map-by :nooversubscribe true"), "\nlocal_ranks=4\n");
    assert_contains(behind_proxy("prted", "--oversubscribe -N 3 true"), "\nlocal_ranks=3\n");
    assert_contains(behind_orted("--oversubscribe true"), "\nlocal_ranks=4\n");
}

TEST(test_the_ranks_behind_a_proxy_are_counted_as_mpirun_places_them)
{
    static const char *const cases[][2] = {
        {"true", "4"},
        {"-n 4 true", "0"},
        {"-np 5 true", "1"},
        {"-n 5 --map-by node true", "2"},
        {"-N 3 true", "3"},
        {"--map-by ppr:2:node --mca a b -x A true", "2"},
        {"-n 4 true : -n 2 true", "2"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_contains(behind_orted(cases[i][0]), format("\nlocal_ranks=%s\n", cases[i][1]));
    assert_null(strstr(behind_orted("--host n1 true"), "local_ranks"));
    assert_contains(behind_orted("--novel true"),
                    "\nmpi=Open MPI\nindirect=1\nfabric=1\nproxy=1\n");
}

TEST(test_a_program_behind_a_proxy_is_missed_only_where_it_runs)
{
    assert_contains(behind_orted("-n 5 ./gone"), "launch.not-found");
    assert_contains(behind_orted("-n 4 true : -n 1 ./gone"), "launch.not-found");
    assert_contains(behind_orted("-n 10 --hostfile all ./gone"), "launch.not-found");
    assert_null(strstr(behind_orted("-n 4 ./gone"), "finding"));
    assert_null(strstr(behind_orted("-n 1 --host n1 ./gone"), "finding"));
    assert_null(strstr(behind_orted("-n 4 ./gone : -n 1 true"), "finding"));
}
