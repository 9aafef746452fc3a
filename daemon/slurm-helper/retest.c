/* Slurm starts no job on a drained node, so the drain is lifted for as long as the test's job takes
 * to start. These rules keep other jobs off the node:
 *
 * - The drain is lifted only once the node is reserved and the test's job is queued.
 * - The reservation is MAINT, the only kind that excludes the jobs of OVERLAP reservations. Only
 * the jobs of another MAINT reservation ignore it, so the test is refused while one is pending.
 * - The reservation does not expire, and is deleted only while the node is drained.
 * - The node is drained again before the program starts.
 */
#include "slurm-helper/retest.h"

#include <slurm/slurm_errno.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "slurm-helper/node_state.h"
#include "slurm-helper/query.h"
#include "slurm-helper/test_job.h"

#define RESERVATION_PREFIX "rollcall-test-"
#define POLL_INTERVAL 200

/* Sets the outcome. Returns false, for the caller to return. */
PRINTF(3)
static bool stop(struct retest_outcome *outcome, enum retest_result result, const char *format, ...)
{
    char detail[512];
    va_list arguments;
    va_start(arguments, format);
    text_set_formatted(detail, format, arguments);
    va_end(arguments);
    outcome->result = result;
    text_replace(&outcome->detail, detail);
    return false;
}

static bool refused(struct retest_outcome *outcome, const char *what)
{
    return stop(outcome, RETEST_UNTESTED, "Slurm did not %s: %s", what, slurm_strerror(errno));
}

static bool has_jobs(const node_info_t *node)
{
    uint32_t base = node->node_state & NODE_STATE_BASE;
    return base == NODE_STATE_ALLOCATED || base == NODE_STATE_MIXED ||
           node->node_state & NODE_STATE_COMPLETING;
}

/* Compares as the hub's view does, which has the reason cleaned. */
static bool has_reason(const node_info_t *node, const char *reason)
{
    char clean[512];
    text_set(clean, node->reason);
    return text_equal(clean, reason);
}

/* Whether someone has drained the node for another reason since the test began. */
static bool is_taken_over(const node_info_t *node, const struct retest_order *order)
{
    return is_drained(node) && text_or(node->reason, NULL) && !has_reason(node, order->reason);
}

static bool set_state(const struct retest_order *order, uint32_t state, char *reason)
{
    update_node_msg_t message;
    slurm_init_update_node_msg(&message);
    message.node_names = order->node;
    message.node_state = state;
    message.reason = reason;
    return slurm_update_node(&message) == SLURM_SUCCESS;
}

static bool ensure_drained(const struct retest_order *order, struct retest_outcome *outcome)
{
    const node_info_t *node = query_node(order->node);
    char *reason = order->new_reason ? order->new_reason : order->reason;
    if (is_taken_over(node, order) || (is_drained(node) && has_reason(node, reason)))
        return true;
    return set_state(order, NODE_STATE_DRAIN, reason) || refused(outcome, "drain it");
}

static bool lists_node(const char *hostlist, const char *node)
{
    auto_names struct names names = {0};
    hostlist_expand(&names, text_or(hostlist, ""));
    return names_has(&names, node);
}

/* The job is not named, since all users may read a test's result. */
static bool has_no_pending_job(const char *reservation, struct retest_outcome *outcome)
{
    char squeue[] = SLURM_BIN_DIR "/squeue";
    char *argv[] = {
        squeue,          "--noheader",        "--all", "--states=pending", "--format=%i %r",
        "--reservation", (char *)reservation, NULL};
    struct child child = {.deadline = clock_steady() + SLURM_DEADLINE, .limit = MAX_REPLY_BYTES};
    bool none = (child_run(&child, squeue, argv, environ) == 0 && !child.status) ||
                stop(outcome, RETEST_UNTESTED, "squeue failed: %s", buf_text(&child.output));
    for (char *rest = child.output.data, *line; none && (line = strsep(&rest, "\n"));)
        if (*line && !strstr(line, " JobHeld"))
            none = stop(outcome, RETEST_UNTESTED,
                        "a job is pending in the maintenance reservation %s, and Slurm could "
                        "start it during the test; find it with squeue -R, and hold it first",
                        reservation);
    buf_free(&child.output);
    return none;
}

static bool can_exclude_others(const char *node, struct retest_outcome *outcome)
{
    reserve_info_msg_t *all;
    bool can = true;
    if (slurm_load_reservations(0, &all) != SLURM_SUCCESS)
        return refused(outcome, "list its reservations");
    for (uint32_t i = 0; can && i < all->record_count; i++) {
        const reserve_info_t *other = &all->reservation_array[i];
        bool open = other->start_time * SECOND <= clock_wall() + 2 * RETEST_START_TIMEOUT &&
                    (other->flags & RESERVE_FLAG_ANY_NODES || lists_node(other->node_list, node));
        if (!(other->flags & RESERVE_FLAG_MAINT) || text_after(other->name, RESERVATION_PREFIX) ||
            !(open || other->flags & RESERVE_FLAG_FLEX))
            continue;
        can = other->flags & RESERVE_FLAG_MAGNETIC
                  ? stop(outcome, RETEST_UNTESTED,
                         "the magnetic maintenance reservation %s could start a job there",
                         other->name)
                  : has_no_pending_job(other->name, outcome);
    }
    slurm_free_reservation_info_msg(all);
    return can;
}

