/* The tables of the conversation with rollcall-slurm, and lookups in Slurm's view. */
#include "proto/slurm.h"

const char *const verb_names[] = {"drain",    "relabel",    "return", "resume", "reboot",
                                  "power-up", "taken-over", "adopt",  "give-up"};

/* clang-format off */
static const struct schema update_schema = SCHEMA(struct slurm_update,
    /* An unknown verb becomes one that changes nothing in Slurm. */
    {FIELD("verb", ENUM, struct slurm_update, verb), ENUM_NAMES(verb_names), .default_value = VERB_GIVE_UP},
    {FIELD("nodes", TEXT, struct slurm_update, nodes)},
    {FIELD("reason", TEXT, struct slurm_update, reason)},
    {FIELD("by_admin", FLAG, struct slurm_update, by_admin)});

static const struct schema result_schema = SCHEMA(struct slurm_result,
    {FIELD("done", TEXT, struct slurm_result, done)},
    {FIELD("skipped", TEXT, struct slurm_result, skipped)},
    {FIELD("error", TEXT, struct slurm_result, error), .omit_default = true});

static const struct schema versions_schema = SCHEMA(struct slurm_versions,
    {FIELD("nodes", NUMBER, struct slurm_versions, nodes)},
    {FIELD("partitions", NUMBER, struct slurm_versions, partitions)},
    {FIELD("config", NUMBER, struct slurm_versions, config)},
    {FIELD("commands", NUMBER, struct slurm_versions, commands)});

static const struct schema job_schema = SCHEMA(struct slurm_job_record,
    {FIELD("job", NUMBER, struct slurm_job_record, job), .required = true},
    {FIELD("uid", NUMBER, struct slurm_job_record, uid), .default_value = -1},
    {FIELD("submitted", NUMBER, struct slurm_job_record, submitted)},
    {FIELD("never_ran", FLAG, struct slurm_job_record, never_ran)},
    {FIELD("started", NUMBER, struct slurm_job_record, started)},
    {FIELD("restarts", NUMBER, struct slurm_job_record, restarts)},
    {FIELD("running", FLAG, struct slurm_job_record, running)},
    {FIELD("may_requeue", FLAG, struct slurm_job_record, may_requeue)},
    {FIELD("required_nodes", TEXT, struct slurm_job_record, required_nodes), .omit_default = true});

#define NODES(kind, member) FIELD(#member, kind, struct slurm_nodes, member)
static const struct schema nodes_schema = SCHEMA(struct slurm_nodes,
    {NODES(TEXT, names), .required = true},
    {NODES(FLAG, drained)}, {NODES(FLAG, down)}, {NODES(FLAG, absent)}, {NODES(FLAG, maintenance)},
    {NODES(FLAG, suspended)}, {NODES(FLAG, powered_down)}, {NODES(FLAG, ours)}, {NODES(FLAG, busy)},
    {NODES(TEXT, reason)}, {NODES(TEXT, gres)}, {NODES(NUMBER, cpus)}, {NODES(NUMBER, real_memory)});

static const struct schema host_schema = SCHEMA(struct slurm_host,
    {FIELD("host", TEXT, struct slurm_host, host)},
    {FIELD("node", TEXT, struct slurm_host, node)});

static const struct schema node_list_schema = SCHEMA(struct slurm_node_list,
    {FIELD("nodes", LIST, struct slurm_node_list, runs), .schema = &nodes_schema},
    {FIELD("hosts", MAP, struct slurm_node_list, hosts), .schema = &host_schema},
    {FIELD("nodes", PRESENT, struct slurm_node_list, present)});

static const struct schema partition_schema = SCHEMA(struct slurm_partition,
    {FIELD("name", TEXT, struct slurm_partition, name), .required = true},
    {FIELD("nodes", TEXT, struct slurm_partition, nodes)});

static const struct schema partitions_schema = SCHEMA(struct slurm_partitions,
    {FIELD("partitions", LIST, struct slurm_partitions, at), .schema = &partition_schema},
    {FIELD("partitions", PRESENT, struct slurm_partitions, present)});

