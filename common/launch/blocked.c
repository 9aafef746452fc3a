#include "launch/blocked.h"

#include "base/text.h"

#define MAX_ANCESTORS 64

static const char *const resource_names[] = {"CPUs", "memory", "GPUs"};

void ancestor_write_flags(const struct ancestor *ancestor, struct buf *out)
{
    buf_printf(out, "s%s%s%s", ancestor->overlaps ? "o" : "", ancestor->holds_memory ? "m" : "",
               ancestor->background ? "b" : "");
}

void ancestors_parse(struct ancestors *ancestors, const char *list)
{
    unsigned failures = alloc_failures();
    auto_free char *copy = text_copy(list);
    for (char *rest = copy, *item, *flags; (item = strsep(&rest, ","));) {
        int64_t id = strtoll(item, &flags, 10);
        struct ancestor *ancestor =
            flags > item && id >= 0 && *flags == 's' && ancestors->count < MAX_ANCESTORS
                ? array_push(ancestors)
                : NULL;
        if (!ancestor)
            break;
        *ancestor =
            (struct ancestor){id, strchr(flags, 'o'), strchr(flags, 'm'), strchr(flags, 'b')};
    }
    if (alloc_failures() != failures)
        ancestors->count = 0;
}

/* Ancestors above one that runs in the background can end first, so they count as other steps. */
static const struct ancestor *find_ancestor(const struct ancestors *ancestors, int64_t id)
{
    array_each (ancestor, ancestors) {
        if (ancestor->id == id)
            return ancestor;
        if (ancestor->background)
            break;
    }
    return NULL;
}

/* Upper bounds on what the ancestors leave free, on a node or in the whole job. */
struct room {
    int64_t free[RESOURCE_COUNT];
    bool in_use;   /* an ancestor has CPUs here */
    bool eligible; /* --nodelist and --exclude allow the node */
};

/* Slurm shows only a step's total. On each node it holds at least what its other nodes cannot. */
static void subtract_step(const struct job_view *job, const struct job_step *step,
                          const struct ancestor *ancestor, struct room *nodes, struct room *total)
{
    auto_names struct names names = {0};
    int64_t capacity[RESOURCE_COUNT] = {0}, holds[RESOURCE_COUNT];
    memcpy(holds, step->holds, sizeof holds);
    if (!ancestor->holds_memory)
        holds[RESOURCE_MEMORY] = 0;
    hostlist_expand(&names, text_or(step->nodes, ""));
    array_each (name, &names) {
        const struct job_node *node = job_view_find_node(job, *name);
        if (!node)
            return;
        for (int resource = 0; resource < RESOURCE_COUNT; resource++)
            capacity[resource] += node->has[resource];
    }
    array_each (name, &names) {
        const struct job_node *node = job_view_find_node(job, *name);
        struct room *room = &nodes[node - job->nodes.at];
        room->in_use |= holds[RESOURCE_CPUS] > 0;
        for (int resource = 0; resource < RESOURCE_COUNT; resource++)
            room->free[resource] -=
                max64(holds[resource] - (capacity[resource] - node->has[resource]), 0);
    }
    for (int resource = 0; resource < RESOURCE_COUNT; resource++)
        total->free[resource] -= holds[resource];
}

/* Returns how many nodes the list names. */
static size_t set_eligible(const struct job_view *job, const char *list, bool eligible,
                           struct room *nodes)
{
    auto_names struct names names = {0};
    size_t count = 0;
    hostlist_expand(&names, text_or(list, ""));
    array_each (name, &names) {
        const struct job_node *node = job_view_find_node(job, *name);
        if (node && nodes[node - job->nodes.at].eligible != eligible) {
            nodes[node - job->nodes.at].eligible = eligible;
            count++;
        }
    }
    return count;
}

/* Marks the nodes that the step may use, and returns how many of them it needs. */
static int64_t choose_nodes(const struct job_view *job, const struct step_request *request,
                            struct room *nodes)
{
    int64_t needed = max64(min64(request->nodes, request->tasks), 1);
    int64_t named = (int64_t)set_eligible(job, request->nodelist, true, nodes);
    if (named)
        return min64(needed, named);
    int64_t count = (int64_t)job->nodes.count;
    for (int64_t i = 0; i < count; i++)
        nodes[i].eligible = true;
    return min64(needed, count - (int64_t)set_eligible(job, request->exclude, false, nodes));
}

static int64_t product(int64_t a, int64_t b)
{
    int64_t result;
    return __builtin_mul_overflow(a, b, &result) ? INT64_MAX : result;
}