static bool inspect(const struct retest_order *order, struct retest_outcome *outcome)
{
    const node_info_t *node = query_node(order->node);
    /* The job of a test that has just been given up may still be ending. */
    for (int64_t until = clock_steady() + SLURM_DEADLINE;
         node->node_state & NODE_STATE_COMPLETING && clock_steady() < until;
         node = query_node(order->node))
        fd_wait(-1, 0, clock_steady() + POLL_INTERVAL);
    const char *obstacle =
        !is_drained(node) && !is_down(node) ? "someone has resumed it"
        : is_taken_over(node, order)        ? "someone has drained it for another reason"
        : has_jobs(node)                    ? "jobs still run there; test it once they have ended"
        : is_suspended(node)                ? "it is powered down; power it up first"
        : !is_running(node) || node->node_state & NODE_STATE_REBOOT_REQUESTED
            ? "Slurm waits for it to boot"
        : node->node_state & NODE_STATE_INVALID_REG
            ? "its slurmd reports less than slurm.conf expects; see scontrol show node"
            : NULL;
    return obstacle ? stop(outcome, RETEST_UNTESTED, "%s", obstacle)
                    : can_exclude_others(order->node, outcome);
}

/* Sums the counts in a text such as "gpu:a100:2(S:0,1),gpu:v100:2,mps:400". */
static int64_t count_gpus(const char *gres)
{
    auto_free char *copy = xstrdup(text_or(gres, ""));
    int64_t total = 0, count;
    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        item[strcspn(item, "(")] = '\0';
        if (text_after(item, "gpu:"))
            total += text_parse_number(strrchr(item, ':') + 1, &count) == 0 ? count : 1;
    }
    return total;
}

/* How likely the partition is to take the job; 0 if it cannot. */
static int partition_score(const partition_info_t *partition, const struct test_job_setup *setup)
{
    if (partition->state_up != PARTITION_UP || !lists_node(partition->nodes, setup->order->node) ||
        (partition->flags & PART_FLAG_NO_ROOT && !setup->user->pw_uid) ||
        (partition->flags & PART_FLAG_ROOT_ONLY && setup->user->pw_uid != geteuid()))
        return 0;
    const char *allowed[] = {partition->allow_accounts, partition->allow_qos,
                             partition->allow_alloc_nodes, partition->allow_groups};
    int score = 1 + (partition->max_time >= setup->minutes) + 16 * (partition->min_nodes <= 1);
    for (size_t i = 0; i < COUNT(allowed); i++)
        score += strcasecmp(text_or(allowed[i], "ALL"), "ALL") ? 0 : 2;
    return score;
}

/* Returns the name, which the caller frees, or NULL. Lowers the time limit to the partition's. */
static char *choose_partition(struct test_job_setup *setup, struct retest_outcome *outcome)
{
    partition_info_msg_t *all;
    const partition_info_t *best = NULL;
    int best_score = 0;
    if (slurm_load_partitions(0, &all, SHOW_ALL) != SLURM_SUCCESS) {
        refused(outcome, "list its partitions");
        return NULL;
    }
    for (uint32_t i = 0; i < all->record_count; i++) {
        int score = partition_score(&all->partition_array[i], setup);
        if (score > best_score) {
            best = &all->partition_array[i];
            best_score = score;
        }
    }
    char *name = best ? xstrdup(best->name) : NULL;
    if (best)
        setup->minutes = min64(setup->minutes, best->max_time);
    else
        stop(outcome, RETEST_UNTESTED,
             "none of its partitions is up and takes jobs of %s; see test_user",
             setup->user->pw_name);
    slurm_free_partition_info_msg(all);
    return name;
}

static bool reserve(const struct test_job_setup *setup, struct retest_outcome *outcome)
{
    resv_desc_msg_t message;
    slurm_init_resv_desc_msg(&message);
    message.name = (char *)setup->reservation;
    message.node_list = setup->order->node;
    message.users = setup->user->pw_name;
    message.duration = INFINITE;
    message.flags = RESERVE_FLAG_MAINT | RESERVE_FLAG_OVERLAP | RESERVE_FLAG_IGN_JOBS;
    /* It is never freed: some releases allocate it with malloc, and others with Slurm's xmalloc. */
    static char *volatile name;
    name = slurm_create_reservation(&message);
    return name || refused(outcome, "reserve it");
}

