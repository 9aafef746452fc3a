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

enum list { NEVER, SILENT, BAD_CONFIG, OTHER_VERSION, CLOCKS_OFF, IN_NO_MODULE, NOT_IN_SLURM };

static const char *const list_names[] = {"never_reported", "silent",     "bad_config",
                                         "other_version",  "clocks_off", "in_no_module",
                                         "not_in_slurm"};

static bool is_silent(const struct node *node)
{
    return !node->absent && (node->silent || !node->has_reported);
}

static void describe_nodes(json_object *reply)
{
    struct names lists[COUNT(list_names)] = {0};
    int64_t reporting = 0, away = 0, furthest = 0;
    array_each (node, &node_table()->nodes) {
        const struct node_session *session = session_of(node);
        if (node->module == NO_MODULE)
            names_add(&lists[IN_NO_MODULE], node->name);
        if (node->absent || (node->down && is_silent(node))) {
            away++;
            continue;
        }
        if (is_silent(node)) {
            names_add(&lists[node->has_reported ? SILENT : NEVER], node->name);
            continue;
        }
        reporting++;
        if (session->config_error)
            names_add(&lists[BAD_CONFIG], node->name);
        if (session->version && !text_equal(session->version, VERSION))
            names_add(&lists[OTHER_VERSION], node->name);
        /* One delayed heartbeat looks like a slow clock, so take the smaller of two offsets. */
        int64_t offset = min64(llabs(session->clock_offsets[0]), llabs(session->clock_offsets[1]));
        if (offset > CLOCK_SLACK)
            names_add(&lists[CLOCKS_OFF], node->name);
        furthest = max64(furthest, offset);
    }
    array_each (member, &hub_config()->members)
        if (slurm_view() && !cluster_find(node_table(), member->node))
            names_add(&lists[NOT_IN_SLURM], member->node);
    for (size_t i = 0; i < COUNT(lists); i++) {
        json_set_hostlist(reply, list_names[i], &lists[i]);
        names_free(&lists[i]);
    }
    json_set_number(reply, "clocks_off_by", furthest);
    json_set_number(reply, "reporting_count", reporting);
    json_set_number(reply, "away_count", away);
    json_set_number(reply, "module_count", (int64_t)node_table()->modules.count);
}

/* A node's daemon matches blocks with its NodeName or with its short host name. */
static void describe_unused_blocks(json_object *reply)
{
    auto_names struct names known = {0}, warnings = {0};
    array_each (node, &node_table()->nodes)
        names_add(&known, node->name);
    review_replaced_blocks(hub_config(), &warnings);
    if (slurm_view()) {
        array_each (alias, &slurm_view()->nodes.hosts)
            names_printf(&known, "%.*s", (int)strcspn(alias->host, "."), alias->host);
        review_unmatched_blocks(hub_config(), &known, &warnings);
    }
    json_set_names(reply, "unused_blocks", &warnings);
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
    auto_findings struct findings findings = {0};
    char host[MAX_HOST_NAME + 1] = "";
    const struct node *node = node_table_find(text_or(request_argument(request, "host"), ""));
    bool private = slurm_hides(request->uid, PRIVATE_NODES);
    json_object *reply = json_object_new_object();
    gethostname(host, sizeof host - 1);
    json_set_text(reply, "version", VERSION);
    json_set_text(reply, "host", host);
    json_set_number(reply, "uid", geteuid());
    json_set_text(reply, "user", user_name(geteuid()).text);
    json_set_number(reply, "clock", clock_wall());
    json_set_text(reply, "drain", drain_mode_names[hub_config()->drain]);
    json_set_flag(reply, "webhook_exposed", webhook_is_exposed(hub_config()));
    json_set_text(reply, "node", node ? node->name : NULL);
    json_set_flag(reply, "node_silent", node && !private && is_silent(node));
    json_set_flag(reply, "private", private);
    json_set_number(reply, "node_count", (int64_t)node_table()->nodes.count);
    if (!private) {
        describe_nodes(reply);
        describe_unused_blocks(reply);
    }
    drain_findings(&findings);
    for (size_t i = findings.count; private && i-- > 0;)
        if (findings.at[i].nodes || code_family(findings.at[i].code) != FAMILY_HUB)
            findings_remove(&findings, i);
    if (!slurm_view() && !slurm_error())
        findings_add(&findings, CODE_HUB_NO_SLURM, SEVERITY_WARN, BLAME_SITE,
                     "the hub has had no answer from slurmctld yet");
    json_set_findings(reply, &findings);
    request_answer(request, reply);
}
