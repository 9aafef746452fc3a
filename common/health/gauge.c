#include "health/gauge.h"

#include <stdio.h>

#include "base/io.h"
#include "base/text.h"

#define SLOT_TIME (HOUR / METER_SLOTS)
/* Keeps sums and products of readings far from overflow. */
#define MAX_READING (INT64_C(1) << 40)

int64_t peak_raise(struct peaks *peaks, int64_t value, const char *name, ...)
{
    if (!peaks)
        return value;
    struct peak fresh = {.value = value};
    auto_buf struct buf text = {0};
    va_list arguments;
    va_start(arguments, name);
    buf_vprintf(&text, name, arguments);
    va_end(arguments);
    snprintf(fresh.name, sizeof fresh.name, "%s", buf_text(&text));
    array_each (peak, peaks) {
        if (!text_equal(peak->name, fresh.name))
            continue;
        peaks->unsaved |= value > peak->value;
        return peak->value = max64(peak->value, value);
    }
    struct peak *peak = value > 0 && peaks->count < MAX_GAUGES ? array_push(peaks) : NULL;
    if (peak) {
        *peak = fresh;
        peaks->unsaved = true;
    }
    return value;
}

void peak_set(struct peaks *peaks, const char *name, int64_t value)
{
    array_each (peak, peaks)
        if (text_equal(peak->name, name) && peak->value > value) {
            peak->value = value;
            peaks->unsaved = true;
        }
    peak_raise(peaks, value, "%s", name);
}

int64_t peak_get(struct peaks *peaks, const char *name)
{
    return peak_raise(peaks, 0, "%s", name);
}

static struct meter *meter_find(struct meters *meters, const char *name, int64_t value, int64_t now)
{
    array_each (meter, meters)
        if (text_equal(meter->name, name))
            return meter;
    struct meter *meter = meters->count < MAX_GAUGES ? array_push(meters) : NULL;
    if (meter) {
        *meter = (struct meter){.last = value, .slot = now / SLOT_TIME};
        snprintf(meter->name, sizeof meter->name, "%s", name);
    }
    return meter;
}

int64_t meter_read(struct meters *meters, const char *name, int64_t value, int64_t now)
{
    struct meter *meter = meters && value >= 0 ? meter_find(meters, name, value, now) : NULL;
    if (!meter)
        return 0;
    int64_t slot = now / SLOT_TIME, passed = slot - meter->slot, sum = 0;
    for (int64_t i = 0; i < min64(passed, METER_SLOTS); i++)
        meter->growth[(slot - i) % METER_SLOTS] = 0;
    meters->unsaved |= value > meter->last && !meter->growth[slot % METER_SLOTS];
    /* After a longer gap there is no telling when it grew. */
    if (passed < METER_SLOTS)
        meter->growth[slot % METER_SLOTS] += max64(value - meter->last, 0);
    meter->slot = slot;
    meter->last = value;
    for (size_t i = 0; i < METER_SLOTS; i++)
        sum += meter->growth[i];
    return sum;
}

void gauges_to_json(struct peaks *peaks, struct meters *meters, json_object *object)
{
    json_object *list = json_set_list(object, "peaks");
    array_each (peak, peaks) {
        json_object *item = json_append_object(list);
        json_set_text(item, "name", peak->name);
        json_set_number(item, "value", peak->value);
    }
    list = json_set_list(object, "meters");
    array_each (meter, meters) {
        json_object *item = json_append_object(list), *growth = json_set_list(item, "growth");
        json_set_text(item, "name", meter->name);
        json_set_number(item, "last", meter->last);
        json_set_number(item, "slot", meter->slot);
        for (size_t i = 0; i < METER_SLOTS; i++)
            json_append(growth, json_object_new_int64(meter->growth[i]));
    }
    peaks->unsaved = meters->unsaved = false;
}

static int64_t bounded(int64_t reading)
{
    return min64(max64(reading, 0), MAX_READING);
}

void gauges_from_json(struct peaks *peaks, struct meters *meters, json_object *object)
{
    json_object *list = json_list(object, "peaks");
    json_each (item, list)
        peak_raise(peaks, json_number(item, "value", 0), "%s",
                   text_or(json_text(item, "name"), ""));
    list = json_list(object, "meters");
    json_each (item, list) {
        json_object *growth = json_list(item, "growth");
        struct meter *meter = meter_find(meters, text_or(json_text(item, "name"), ""),
                                         bounded(json_number(item, "last", 0)),
                                         bounded(json_number(item, "slot", 0)) * SLOT_TIME);
        for (size_t i = 0; meter && i < METER_SLOTS && i < json_length(growth); i++)
            meter->growth[i] = bounded(json_object_get_int64(json_object_array_get_idx(growth, i)));
    }
}

int64_t gauge_parse(const char *line)
{
    int64_t number;
    return text_parse_number(line, &number) == 0 && number < MAX_READING ? number : -1;
}

int64_t gauge_file(int dir, const char *path, ...)
{
    auto_buf struct buf name = {0};
    char line[32];
    va_list arguments;
    va_start(arguments, path);
    buf_vprintf(&name, path, arguments);
    va_end(arguments);
    return file_read_line(dir, buf_text(&name), line, sizeof line) < 0 ? -1 : gauge_parse(line);
}
