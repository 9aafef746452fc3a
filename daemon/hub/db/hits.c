#include "hub/db/hits.h"

#include "base/clock.h"
#include "hub/db/store.h"

void db_hit_add(const struct step *step, const char *node, const struct finding *notice)
{
    const struct evidence *since = finding_evidence(notice, "since");
    store_run(&database,
              "INSERT INTO hit VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE"
              " SET affected = 1 WHERE excluded.affected > affected",
              NUMBER(step->job), NUMBER(step->uid), NUMBER(step->generation), NUMBER(step->restart),
              NUMBER(step->array_job), NUMBER(step->array_task), TEXT(node), TEXT(notice->code),
              TEXT(notice->summary), NUMBER(since ? since->number : clock_wall()),
              NUMBER(!finding_evidence(notice, "gpu_held")));
}
