/* Copies a topology out of hwloc. */
#include "binding/machine.h"

#include <hwloc.h>

#include "base/text.h"

/* hwloc attaches a NUMA node to the object whose CPUs it is local to. Those attached to that
 * object's ancestors are local too. */
static int domain_of(struct machine *machine, hwloc_topology_t topology, hwloc_obj_t cpu,
                     const void **holders)
{
    hwloc_obj_t holder = cpu;
    while (holder && !holder->memory_arity)
        holder = holder->parent;
    if (!holder)
        return -1;
    for (size_t i = 0; i < machine->domains.count; i++)
        if (holders[i] == holder)
            return (int)i;
    struct domain *domain = array_push(&machine->domains);
    for (hwloc_obj_t node = NULL;
         (node = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, node));) {
        if (hwloc_bitmap_isset(node->cpuset, cpu->os_index)) {
            ranges_add(&domain->nodes, node->os_index, node->os_index);
            domain->bytes += (int64_t)node->attr->numanode.local_memory;
        }
    }
    holders[machine->domains.count - 1] = holder;
    return (int)machine->domains.count - 1;
}

static int copy_layout(struct machine *machine, hwloc_topology_t topology)
{
    int last = hwloc_bitmap_last(hwloc_topology_get_topology_cpuset(topology));
    if (last < 0 || last >= MAX_CPUS)
        return -ERANGE;
    machine->cpu_limit = (size_t)last + 1;
    machine->core_of = xcalloc(machine->cpu_limit, sizeof *machine->core_of);
    auto_free const void **holders = xcalloc(machine->cpu_limit, sizeof *holders);
    memset(machine->core_of, -1, machine->cpu_limit * sizeof *machine->core_of);

    hwloc_obj_t previous = NULL;
    struct core *core = NULL;
    for (hwloc_obj_t cpu = NULL; (cpu = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, cpu));) {
        hwloc_obj_t holder = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, cpu);
        if (cpu->os_index >= machine->cpu_limit)
            return -EINVAL;
        if (!core || !holder || holder != previous)
            core = array_push(&machine->cores);
        ranges_add(&core->cpus, cpu->os_index, cpu->os_index);
        machine->core_of[cpu->os_index] = (int)machine->cores.count - 1;
        hwloc_obj_t package = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, cpu);
        core->package = package ? (int)package->logical_index : 0;
        core->domain = domain_of(machine, topology, cpu, holders);
        previous = holder;
    }
    return machine->cores.count ? 0 : -EINVAL;
}

int machine_load(struct machine *machine, const char *xml_path)
{
    hwloc_topology_t topology;
    *machine = (struct machine){0};
    if (hwloc_topology_init(&topology) < 0)
        return -ENOMEM;
    /* Slurm numbers all of a node's cores, whichever of them this process may use. */
    unsigned long flags =
        HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING;
    int error = -EINVAL;
    if (hwloc_topology_set_flags(topology, flags) == 0 &&
        (!xml_path || hwloc_topology_set_xml(topology, xml_path) == 0) &&
        hwloc_topology_load(topology) == 0)
        error = copy_layout(machine, topology);
    hwloc_topology_destroy(topology);
    if (error)
        machine_free(machine);
    return error;
}

void machine_free(struct machine *machine)
{
    array_each (core, &machine->cores)
        ranges_free(&core->cpus);
    array_each (domain, &machine->domains)
        ranges_free(&domain->nodes);
    free(machine->domains.at);
    free(machine->cores.at);
    free(machine->core_of);
    *machine = (struct machine){0};
}

void cpus_keep_only(struct ranges *cpus, const struct ranges *allowed)
{
    auto_ranges struct ranges others = {0};
    struct ranges kept = {0};
    ranges_add_except(&others, cpus, allowed, UINT64_MAX);
    ranges_add_except(&kept, cpus, &others, UINT64_MAX);
    ranges_free(cpus);
    *cpus = kept;
}

void machine_all_cpus(const struct machine *machine, struct ranges *cpus)
{
    for (uint32_t cpu = 0; cpu < machine->cpu_limit; cpu++)
        if (machine->core_of[cpu] >= 0)
            ranges_add(cpus, cpu, cpu);
}

char *machine_shape(const struct machine *machine)
{
    auto_buf struct buf shape = {0};
    array_each (core, &machine->cores) {
        auto_free char *cpus = ranges_text(&core->cpus);
        if (core > machine->cores.at)
            buf_puts(&shape, core->package == core[-1].package ? "/" : "|");
        buf_puts(&shape, cpus);
    }
    return buf_take(&shape);
}
