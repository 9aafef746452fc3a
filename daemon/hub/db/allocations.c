#include "hub/db/allocations.h"

#include "hub/db/store.h"

void db_allocation_update(int64_t step_key, const struct step_report *report)
{
    const char *nodes = text_or(report->step.nodelist, report->node);
    if (report->step.id != STEP_BATCH || report->external || text_equal(nodes, report->node))
        return;
    if (report->ended)
        store_run(&database, "DELETE FROM allocation WHERE step = ?", NUMBER(step_key));
    else
        store_run(&database, "INSERT OR IGNORE INTO allocation VALUES (?, ?, ?)", NUMBER(step_key),
                  TEXT(report->node), TEXT(nodes));
}

void db_allocations_each(void (*visit)(const struct allocation *allocation, void *context),
                         void *context)
{
    store_each (row, &database,
                "SELECT job, restart, uid, generation, host, nodes"
                " FROM allocation CROSS JOIN step ON key = allocation.step",
                {0})
        visit(&(struct allocation){row_number(row, 0), row_number(row, 1), row_number(row, 2),
                                   row_number(row, 3), row_text(row, 4), row_text(row, 5)},
              context);
}
