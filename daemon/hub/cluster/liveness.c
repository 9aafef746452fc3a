/* Times out nodes that stop calling, and asks nodes to confirm their findings before a drain. */
#include "hub/cluster/liveness.h"

#include "base/clock.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/nodes.h"
#include "hub/http/accept_queue.h"
#include "hub/http/link_server.h"
#include "hub/policy/silence.h"

#define MIN_CONFIRMATIONS_PER_TICK 256

static struct findings silences;
static struct listening listening;

static void note_silence(struct node *node, bool silent)
{
    node->silent = silent;
    node->silent_since = silent ? clock_wall() : 0;
    if (node->has_reported && !node->absent)
        db_node_add_note(node, clock_wall(), silent ? "fell silent" : "reports again");
}

void liveness_heard(struct node *node)
{
    struct node_session *session = session_of(node);
    int64_t now = clock_steady();
    if (!session->heard || now - session->heard > config_silent_after(hub_config()))
        node->reconnected_at = policy_time();
    session->heard = session->expected = now;
}

/* Answers the open heartbeats of nodes that a drain waits for, so that they send their events and
 * a new heartbeat. On a large cluster this is spread over several ticks. */
static void request_confirmations(int64_t confirm_since)
{
    size_t left = node_table()->nodes.count / 4 + MIN_CONFIRMATIONS_PER_TICK;
    array_each (node, &node_table()->nodes)
        if (left && node->confirmed_at < confirm_since && session_of(node)->heartbeat) {
            node_send_command(node, &(struct node_command){COMMAND_FLUSH});
            left--;
        }
}

void liveness_update(int64_t confirm_since)
{
    int64_t now = clock_steady(), limit = config_silent_after(hub_config());
    bool not_listening =
        silence_is_excused(&listening, max64(accept_queue_delay(), link_server_delay()), now);
    bool writing = false;
    array_each (node, &node_table()->nodes) {
        struct node_session *session = session_of(node);
        if (node->absent || (not_listening && !node->silent))
            session->expected = now;
        bool silent = now - session->expected > limit;
        if (silent != node->silent) {
            if (!writing)
                db_begin(false);
            writing = true;
            note_silence(node, silent);
        }
        node->current = node->has_reported && session->heard && now - session->heard <= limit &&
                        !session->behind;
    }
    if (writing)
        db_commit();
    findings_free(&silences);
    silence_assess(node_table(), hub_config(), &silences);
    request_confirmations(confirm_since);
}

bool liveness_any_late(void)
{
    int64_t since = clock_steady() - config_silent_after(hub_config()) / 2;
    array_each (node, &node_table()->nodes)
        if (node->has_reported && !node->silent && session_of(node)->expected < since)
            return true;
    return false;
}

void liveness_findings(struct findings *out)
{
    findings_append(out, &silences);
}

void liveness_close(void)
{
    findings_free(&silences);
}
