/* hang-time RANKS: prints the milliseconds of CPU that each of some hangs takes to judge, and then
 * the most memory that the process has had, in kB. */
#include <stdio.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "hub/hang/judge.h"

enum hang { SKIPPED, MISMATCH, RING, HALO, HANGS };

static void add_rank(struct world *world, enum hang hang, int rank, int size)
{
    bool odd = rank == size / 2, sends = hang == RING;
    int next = (rank + 1) % size;
    struct rank_state *seen = world_add(
        world, (struct rank_state){
                   .rank = rank, .still = MINUTE, .phase = PHASE_RUN, .flags = RANK_INSIDE});
    struct page_comm *comm = array_push(&world->comms);
    struct page_op *op = array_push(&world->ops);
    struct page_peer *peer = array_push(&world->peers);
    if (!seen || !comm || !op || !peer)
        exit(1);
    seen->comms = seen->ops = seen->waits = seen->peers = 1;
    *comm = (struct page_comm){4, (uint32_t)size};
    *peer = (struct page_peer){next + 1, .sent = {sends}};
    if (sends || hang == HALO || (odd && hang == SKIPPED)) {
        *op = (struct page_op){next, .kind = sends ? OP_SEND : OP_RECEIVE,
                               .call = sends ? CALL_Send : CALL_Recv};
    } else {
        *op = (struct page_op){
            ANYONE, 1, ++comm->last_seq, 0, OP_COLLECTIVE, odd ? CALL_Barrier : CALL_Allreduce};
        comm->history[1] = (struct page_collective){ANYONE, 8, op->call};
    }
    seen->call = op->call;
    if (odd && hang == HALO) { /* the costliest case: no proof, so the graph is built twice */
        seen->flags = seen->waits = 0;
        seen->state = PROCESS_SLEEP;
        seen->state_for = MINUTE;
    }
}

int main(int argc, char **argv)
{
    static const char *const names[HANGS] = {"skipped", "mismatch", "ring", "chain"};
    int size = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;
    struct rusage usage;
    for (enum hang hang = 0; size > 3 && hang < HANGS; hang++) {
        CLEANUP(world_free) struct world world = {0};
        struct hang_verdict verdict;
        for (int rank = 0; rank < size; rank++) {
            if (rank % 100 == 0)
                names_printf(&world.nodes, "n%d", rank / 100);
            add_rank(&world, hang, rank, size);
        }
        int64_t began = clock_read(CLOCK_PROCESS_CPUTIME_ID);
        world_finish(&world);
        hang_judge(&world, (struct hang_limits){MINUTE, MINUTE}, true, &verdict);
        if (!verdict.findings.count)
            return 1;
        printf("%s %lld %s\n", names[hang],
               (long long)(clock_read(CLOCK_PROCESS_CPUTIME_ID) - began),
               verdict.findings.at[0].ranks);
        findings_free(&verdict.findings);
    }
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_maxrss);
    return 0;
}
