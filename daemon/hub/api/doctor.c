/* GET /v1/doctor: the facts that only the hub has, for `rollcall doctor` to judge. */
#include <sys/stat.h>

#include "base/clock.h"
#include "base/user.h"
#include "config/review.h"
#include "hub/api/routes.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/drain/controller.h"
#include "hub/http/request.h"
#include "hub/slurm/view.h"
#include "proto/reply_doctor.h"

enum list { NEVER, SILENT, BAD_CONFIG, OTHER_VERSION, CLOCKS_OFF, IN_NO_MODULE, NOT_IN_SLURM };

static bool is_silent(const struct node *node)
{
    return !node->absent && (node->silent || !node->has_reported);
}

static void describe_nodes(struct doctor_nodes *out)
{
    char **hostlists[] = {[NEVER] = &out->never_reported,     [SILENT] = &out->silent,
                          [BAD_CONFIG] = &out->bad_config,    [OTHER_VERSION] = &out->other_version,
                          [CLOCKS_OFF] = &out->clocks_off,    [IN_NO_MODULE] = &out->in_no_module,
                          [NOT_IN_SLURM] = &out->not_in_slurm};
    struct names lists[COUNT(hostlists)] = {0};
    array_each (node, &node_table()->nodes) {
        const struct node_session *session = session_of(node);
        if (node->module == NO_MODULE)
            names_add(&lists[IN_NO_MODULE], node->name);
        if (node->absent || (node->down && is_silent(node))) {
            out->away_count++;
            continue;
        }
        if (is_silent(node)) {
            names_add(&lists[node->has_reported ? SILENT : NEVER], node->name);
            continue;
        }
        out->reporting_count++;
        if (session->config_error)
            names_add(&lists[BAD_CONFIG], node->name);
        if (session->version && !text_equal(session->version, VERSION))
            names_add(&lists[OTHER_VERSION], node->name);
        /* One delayed heartbeat looks like a slow clock, so take the smaller of two offsets. */
        int64_t offset = min64(llabs(session->clock_offsets[0]), llabs(session->clock_offsets[1]));
        if (offset > CLOCK_SLACK)
            names_add(&lists[CLOCKS_OFF], node->name);
        out->clocks_off_by = max64(out->clocks_off_by, offset);
    }
    array_each (member, &hub_config()->members)
        if (slurm_view() && !cluster_find(node_table(), member->node))
            names_add(&lists[NOT_IN_SLURM], member->node);
    for (size_t i = 0; i < COUNT(lists); i++) {
        *hostlists[i] = hostlist_fold(&lists[i]);
        names_free(&lists[i]);
    }
    out->module_count = (int64_t)node_table()->modules.count;
}

/* A node's daemon matches blocks with its NodeName or with its short host name. */
static void describe_unused_blocks(struct doctor_nodes *out)
{
    auto_names struct names known = {0};
    array_each (node, &node_table()->nodes)
        names_add(&known, node->name);
    review_replaced_blocks(hub_config(), &out->unused_blocks);
    if (slurm_view()) {
        array_each (alias, &slurm_view()->nodes.hosts)
            names_printf(&known, "%.*s", (int)strcspn(alias->host, "."), alias->host);
        review_unmatched_blocks(hub_config(), &known, &out->unused_blocks);
    }
}

static bool webhook_is_exposed(const struct config *config)
{
    struct stat file;
    const char *webhook = config->notify_webhook;
    return webhook && stat(*webhook == '/' ? webhook : config->path, &file) == 0 &&
           file.st_mode & S_IROTH;
}

void serve_doctor(struct request *request)
{
    if (drain_refresh(request))
        return;
    SCOPED(doctor_reply, reply);
    char host[MAX_HOST_NAME + 1] = "";
    const struct node *node = node_table_find(text_or(request_argument(request, "host"), ""));
    bool private = slurm_hides(request->uid, PRIVATE_NODES);
    gethostname(host, sizeof host - 1);
    text_replace(&reply.version, VERSION);
    text_replace(&reply.host, host);
    reply.uid = geteuid();
    text_replace(&reply.user, user_name(geteuid()).text);
    reply.clock = clock_wall();
    text_replace(&reply.drain, drain_mode_names[hub_config()->drain]);
    reply.webhook_exposed = webhook_is_exposed(hub_config());
    text_replace(&reply.node, node ? node->name : NULL);
    reply.node_silent = node && !private && is_silent(node);
    reply.private = private;
    reply.node_count = (int64_t)node_table()->nodes.count;
    if (!private) {
        describe_nodes(&reply.nodes);
        describe_unused_blocks(&reply.nodes);
    }
    drain_findings(&reply.findings);
    for (size_t i = reply.findings.count; private && i-- > 0;)
        if (reply.findings.at[i].nodes || code_family(reply.findings.at[i].code) != FAMILY_HUB)
            findings_remove(&reply.findings, i);
    if (!slurm_view() && !slurm_error())
        findings_add(&reply.findings, CODE_HUB_NO_SLURM, SEVERITY_WARN, BLAME_SITE,
                     "the hub has had no answer from slurmctld yet");
    request_answer(request, codec_encode(&doctor_reply_schema, &reply));
}
