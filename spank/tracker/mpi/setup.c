/* MPI_Init: reads the MPI's constants, and sets up the page. */
#include <stdio.h>
#include <sys/socket.h>

#include "../core/objects.h"
#include "base/base.h"
#include "ipc/rank_env.h"
#include "tracker.h"

#define THREAD_MULTIPLE 3
#define MAX_THREADS_BEFORE 1024

static void load_abi(void)
{
    static const char ops[OP_COUNT][8] = {"max", "min", "sum",  "prod", "land",   "band",
                                          "lor", "bor", "lxor", "bxor", "minloc", "maxloc"};
    bool open_mpi = attachment.abi == ABI_OPEN_MPI;
    if (open_mpi)
        abi = (struct abi){.handle_mask = UINTPTR_MAX,
                           .world = objects_symbol("ompi_mpi_comm_world"),
                           .no_comm = objects_symbol("ompi_mpi_comm_null"),
                           .no_request = objects_symbol("ompi_request_null"),
                           .no_type = objects_symbol("ompi_mpi_datatype_null"),
                           .done_mask = UINTPTR_MAX,
                           .done = objects_symbol("ompi_request_empty"),
                           .any_source = -1,
                           .status_ints = 6};
    else
        abi = (struct abi){.handle_mask = UINT32_MAX,
                           .world = 0x44000000,
                           .no_comm = 0x04000000,
                           .no_request = 0x2c000000,
                           .no_status = 1,
                           .no_type = 0x0c000000,
                           .done_mask = 0xfc000000,
                           .done = 0x6c000000,
                           .any_source = -2,
                           .status_ints = 5,
                           .source_at = 2};
    for (unsigned i = 0; i < OP_COUNT; i++) {
        char name[32];
        snprintf(name, sizeof name, "ompi_mpi_op_%s", ops[i]);
        abi.ops[i] = open_mpi ? objects_symbol(name) : 0x58000001 + i;
    }
    abi.type_size = attach_function("PMPI_Type_size");
}

/* Whether a variable such as UCX_RNDV_THRESH or OMPI_MCA_btl_tcp_eager_limit is set. */
static bool has_eager_setting(void)
{
    static const char parts[][8] = {"eager", "rndv", "rdzv", "sar_lim"};
    for (char **entry = environ; entry && *entry; entry++) {
        for (size_t i = 0; i < COUNT(parts); i++) {
            const char *found = strcasestr(*entry, parts[i]);
            if (found && found < *entry + strcspn(*entry, "="))
                return true;
        }
    }
    return false;
}

/* Hydra gives its ranks no name for the run, so the pid of their proxy, the peer of PMI_FD, is
 * used. */
static void name_world(char *name, size_t size)
{
    struct ucred proxy = {.pid = getppid()};
    socklen_t length = sizeof proxy;
    if (getenv("OMPI_COMM_WORLD_RANK") && getenv("PMIX_NAMESPACE")) {
        snprintf(name, size, "ompi-%s", getenv("PMIX_NAMESPACE"));
    } else if (getenv("MPI_LOCALRANKID")) {
        getsockopt(environment_number((const char *[]){"PMI_FD", NULL}, -1), SOL_SOCKET,
                   SO_PEERCRED, &proxy, &length);
        snprintf(name, size, "hydra-%d", proxy.pid);
    }
}

static struct page *make_page(void)
{
    _Static_assert(CALL_COUNT <= PAGE_CALLS, "a call's number must fit in a byte");
    int size = environment_number(
        (const char *[]){"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", NULL}, 1);
    int rank = environment_number(
        (const char *[]){"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID", NULL}, 0);
    struct page_file *file = page_create(PAGE_MPI, rank, size, 0);
    if (!file)
        return NULL;
    file->legend.call_count = CALL_COUNT;
    for (unsigned id = 0; id < CALL_COUNT; id++)
        memcpy(file->legend.call_names[id], call_rows[id].name, PAGE_CALL_NAME);
    struct page *made = &file->page;
    made->head.calls[0] = (struct page_call){.call = CALL_Init, .state = INSIDE};
    made->no_request = abi.no_request;
    made->done_mask = abi.done_mask;
    made->done = abi.done;
    name_world(made->world, sizeof made->world);
    page_announce();
    return made;
}

/* The ranks of one torchrun all inherit its SLURM_PROCID. With no MPI launcher, each is an MPI
 * world of one, which cannot hang, and the daemon knows it by its framework's rank. */
static bool is_torchrun_singleton(void)
{
    struct rank_env env;
    return rank_env_read(&env, NULL, NULL) && env.source == RANK_BY_TORCHRUN &&
           !getenv("OMPI_COMM_WORLD_RANK") && !getenv("PMI_RANK") && !getenv("PMIX_RANK");
}

int setup_call(struct call call)
{
    static int32_t before[MAX_THREADS_BEFORE];
    int saved = errno, level = 0;
    bool wanted = !attachment.initialized && getenv(TRACKER_SOCKET) && !is_torchrun_singleton();
    attachment.initialized = true;
    if (wanted)
        load_abi();
    struct page *made = wanted && attachment.complete && abi.world ? make_page() : NULL;
    size_t known = made ? threads_list(before, MAX_THREADS_BEFORE, NULL, 0) : 0;
    if (wanted && !made)
        page_report_unwatched(!attachment.complete ? UNWATCHED_PROTECTED
                              : !abi.world         ? UNWATCHED_UNKNOWN_ABI
                                                   : UNWATCHED_NO_PAGE);
    eager_tuned = has_eager_setting();
    errno = saved;
    thread.inside = true;
    int result = call_real(call);
    thread.inside = false;
    if (!made)
        return result;
    made->head.calls[0].state = OUTSIDE;
    made->head.phase = result ? PHASE_DONE : PHASE_RUN;
    if (result)
        return result;
    page = made;
    comms_add_world();
    attach_function("PMPI_Query_thread")(&level);
    page->head.threaded = threaded = level == THREAD_MULTIPLE;
    page->head.rank = comms[0].rank;
    page->head.size = comms[0].size;
    /* Without a complete earlier list, the program's own threads would be taken for helpers. */
    if (threaded && known && known < MAX_THREADS_BEFORE)
        threads_list(page->helpers, PAGE_HELPERS, before, known);
    page->head.calls[0].progress++;
    return result;
}

/* Threads that can be in MPI at once each get a slot; the last slot is shared. Their updates can
 * interleave, so such a rank is inexact. */
void setup_adopt_thread(void)
{
    static unsigned adopted;
    unsigned slot = threaded ? __atomic_fetch_add(&adopted, 1, __ATOMIC_RELAXED) : 0;
    if (slot)
        mark_inexact();
    slot = slot < PAGE_THREADS ? slot : PAGE_THREADS - 1;
    thread.slot = &page->head.calls[slot];
    thread.handles = page->handles[slot];
}
