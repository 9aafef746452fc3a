/* The kinds of action on a node. The policy decides them, and rollcall-slurm applies them. */
#pragma once

enum verb {
    VERB_DRAIN,
    VERB_RELABEL, /* gives a node that Rollcall holds a new reason */
    VERB_RETURN,
    VERB_RESUME, /* a return that an admin asks for */
    VERB_REBOOT,
    VERB_POWER_UP, /* of a held node that power saving has suspended, to check it again */
    /* These are only recorded, and change nothing in Slurm. */
    VERB_TAKEN_OVER,
    VERB_ADOPT,
    VERB_GIVE_UP, /* a reboot has not helped */
};

/* The verbs as they are sent and stored. */
extern const char *const verb_names[VERB_GIVE_UP + 1];
