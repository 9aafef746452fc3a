/* Chooses each rank's letter, and groups the ranks that are alike. */
#include "hub/hang/rank_map.h"

#include "hub/hang/format.h"
#include "hub/hang/python_format.h"
#include "proto/library.h"

#define MAX_GROUPS 12

static int letter_of(const struct world *world, const struct rank_state *rank)
{
    const struct call_row *row = world_call(world, rank->call);
    if (rank_is_dead(rank))
        return 'X';
    if (rank->state > PROCESS_SLEEP && rank->state < PROCESS_GONE)
        return rank->state == PROCESS_BLOCKED ? 'D' : 'T';
    if (rank_is_over(rank))
        return 'F';
    if (rank->phase == PHASE_INIT && !(rank->flags & RANK_UNTRACKED))
        return 'I';
    if (!rank_is_waiting(rank))
        return rank_is_moving(rank)           ? 'o'
               : rank->held                   ? 'G'
               : rank->state == PROCESS_SLEEP ? 'z'
                                              : '.';
    if (!(rank->flags & RANK_INSIDE))
        return 'p';
    return row->shape == SHAPE_COLLECTIVE ? 'C'
           : row->shape == SHAPE_WAIT     ? 'W'
           : row->source                  ? 'R'
           : row->peer                    ? 'S'
                                          : 'M';
}

static int letter_in_python(const struct python_rank *rank)
{
    if (python_rank_waits(rank))
        return rank->place == PYTHON_RENDEZVOUS ? 'J' : 'C';
    return rank->motion != PYTHON_SLEEPS ? '.' : rank->place == PYTHON_LOADER ? 'L' : 'z';
}

/* Ranks with one letter, in one call on one communicator, or at one place in Python. */
struct group {
    char letter;
    uint8_t call;
    uint64_t comm;
    const struct rank_state *first;
    const struct python_rank *python; /* of `first`, if it stays in one place */
    struct ranges ranks;
};

static const struct page_comm *comm_of(const struct world *world, const struct rank_state *rank)
{
    const struct page_op *op = rank->waits ? &world->ops.at[rank->first_op] : NULL;
    return op && op->kind == OP_COLLECTIVE ? &world->comms.at[rank->first_comm + op->comm] : NULL;
}

static void describe(const struct world *world, const struct group *group, struct rank_group *out)
{
    auto_buf struct buf text = {0};
    const struct page_comm *comm = comm_of(world, group->first);
    if (group->letter == 'o' && world_library(world)->queues_calls)
        buf_printf(&text, "looping through %s calls", world_library(world)->name);
    else if (group->letter == 'o')
        buf_printf(&text, "looping, last in %s", world_call(world, group->call)->name);
    else if (group->python)
        python_format_place(group->python, &text);
    else if (group->letter == '.' && group->first->state == PROCESS_SLEEP)
        buf_puts(&text, "running Python code");
    else
        hang_format_place(world, group->first, &text);
    if (group->python && group->python->still >= SECOND)
        buf_printf(&text, ", for %s", text_duration(group->python->still / SECOND * SECOND).text);
    if (group->letter == 'o' && comm)
        buf_printf(&text, " on a communicator of %u", comm->size);
    if (rank_is_waiting(group->first))
        buf_printf(&text, ", for %s", text_duration(group->first->still / SECOND * SECOND).text);
    if (rank_is_waiting(group->first) && !comm && ranges_size(&group->ranks) > 1)
        buf_printf(&text, " (as rank %d is)", group->first->rank);
    out->ranks = ranges_text(&group->ranks);
    out->state = text_format("%c", group->letter);
    text_replace(&out->text, buf_text(&text));
}

void rank_map_describe(const struct world *world, const struct python_ranks *python, int64_t most,
                       struct watched_world *out)
{
    struct group groups[MAX_GROUPS] = {0};
    size_t size = (size_t)min64(world->size, most);
    char *states = out->states = xcalloc(size + 1, 1);
    memset(states, '?', size);
    array_each (rank, &world->ranks) {
        char letter = (char)letter_of(world, rank);
        bool in_call = letter == 'o' || rank_is_waiting(rank);
        struct group own = {letter, in_call ? rank->call : 0,
                            in_call && comm_of(world, rank) ? comm_of(world, rank)->id : 0, rank},
                     *group = groups;
        const struct python_rank *seen =
            letter == '.' || letter == 'z' ? python_ranks_find(python, rank->rank) : NULL;
        if (seen)
            own.letter = letter = (char)letter_in_python(seen);
        if (seen && seen->motion != PYTHON_MOVES) {
            own.python = seen;
            own.comm = (uint64_t)seen->callers;
        }
        while (group < groups + MAX_GROUPS && group->letter &&
               (group->letter != letter || group->call != own.call || group->comm != own.comm))
            group++;
        if (group < groups + MAX_GROUPS && !group->letter)
            *group = own;
        if (group < groups + MAX_GROUPS)
            ranges_add(&group->ranks, (uint32_t)rank->rank, (uint32_t)rank->rank);
        if ((size_t)rank->rank < size)
            states[rank->rank] = letter;
    }
    out->size = world->size;
    for (struct group *group = groups; group < groups + MAX_GROUPS && group->letter; group++) {
        describe(world, group, array_push(&out->groups));
        ranges_free(&group->ranks);
    }
}
