/* rollcall web: gets a token from the hub and prints a link that holds it. */
#include "cli/commands/commands.h"
#include "proto/job_name.h"
#include "proto/reply_web.h"

/* As on the web page, a name that starts with a digit is a job. */
static bool is_place(const char *text)
{
    struct job_name job;
    auto_names struct names nodes = {0};
    return *text >= '0' && *text <= '9' ? job_name_parse(&job, text) == 0
                                        : hostlist_expand(&nodes, text) == 0 && nodes.count;
}

/* The token goes in the URL's fragment, which the browser does not send, so no log records it. */
static void make_link(struct invocation *call, const char *place)
{
    struct config config;
    auto_buf struct buf query = {0};
    if (!load_config(call, &config, true))
        return;
    auto_free char *hub = config_hub_url(&config);
    config_free(&config);
    DECODED(pass_reply, reply, call->result);
    call_query(&query, "pass", reply.pass);
    call_query(&query, "at", place);
    reply.url = query.length ? text_format("%s/#%s", hub, query.data + 1) : NULL;
    if (reply.url)
        codec_encode_into(&pass_reply_schema, &reply, call->result);
    else
        cli_fail(call, STATUS_UNKNOWN, "the hub gave no token");
}

static void run(struct invocation *call)
{
    auto_json json_object *body = json_object_new_object();
    const char *written = text_or(option_value(call, "for"), "1h");
    const char *place = argument_first(call);
    int64_t lifetime = 0;
    if (text_parse_duration(written, &lifetime) < 0) {
        cli_fail(call, STATUS_USAGE, "--for is \"%s\", but must be a time, such as 10m or 8h",
                 written);
        return;
    }
    if (place && !is_place(place)) {
        cli_fail(call, STATUS_USAGE, "\"%.80s\" is not a job, nor a list of nodes or modules",
                 place);
        return;
    }
    json_set_number(body, "for", lifetime);
    ask_hub(call, "/v1/pass", body);
    if (!call->status)
        make_link(call, place);
}

/* The link alone goes to standard output, for: xdg-open "$(rollcall web)" */
static void show(const struct invocation *call)
{
    DECODED(pass_reply, reply, call->result);
    char link[4096];
    text_set(link, reply.url);
    puts(link);
    fflush(stdout);
    fprintf(stderr,
            "Until %s, whoever has this link sees what %s may see. It can change nothing.\n",
            text_time(reply.expires).text, safe_text(reply.user));
    if (!reply.site_certificate)
        fprintf(stderr,
                "Your browser will warn that it does not know the hub's certificate. Go on only if "
                "it shows\nthis SHA-256 fingerprint:\n  %s\n",
                safe_text(reply.fingerprint));
}

const struct command web_command = {
    "web",
    "[--for TIME] [JOB|NODES|MODULE]",
    "A link to the web page, which shows what you may see.",
    "  --for TIME   how long the link works (1h; at most 12h)\n"
    "\n"
    "Examples:\n"
    "  rollcall web\n"
    "  rollcall web 4711\n"
    "  rollcall web --for 8h m2\n",
    .options = {{"for", required_argument}},
    .most = 1,
    .run = run,
    .show = show,
};
