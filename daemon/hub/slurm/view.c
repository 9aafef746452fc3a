/* Keeps Slurm's latest view of the cluster, and the error of the latest poll. */
#include "hub/slurm/view.h"

#include "hub/core/privacy.h"

static struct slurm_view view;
static char *poll_error;

const struct slurm_view *slurm_view(void)
{
    return view.nodes.present ? &view : NULL;
}

bool slurm_view_update(struct slurm_view *parts)
{
    return slurm_view_merge(&view, parts);
}

const char *slurm_error(void)
{
    return poll_error;
}

void slurm_set_error(const char *error)
{
    text_replace(&poll_error, error);
}

bool slurm_hides(uid_t uid, enum private_data subject)
{
    const struct slurm_visibility *public = &view.settings.public;
    const bool is_public[] = {[PRIVATE_JOBS] = public->jobs,
                              [PRIVATE_NODES] = public->nodes,
                              [PRIVATE_EVENTS] = public->events};
    return !is_public[subject] && !is_admin(uid);
}

void slurm_view_close(void)
{
    codec_free(&slurm_view_schema, &view);
    slurm_set_error(NULL);
}
