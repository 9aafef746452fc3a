/* Loads the config and sends requests to the hub. */
#include "cli/lib/hub.h"

bool load_config(struct invocation *call, struct config *config, bool required)
{
    auto_buf struct buf why = {0};
    auto_free char *path = config_path();
    int error = config_load(config, path, &why);
    bool named = text_or(getenv("ROLLCALL_CONF"), NULL);
    if (error == -ENOENT && !required && !named) {
        config_defaults(config);
    } else if (error == -ENOENT) {
        cli_fail(call, STATUS_USAGE,
                 "%s does not exist; it, or $ROLLCALL_CONF, must hold the line: hub = HOST", path);
    } else if (error) {
        cli_fail(call, STATUS_USAGE, "%s", text_or(why.data, strerror(-error)));
    } else if (required && !config->hub) {
        cli_fail(call, STATUS_USAGE, "%s: the hub's address is missing; add: hub = HOST", path);
        config_free(config);
    }
    return !call->status;
}

void ask_hub(struct invocation *call, const char *target, json_object *body)
{
    /* The hub answers an action only after Slurm has accepted it. */
    ask_hub_within(call, target, body, HUB_DEADLINE + (body ? 2 * SLURM_DEADLINE : 0));
}

/* False if `may_skip` is set and the hub has refused for its load. */
static bool ask(struct invocation *call, const char *target, json_object *body, int64_t timeout,
                bool may_skip)
{
    struct config config;
    struct call request = {0};
    if (!load_config(call, &config, true))
        return true;
    int error = call_run(&request, &config, target, body ? json_write(body) : NULL, timeout);
    bool bad_request = error == -EREMOTEIO && request.status < 500 && request.status != 404 &&
                       request.status != 429;
    bool skipped = may_skip && error == -EREMOTEIO && request.status == 429;
    if (error && !skipped) {
        cli_fail(call, bad_request ? STATUS_USAGE : STATUS_UNKNOWN, "%s", buf_text(&request.error));
    } else if (!error) {
        json_object_put(call->result);
        call->result = json_object_get(request.reply);
    }
    call_free(&request);
    config_free(&config);
    return !skipped;
}

void ask_hub_within(struct invocation *call, const char *target, json_object *body, int64_t timeout)
{
    ask(call, target, body, timeout, false);
}

bool ask_hub_unless_busy(struct invocation *call, const char *target)
{
    return ask(call, target, NULL, HUB_DEADLINE, true);
}
