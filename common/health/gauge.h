/* What checks remember of a reading: the highest that it has been, and how fast it grows. */
#pragma once

#include "proto/json.h"

#define GAUGE_NAME_SIZE 128
#define MAX_GAUGES 1024
#define METER_SLOTS 6

struct peak {
    char name[GAUGE_NAME_SIZE];
    int64_t value;
};

/* Start it as {0}. The daemon saves it until a reboot. */
struct peaks {
    struct peak *at;
    size_t count;
    bool unsaved;
};

struct meter {
    char name[GAUGE_NAME_SIZE];
    int64_t last, slot;
    int64_t growth[METER_SLOTS];
};

struct meters {
    struct meter *at;
    size_t count;
    bool unsaved; /* set at most once a slot for each meter */
};

/* The highest value so far, this one included. `peaks` is NULL for a single look. */
PRINTF(3) int64_t peak_raise(struct peaks *peaks, int64_t value, const char *name, ...);

/* Stores a value, even a lower one, and reads it back. One that was never stored is 0. */
void peak_set(struct peaks *peaks, const char *name, int64_t value);
int64_t peak_get(struct peaks *peaks, const char *name);

/* How much a counter has grown within the last hour. What it held when first seen does not count,
 * nor does a reset. `meters` is NULL for a single look. */
int64_t meter_read(struct meters *meters, const char *name, int64_t value, int64_t now);

/* These set and read the members "peaks" and "meters". Times hold until a reboot. */
void gauges_to_json(struct peaks *peaks, struct meters *meters, json_object *object);
void gauges_from_json(struct peaks *peaks, struct meters *meters, json_object *object);

/* The number that a line holds, or -1 as for gauge_file. */
int64_t gauge_parse(const char *line);

/* The one number in a file, or -1 if it is absent or holds something else, such as "N/A". */
PRINTF(2) int64_t gauge_file(int dir, const char *path, ...);