/* The first resource of which the request needs more than is free, or NULL. */
static const char *find_shortage(const struct job_view *job, const struct step_request *request,
                                 struct room *nodes, const struct room *total)
{
    int64_t needed_nodes = choose_nodes(job, request, nodes);
    int64_t cpus = product(request->tasks, request->cpus_per_task);
    int64_t gpus = request->gpus_per_node < 0 ? job->gpus_per_node : request->gpus_per_node;
    const int64_t on_each[] = {
        request->cpus_per_task,
        max64(request->memory_per_node, product(request->memory_per_cpu, request->cpus_per_task)),
        gpus};
    const int64_t in_all[] = {cpus, product(request->memory_per_cpu, cpus), 0};
    for (int resource = 0; resource < RESOURCE_COUNT; resource++) {
        bool known = job->known[resource] && on_each[resource] > 0;
        int64_t usable = 0;
        for (struct room *room = nodes; room < nodes + job->nodes.count; room++) {
            room->eligible &= !(request->whole && room->in_use) &&
                              !(known && room->free[resource] < on_each[resource]);
            usable += room->eligible;
        }
        if (usable < needed_nodes ||
            (known && total->free[resource] <
                          max64(in_all[resource], product(on_each[resource], needed_nodes))))
            return resource_names[resource];
    }
    return NULL;
}

struct blockage blocked_judge(const struct job_view *job, const struct ancestors *ancestors,
                              const struct step_request *request, enum blocked_state before)
{
    const struct blockage not_blocked = {BLOCKED_NO};
    unsigned failures = alloc_failures();
    auto_free struct room *nodes = alloc_checked(calloc(job->nodes.count + 1, sizeof *nodes));
    struct room total = {0};
    const struct ancestor *holder = NULL;
    bool pending = false, others_run = false;
    if (!nodes)
        return not_blocked;
    for (size_t i = 0; i < job->nodes.count; i++)
        for (int resource = 0; resource < RESOURCE_COUNT; resource++)
            total.free[resource] += nodes[i].free[resource] = job->nodes.at[i].has[resource];

    array_each (step, &job->steps) {
        const struct ancestor *ancestor = find_ancestor(ancestors, step->id);
        bool own = text_equal(step->srun, request->srun);
        if (own && step->id >= 0)
            return not_blocked;
        pending |= own;
        others_run |= step->id >= 0 && !ancestor;
        if (ancestor && !ancestor->overlaps) {
            subtract_step(job, step, ancestor, nodes, &total);
            holder = holder && holder < ancestor ? holder : ancestor;
        }
    }
    if (!holder)
        return not_blocked;
    const char *shortage = find_shortage(job, request, nodes, &total);
    if (alloc_failures() != failures)
        return not_blocked;
    if (shortage)
        return (struct blockage){BLOCKED_YES, holder->id, shortage};
    if (!pending || others_run || request->reserves_ports)
        return not_blocked;
    return (struct blockage){before == BLOCKED_NO ? BLOCKED_LIKELY : BLOCKED_YES, holder->id,
                             "resources"};
}

void blocked_explain(const char *srun, const char *resource, const char *holder, bool deadlock,
                     struct findings *out)
{
    int known = text_choose(resource, resource_names, COUNT(resource_names));
    const char *what = known < 0 ? "resources" : resource_names[known];
    struct finding *finding =
        deadlock ? findings_add(out, BLOCKED_CODE, SEVERITY_FAIL, BLAME_JOB,
                                "an srun inside step %.40s cannot start: it waits for %s which "
                                "that step holds, while the step waits for the srun",
                                holder, what)
                 : findings_add(out, BLOCKED_CODE, SEVERITY_INFO, BLAME_JOB,
                                "an srun inside step %.40s waits for %s which that step holds "
                                "until it ends",
                                holder, what);
    /* Even with --overlap, Slurm refuses memory per CPU that another step holds. */
    finding_advise(finding,
                   "Add --overlap --mem=0 to the inner srun, so that the two steps share.");
    finding_advise(finding, "If mpirun calls it: export SLURM_OVERLAP=1; unset SLURM_MEM_PER_CPU");
    finding_advise(finding, "Or run the command that calls srun directly, without the outer srun.");
    finding_set_subject(finding, BLOCKED_CODE);
    finding_set_text(finding, "srun", srun);
    finding_set_text(finding, "holder", holder);
    finding_set_text(finding, "resource", what);
}

bool blocked_is_replaced(const struct finding *stored, const char *srun, const struct finding *news)
{
    const struct evidence *reporter = stored ? finding_evidence(stored, "srun") : NULL;
    if (reporter && text_equal(reporter->text, srun))
        return true;
    return news && (!stored || news->severity >= stored->severity);
}
