/* rollcall-slurm: the one place that calls Slurm's API. The hub runs it, and nobody else need.
 *
 * It reads {"errands": [{verb, nodes, reason}], "updated", "nodes_first"} and writes
 *   results  for each errand: the nodes where it was `done`, those `skipped`, and any `error`
 *   updated  slurmctld's update times of its `nodes`, `partitions` and `config`
 *   started  when slurmctld did, if its config was loaded
 *   view     those of the following that changed since the `updated` that it was given. With
 *            `nodes_first`, nothing else is asked for unless the nodes changed.
 *     nodes        [{names, drained, down, absent, reason, ...}], as they are afterwards
 *     hosts        the NodeName of each host that has another name
 *     partitions   [{name, nodes}]
 *     public       whether PrivateData lets users see all `jobs`, `nodes` and `events`
 *     job_scripts  whether there is a Prolog or an Epilog
 *     slurmd_log   SlurmdLogFile
 *
 * Given {"jobs": [{job}]}, it writes only `jobs`: [{job, uid, submitted, never_ran}], of those
 * that Slurm has.
 *
 * An update overwrites any reason and Slurm has no compare-and-swap, so the nodes are read first,
 * once for all errands.
 * Only names from Slurm's own list are ever sent back to it.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "hub/policy/cluster.h"
#include "proto/json.h"

#if SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(26, 5, 0)
#define slurm_free_conf slurm_free_ctl_conf
#endif

static node_info_msg_t *nodes;

__attribute__((noreturn)) static void cli_fail(void)
{
    fprintf(stderr, "%s\n", slurm_strerror(errno));
    exit(1);
}

/* Whether a load brought new data. Exits if it failed. */
static bool is_new(int result)
{
    if (result != SLURM_SUCCESS && errno != SLURM_NO_CHANGE_IN_DATA)
        cli_fail();
    return result == SLURM_SUCCESS;
}

static bool load_nodes(time_t known)
{
    if (nodes)
        slurm_free_node_info_msg(nodes);
    nodes = NULL;
    return is_new(slurm_load_node(known, &nodes, SHOW_ALL));
}

static bool is_drained(const node_info_t *node)
{
    return node->node_state & (NODE_STATE_DRAIN | NODE_STATE_FAIL);
}

static bool is_down(const node_info_t *node)
{
    return (node->node_state & NODE_STATE_BASE) == NODE_STATE_DOWN;
}

static bool is_suspended(const node_info_t *node)
{
    return node->node_state &
           (NODE_STATE_POWERED_DOWN | NODE_STATE_POWERING_DOWN | NODE_STATE_POWERING_UP);
}

static bool is_running(const node_info_t *node)
{
    return (node->node_state & NODE_STATE_BASE) != NODE_STATE_FUTURE && !is_suspended(node) &&
           !(node->node_state & NODE_STATE_REBOOT_ISSUED);
}

static bool is_in_maintenance(const node_info_t *node)
{
    return is_running(node) && node->node_state & NODE_STATE_MAINT;
}

static bool is_absent(const node_info_t *node)
{
    return !is_running(node) || is_in_maintenance(node);
}

static bool is_powered_down(const node_info_t *node)
{
    return node->node_state & NODE_STATE_POWERED_DOWN &&
           !(node->node_state & (NODE_STATE_POWERING_DOWN | NODE_STATE_POWERING_UP |
                                 NODE_STATE_POWER_UP | NODE_STATE_MAINT));
}

static bool is_ours(const node_info_t *node)
{
    /* FAIL is only ever an admin's doing, whatever the reason. */
    return text_after(node->reason, REASON_PREFIX) && !(node->node_state & NODE_STATE_FAIL);
}

/* Told only of our own drains, or the view would change with every job. */
static bool is_busy(const node_info_t *node)
{
    uint32_t base = node->node_state & NODE_STATE_BASE;
    return is_ours(node) && (base == NODE_STATE_ALLOCATED || base == NODE_STATE_MIXED ||
                             node->node_state & NODE_STATE_COMPLETING);
}

enum course {
    COURSE_SKIP,
    COURSE_SETTLED,
    COURSE_UPDATE,
    /* For lifting the drain of a node that is also DOWN. */
    COURSE_REVIVE,
    COURSE_NOT_RESPONDING,
    COURSE_REBOOTED,
    COURSE_COUNT
};

