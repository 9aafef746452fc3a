/* Peaks and meters. A meter sums its growth over a ring of ten-minute slots. */
#include "health/gauge.h"

#include <stdio.h>

#include "base/map.h"
#include "base/text.h"
#include "procfs/sysfs.h"

#define MAX_GAUGES 1024
#define METER_SLOTS 6
#define SLOT_TIME (HOUR / METER_SLOTS)

struct peak {
    char name[GAUGE_NAME_SIZE];
    int64_t value;
    UT_hash_handle hh;
};

struct meter {
    char name[GAUGE_NAME_SIZE];
    int64_t last, slot;
    int64_t growth[METER_SLOTS];
    UT_hash_handle hh;
};

static struct peak *peak_find(const struct gauges *gauges, const char *name)
{
    struct peak *peak;
    HASH_FIND_STR(gauges->peaks, name, peak);
    return peak;
}

void peak_set(struct gauges *gauges, const char *name, int64_t value)
{
    struct peak *peak = peak_find(gauges, name);
    if (!peak && value > 0 && HASH_COUNT(gauges->peaks) < MAX_GAUGES) {
        peak = xcalloc(1, sizeof *peak);
        snprintf(peak->name, sizeof peak->name, "%s", name);
        HASH_ADD_STR(gauges->peaks, name, peak);
    }
    if (peak) {
        gauges->unsaved |= peak->value != value;
        peak->value = value;
    }
}

int64_t peak_get(struct gauges *gauges, const char *name, ...)
{
    char key[GAUGE_NAME_SIZE];
    va_list arguments;
    va_start(arguments, name);
    vsnprintf(key, sizeof key, name, arguments);
    va_end(arguments);
    const struct peak *peak = peak_find(gauges, key);
    return peak ? peak->value : 0;
}

int64_t peak_raise(struct gauges *gauges, int64_t value, const char *name, ...)
{
    char key[GAUGE_NAME_SIZE];
    va_list arguments;
    va_start(arguments, name);
    vsnprintf(key, sizeof key, name, arguments);
    va_end(arguments);
    value = max64(value, peak_get(gauges, "%s", key));
    peak_set(gauges, key, value);
    return value;
}

/* Finds a meter, or adds one that starts at this value. NULL if there are too many. */
static struct meter *meter_find(struct gauges *gauges, const char *name, int64_t value,
                                int64_t slot)
{
    struct meter *meter;
    HASH_FIND_STR(gauges->meters, name, meter);
    if (!meter && HASH_COUNT(gauges->meters) < MAX_GAUGES) {
        meter = xcalloc(1, sizeof *meter);
        *meter = (struct meter){.last = value, .slot = slot};
        snprintf(meter->name, sizeof meter->name, "%s", name);
        HASH_ADD_STR(gauges->meters, name, meter);
    }
    return meter;
}

int64_t meter_read(struct gauges *gauges, const char *name, int64_t value, int64_t now)
{
    int64_t slot = now / SLOT_TIME, sum = 0;
    struct meter *meter = value >= 0 ? meter_find(gauges, name, value, slot) : NULL;
    if (!meter)
        return 0;
    int64_t passed = slot - meter->slot;
    for (int64_t i = 0; i < min64(passed, METER_SLOTS); i++)
        meter->growth[(slot - i) % METER_SLOTS] = 0;
    gauges->unsaved |= value > meter->last && !meter->growth[slot % METER_SLOTS];
    /* After a gap of an hour or more, the growth may be older than the window. */
    if (passed < METER_SLOTS)
        meter->growth[slot % METER_SLOTS] += max64(value - meter->last, 0);
    meter->slot = slot;
    meter->last = value;
    for (size_t i = 0; i < METER_SLOTS; i++)
        sum += meter->growth[i];
    return sum;
}

void gauges_to_json(struct gauges *gauges, json_object *object)
{
    json_object *list = json_set_list(object, "peaks");
    for (const struct peak *peak = gauges->peaks; peak; peak = peak->hh.next) {
        json_object *item = json_append_object(list);
        json_set_text(item, "name", peak->name);
        json_set_number(item, "value", peak->value);
    }
    list = json_set_list(object, "meters");
    for (const struct meter *meter = gauges->meters; meter; meter = meter->hh.next) {
        json_object *item = json_append_object(list), *growth = json_set_list(item, "growth");
        json_set_text(item, "name", meter->name);
        json_set_number(item, "last", meter->last);
        json_set_number(item, "slot", meter->slot);
        for (size_t i = 0; i < METER_SLOTS; i++)
            json_append(growth, json_object_new_int64(meter->growth[i]));
    }
    gauges->unsaved = false;
}

static int64_t bounded(int64_t number)
{
    return min64(max64(number, 0), MAX_SYSFS_NUMBER);
}

void gauges_from_json(struct gauges *gauges, json_object *object)
{
    json_object *list = json_list(object, "peaks");
    json_each (item, list)
        peak_raise(gauges, json_number(item, "value", 0), "%s",
                   text_or(json_text(item, "name"), ""));
    list = json_list(object, "meters");
    json_each (item, list) {
        json_object *growth = json_list(item, "growth");
        struct meter *meter = meter_find(gauges, text_or(json_text(item, "name"), ""),
                                         bounded(json_number(item, "last", 0)),
                                         bounded(json_number(item, "slot", 0)));
        for (size_t i = 0; meter && i < METER_SLOTS && i < json_length(growth); i++)
            meter->growth[i] = bounded(json_object_get_int64(json_object_array_get_idx(growth, i)));
    }
}

void gauges_free(struct gauges *gauges)
{
    struct peak *peak = gauges->peaks;
    struct meter *meter = gauges->meters;
    HASH_CLEAR(hh, gauges->peaks);
    HASH_CLEAR(hh, gauges->meters);
    for (void *next; peak; peak = next) {
        next = peak->hh.next;
        free(peak);
    }
    for (void *next; meter; meter = next) {
        next = meter->hh.next;
        free(meter);
    }
}
