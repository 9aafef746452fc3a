/* Debounces the checks' samples, and encodes the verdicts. */
#include "health/debounce.h"

#include "health/truncate.h"

/* A hash of what was found, without the numbers, which change all the time. */
static uint64_t signature(const struct check_result *result)
{
    uint64_t hash = text_hash(TEXT_HASH_START, &result->status, sizeof result->status);
    array_each (finding, &result->findings) {
        const char *subject = text_or(finding->subject, "");
        hash = text_hash(hash, finding->code, strlen(finding->code));
        hash = text_hash(hash, subject, strlen(subject));
        hash = text_hash(hash, &finding->severity, sizeof finding->severity);
    }
    array_each (mount, &result->mounts)
        hash = text_hash(hash, *mount, strlen(*mount));
    return hash;
}

/* Updates the result's readings, and frees the rest of the sample. */
static void take_readings(struct check_result *result, struct check_result *sample)
{
    struct readings old = result->readings;
    result->readings = sample->readings;
    sample->readings = old;
    check_result_free(sample);
}

bool debounce_update(struct debounced_result *verdict, struct check_result *sample)
{
    struct check_result *result = &verdict->result;
    if (sample->status == CHECK_BUSY && verdict->known && result->status >= CHECK_WARN) {
        take_readings(result, sample);
        verdict->repeats = 0;
        return false;
    }
    if (sample->status == CHECK_BUSY)
        sample->status = CHECK_OK;

    /* A probe that has not answered yet may be the one that found the fault. */
    if (sample->incomplete && verdict->known && result->status >= CHECK_WARN &&
        sample->status < result->status) {
        check_result_free(sample);
        verdict->repeats = 0;
        return false;
    }

    uint64_t seen = signature(sample);
    bool changed = !verdict->known || seen != signature(result);
    /* A clean first sample needs no confirmation. Nor does a change from one warning to another,
     * or a user could keep the daemon sampling by changing what a job left behind. */
    bool trusted = verdict->known ? sample->status == CHECK_WARN && result->status == CHECK_WARN
                                  : sample->status <= CHECK_OK && !sample->incomplete;
    if (changed && !trusted && !sample->instant) {
        verdict->repeats = verdict->candidate == sample->status ? verdict->repeats + 1 : 1;
        verdict->candidate = sample->status;
        if (verdict->repeats < CONFIRM_SAMPLES) {
            take_readings(result, sample);
            return false;
        }
    }
    check_result_free(result);
    *verdict = (struct debounced_result){.result = *sample, .known = true};
    *sample = (struct check_result){0};
    return changed;
}

void health_add_results(const struct check *const *list, const struct debounced_result *results,
                        struct health_report *health)
{
    for (size_t i = 0; list[i]; i++) {
        const struct check_result *result = &results[i].result;
        *array_push(&health->checks) = (struct check_summary){
            xstrdup(list[i]->name), xstrdup(check_status_names[result->status]),
            xstrdup(result->detail)};
        findings_append(&health->findings, &result->findings);
        array_each (mount, &result->mounts)
            names_add(&health->mounts, *mount);
    }
    health_truncate(&health->findings);
}

void health_add_readings(const struct check *const *list, const struct debounced_result *results,
                         struct node_readings *readings)
{
    readings->present = true;
    for (size_t i = 0; list[i]; i++)
        array_each (reading, &results[i].result.readings)
            *array_push(readings) = (struct node_reading){
                text_format("%s%s%s", reading->device, *reading->device ? "/" : "", reading->name),
                reading->value};
}

void health_to_json(const struct check *const *list, const struct debounced_result *results,
                    json_object *object)
{
    CLEANUP(health_report_free) struct health_report health = {0};
    health_add_results(list, results, &health);
    codec_encode_into(&health_results_schema, &health, object);
}

void health_readings_to_json(const struct check *const *list,
                             const struct debounced_result *results, json_object *object)
{
    struct node_readings readings = {0};
    health_add_readings(list, results, &readings);
    codec_encode_into(&node_readings_schema, &readings, object);
    codec_free(&node_readings_schema, &readings);
}

void health_from_json(const struct check *const *list, struct debounced_result *results,
                      json_object *object)
{
    auto_findings struct findings findings = {0};
    json_findings(object, &findings);
    for (size_t i = 0; list[i]; i++) {
        struct check_result *result = &results[i].result;
        array_each (finding, &findings)
            if (check_makes(list[i], finding->code))
                findings_copy(&result->findings, finding);
        if (!result->findings.count)
            continue;
        results[i].known = true;
        result->status = findings_reach(&result->findings, SEVERITY_FAIL) ? CHECK_FAIL : CHECK_WARN;
        text_set(result->detail, result->findings.at[0].summary);
    }
}
