#include "fake_node.h"

static const char *pool(int size, int largest, int free_total)
{
    return format("Big physical area, size %d kB\n"
                  "                       free list:             used list:\n"
                  "number of blocks:             9                      8\n"
                  "size of largest block: %8d kB                2048 kB\n"
                  "total:                 %8d kB            %8d kB\n",
                  size * 1024, largest * 1024, free_total * 1024, (size - free_total) * 1024);
}

static const struct check_result *look_at(const char *text)
{
    scratch_write("proc/bigphysarea", text);
    return look("bigphys");
}

TEST_UNLESS(data_missing, test_each_sample_pool_gets_its_verdict)
{
    static const char *const samples[][2] = {
        {"constructed-healthy-512m", "ok"},
        {"constructed-fragmented", "fail bigphys.fragmented/node"},
        {"constructed-exhausted", "fail bigphys.low/node"},
        {"constructed-pool-too-small", "fail bigphys.low/node"},
        {"constructed-not-allocated", "skipped"},
        {"real-128m-in-use", "fail bigphys.low/node"},
    };
    for (size_t i = 0; i < COUNT(samples); i++)
        assert_verdict(look_at(data_text(format("bigphysarea/%s", samples[i][0]))), samples[i][1]);
    const struct finding *real = look("bigphys")->findings.at;
    assert_int_equal(finding_evidence(real, "pool_bytes")->number, 131072 * KB);
    assert_int_equal(finding_evidence(real, "largest_free_bytes")->number, 39884 * KB);
    assert_int_equal(finding_evidence(real, "total_free_bytes")->number, 39968 * KB);
}

TEST(test_the_largest_free_block_decides)
{
    assert_verdict(look_at(pool(512, 450, 500)), "ok");
    assert_verdict(look_at(pool(512, 449, 500)), "fail bigphys.fragmented/node");
    assert_string_equal(look_at(pool(512, 96, 500))->findings.at[0].summary,
                        "the largest free bigphys block is 96 MB of a 512 MB pool");
}

TEST(test_nine_tenths_of_a_pool_that_is_just_large_enough_will_do)
{
    assert_verdict(look_at(pool(450, 405, 450)), "ok");
    assert_verdict(look_at(pool(450, 404, 450)), "fail bigphys.fragmented/node");
}

TEST(test_the_need_is_settable)
{
    assert_verdict(look_at(pool(256, 256, 256)), "fail bigphys.low/node");
    configure("bigphys_need = 200M");
    assert_verdict(look("bigphys"), "ok");
}

TEST(test_a_pool_that_a_job_holds_is_no_fault_but_a_small_one_is)
{
    fake_step(7);
    assert_verdict(look_at(pool(512, 0, 0)), "busy");
    assert_verdict(look_at(pool(256, 0, 0)), "fail bigphys.low/node");
}

TEST(test_a_users_fake_slurmstepd_hides_no_fault)
{
    fake_process((struct fake_process){
        .pid = 9, .uid = USER_ID, .name = "slurmstepd", .title = "slurmstepd: [7.0]"});
    assert_verdict(look_at(pool(512, 96, 512)), "fail bigphys.fragmented/node");
}

TEST(test_a_pool_that_strays_may_hold_only_warns)
{
    fake_task(100, 7);
    assert_verdict(look_at(pool(512, 60, 60)), "warn bigphys.low/job");
}

TEST(test_a_pool_that_a_logged_in_user_may_hold_only_warns)
{
    fake_process((struct fake_process){.pid = 1});
    fake_process((struct fake_process){.pid = 2, .uid = 65534});
    assert_verdict(look_at(pool(512, 60, 60)), "fail bigphys.low/node");
    fake_process((struct fake_process){.pid = 9, .uid = USER_ID});
    assert_verdict(look("bigphys"), "warn bigphys.low/unknown");
    assert_verdict(look_at(pool(512, 96, 500)), "warn bigphys.fragmented/unknown");
    assert_verdict(look_at(pool(512, 96, 512)), "fail bigphys.fragmented/node");
    assert_verdict(look_at(pool(256, 0, 0)), "fail bigphys.low/node");
}

TEST(test_no_file_is_no_pool)
{
    assert_verdict(look("bigphys"), "skipped");
}

TEST(test_an_unreadable_or_malformed_pool_is_unknown)
{
    scratch_mkdir("proc/bigphysarea");
    assert_verdict(look("bigphys"), UNKNOWN);
    scratch_remove("proc/bigphysarea");
    assert_verdict(look_at(""), UNKNOWN);
    assert_verdict(look_at("Big physical area, size 524288 kB\n"), UNKNOWN);
    assert_verdict(look_at(pool(512, 500, 400)), UNKNOWN);
    assert_verdict(look_at(pool(512, -1, 400)), UNKNOWN);
}

TEST(test_a_healthy_pool_cut_short_anywhere_is_never_a_fault)
{
    const char *whole = pool(512, 512, 512);
    for (int length = 0; whole[length]; length++)
        assert_int_not_equal(look_at(format("%.*s", length, whole))->status, CHECK_FAIL);
}

TEST(test_a_damaged_pool_file_is_unknown_or_has_numbers_that_agree)
{
    for (int i = 0; i < 400; i++) {
        const struct check_result *result = look_at(random_damage(pool(512, 512, 512)));
        if (result->status != CHECK_UNKNOWN)
            assert_in_range(result->readings.at[1].value, 0, result->readings.at[0].value);
    }
}
