/* Turns each check's samples into a stable verdict, and the verdicts into JSON.
 *
 * A change counts after CONFIRM_SAMPLES samples in a row. While a check is busy because of a job,
 * the verdict of its last idle sample is kept.
 */
#pragma once

#include "health/check.h"
#include "proto/report.h"

#define CONFIRM_SAMPLES 3
#define CONFIRM_INTERVAL 400

/* One check's verdict. Start it as {0}. */
struct debounced_result {
    struct check_result result;
    bool known; /* a verdict has been reached or restored */
    enum check_status candidate;
    int repeats; /* of the candidate: while above 0, sample again soon */
};

/* Takes ownership of the sample. True if the verdict has changed. */
bool debounce_update(struct debounced_result *verdict, struct check_result *sample);

/* Adds the checks, mounts and findings of `results`, which has an item for each of `list`. */
void health_add_results(const struct check *const *list, const struct debounced_result *results,
                        struct health_report *health);

/* Adds their readings. */
void health_add_readings(const struct check *const *list, const struct debounced_result *results,
                         struct node_readings *readings);

/* Sets "checks", "mounts" and "findings". `results` has one item for each check of the list. */
void health_to_json(const struct check *const *list, const struct debounced_result *results,
                    json_object *object);

/* Sets "readings". A device's reading is named DEVICE/NAME. */
void health_readings_to_json(const struct check *const *list,
                             const struct debounced_result *results, json_object *object);

/* Restores the verdicts from what health_to_json wrote. */
void health_from_json(const struct check *const *list, struct debounced_result *results,
                      json_object *object);
