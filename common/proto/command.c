/* The tables of commands and answers. */
#include "proto/command.h"

static const char *const command_names[] = {
    "unknown", "health", "check",       "clear",  "expect",     "script-log",
    "flush",   "stacks", "full-stacks", "say",    "snapshot",   "cancel",
    "look",    "survey", "failed",      "timing", "peer-failed"};

/* clang-format off */
#define ADDRESS(key, member) FIELD(key, NUMBER, struct step_address, member)
const struct schema step_address_schema = SCHEMA(struct step_address,
    {ADDRESS("job", job), .default_value = -1},
    {ADDRESS("restart", restart), .default_value = -1},
    {ADDRESS("step", id), .default_value = -1},
    {ADDRESS("uid", uid), .default_value = -1},
    {ADDRESS("submitted", submitted)});

static const struct schema script_log_schema = SCHEMA(struct script_log_query,
    {FIELD("log", TEXT, struct script_log_query, log)},
    {FIELD("name", TEXT, struct script_log_query, name)},
    {FIELD("host", TEXT, struct script_log_query, host)},
    {FIELD("within", NUMBER, struct script_log_query, within)});

static const struct schema message_schema = SCHEMA(struct command_message,
    {FIELD("findings", FINDINGS, struct command_message, findings)},
    {FIELD("id", TEXT, struct command_message, id), .omit_default = true},
    {FIELD("text", TEXT, struct command_message, text)},
    {FIELD("end", FLAG, struct command_message, end)},
    {FIELD("release", NUMBER, struct command_message, release)});

#define COMMAND(key, kind, member) FIELD(key, kind, struct node_command, member)
#define IN(type) VARIANT(COMMAND_##type)
const struct schema node_command_schema = SCHEMA(struct node_command,
    {COMMAND("type", ENUM, type), ENUM_NAMES(command_names), .required = true},
    {COMMAND("request", NUMBER, request), .omit_default = true},
    {COMMAND(NULL, STRUCT, step), .schema = &step_address_schema,
     .variants = IN(SAY) | IN(CANCEL) | IN(LOOK) | IN(SURVEY) | IN(TIMING) | IN(PEER_FAILED)},
    {COMMAND("steps", LIST, steps), .schema = &step_address_schema,
     .variants = IN(STACKS) | IN(FULL_STACKS) | IN(SNAPSHOT)},
    {COMMAND("fresh", FLAG, fresh), .variants = IN(CHECK), .omit_default = true},
    {COMMAND("room", NUMBER, room), .variants = IN(SNAPSHOT), .omit_default = true, AT_LEAST(0)},
    {COMMAND("without_timing", FLAG, without_timing), .variants = IN(SNAPSHOT),
     .omit_default = true},
    {COMMAND("digest_only", FLAG, digest_only), .variants = IN(SNAPSHOT), .omit_default = true},
    {COMMAND("code", TEXT, code), .variants = IN(CLEAR)},
    {COMMAND("world", TEXT, world), .variants = IN(CANCEL)},
    {COMMAND("real_memory", NUMBER, real_memory), .variants = IN(EXPECT)},
    {COMMAND(NULL, STRUCT, script_log), .schema = &script_log_schema, .variants = IN(SCRIPT_LOG)},
    {COMMAND(NULL, STRUCT, message), .schema = &message_schema,
     .variants = IN(SAY) | IN(FAILED) | IN(PEER_FAILED)});

const struct schema heartbeat_reply_schema = SCHEMA(struct heartbeat_reply,
    {FIELD("orders", LIST, struct heartbeat_reply, commands), .schema = &node_command_schema,
     .limit = MAX_COMMANDS});

#define SHARE(key, kind, member) FIELD(key, kind, struct world_share, member)
static const struct schema share_schema = SCHEMA(struct world_share,
    {SHARE("name", TEXT, name), .required = true},
    {SHARE("job", NUMBER, job)},
    {SHARE("step", NUMBER, step)},
    {SHARE("size", NUMBER, size), AT_LEAST(0), .limit = INT32_MAX},
    {SHARE("ranks", TEXT, ranks)},
    {SHARE("bytes", NUMBER, bytes), AT_LEAST(0), .limit = INT32_MAX},
    {SHARE("blocked_thread", NUMBER, blocked_thread)},
    {SHARE("blocked_on", TEXT, blocked_on), .omit_default = true},
    {SHARE("kind", NUMBER, kind), .omit_default = true},
    {SHARE("python", LIST, python), .schema = &python_rank_schema, .omit_default = true,
     .limit = MAX_PYTHON_RANKS});

#define ANSWER(key, kind, member) FIELD(key, kind, struct node_answer, member), .omit_default = true
const struct schema node_answer_schema = SCHEMA(struct node_answer,
    {ANSWER("node", TEXT, node)},
    {ANSWER("request", NUMBER, request)},
    {ANSWER("error", TEXT, error)},
    {ANSWER("health", TEXT, health_seq)},
    {ANSWER("failure", TEXT, failure)},
    {ANSWER("runs", JSON, runs), .json_type = json_type_array},
    {ANSWER("format", NUMBER, format)},
    {ANSWER("digest", NUMBER, digest)},
    {ANSWER("worlds", LIST, worlds), .schema = &share_schema, .limit = MAX_WORLDS},
    {ANSWER("observations", LIST, observations), .schema = &observation_schema,
     .limit = MAX_ALL_OBSERVATIONS});
/* clang-format on */

struct step_address step_address_of(const struct step *step)
{
    return (struct step_address){step->job, step->restart, step->id, step->uid, step->submitted};
}

bool step_address_matches(const struct step_address *address, const struct step *step)
{
    return address->job == step->job && address->id == step->id &&
           address->restart == step->restart &&
           step_matches_submission(step, address->uid < 0 ? step->uid : address->uid,
                                   address->submitted);
}

void node_command_free(struct node_command *command)
{
    codec_free(&node_command_schema, command);
}

void node_answer_free(struct node_answer *answer)
{
    codec_free(&node_answer_schema, answer);
}
