#include "hub/slurm/view.h"

#include "hub/core/privacy.h"

static json_object *view;
static char *poll_error;

json_object *slurm_view(void)
{
    return view;
}

bool slurm_view_update(json_object *parts)
{
    bool changed = false;
    if (!view)
        view = json_object_new_object();
    json_object_object_foreach (parts, name, part) {
        changed |= !json_object_equal(part, json_object_object_get(view, name));
        json_object_object_add(view, name, json_object_get(part));
    }
    return changed;
}

const char *slurm_error(void)
{
    return poll_error;
}

void slurm_set_error(const char *error)
{
    text_replace(&poll_error, error);
}

bool slurm_hides(uid_t uid, const char *subject)
{
    return !json_flag(json_member(view, "public", json_type_object), subject) && !is_admin(uid);
}

void slurm_view_close(void)
{
    json_drop(&view);
    slurm_set_error(NULL);
}