static bool returns_to_service(void)
{
    static slurm_conf_t *settings;
    if (!settings && slurm_load_ctl_conf(0, &settings) != SLURM_SUCCESS)
        cli_fail();
    return settings->ret2service;
}

/* With ReturnToService=1, Slurm revives a DOWN node only if its reason is exactly "Not responding",
 * which it is not while ours stands. So this does what Slurm would have done: it revives the node,
 * or leaves it DOWN with the reason that Slurm would have given. */
static enum course verdict_state_for_down(const node_info_t *node)
{
    if (node->node_state & NODE_STATE_NO_RESPOND || !is_running(node))
        return COURSE_NOT_RESPONDING;
    if (node->boot_time > node->reason_time)
        return COURSE_REBOOTED;
    return returns_to_service() ? COURSE_REVIVE : COURSE_NOT_RESPONDING;
}

static enum course verdict_state_for(const node_info_t *node, const char *verb, bool by_admin)
{
    bool out = is_drained(node) || is_down(node), held = out && is_ours(node);
    bool lifts = text_equal(verb, "return") || text_equal(verb, "resume");
    if (text_equal(verb, "relabel") && is_drained(node) && !text_or(node->reason, NULL))
        return COURSE_UPDATE; /* see node_lost_reason */
    if (out && !held)
        return COURSE_SKIP;
    if (text_equal(verb, "power-up"))
        return held && is_powered_down(node) ? COURSE_UPDATE : COURSE_SKIP;
    if (!is_running(node) && !by_admin && !(lifts && is_powered_down(node)))
        return COURSE_SKIP;
    if (text_equal(verb, "reboot") && (is_busy(node) || is_down(node) || is_absent(node)))
        return COURSE_SKIP;
    if (lifts && is_down(node))
        return verdict_state_for_down(node);
    if (text_equal(verb, "drain") || held)
        return COURSE_UPDATE;
    return text_equal(verb, "resume") ? COURSE_SETTLED : COURSE_SKIP;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* There is no public call for this. ASAP, or a next state, would lift the drain before any check.
 */
static bool reboot_nodes(char *list, json_object *result)
{
    char scontrol[] = SLURM_BIN_DIR "/scontrol", said[256];
    struct child child = {.deadline = clock_steady() + SLURM_DEADLINE / 2, .limit = 64 * KB};
    int error = child_run(&child, scontrol, (char *[]){scontrol, "reboot", list, NULL}, environ);
    if (child.output.data)
        child.output.data[strcspn(child.output.data, "\n")] = '\0';
    text_set(said, error ? strerror(-error) : buf_text(&child.output));
    buf_free(&child.output);
    if (error || child.status)
        json_set_text(result, "error", text_or(said, "scontrol failed"));
    return !error && !child.status;
}

static bool send_update(struct names *names, uint32_t state, const char *reason,
                        json_object *result)
{
    auto_free char *list = hostlist_fold(names);
    update_node_msg_t update;
    slurm_init_update_node_msg(&update);
    update.node_names = list;
    update.node_state = state;
    update.reason = (char *)reason;
    if (list && slurm_update_node(&update) == SLURM_SUCCESS)
        return true;
    json_set_text(result, "error", slurm_strerror(errno));
    return false;
}

static bool take_course(enum course course, struct names *names, json_object *errand,
                        json_object *result)
{
    const char *verb = json_text(errand, "verb");
    if (course == COURSE_REVIVE)
        return send_update(names, NODE_RESUME, NULL, result);
    if (course != COURSE_UPDATE)
        return send_update(
            names, NODE_STATE_UNDRAIN,
            course == COURSE_REBOOTED ? "Node unexpectedly rebooted" : "Not responding", result);
    if (text_equal(verb, "reboot")) {
        auto_free char *list = hostlist_fold(names);
        return list && reboot_nodes(list, result);
    }
    if (text_equal(verb, "power-up"))
        return send_update(names, NODE_STATE_POWER_UP, NULL, result);
    if (text_equal(verb, "return") || text_equal(verb, "resume"))
        return send_update(names, NODE_STATE_UNDRAIN, NULL, result);
    return send_update(names, NODE_STATE_DRAIN, json_text(errand, "reason"), result);
}

/* `updated` marks, by their place in `nodes`, those that an errand has changed since the load.
 * Returns false, having done nothing, if this errand names one of them. */
static bool update_nodes(json_object *errand, bool *updated, json_object *result)
{
    auto_names struct names wanted = {0};
    struct names by_course[COURSE_COUNT] = {0};
    bool current = true;
    hostlist_expand(&wanted, text_or(json_text(errand, "nodes"), ""));
    array_sort(&wanted, compare_names);
    for (uint32_t i = 0; wanted.count && i < nodes->record_count; i++) {
        const node_info_t *node = &nodes->node_array[i];
        if (!node->name ||
            !bsearch(&node->name, wanted.at, wanted.count, sizeof(char *), compare_names))
            continue;
        enum course course =
            verdict_state_for(node, json_text(errand, "verb"), json_flag(errand, "by_admin"));
        names_add(&by_course[course], node->name);
        current &= !updated[i];
        updated[i] = course >= COURSE_UPDATE;
    }
    for (enum course course = COURSE_UPDATE; current && course < COURSE_COUNT; course++)
        if (by_course[course].count && take_course(course, &by_course[course], errand, result))
            array_each (name, &by_course[course])
                names_add(&by_course[course <= COURSE_REVIVE ? COURSE_SETTLED : COURSE_SKIP],
                          *name);
    json_set_hostlist(result, "done", &by_course[COURSE_SETTLED]);
    json_set_hostlist(result, "skipped", &by_course[COURSE_SKIP]);
    for (size_t i = 0; i < COUNT(by_course); i++)
        names_free(&by_course[i]);
    return current;
}

static void run_errands(json_object *errands, json_object *results)
{
    auto_free bool *updated = NULL;
    json_each (errand, errands) {
        json_object *result = json_append_object(results);
        while (!updated || !update_nodes(errand, updated, result)) {
            load_nodes(0);
            free(updated);
            if (!(updated = calloc(nodes->record_count + 1, sizeof *updated)))
                cli_fail();
        }
    }
}

static bool look_alike(const node_info_t *a, const node_info_t *b)
{
    return is_drained(a) == is_drained(b) && is_down(a) == is_down(b) &&
           is_absent(a) == is_absent(b) && is_ours(a) == is_ours(b) && is_busy(a) == is_busy(b) &&
           is_in_maintenance(a) == is_in_maintenance(b) && is_suspended(a) == is_suspended(b) &&
           is_powered_down(a) == is_powered_down(b) && text_equal(a->reason, b->reason) &&
           a->cpus == b->cpus && a->real_memory == b->real_memory && text_equal(a->gres, b->gres);
}

static void describe_run(json_object *list, const node_info_t *first, struct names *names)
{
    if (!first)
        return;
    char reason[512];
    text_set(reason, first->reason);
    json_object *run = json_append_object(list);
    json_set_hostlist(run, "names", names);
    json_set_flag(run, "drained", is_drained(first));
    json_set_flag(run, "down", is_down(first));
    json_set_flag(run, "absent", is_absent(first));
    json_set_flag(run, "maintenance", is_in_maintenance(first));
    json_set_flag(run, "suspended", is_suspended(first));
    json_set_flag(run, "powered_down", is_powered_down(first));
    json_set_text(run, "reason", text_or(reason, NULL));
    json_set_flag(run, "ours", is_ours(first));
    json_set_flag(run, "busy", is_busy(first));
    json_set_number(run, "cpus", first->cpus);
    json_set_number(run, "real_memory", (int64_t)first->real_memory * MB);
    json_set_text(run, "gres", first->gres);
    names_free(names);
}

static void describe_nodes(json_object *reply)
{
    json_object *list = json_set_list(reply, "nodes");
    json_object *hosts = json_set(reply, "hosts", json_object_new_object());
    auto_names struct names names = {0};
    const node_info_t *first = NULL;
    for (const node_info_t *node = nodes->node_array;
         node < nodes->node_array + nodes->record_count; node++) {
        if (!node->name)
            continue;
        if (!first || !look_alike(first, node)) {
            describe_run(list, first, &names);
            first = node;
        }
        names_add(&names, node->name);
        if (node->node_hostname && !text_equal(node->node_hostname, node->name))
            json_set_text(hosts, node->node_hostname, node->name);
    }
    describe_run(list, first, &names);
}

static void describe_partitions(json_object *updated, json_object *reply)
{
    partition_info_msg_t *partitions;
    if (!is_new(
            slurm_load_partitions(json_number(updated, "partitions", 0), &partitions, SHOW_ALL)))
        return;
    json_set_number(updated, "partitions", partitions->last_update);
    json_object *list = json_set_list(reply, "partitions");
    for (uint32_t i = 0; i < partitions->record_count; i++) {
        json_object *item = json_append_object(list);
        json_set_text(item, "name", partitions->partition_array[i].name);
        json_set_text(item, "nodes", partitions->partition_array[i].nodes);
    }
    slurm_free_partition_info_msg(partitions);
}

static void describe_controller(json_object *updated, json_object *view, json_object *reply)
{
    slurm_conf_t *settings;
    if (!is_new(slurm_load_ctl_conf(json_number(updated, "config", 0), &settings)))
        return;
    json_set_number(updated, "config", settings->last_update);
#if SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(24, 5, 0)
    json_set_flag(view, "job_scripts", settings->prolog || settings->epilog);
#else
    json_set_flag(view, "job_scripts", settings->prolog_cnt || settings->epilog_cnt);
#endif
    json_set_text(view, "slurmd_log", text_or(settings->slurmd_logfile, ""));
    json_object *public = json_set(view, "public", json_object_new_object());
    json_set_flag(public, "jobs", !(settings->private_data & PRIVATE_DATA_JOBS));
    json_set_flag(public, "nodes", !(settings->private_data & PRIVATE_DATA_NODES));
    json_set_flag(public, "events", !(settings->private_data & PRIVATE_DATA_EVENTS));
    json_set_number(reply, "started", settings->boot_time * SECOND);
    slurm_free_conf(settings);
}

/* The id of an array or a heterogeneous job gives several records. A requeue resets a record's
 * submit time, so such a record does not give it. */
static void describe_job(json_object *list, uint32_t id)
{
    job_info_msg_t *records;
    if (slurm_load_job(&records, id, SHOW_ALL | SHOW_LOCAL) != SLURM_SUCCESS) {
        if (errno != ESLURM_INVALID_JOB_ID)
            cli_fail();
        return;
    }
    int64_t submitted = 0;
    for (uint32_t i = 0; i < records->record_count; i++) {
        const slurm_job_info_t *job = &records->job_array[i];
        if (!job->restart_cnt && (!submitted || job->submit_time * SECOND < submitted))
            submitted = job->submit_time * SECOND;
    }
    if (records->record_count) {
        const slurm_job_info_t *first = records->job_array;
        json_object *item = json_append_object(list);
        json_set_number(item, "job", id);
        json_set_number(item, "uid", first->user_id);
        json_set_number(item, "submitted", submitted);
        /* Slurm may have forgotten the tasks of an array that have run. */
        json_set_flag(item, "never_ran",
                      (first->job_state & JOB_STATE_BASE) == JOB_PENDING && !first->restart_cnt &&
                          !first->array_job_id);
    }
    slurm_free_job_info_msg(records);
}

static void describe_jobs(json_object *wanted, json_object *reply)
{
    json_object *list = json_set_list(reply, "jobs");
    json_each (item, wanted)
        describe_job(list, (uint32_t)json_number(item, "job", 0));
}

static void update_and_describe_cluster(json_object *question, json_object *reply)
{
    json_object *known = json_member(question, "updated", json_type_object);
    json_object *updated =
        json_set(reply, "updated", known ? json_object_get(known) : json_object_new_object());
    json_object *view = json_set(reply, "view", json_object_new_object());
    run_errands(json_list(question, "errands"), json_set_list(reply, "results"));
    if (load_nodes(json_number(updated, "nodes", 0))) {
        json_set_number(updated, "nodes", nodes->last_update);
        describe_nodes(view);
    } else if (json_flag(question, "nodes_first")) {
        return;
    }
    describe_partitions(updated, view);
    describe_controller(updated, view, reply);
}

int main(void)
{
    /* Nothing is done in the name of a hub that has died, or is frozen and cannot end this. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(SLURM_DEADLINE / SECOND + 1);
    auto_buf struct buf text = {0};
    if (!isatty(STDIN_FILENO))
        fd_read_all(STDIN_FILENO, MAX_REPLY_BYTES, clock_steady() + SECOND, &text);
    auto_json json_object *question = json_parse(buf_text(&text), text.length);
    if (!question) {
        fputs("rollcall-slurm is a part of rollcall-hub, and is not run by hand\n", stderr);
        return 2;
    }
    slurm_init(NULL);
    auto_json json_object *reply = json_object_new_object();
    if (json_list(question, "jobs"))
        describe_jobs(json_list(question, "jobs"), reply);
    else
        update_and_describe_cluster(question, reply);
    return fputs(json_write(reply), stdout) < 0 || fflush(stdout) != 0;
}
