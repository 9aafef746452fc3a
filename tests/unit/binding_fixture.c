#include "binding_fixture.h"

struct machine machine;

void load(const char *name)
{
    machine_free(&machine);
    assert_int_equal(machine_load(&machine, data_path(format("topologies/%s.xml", name))), 0);
}

struct placement placement;
struct findings found;

void place(const char *allocated, const char *masks)
{
    placement_free(&placement);
    assert_int_equal(ranges_parse(&placement.allocated, allocated), 0);
    for (char *rest = (char *)format("%s", masks), *mask; (mask = strsep(&rest, " "));) {
        struct placed_rank *rank = array_push(&placement);
        rank->rank = (uint32_t)placement.count - 1;
        assert_int_equal(ranges_parse(&rank->cpus, mask), 0);
    }
}

void keep_busy(size_t rank, const char *masks)
{
    placement.observed = true;
    for (char *rest = (char *)format("%s", masks), *mask; (mask = strsep(&rest, " "));)
        assert_int_equal(ranges_parse(&array_push(&placement.at[rank].busy)->cpus, mask), 0);
}

const char *verdict(void)
{
    struct buf text = {0};
    findings_free(&found);
    binding_judge(&machine, &placement, &found);
    buf_puts(&text, "");
    array_each (finding, &found) {
        buf_separate(&text, " ");
        buf_printf(&text, "%s%s/%s", finding->severity ? "" : "!",
                   text_after(finding->code, "binding."), finding->ranks);
        assert_non_null(finding->advice);
    }
    return kept(buf_take(&text));
}

const char *verdict_on(const char *allocated, const char *masks)
{
    place(allocated, masks);
    return verdict();
}

const char *judged(const char *allocated, const char *masks)
{
    verdict_on(allocated, masks);
    const struct finding *finding = findings_find(&found, "binding.shared-core");
    return format("%s", finding ? finding->summary : "");
}
