/* The table of letters. */
#include "proto/rank_letters.h"

const struct rank_letter rank_letters[] = {
    {'o', "looping through MPI or NCCL calls"},
    {'.', "computing"},
    {'C', "stuck in a collective"},
    {'R', "stuck in a receive"},
    {'S', "stuck in a send"},
    {'W', "stuck in a wait"},
    {'M', "stuck in another MPI call"},
    {'p', "polling without progress"},
    {'I', "in MPI_Init"},
    {'J', "waiting in a rendezvous"},
    {'F', "in or past MPI_Finalize or ncclCommDestroy"},
    {'z', "asleep"},
    {'G', "waiting for its GPU to start a call"},
    {'L', "waiting for its data loader"},
    {'?', "no data from its node"},
    {'T', "stopped"},
    {'D', "blocked in the kernel"},
    {'X', "dead"},
};

const size_t rank_letter_count = COUNT(rank_letters);

char rank_letters_fold(const char *letters, size_t count)
{
    for (size_t i = COUNT(rank_letters); i-- > 0;)
        if (memchr(letters, rank_letters[i].letter, count))
            return rank_letters[i].letter;
    return '?';
}
