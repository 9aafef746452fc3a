/* rollcall-slurm: the one place that calls Slurm's API. The hub runs it, and nobody else need.
 *
 * It reads {"errands": [{verb, nodes, reason}]} and writes
 *   results     for each errand: the nodes where it was `done`, those `skipped`, and any `error`
 *   nodes       [{names, drained, down, absent, reason, ...}], as they are afterwards
 *   hosts       the NodeName of each host that has another name
 *   partitions  [{name, nodes}]
 *   public      whether PrivateData lets users see all `jobs`, `nodes` and `events`
 *   started     when slurmctld did
 *
 * Given {"jobs": [{job}]}, it writes only `jobs`: [{job, uid, submitted, never_ran}], of those
 * that Slurm has.
 *
 * An update overwrites any reason and Slurm has no compare-and-swap, so each errand reads first.
 * Only names from Slurm's own list are ever sent back to it.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>

#include "api/json.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "policy/cluster.h"

#if SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(26, 5, 0)
#define slurm_free_conf slurm_free_ctl_conf
#endif

static node_info_msg_t *nodes;

__attribute__((noreturn)) static void give_up(void)
{
    fprintf(stderr, "%s\n", slurm_strerror(errno));
    exit(1);
}

static void load_nodes(void)
{
    if (nodes)
        slurm_free_node_info_msg(nodes);
    if (slurm_load_node(0, &nodes, SHOW_ALL) != SLURM_SUCCESS)
        give_up();
}

static bool is_drained(const node_info_t *node)
{
    return node->node_state & (NODE_STATE_DRAIN | NODE_STATE_FAIL);
}

static bool is_down(const node_info_t *node)
{
    return (node->node_state & NODE_STATE_BASE) == NODE_STATE_DOWN;
}

static bool is_absent(const node_info_t *node)
{
    return (node->node_state & NODE_STATE_BASE) == NODE_STATE_FUTURE ||
           node->node_state &
               (NODE_STATE_POWERED_DOWN | NODE_STATE_POWERING_DOWN | NODE_STATE_POWERING_UP |
                NODE_STATE_MAINT | NODE_STATE_REBOOT_ISSUED);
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
    return is_ours(node) && (base == NODE_STATE_ALLOCATED || base == NODE_STATE_MIXED);
}

enum course { COURSE_SKIP, COURSE_SETTLED, COURSE_UPDATE };

static enum course course_for(const node_info_t *node, const char *verb, bool by_admin)
{
    bool held = is_drained(node) && is_ours(node);
    if (((is_drained(node) || is_down(node)) && !is_ours(node)) || (is_absent(node) && !by_admin))
        return COURSE_SKIP;
    if (text_equal(verb, "reboot") && (is_busy(node) || is_down(node)))
        return COURSE_SKIP;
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

static void update_nodes(json_object *errand, json_object *result)
{
    const char *verb = json_text(errand, "verb");
    auto_names struct names wanted = {0};
    struct names by_course[COURSE_UPDATE + 1] = {0};
    hostlist_expand(&wanted, text_or(json_text(errand, "nodes"), ""));
    array_sort(&wanted, compare_names);
    load_nodes();
    for (const node_info_t *node = nodes->node_array;
         wanted.count && node < nodes->node_array + nodes->record_count; node++)
        if (node->name &&
            bsearch(&node->name, wanted.at, wanted.count, sizeof(char *), compare_names))
            names_add(&by_course[course_for(node, verb, json_flag(errand, "by_admin"))],
                      node->name);

    /* RESUME would also revive a node that is DOWN. */
    bool lifts = text_equal(verb, "return") || text_equal(verb, "resume");
    auto_free char *list = hostlist_fold(&by_course[COURSE_UPDATE]);
    update_node_msg_t update;
    slurm_init_update_node_msg(&update);
    update.node_names = list;
    update.node_state = lifts ? NODE_STATE_UNDRAIN : NODE_STATE_DRAIN;
    update.reason = lifts ? NULL : (char *)json_text(errand, "reason");
    bool reboots = text_equal(verb, "reboot");
    if (by_course[COURSE_UPDATE].count &&
        (!list || (!reboots && slurm_update_node(&update) != SLURM_SUCCESS)))
        json_set_text(result, "error", slurm_strerror(errno));
    else if (by_course[COURSE_UPDATE].count && (!reboots || reboot_nodes(list, result)))
        array_each (name, &by_course[COURSE_UPDATE])
            names_add(&by_course[COURSE_SETTLED], *name);
    json_set_hostlist(result, "done", &by_course[COURSE_SETTLED]);
    json_set_hostlist(result, "skipped", &by_course[COURSE_SKIP]);
    for (size_t i = 0; i < COUNT(by_course); i++)
        names_free(&by_course[i]);
}

static bool look_alike(const node_info_t *a, const node_info_t *b)
{
    return is_drained(a) == is_drained(b) && is_down(a) == is_down(b) &&
           is_absent(a) == is_absent(b) && is_ours(a) == is_ours(b) && is_busy(a) == is_busy(b) &&
           text_equal(a->reason, b->reason) && a->cpus == b->cpus &&
           a->real_memory == b->real_memory && text_equal(a->gres, b->gres);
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
    load_nodes();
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

static void describe_partitions(json_object *reply)
{
    partition_info_msg_t *partitions;
    if (slurm_load_partitions(0, &partitions, SHOW_ALL) != SLURM_SUCCESS)
        give_up();
    json_object *list = json_set_list(reply, "partitions");
    for (uint32_t i = 0; i < partitions->record_count; i++) {
        json_object *item = json_append_object(list);
        json_set_text(item, "name", partitions->partition_array[i].name);
        json_set_text(item, "nodes", partitions->partition_array[i].nodes);
    }
    slurm_free_partition_info_msg(partitions);
}

static void describe_controller(json_object *reply)
{
    slurm_conf_t *settings;
    if (slurm_load_ctl_conf(0, &settings) != SLURM_SUCCESS)
        give_up();
    json_object *public = json_set(reply, "public", json_object_new_object());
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
            give_up();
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

static void update_and_describe_cluster(json_object *errands, json_object *reply)
{
    json_object *results = json_set_list(reply, "results");
    json_each (errand, errands)
        update_nodes(errand, json_append_object(results));
    describe_nodes(reply);
    describe_partitions(reply);
    describe_controller(reply);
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
        update_and_describe_cluster(json_list(question, "errands"), reply);
    return fputs(json_write(reply), stdout) < 0 || fflush(stdout) != 0;
}
