/* suspects-score MONTHS: prints the score of that many months with faults, then of as many without.
 * The seeds are not those of the unit test. */
#include <stdio.h>

#include "month.h"

#define FIRST_SEED 1000

int main(int argc, char **argv)
{
    int64_t months;
    if (argc != 2 || text_parse_number(argv[1], &months) < 0)
        return 2;
    for (int healthy = 0; healthy <= 1; healthy++) {
        struct score score = {0};
        for (int64_t month = 0; month < months; month++)
            month_score((uint64_t)(FIRST_SEED + month), healthy, &score);
        printf("%zu %zu %zu %zu %zu %lld\n", score.jobs, score.failed, score.bad, score.named,
               score.right, (long long)score.slowest);
    }
    return 0;
}
