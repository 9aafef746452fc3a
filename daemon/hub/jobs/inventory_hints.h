/* Hints for a failed step: how its nodes differed from each other, and from those on which its job
 * name last succeeded. These are pure functions. A hint is `info`, and blames nobody. */
#pragma once

#include "finding/finding.h"
#include "hub/cluster/inventory_survey.h"
#include "hub/db/successes.h"

/* Chooses the fields that could explain a step's findings. It chooses none if the step has not
 * failed, or if the cause is certain and has nothing to do with them. */
void inventory_hints_choose(const struct findings *found, struct inventory_choice *choice);

/* Adds a hint for each field in which the nodes differ. */
void inventory_hints_differ(const struct inventory_survey *failed, struct findings *out);

/* Adds a hint for each field that was different at the name's last success. Both surveys have the
 * same choice of fields. */
void inventory_hints_changed(const struct inventory_survey *failed,
                             const struct inventory_survey *succeeded, const char *name,
                             const struct success *success, struct findings *out);
