#include "hub/jobs/worlds.h"

#define MAX_WORLDS 256

static struct named_world *find_world(struct worlds *worlds, json_object *share)
{
    const char *name = json_text(share, "name");
    int64_t job = json_number(share, "job", 0);
    array_each (known, worlds)
        if (known->job == job && text_equal(known->name, name))
            return known;
    struct named_world *added = name && worlds->count < MAX_WORLDS ? array_push(worlds) : NULL;
    if (added)
        *added = (struct named_world){name, job, INT64_MAX};
    return added;
}

void worlds_read(struct worlds *worlds, const struct node_query *node_query)
{
    json_each (answer, node_query->answers) {
        json_object *shares =
            json_number(answer, "format", 0) == WORLD_FORMAT ? json_list(answer, "worlds") : NULL;
        json_each (share, shares) {
            struct named_world *named = find_world(worlds, share);
            if (!named || names_add(&named->world.nodes, json_text(answer, "node")) < 0)
                continue;
            named->step = min64(named->step, json_number(share, "step", 0));
            named->world.size =
                max64(named->world.size, min64(json_number(share, "size", 0), INT32_MAX));
            if (!named->world.blocked_on)
                text_replace(&named->world.blocked_on, json_text(share, "blocked_on"));
            world_decode(&named->world, text_or(json_text(share, "ranks"), ""));
        }
    }
    array_each (named, worlds) {
        world_finish(&named->world);
        array_each (node, &node_query->silent)
            if ((int64_t)named->world.ranks.count < named->world.size)
                names_add(&named->world.silent, *node);
    }
}

void worlds_free(struct worlds *worlds)
{
    array_each (named, worlds)
        world_free(&named->world);
    free(worlds->at);
}
