/* From samples to a standing verdict for each check.
 *
 * A change counts once it has been seen CONFIRM_SAMPLES times running. While a job may hold what
 * is missing, the verdict of the last idle sample stands.
 */
#pragma once

#include "health/check.h"
#include "proto/json.h"

#define CONFIRM_SAMPLES 3
#define CONFIRM_INTERVAL 400

struct debounced_result {
    struct check_result result;
    bool known; /* a verdict has been reached or restored */
    enum check_status candidate;
    int repeats; /* of the candidate: while above 0, sample again soon */
};

/* Takes over the sample. True if the verdict has changed. */
bool debounce_update(struct debounced_result *standing, struct check_result *sample);

/* `standings` has one item for each row of the table. Sets "checks" and "findings". */
void health_to_json(const struct debounced_result *results, json_object *object);

/* Sets "readings". */
void health_readings_to_json(const struct debounced_result *results, json_object *object);

/* Restores the verdicts from what health_to_json wrote. */
void health_from_json(struct debounced_result *results, json_object *object);
