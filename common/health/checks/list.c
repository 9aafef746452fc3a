/* The list of all node checks. Each row names a descriptor in this folder. */
#include "health/checks/list.h"

/* clang-format off */
#define EACH_CHECK(ROW) \
    ROW(memory_check) \
    ROW(capacity_check) \
    ROW(fragmentation_check) \
    ROW(hugepages_check) \
    ROW(pressure_check) \
    ROW(overcommit_check) \
    ROW(leak_check) \
    ROW(ecc_check) \
    ROW(bigphys_check) \
    ROW(shm_check) \
    ROW(fabric_check) \
    ROW(counters_check) \
    ROW(ethernet_check) \
    ROW(contexts_check) \
    ROW(memlock_check) \
    ROW(processes_check) \
    ROW(gpu_check) \
    ROW(gpu_driver_check) \
    ROW(kernel_log_check) \
    ROW(mounts_check) \
    ROW(files_check) \
    ROW(services_check) \
    ROW(links_check) \
    ROW(hardware_check) \
    ROW(scripts_check)
/* clang-format on */

#define DECLARE(name) extern const struct check name;
#define ADDRESS(name) &(name),

EACH_CHECK(DECLARE)
const struct check *const checks[] = {EACH_CHECK(ADDRESS) NULL};
const size_t check_count = COUNT(checks) - 1;
_Static_assert(COUNT(checks) - 1 <= MAX_CHECKS, "raise MAX_CHECKS");

const struct check *check_find(const char *name)
{
    for (size_t i = 0; i < check_count; i++)
        if (text_equal(checks[i]->name, name))
            return checks[i];
    return NULL;
}

const struct check *check_for_code(const char *code)
{
    for (size_t i = 0; i < check_count; i++)
        if (check_makes(checks[i], code))
            return checks[i];
    return NULL;
}

bool check_is_shared(const char *name)
{
    const struct check *check = check_find(name);
    for (size_t i = 0; check && check->codes[i]; i++)
        if (code_find(check->codes[i])->shared)
            return true;
    return false;
}
