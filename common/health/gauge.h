/* The history of readings, by name: a peak is a highest value, and a meter is a counter's growth.
 * The daemon saves them until a reboot. */
#pragma once

#include "proto/json.h"

#define GAUGE_NAME_SIZE 128

/* Start it as {0}. */
struct gauges {
    struct peak *peaks;   /* a map by name */
    struct meter *meters; /* a map by name */
    bool unsaved;         /* a meter sets this at most once in ten minutes */
};

/* Records a value, and returns the highest so far. */
PRINTF(3) int64_t peak_raise(struct gauges *gauges, int64_t value, const char *name, ...);

/* Stores a value, even a lower one. */
void peak_set(struct gauges *gauges, const char *name, int64_t value);

/* The stored value, or 0. */
PRINTF(2) int64_t peak_get(struct gauges *gauges, const char *name, ...);

/* Records a counter, and returns its growth within the last hour. Its first value and a reset do
 * not count as growth. A negative value is ignored. */
int64_t meter_read(struct gauges *gauges, const char *name, int64_t value, int64_t now);

/* Sets the members "peaks" and "meters", and clears `unsaved`. */
void gauges_to_json(struct gauges *gauges, json_object *object);

/* Reads what gauges_to_json wrote in the same boot. */
void gauges_from_json(struct gauges *gauges, json_object *object);

/* Frees all peaks and meters. */
void gauges_free(struct gauges *gauges);
