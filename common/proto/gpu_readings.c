/* A table has a row for each name: "NAME 41 - 43;", with a value or a dash for each index. */
#include "proto/gpu_readings.h"

#define MAX_ROWS 32
#define MAX_COLUMNS 64

static const struct summary {
    const char *source, *name;
    enum { SUM, MEAN, HIGHEST, LOWEST } method;
} summaries[] = {
    {"gpu_temperature_celsius", "gpu_max_temperature_celsius", HIGHEST},
    {"gpu_clock_mhz", "gpu_min_clock_mhz", LOWEST},
    {"gpu_utilization_percent", "gpu_mean_utilization_percent", MEAN},
    {"gpu_power_watts", "gpu_power_watts", SUM},
    {"gpu_memory_used_bytes", "gpu_memory_used_bytes", SUM},
    {"gpu_slowdown", "gpu_slowdown", SUM},
    {"gpu_ecc_corrected", "gpu_ecc_corrected", SUM},
    {"gpu_ecc_uncorrected", "gpu_ecc_uncorrected", SUM},
    {"gpu_remapped_rows", "gpu_remapped_rows", SUM},
    {"gpu_pcie_replays", "gpu_pcie_replays", SUM},
    {"gpu_nvlink_errors", "gpu_nvlink_errors", SUM},
};

/* One quantity of all GPUs. */
struct row {
    char name[64];
    uint64_t known; /* a bit for each index */
    int64_t values[MAX_COLUMNS];
};

struct rows {
    struct row *at;
    size_t count;
};

/* False if it is not a reading of one GPU. */
static bool take(struct rows *rows, const struct node_reading *reading)
{
    const char *number = text_after(reading->name, "gpu");
    char *end = NULL;
    unsigned long index = number ? strtoul(number, &end, 10) : 0;
    if (!number || end == number || *end != '/' || index >= MAX_COLUMNS)
        return false;
    struct row *row = NULL;
    array_each (known, rows)
        row = text_equal(known->name, end + 1) ? known : row;
    if (!row) {
        row = xalloc(array_push(rows));
        *row = (struct row){0};
        text_set(row->name, end + 1);
    }
    row->known |= UINT64_C(1) << index;
    row->values[index] = reading->value;
    return true;
}

static int64_t summarize(const struct row *row, const struct summary *summary)
{
    int64_t count = 0, sum = 0, highest = INT64_MIN, lowest = INT64_MAX;
    for (size_t i = 0; i < MAX_COLUMNS; i++) {
        if (!(row->known >> i & 1))
            continue;
        count++;
        sum += min64(max64(row->values[i], 0), MAX_NUMBER / MAX_COLUMNS);
        highest = max64(highest, row->values[i]);
        lowest = min64(lowest, row->values[i]);
    }
    const int64_t results[] = {
        [SUM] = sum, [MEAN] = sum / max64(count, 1), [HIGHEST] = highest, [LOWEST] = lowest};
    return results[summary->method];
}

static void write_row(const struct row *row, struct buf *table)
{
    buf_puts(table, row->name);
    for (size_t i = 0; i < MAX_COLUMNS && row->known >> i; i++) {
        if (row->known >> i & 1)
            buf_printf(table, " %lld", (long long)row->values[i]);
        else
            buf_puts(table, " -");
    }
    buf_puts(table, ";");
}

void gpu_readings_pack(struct node_readings *readings)
{
    struct rows rows = {0};
    struct buf table = {0};
    size_t kept = 0;
    array_each (reading, readings) {
        if (take(&rows, reading))
            free(reading->name);
        else
            readings->at[kept++] = *reading;
    }
    readings->count = kept;
    uint64_t known = 0;
    array_each (row, &rows)
        known |= row->known;
    if (known)
        *array_push(readings) =
            (struct node_reading){xstrdup("gpu_count"), __builtin_popcountll(known)};
    for (const struct summary *each = summaries; each < summaries + COUNT(summaries); each++)
        array_each (row, &rows)
            if (text_equal(row->name, each->source))
                *array_push(readings) =
                    (struct node_reading){xstrdup(each->name), summarize(row, each)};
    array_each (row, &rows)
        write_row(row, &table);
    if (rows.count)
        readings->gpu_table = buf_take(&table);
    free(rows.at);
}

void gpu_readings_unpack(const char *table, struct node_readings *readings)
{
    auto_free char *copy = xstrdup(text_or(table, ""));
    char *rest = copy, *row;
    for (int rows = 0; rows < MAX_ROWS && (row = strsep(&rest, ";")); rows++) {
        const char *name = strsep(&row, " "), *word;
        int64_t value;
        for (int index = 0; *name && index < MAX_COLUMNS && (word = strsep(&row, " ")); index++)
            if (text_parse_number(word, &value) == 0)
                *array_push(readings) =
                    (struct node_reading){text_format("gpu%d/%.63s", index, name), value};
    }
}
