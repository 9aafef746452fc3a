/* Loads nodes, partitions, settings and jobs from slurmctld, into the structs of proto/slurm.h. */
#include "slurm-helper/query.h"

#include <stdio.h>

#include <slurm/slurm_errno.h>

#include "slurm-helper/node_state.h"

#if SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(26, 5, 0)
#define slurm_free_conf slurm_free_ctl_conf
#endif

__attribute__((noreturn)) static void exit_with_slurm_error(void)
{
    fprintf(stderr, "%s\n", slurm_strerror(errno));
    exit(1);
}

/* Whether a load brought new data. Exits if it failed. */
static bool is_new(int result)
{
    if (result != SLURM_SUCCESS && errno != SLURM_NO_CHANGE_IN_DATA)
        exit_with_slurm_error();
    return result == SLURM_SUCCESS;
}

const node_info_msg_t *query_nodes(time_t known)
{
    static node_info_msg_t *nodes;
    if (nodes)
        slurm_free_node_info_msg(nodes);
    nodes = NULL;
    if (!is_new(slurm_load_node(known, &nodes, SHOW_ALL)) && !known)
        exit_with_slurm_error();
    return nodes;
}

const node_info_t *query_node(char *name)
{
    static node_info_msg_t *loaded;
    if (loaded)
        slurm_free_node_info_msg(loaded);
    if (slurm_load_node_single(&loaded, name, SHOW_ALL) != SLURM_SUCCESS)
        exit_with_slurm_error();
    if (!loaded->record_count || !loaded->node_array[0].name) {
        errno = ESLURM_INVALID_NODE_NAME;
        exit_with_slurm_error();
    }
    return loaded->node_array;
}

bool query_returns_to_service(void)
{
    static slurm_conf_t *settings;
    if (!settings && slurm_load_ctl_conf(0, &settings) != SLURM_SUCCESS)
        exit_with_slurm_error();
    return settings->ret2service;
}

static bool in_same_state(const node_info_t *a, const node_info_t *b)
{
    return is_drained(a) == is_drained(b) && is_down(a) == is_down(b) &&
           is_absent(a) == is_absent(b) && is_ours(a) == is_ours(b) && is_busy(a) == is_busy(b) &&
           is_running(a) == is_running(b) && is_suspended(a) == is_suspended(b) &&
           is_powered_down(a) == is_powered_down(b) && text_equal(a->reason, b->reason) &&
           a->cpus == b->cpus && a->real_memory == b->real_memory && text_equal(a->gres, b->gres);
}

/* Appends the nodes in `names`, which are in the state of `first`, and empties `names`. */
static void add_run(struct slurm_node_list *list, const node_info_t *first, struct names *names)
{
    if (!first)
        return;
    char reason[512];
    text_set(reason, first->reason);
    struct slurm_nodes *run = array_push(&list->runs);
    *run = (struct slurm_nodes){.names = hostlist_fold(names),
                                .drained = is_drained(first),
                                .down = is_down(first),
                                .absent = is_absent(first),
                                .maintenance = is_absent(first) && is_running(first),
                                .suspended = is_suspended(first),
                                .powered_down = is_powered_down(first),
                                .ours = is_ours(first),
                                .busy = is_busy(first),
                                .cpus = first->cpus,
                                .real_memory = (int64_t)first->real_memory * MB};
    text_replace(&run->reason, text_or(reason, NULL));
    text_replace(&run->gres, first->gres);
    names_free(names);
}

static void describe_nodes(const node_info_msg_t *nodes, struct slurm_node_list *list)
{
    auto_names struct names names = {0};
    const node_info_t *first = NULL;
    for (uint32_t i = 0; i < nodes->record_count; i++) {
        const node_info_t *node = &nodes->node_array[i];
        if (!node->name)
            continue;
        if (!first || !in_same_state(first, node)) {
            add_run(list, first, &names);
            first = node;
        }
        names_add(&names, node->name);
        if (node->node_hostname && !text_equal(node->node_hostname, node->name))
            *array_push(&list->hosts) =
                (struct slurm_host){xstrdup(node->node_hostname), xstrdup(node->name)};
    }
    add_run(list, first, &names);
    list->present = true;
}

static void query_partitions(struct slurm_reply *reply)
{
    partition_info_msg_t *loaded;
    if (!is_new(slurm_load_partitions(reply->versions.partitions, &loaded, SHOW_ALL)))
        return;
    reply->versions.partitions = loaded->last_update;
    reply->view.partitions.present = true;
    for (uint32_t i = 0; i < loaded->record_count; i++) {
        struct slurm_partition *partition = array_push(&reply->view.partitions);
        text_replace(&partition->name, loaded->partition_array[i].name);
        text_replace(&partition->nodes, loaded->partition_array[i].nodes);
    }
    slurm_free_partition_info_msg(loaded);
}

