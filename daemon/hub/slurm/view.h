/* What Slurm last said about the cluster, and whether it answers. */
#pragma once

#include <sys/types.h>

#include "proto/slurm.h"

/* What Slurm's PrivateData can hide from users. */
enum private_data { PRIVATE_JOBS, PRIVATE_NODES, PRIVATE_EVENTS };

/* The latest view, or NULL before the first. */
const struct slurm_view *slurm_view(void);

/* Moves the parts that `parts` has into the view. True if any of them changed. */
bool slurm_view_update(struct slurm_view *parts);

/* Why the latest poll failed, or NULL. */
const char *slurm_error(void);

/* Sets or clears that error. */
void slurm_set_error(const char *error);

/* Whether Slurm's PrivateData hides this from the user. It does until Slurm has answered. */
bool slurm_hides(uid_t uid, enum private_data subject);

/* Forgets the view and the error. */
void slurm_view_close(void);