static const struct schema visibility_schema = SCHEMA(struct slurm_visibility,
    {FIELD("jobs", FLAG, struct slurm_visibility, jobs)},
    {FIELD("nodes", FLAG, struct slurm_visibility, nodes)},
    {FIELD("events", FLAG, struct slurm_visibility, events)});

static const struct schema settings_schema = SCHEMA(struct slurm_settings,
    {FIELD("job_scripts", FLAG, struct slurm_settings, job_scripts)},
    {FIELD("slurmd_log", TEXT, struct slurm_settings, slurmd_log)},
    {FIELD("public", STRUCT, struct slurm_settings, public), .schema = &visibility_schema},
    {FIELD("public", PRESENT, struct slurm_settings, present)});

const struct schema slurm_view_schema = SCHEMA(struct slurm_view,
    {FIELD(NULL, STRUCT, struct slurm_view, nodes), .schema = &node_list_schema, .omit_default = true},
    {FIELD(NULL, STRUCT, struct slurm_view, partitions), .schema = &partitions_schema, .omit_default = true},
    {FIELD(NULL, STRUCT, struct slurm_view, settings), .schema = &settings_schema, .omit_default = true});

#define REQUEST(key, kind, member) FIELD(key, kind, struct slurm_request, member)
const struct schema slurm_request_schema = SCHEMA(struct slurm_request,
    {REQUEST("jobs", LIST, jobs), .schema = &job_schema, .omit_default = true},
    {REQUEST("requeue", LIST, requeue), .schema = &job_schema, .omit_default = true},
    {REQUEST("updates", LIST, updates), .schema = &update_schema},
    {REQUEST("updated", STRUCT, known), .schema = &versions_schema},
    {REQUEST("commands_first", FLAG, commands_first)},
    {REQUEST("nodes_first", FLAG, nodes_first)});

#define REPLY(key, kind, member) FIELD(key, kind, struct slurm_reply, member)
const struct schema slurm_reply_schema = SCHEMA(struct slurm_reply,
    {REPLY("jobs", LIST, jobs), .schema = &job_schema, .omit_default = true},
    {REPLY("results", LIST, results), .schema = &result_schema},
    {REPLY("updated", STRUCT, versions), .schema = &versions_schema},
    {REPLY("started", NUMBER, started), .omit_default = true},
    {REPLY("view", STRUCT, view), .schema = &slurm_view_schema});
/* clang-format on */

static int compare_hosts(const void *a, const void *b)
{
    return strcmp(((const struct slurm_host *)a)->host, ((const struct slurm_host *)b)->host);
}

/* Moves one part of the view. Returns whether it differs from the part that it replaces. */
static bool replace_part(const struct schema *schema, void *part, void *update)
{
    bool changed = !codec_equal(schema, part, update);
    codec_free(schema, part);
    memcpy(part, update, schema->size);
    memset(update, 0, schema->size);
    return changed;
}

bool slurm_view_merge(struct slurm_view *view, struct slurm_view *update)
{
    bool changed = false;
    array_sort(&update->nodes.hosts, compare_hosts);
    if (update->nodes.present)
        changed |= replace_part(&node_list_schema, &view->nodes, &update->nodes);
    if (update->partitions.present)
        changed |= replace_part(&partitions_schema, &view->partitions, &update->partitions);
    if (update->settings.present)
        changed |= replace_part(&settings_schema, &view->settings, &update->settings);
    return changed;
}

const char *slurm_view_node_of(const struct slurm_view *view, const char *host)
{
    if (!view->nodes.hosts.count)
        return NULL;
    const struct slurm_host *found =
        bsearch(&(struct slurm_host){(char *)host}, view->nodes.hosts.at, view->nodes.hosts.count,
                sizeof *found, compare_hosts);
    return found ? found->node : NULL;
}

const char *slurm_view_host_of(const struct slurm_view *view, const char *node)
{
    array_each (host, &view->nodes.hosts)
        if (text_equal(host->node, node))
            return host->host;
    return node;
}

void slurm_reply_free(struct slurm_reply *reply)
{
    codec_free(&slurm_reply_schema, reply);
}
