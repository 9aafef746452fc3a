#include "health/gauge.h"

#include <stdarg.h>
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
    va_list arguments;
    va_start(arguments, name);
    vsnprintf(fresh.name, sizeof fresh.name, name, arguments);
    va_end(arguments);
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
    /* After a longer gap there is no telling when it grew. */
    if (passed < METER_SLOTS)
        meter->growth[slot % METER_SLOTS] += max64(value - meter->last, 0);
    meter->slot = slot;
    meter->last = value;
    for (size_t i = 0; i < METER_SLOTS; i++)
        sum += meter->growth[i];
    return sum;
}

int64_t gauge_file(int dir, const char *path, ...)
{
    char name[512], line[32];
    int64_t number;
    va_list arguments;
    va_start(arguments, path);
    vsnprintf(name, sizeof name, path, arguments);
    va_end(arguments);
    if (file_read_line(dir, name, line, sizeof line) < 0 || text_parse_number(line, &number) < 0)
        return -1;
    return number < MAX_READING ? number : -1;
}
