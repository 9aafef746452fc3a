/* Replays the fuzzers' seeds, among which is each input that ever broke a target. */
#include <fcntl.h>

#include "../fuzz/fuzz.h"
#include "base/io.h"
#include "support.h"

#define SEEDS SOURCE_DIR "/tests/fuzz/seeds"
#define HANG_SECONDS 60

TEST(test_every_target_has_seeds_and_withstands_them)
{
    for (size_t i = 0; i < fuzz_target_count; i++) {
        auto_closedir DIR *seeds = dir_open(AT_FDCWD, format(SEEDS "/%s", fuzz_targets[i].name));
        auto_buf struct buf seed = {0};
        assert_non_null(seeds);
        for (struct dirent *entry; (entry = dir_next(seeds));) {
            fprintf(stderr, "%s/%s\n", fuzz_targets[i].name, entry->d_name);
            assert_int_equal(file_read(dirfd(seeds), entry->d_name, MB, &seed), 0);
            alarm(HANG_SECONDS);
            fuzz_run(&fuzz_targets[i], seed.data, seed.length);
        }
    }
    alarm(0);
}

/* scripts/fuzz takes the folders for the list of targets. */
TEST(test_every_folder_of_seeds_has_a_target)
{
    auto_closedir DIR *folders = dir_open(AT_FDCWD, SEEDS);
    size_t count = 0;
    while (dir_next(folders))
        count++;
    assert_int_equal(count, fuzz_target_count);
}