static void query_settings(struct slurm_reply *reply)
{
    slurm_conf_t *loaded;
    if (!is_new(slurm_load_ctl_conf(reply->versions.config, &loaded)))
        return;
    reply->versions.config = loaded->last_update;
    reply->started = loaded->boot_time * SECOND;
    reply->view.settings =
        (struct slurm_settings){.present = true,
                                .slurmd_log = xstrdup(text_or(loaded->slurmd_logfile, "")),
                                .public.jobs = !(loaded->private_data & PRIVATE_DATA_JOBS),
                                .public.nodes = !(loaded->private_data & PRIVATE_DATA_NODES),
                                .public.events = !(loaded->private_data & PRIVATE_DATA_EVENTS)};
#if SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(24, 5, 0)
    reply->view.settings.job_scripts = loaded->prolog || loaded->epilog;
#else
    reply->view.settings.job_scripts = loaded->prolog_cnt || loaded->epilog_cnt;
#endif
    slurm_free_conf(loaded);
}

/* Whether an RPC can change a node, a partition, a reservation or the config. slurm.h does not name
 * these numbers, which are part of the wire protocol. */
static bool is_admin_command(uint16_t type)
{
    enum { RECONFIGURE = 1003, REBOOT_NODES = 1015, UPDATE_NODE = 3002, CREATE_NODE = 3015 };
    return type == RECONFIGURE || type == REBOOT_NODES ||
           (type >= UPDATE_NODE && type <= CREATE_NODE);
}

/* A digest of the counts that sdiag shows for such RPCs, and of when counting began; or 0 if they
 * cannot be read. slurmctld counts an RPC after it has carried it out. */
static int64_t query_commands(void)
{
    static stats_info_response_msg_t *stats; /* 22.05 declares no function to free it */
    if (slurm_get_statistics(&stats, &(stats_info_request_msg_t){STAT_COMMAND_GET}) !=
        SLURM_SUCCESS)
        return 0;
    uint64_t digest = text_hash(TEXT_HASH_START, &stats->req_time_start, sizeof(time_t));
    for (uint32_t i = 0; i < stats->rpc_type_size; i++)
        if (is_admin_command(stats->rpc_type_id[i]))
            digest = text_hash(digest, &stats->rpc_type_cnt[i], sizeof *stats->rpc_type_cnt);
    return (int64_t)(digest % MAX_NUMBER) + 1;
}

void query_view(const struct slurm_request *request, struct slurm_reply *reply)
{
    reply->versions = request->known;
    if (request->commands_first) {
        reply->versions.commands = query_commands();
        if (reply->versions.commands && reply->versions.commands == request->known.commands)
            return;
    }
    const node_info_msg_t *nodes = query_nodes(request->known.nodes);
    if (nodes) {
        reply->versions.nodes = nodes->last_update;
        describe_nodes(nodes, &reply->view.nodes);
    } else if (request->nodes_first) {
        return;
    }
    query_partitions(reply);
    query_settings(reply);
}

static void describe_run(const slurm_job_info_t *job, struct slurm_job_record *record)
{
    uint32_t state = job->job_state & JOB_STATE_BASE;
    record->started = job->start_time * SECOND;
    record->restarts = job->restart_cnt;
    record->running = state == JOB_RUNNING || state == JOB_SUSPENDED;
    record->may_requeue = job->batch_flag && job->requeue;
    text_replace(&record->required_nodes, job->req_nodes);
}

/* The id of an array or a heterogeneous job gives several records. A requeue resets a record's
 * submit time, so requeued records do not count towards it. */
void query_job(uint32_t id, struct slurm_job_records *jobs)
{
    job_info_msg_t *records;
#if SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(26, 5, 0)
    uint32_t wanted = id;
#else
    slurm_step_id_t wanted = SLURM_STEP_ID_INITIALIZER;
    wanted.job_id = id;
#endif
    if (slurm_load_job(&records, wanted, SHOW_ALL | SHOW_LOCAL) != SLURM_SUCCESS) {
        if (errno != ESLURM_INVALID_JOB_ID)
            exit_with_slurm_error();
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
        /* Slurm may have forgotten the tasks of an array that have run. */
        bool never_ran = (first->job_state & JOB_STATE_BASE) == JOB_PENDING &&
                         !first->restart_cnt && !first->array_job_id;
        struct slurm_job_record *record = array_push(jobs);
        *record = (struct slurm_job_record){id, first->user_id, submitted, never_ran};
        for (uint32_t i = 0; i < records->record_count; i++)
            if (records->job_array[i].job_id == id)
                describe_run(&records->job_array[i], record);
    }
    slurm_free_job_info_msg(records);
}
