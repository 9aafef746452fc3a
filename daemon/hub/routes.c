/* The table of routes. A released route keeps its meaning; docs/openapi.yaml lists them all. */
#include "hub.h"

static const struct route routes[] = {
    {"POST", "/v1/report", FOR_NODES, serve_report},
    {"POST", "/v1/heartbeat", FOR_NODES, serve_heartbeat},
    {"POST", "/v1/answer", FOR_NODES, serve_answer},
    {"GET", "/v1/status", FOR_USERS, serve_status},
    {"GET", "/v1/node", FOR_USERS, serve_node, .reads_store = true},
    {"GET", "/v1/history", FOR_USERS, serve_history, .reads_store = true},
    {"GET", "/v1/suspects", FOR_USERS, serve_suspects, .reads_store = true},
    {"GET", "/v1/doctor", FOR_USERS, serve_doctor},
    {"GET", "/metrics", FOR_ANYONE, serve_metrics, .allows_plain = true},
    {"GET", "/v1/key", FOR_ANYONE, serve_key, .allows_plain = true},
    {"GET", "/", FOR_ANYONE, serve_page},
    {"GET", "/web/{file}", FOR_ANYONE, serve_page},
    {"POST", "/v1/pass", FOR_USERS, serve_pass},
    {"GET", "/v1/caller", FOR_USERS, serve_caller},
    {"GET", "/v1/map", FOR_USERS, serve_map},
    {"GET", "/v1/readings", FOR_USERS, serve_readings},
    {"GET", "/v1/jobs", FOR_USERS, serve_jobs, .reads_store = true},
    {"GET", "/v1/why", FOR_USERS, serve_why, .reads_store = true},
    {"GET", "/v1/binding", FOR_USERS, serve_binding, .reads_store = true},
    {"GET", "/v1/watch", FOR_USERS, serve_watch, .reads_store = true},
    {"GET", "/v1/stacks", FOR_USERS, serve_stacks, .reads_store = true},
    {"POST", "/v1/untold", FOR_USERS, serve_untold, .reads_store = true},
    {"POST", "/v1/hunt", FOR_USERS, serve_hunt},
    {"POST", "/v1/drain", FOR_ADMINS, serve_drain},
    {"POST", "/v1/resume", FOR_ADMINS, serve_resume},
    {"POST", "/v1/mute", FOR_ADMINS, serve_mute},
};

/* A name in braces, at the end, stands for any text. */
static bool path_matches(const char *pattern, const char *path)
{
    size_t fixed = strcspn(pattern, "{");
    return pattern[fixed] ? strncmp(pattern, path, fixed) == 0 : text_equal(pattern, path);
}

const struct route *route_find(const char *method, const char *path, bool *path_known)
{
    *path_known = false;
    for (const struct route *route = routes; route < routes + COUNT(routes); route++) {
        if (!path_matches(route->path, path))
            continue;
        *path_known = true;
        if (text_equal(route->method, method))
            return route;
    }
    return NULL;
}
