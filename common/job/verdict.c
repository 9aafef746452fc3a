#include "job/verdict.h"

#include "finding/merge.h"

static bool is_whole(const struct parts *parts)
{
    return parts->count && (int64_t)parts->count >= parts->at[0].step.node_count;
}

bool verdict_launch_is_in(const struct parts *parts)
{
    array_each (part, parts)
        if (part->launch <= LAUNCH_DOUBTED && !part->ended)
            return false;
    return is_whole(parts);
}

bool verdict_has_ended(const struct parts *parts)
{
    array_each (part, parts)
        if (!part->ended)
            return false;
    return is_whole(parts);
}

bool verdict_is_changing(const struct parts *parts)
{
    array_each (part, parts)
        if (!part->ended != !parts->at[0].ended)
            return true;
    return !is_whole(parts);
}

const char *verdict_state(const struct parts *parts)
{
    bool failed = false, running = false;
    array_each (part, parts) {
        failed |= part_has_failed_task(part) || (part->ended && !part->tasks.count);
        running |= !part->ended;
    }
    return running ? "running" : failed ? "failed" : "completed";
}

void verdict_build(const struct parts *parts, struct findings *out)
{
    struct merge merge = {0};
    size_t examined = 0;
    array_each (part, parts) {
        examined += part->launch >= LAUNCH_CLEAN;
        array_each (finding, &part->findings)
            merge_add(&merge, part->node, finding);
    }
    merge_finish(&merge, examined, out);
    findings_sort(out);
}

static bool has_family(const struct findings *found, const char *family)
{
    array_each (finding, found)
        if (text_after(finding->code, family) && finding->severity > SEVERITY_INFO)
            return true;
    return false;
}

PRINTF(2) static void state(struct names *out, const char *format, ...)
{
    auto_buf struct buf sentence = {0};
    va_list arguments;
    va_start(arguments, format);
    buf_vprintf(&sentence, format, arguments);
    va_end(arguments);
    names_add(out, buf_text(&sentence));
}

void verdict_ruled_out(const struct parts *parts, const struct findings *found, struct names *out)
{
    if (!is_whole(parts) || !step_has_ranks(&parts->at[0].step))
        return;
    size_t clean = 0, started = 0;
    array_each (part, parts) {
        clean += part->launch == LAUNCH_CLEAN;
        started += part->tasks.count > 0;
    }
    if (started == parts->count)
        state(out, "tasks started on every node");
    if (clean == parts->count)
        state(out, "the program and its libraries (%lld) are on every node",
              (long long)parts->at[0].libraries);
    if (started == parts->count && !has_family(found, "binding."))
        state(out, "no ranks share a core while another idles");
}
