/* Keeps what each node last reported, and queues the commands for its next heartbeat. */
#include "hub/cluster/node_session.h"

#include "base/clock.h"
#include "hub/cluster/text_pool.h"
#include "hub/db/nodes.h"
#include "hub/http/request.h"
#include "hub/policy/times.h"

static void inventory_replace(struct node_inventory *inventory, const struct health_report *health)
{
    struct peer peer;
    text_replace(&inventory->boot_id, health->boot_id);
    text_pool_replace(&inventory->shape, health->shape);
    text_pool_replace(&inventory->cpu_model, health->cpu_model);
    text_pool_replace(&inventory->cpu_flags, health->cpu_flags);
    peer_read(&peer, NULL, 0, health);
    for (size_t i = 0; i < COUNT(peer.versions); i++) {
        text_pool_replace(&inventory->peer.versions[i], peer.versions[i]);
        peer.versions[i] = inventory->peer.versions[i];
    }
    inventory->peer = peer;
}

static void inventory_free(struct node_inventory *inventory)
{
    inventory_replace(inventory, &(struct health_report){0});
}

void node_session_read_health(struct node *node, const struct health_report *health)
{
    inventory_replace(&session_of(node)->inventory, health);
    names_free(&node->mounts);
    array_each (mount, &health->mounts)
        names_add(&node->mounts, *mount);
}

void node_session_open(struct node *node)
{
    struct node_session *session = node->context = xcalloc(1, sizeof *session);
    CLEANUP(health_report_free) struct health_report health = {0};
    auto_json json_object *stored = db_node_load(node, &session->health_seq);
    codec_decode(&health_report_schema, &health, stored, NULL);
    session->expected = clock_steady();
    node->has_reported = stored != NULL;
    node_session_read_health(node, &health);
    times_catch_up(node, clock_wall());
}

void node_session_free(struct node_session *session)
{
    if (!session)
        return;
    free(session->health_seq);
    free(session->version);
    free(session->config_error);
    inventory_free(&session->inventory);
    if (session->heartbeat)
        request_answer(session->heartbeat, json_object_new_object());
    codec_free(&node_readings_schema, &session->readings);
    json_object_put(session->commands);
    series_free(&session->series);
    free(session);
}

void node_send_encoded(struct node *node, json_object *command)
{
    struct node_session *session = session_of(node);
    if (!session->commands)
        session->commands = xalloc(json_object_new_array());
    json_each (waiting, session->commands)
        if (json_object_equal(waiting, command))
            return;
    if (json_length(session->commands) >= MAX_COMMANDS)
        json_object_array_del_idx(session->commands, 0, 1);
    json_append(session->commands, json_object_get(command));
    if (session->heartbeat)
        request_wake(session->heartbeat);
}

void node_send_command(struct node *node, const struct node_command *command)
{
    auto_json json_object *encoded = codec_encode(&node_command_schema, command);
    node_send_encoded(node, encoded);
}

void node_withdraw_messages(struct node *node, const struct step_address *step)
{
    json_object *queue = session_of(node)->commands;
    for (size_t i = json_length(queue); i-- > 0;) {
        CLEANUP(node_command_free) struct node_command command = {0};
        codec_decode(&node_command_schema, &command, json_object_array_get_idx(queue, i), NULL);
        if ((command.message.findings.count || command.message.text) &&
            memcmp(&command.step, step, sizeof *step) == 0)
            json_object_array_del_idx(queue, i, 1);
    }
}
