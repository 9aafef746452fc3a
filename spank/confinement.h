/* What Slurm and other plugins have changed to confine the step's tasks, apart from cgroups.
 *
 * A failed task is gone by the time it is checked, so the first task records this before its exec.
 * If it has a mount namespace of its own, as under job_container/tmpfs, it also hands slurmstepd a
 * descriptor of it. The namespace's number would not do: the kernel reuses those.
 */
#pragma once

#include <stdbool.h>

/* How a task differs from slurmstepd. pyxis, for one, changes both. */
struct confinement_change {
    bool root, user_namespace;
};

/* In slurmstepd, before it forks. */
void confinement_open(void);

/* In the first task, before its exec. */
struct confinement_change confinement_record(void);

/* In that task, afterwards: whether a child of slurmstepd can be confined in the same way. */
bool confinement_can_be_repeated(void);

/* In slurmstepd: a descriptor of the tasks' mount namespace, which the
 * caller closes. -1 if they have handed over none. */
int confinement_open_mounts(void);

/* In a single-threaded child of slurmstepd, as root: enters the mount namespace at the path
 * `mounts`, unless it is already in the tasks'. False if it then sees other files than they did. */
bool confinement_enter(const char *mounts);

/* Whether the caller also has the tasks' network and user namespaces, seccomp mode and
 * no_new_privs, and so may run the user's code. */
bool confinement_is_complete(void);

/* The tasks' working directory, or "". */
const char *confinement_folder(void);

/* In slurmstepd, as the step closes: releases the namespace. */
void confinement_close(void);
