/* What both daemons share: options, the lock, signals, timers, and reloading the config. */
#pragma once

#include <event2/event.h>

#include "config/config.h"
#include "lib/log.h"

struct service;

/* An option that takes a file, and does one thing instead of running the daemon. */
struct subcommand {
    const char *option;
    bool alone;                                            /* the daemon must not be running */
    int (*run)(struct service *service, const char *file); /* logs its own failure */
};

/* Set `subcommands`, `reloaded` and `context`, and zero the rest. */
struct service {
    struct subcommand subcommands[2];
    struct event_base *base;
    struct config config;
    struct buf config_error; /* empty unless the file is now bad, and the last good one is in use */

    /* Called after `config` has changed. */
    void (*reloaded)(void *context);
    void *context;

    /* The rest is private. */
    char *path;
    uint64_t loaded_stamp, seen_stamp;
    struct event *signals[3], *children;
    int lock;
};

/* Reads the options that both daemons take, and the config; takes the lock in state_dir; and
 * makes running out of memory fatal. `node` is NULL for a daemon without --node. Exits on a usage
 * error, a bad config or --help, and after a subcommand. */
void service_open(struct service *service, int argc, char **argv, const char *help,
                  const char **node);

/* The name that blocks' `nodes` are matched with: `node`, or if that is NULL or the host's name,
 * the host's name without its domain. */
struct label service_block_name(const char *node);

/* Reloads the config once a changed file has stayed the same between two calls. SIGHUP needs no
 * such wait. Also polls the name lookups. */
void service_watch_config(struct service *service);

/* Makes state_dir and takes the lock in it, unless that is held already. Call it again if either
 * may have been deleted. -EWOULDBLOCK if another process has the lock. */
int service_lock(struct service *service);

/* Runs the event loop until SIGTERM or SIGINT. */
void service_run(struct service *service);

/* Frees the loop and the config, and releases the lock. */
void service_close(struct service *service);

/* Makes a one-shot timer. Free it with event_free(). */
struct event *timer_new(struct service *service, event_callback_fn callback, void *context);

/* Makes the timer fire after `delay`. */
void timer_set(struct event *timer, int64_t delay);

/* The same, unless the timer is already due sooner. */
void timer_hasten(struct event *timer, int64_t delay);
