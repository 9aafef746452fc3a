#include "health/debounce.h"

#include "finding/codes.h"
#include "health/truncate.h"

/* What was found, leaving out the numbers, which change all the time. */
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

static void take_readings(struct check_result *result, const struct check_result *sample)
{
    memcpy(result->readings, sample->readings, sizeof result->readings);
    result->reading_count = sample->reading_count;
}

bool debounce_update(struct debounced_result *standing, struct check_result *sample)
{
    struct check_result *result = &standing->result;
    if (sample->status == CHECK_BUSY && standing->known && result->status >= CHECK_WARN) {
        take_readings(result, sample);
        standing->repeats = 0;
        return false;
    }
    if (sample->status == CHECK_BUSY)
        sample->status = CHECK_OK;

    /* What has yet to answer may be what was wrong. */
    if (sample->incomplete && standing->known && result->status >= CHECK_WARN &&
        sample->status < result->status) {
        check_result_free(sample);
        standing->repeats = 0;
        return false;
    }

    uint64_t seen = signature(sample);
    bool changed = !standing->known || seen != signature(result);
    /* A clean first sample needs no repeat. Nor does a second warning after a first: a user who
     * keeps changing what is left behind must not keep the daemon sampling. */
    bool trusted = standing->known ? sample->status == CHECK_WARN && result->status == CHECK_WARN
                                   : sample->status <= CHECK_OK && !sample->incomplete;
    if (changed && !trusted && !sample->instant) {
        standing->repeats = standing->candidate == sample->status ? standing->repeats + 1 : 1;
        standing->candidate = sample->status;
        if (standing->repeats < CONFIRM_SAMPLES) {
            take_readings(result, sample);
            check_result_free(sample);
            return false;
        }
    }
    check_result_free(result);
    *standing = (struct debounced_result){.result = *sample, .known = true};
    *sample = (struct check_result){0};
    return changed;
}

void health_to_json(const struct debounced_result *results, json_object *object)
{
    auto_findings struct findings findings = {0};
    json_object *list = json_set_list(object, "checks");
    for (size_t i = 0; i < check_count; i++) {
        const struct check_result *result = &results[i].result;
        json_object *check = json_append_object(list);
        json_set_text(check, "name", checks[i].name);
        json_set_text(check, "status", check_status_names[result->status]);
        json_set_text(check, "detail", result->detail);
        findings_append(&findings, &result->findings);
        if (result->mounts.count)
            json_set_names(object, "mounts", &result->mounts);
    }
    health_truncate(&findings);
    json_set_findings(object, &findings);
}

void health_readings_to_json(const struct debounced_result *results, json_object *object)
{
    json_object *readings = json_set(object, "readings", json_object_new_object());
    for (size_t i = 0; i < check_count; i++)
        for (size_t j = 0; j < results[i].result.reading_count; j++)
            json_set_number(readings, results[i].result.readings[j].name,
                            results[i].result.readings[j].value);
}

void health_from_json(struct debounced_result *results, json_object *object)
{
    auto_findings struct findings findings = {0};
    json_findings(object, &findings);
    for (size_t i = 0; i < check_count; i++) {
        struct check_result *result = &results[i].result;
        array_each (finding, &findings)
            if (text_equal(code_find(finding->code)->check, checks[i].name))
                findings_copy(&result->findings, finding);
        if (!result->findings.count)
            continue;
        results[i].known = true;
        result->status = findings_reach(&result->findings, SEVERITY_FAIL) ? CHECK_FAIL : CHECK_WARN;
        text_set(result->detail, result->findings.at[0].summary);
    }
}