/* Slurm does not delete a reservation that has a job. */
static bool delete_reservation(char *name, struct retest_outcome *outcome)
{
    char scancel[] = SLURM_BIN_DIR "/scancel";
    int64_t deadline = clock_steady() + SLURM_DEADLINE / 2;
    while (slurm_delete_reservation(&(reservation_name_msg_t){.name = name}) != SLURM_SUCCESS &&
           errno != ESLURM_RESERVATION_INVALID) {
        if (errno != ESLURM_RESERVATION_BUSY || clock_steady() >= deadline)
            return refused(outcome, "delete the test's reservation");
        struct child child = {.deadline = deadline, .limit = 64 * KB};
        child_run(&child, scancel, (char *[]){scancel, "--reservation", name, NULL}, environ);
        buf_free(&child.output);
        fd_wait(-1, 0, clock_steady() + POLL_INTERVAL);
    }
    return true;
}

/* The second drain undoes a resume that a stalled slurmctld has taken from an earlier process. */
static bool keep_out(const struct retest_order *order, struct retest_outcome *outcome)
{
    auto_free char *reservation = text_format(RESERVATION_PREFIX "%s", order->node);
    return ensure_drained(order, outcome) && delete_reservation(reservation, outcome) &&
           ensure_drained(order, outcome);
}

static bool stop_with_output(const struct test_job *job, struct retest_outcome *outcome,
                             enum retest_result result, const char *what)
{
    auto_free char *output = test_job_last_output(job);
    return stop(outcome, result, "%s: %s", what, output);
}

static bool run_job(const struct test_job_setup *setup, struct retest_outcome *outcome)
{
    const struct retest_order *order = setup->order;
    CLEANUP(test_job_close) struct test_job job;
    if (!test_job_submit(&job, setup))
        return stop_with_output(&job, outcome, RETEST_UNTESTED,
                                "Slurm refused the test's job (see test_options and test_user)");
    if (!inspect(order, outcome))
        return false;
    if (!set_state(order, NODE_RESUME, NULL))
        return refused(outcome, "lift the drain for the test's job");
    if (!test_job_await_start(&job))
        return stop_with_output(&job, outcome, RETEST_UNTESTED, "the test's job did not start");
    if (!ensure_drained(order, outcome))
        return false;
    int status = test_job_run(&job, order->timeout);
    if (!status)
        return true;
    query_node(order->node); /* exits if the failure is slurmctld's */
    auto_free char *what = status < 0
                               ? text_format("the test program did not end within %s",
                                             text_duration(order->timeout).text)
                               : text_format("the test program exited with status %d", status);
    return stop_with_output(&job, outcome, RETEST_FAILED, what);
}

/* Waits for the job's processes and its Epilog. */
static bool await_idle(const struct retest_order *order, struct retest_outcome *outcome)
{
    int64_t began = clock_steady();
    while (has_jobs(query_node(order->node))) {
        int64_t waited = clock_steady() - began;
        if (waited > RETEST_END_TIMEOUT)
            return stop(outcome, RETEST_FAILED, "the test's job was still completing after %s",
                        text_duration(RETEST_END_TIMEOUT).text);
        fd_wait(-1, 0, clock_steady() + POLL_INTERVAL + waited / 10);
    }
    return true;
}

static bool run(const struct retest_order *order, struct retest_outcome *outcome)
{
    auto_free char *reservation = text_format(RESERVATION_PREFIX "%s", order->node);
    struct passwd entry, *user = NULL;
    char storage[16 * KB];
    if (text_or(order->user, NULL))
        getpwnam_r(order->user, &entry, storage, sizeof storage, &user);
    else
        getpwuid_r(geteuid(), &entry, storage, sizeof storage, &user);
    if (!user)
        return stop(outcome, RETEST_UNTESTED, "test_user is not a user on the hub's machine");
    struct test_job_setup setup = {order, user, reservation, .minutes = order->timeout / MINUTE + 2,
                                   .gpus = count_gpus(query_node(order->node)->gres)};
    auto_free char *partition = choose_partition(&setup, outcome);
    setup.partition = partition;
    return partition && inspect(order, outcome) && keep_out(order, outcome) &&
           reserve(&setup, outcome) && run_job(&setup, outcome) && await_idle(order, outcome) &&
           keep_out(order, outcome);
}

static bool release(const struct retest_order *order, struct retest_outcome *outcome)
{
    const node_info_t *node = query_node(order->node);
    if (is_taken_over(node, order))
        return stop(outcome, RETEST_UNTESTED, "it passed, but has been drained since: %s",
                    node->reason);
    if (is_down(node) || node->node_state & NODE_STATE_REBOOT_REQUESTED)
        return stop(outcome, RETEST_UNTESTED, "it passed, but is now down or about to reboot");
    return !is_drained(node) || set_state(order, NODE_RESUME, NULL) ||
           refused(outcome, "resume it");
}

void retest_carry_out(const struct retest_order *order, struct retest_outcome *outcome)
{
    static bool (*const operations[])(const struct retest_order *,
                                      struct retest_outcome *) = {[OPERATION_INSPECT] = inspect,
                                                                  [OPERATION_RUN] = run,
                                                                  [OPERATION_KEEP_OUT] = keep_out,
                                                                  [OPERATION_RELEASE] = release};
    if (operations[order->operation](order, outcome))
        outcome->result = RETEST_PASSED;
}
