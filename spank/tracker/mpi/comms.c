/* Communicators, and the collectives on them.
 *
 * All members give a new communicator the same id without any message: it comes from the parent's
 * id, the number of the collective that made it, and who its first member is. One that is not made
 * so (between groups, from a group, or by MPI_Comm_idup) is unknown on all its members alike.
 */
#include <sched.h>
#include <stdlib.h>

#include "tracker.h"

#define CACHE 64

struct comm comms[PAGE_COMMS];
struct route routes[1 << ROUTE_BITS];

static mpi_function *comm_rank, *comm_size, *comm_group, *translate_ranks, *group_free;
static unsigned used, next_reused;
static uint8_t cache[CACHE];
static bool adding;

unsigned comms_search(word handle)
{
    uint8_t *guess = &cache[(handle * UINT64_C(0x9e3779b97f4a7c15)) >> 58];
    unsigned guessed = *guess;
    if (comms[guessed].handle == handle)
        return handle ? guessed : NO_COMM;
    for (unsigned i = 1; handle && i < used; i++)
        if (comms[i].handle == handle)
            return *guess = (uint8_t)i;
    return NO_COMM;
}

/* Translating all of a large group at once takes time in the square of its size. */
int comms_translate(struct comm *comm, int rank)
{
    int found = NOBODY;
    if (!comm->group || translate_ranks(comm->group, 1, &rank, comms[0].group, &found) != 0 ||
        found < 0 || found >= comms[0].size) {
        mark_inexact();
        return NOBODY;
    }
    comm->world_ranks[rank] = found + 1;
    return found;
}

/* The MPI may give the handle to another communicator. */
static void retire(struct comm *comm)
{
    for (struct route *route = routes; route < routes + (1 << ROUTE_BITS); route++)
        if (route->key == ~comm->handle)
            route->key = 0;
    comm->handle = 0;
}

void comms_retire(word handle)
{
    unsigned comm = comms_search(handle);
    if (comm != NO_COMM && comm)
        retire(&comms[comm]);
}

static void release_group(struct comm *comm)
{
    if (comm->group)
        group_free(&comm->group);
    comm->group = 0;
}

/* A freed entry is reused as late as possible, since it shows that this rank was a member. */
static struct comm *take_entry(void)
{
    struct comm *comm = used < PAGE_COMMS / 8 ? &comms[used++] : NULL;
    for (unsigned tries = 0; !comm && tries < used; tries++) {
        next_reused = next_reused % (used - 1) + 1;
        comm = comms[next_reused].handle ? NULL : &comms[next_reused];
    }
    if (!comm && used < PAGE_COMMS)
        comm = &comms[used++];
    if (comm) {
        release_group(comm);
        free(comm->world_ranks);
        *comm = (struct comm){.generation = (uint16_t)(comm->generation + 1)};
    }
    return comm;
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static void publish(struct comm *comm, word handle, uint64_t id)
{
    comm->id = id | UINT64_C(1) << 63;
    page->comms[comm - comms] = (struct page_comm){comm->id, (uint32_t)comm->size};
    __atomic_store_n(&comm->handle, handle, __ATOMIC_RELEASE);
}

void comms_add_world(void)
{
    comm_rank = attach_function("PMPI_Comm_rank");
    comm_size = attach_function("PMPI_Comm_size");
    comm_group = attach_function("PMPI_Comm_group");
    translate_ranks = attach_function("PMPI_Group_translate_ranks");
    group_free = attach_function("PMPI_Group_free");
    struct comm *world = take_entry();
    comm_rank(abi.world, &world->rank);
    comm_size(abi.world, &world->size);
    publish(world, abi.world, 0);
}

void comms_release_groups(void)
{
    for (struct comm *comm = comms; comm < comms + used; comm++)
        release_group(comm);
}

static bool describe_members(struct comm *comm, word handle)
{
    comm_rank(handle, &comm->rank);
    comm_size(handle, &comm->size);
    comm->world_ranks = calloc((size_t)comm->size, sizeof(int));
    return comm->world_ranks && (comms[0].group || comm_group(abi.world, &comms[0].group) == 0) &&
           comm_group(handle, &comm->group) == 0;
}

static void add_made(struct call call, unsigned parent, uint32_t seq)
{
    const struct call_row *row = &call_rows[call.id];
    word handle = row->makes == ON_FILE_HANDLE ? *(word *)pointer(call.at[row->made])
                                               : handle_at(call.at[row->made], 0);
    bool same_members = row->makes != ON_COMM ||
                        ((call.id == CALL_Comm_dup || call.id == CALL_Comm_dup_with_info) &&
                         !comms[parent].world_ranks);
    if (handle == abi.no_comm)
        return;
    while (__atomic_test_and_set(&adding, __ATOMIC_ACQUIRE))
        sched_yield();
    comms_retire(handle);
    struct comm *comm = take_entry();
    if (comm && same_members) {
        comm->size = comms[parent].size;
        comm->rank = comms[parent].rank;
    }
    if (comm && (same_members || describe_members(comm, handle)))
        publish(comm, handle,
                mix(mix(comms[parent].id, seq), (uint64_t)world_rank((unsigned)(comm - comms), 0)));
    else
        mark_inexact();
    __atomic_clear(&adding, __ATOMIC_RELEASE);
}

static struct page_collective describe_collective(struct call call, const struct comm *comm)
{
    const struct call_row *row = &call_rows[call.id];
    struct page_collective collective = {.root = row->root ? (int)call.at[row->root] : ANYONE,
                                         .call = (uint8_t)call.id};
    bool as_root = row->root_count && collective.root == comm->rank;
    int64_t count = row->count ? count_at(call, as_root ? row->root_count : row->count) : 0;
    int size = count > 0 ? type_size(call.at[as_root ? row->root_count + 1 : row->type]) : 0;
    /* A size that overflows, or that the MPI cannot give, is recorded as UINT32_MAX. */
    collective.bytes = count <= 0 ? 0
                       : size < 0 || (size && count > UINT32_MAX / (uint32_t)size)
                           ? UINT32_MAX
                           : (uint32_t)(count * size);
    for (uint8_t i = 0; row->op && !collective.op && i < OP_COUNT; i++)
        collective.op = abi.ops[i] == (call.at[row->op] & abi.handle_mask) ? i + 1 : 0;
    return collective;
}

int comms_collective(struct call call)
{
    const struct call_row *row = &call_rows[call.id];
    struct page_call *slot = enter(call, INSIDE, 1, 0);
    word handle = call.at[row->comm];
    if (row->frees && handle)
        handle = row->on == ON_FILE_HANDLE ? *(word *)pointer(handle) : handle_at(handle, 0);
    unsigned comm = row->on == ON_FILE_HANDLE ? comms_search(handle) : comm_find(handle);
    struct page_op op = {.call = (uint8_t)call.id};
    if (comm != NO_COMM) {
        struct page_collective collective = describe_collective(call, &comms[comm]);
        op = (struct page_op){row->root ? world_rank(comm, collective.root) : ANYONE,
                              !row->count || collective.bytes,
                              page->comms[comm].last_seq + 1,
                              (uint16_t)comm,
                              OP_COLLECTIVE,
                              (uint8_t)call.id};
        page->comms[comm].history[op.seq % PAGE_HISTORY] = collective;
        page->comms[comm].last_seq = op.seq;
        if (row->frees)
            retire(&comms[comm]);
    }
    slot->ops[0] = op;
    int result = call_real(call);
    if (!result && comm != NO_COMM && row->request)
        request_record(handle_at(call.at[row->request], 0), op, false);
    if (!result && comm != NO_COMM && row->made)
        add_made(call, comm, op.seq);
    return leave(slot, true, result);
}
