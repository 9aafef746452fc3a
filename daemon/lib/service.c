#include "lib/service.h"

#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/lookup.h"
#include "base/user.h"
#include "config/review.h"
#include "lib/systemd.h"

enum { EXIT_WRONG_CALL = 2, EXIT_CANNOT_RUN = 3 };

static uint64_t stamp_of(const char *path)
{
    struct stat file;
    if (stat(path, &file) < 0)
        return 0;
    int64_t facts[] = {(int64_t)file.st_ino, file.st_size, file.st_mtim.tv_sec,
                       file.st_mtim.tv_nsec};
    return text_hash(TEXT_HASH_START, facts, sizeof facts);
}

/* Warnings do not stop a daemon, since the rest of the file is still valid. */
static void log_warnings(const struct config *config)
{
    auto_names struct names warnings = {0};
    review_replaced_blocks(config, &warnings);
    array_each (warning, &warnings)
        log_warning("warning: %s", *warning);
}

static int load(struct service *service, struct config *config)
{
    buf_clear(&service->config_error);
    service->loaded_stamp = service->seen_stamp = stamp_of(service->path);
    int error = config_load(config, service->path, &service->config_error);
    if (!error)
        log_warnings(config);
    if (error || config->hub)
        return error;
    buf_printf(&service->config_error, "%s: the hub's address is missing; add: hub = HOST",
               service->path);
    config_free(config);
    return -EINVAL;
}

static void prefetch_users(const struct config *config)
{
    user_list_prefetch(config->hub_user);
    user_list_prefetch(config->admins);
}

static void reload(struct service *service)
{
    struct config fresh;
    systemd_reloading();
    if (load(service, &fresh) < 0) {
        log_warning("%s; keeping the last good config", buf_text(&service->config_error));
        systemd_ready(buf_text(&service->config_error));
        return;
    }
    if (!text_equal(fresh.state_dir, service->config.state_dir) ||
        !text_equal(fresh.socket, service->config.socket) ||
        config_hub_port(&fresh) != config_hub_port(&service->config) ||
        !text_equal(fresh.tls_cert, service->config.tls_cert))
        log_warning("a new state_dir, socket, listening port or certificate takes a restart");
    text_replace(&fresh.state_dir, service->config.state_dir);
    config_free(&service->config);
    service->config = fresh;
    prefetch_users(&service->config);
    log_info("reloaded %s", service->path);
    service->reloaded(service->context);
    systemd_ready("");
}

void service_watch_config(struct service *service)
{
    uint64_t stamp = stamp_of(service->path), before = service->seen_stamp;
    service->seen_stamp = stamp;
    lookup_poll(clock_steady());
    if (stamp != service->loaded_stamp && stamp == before)
        reload(service);
}

static void on_signal(evutil_socket_t signal, short what, void *context)
{
    (void)what;
    struct service *service = context;
    if (signal == SIGHUP)
        reload(service);
    else
        event_base_loopbreak(service->base);
}

struct options {
    bool only_check;
    const struct subcommand *subcommand;
    const char *file;
};

static struct options read_options(struct service *service, int argc, char **argv, const char *help,
                                   const char **node)
{
    const struct option table[] = {{"config", 1, NULL, 'c'},
                                   {"check-config", 0, NULL, 't'},
                                   {"node", 1, NULL, 'n'},
                                   {"verbose", 0, NULL, 'v'},
                                   {"help", 0, NULL, 'h'},
                                   {"version", 0, NULL, 'V'},
                                   {service->subcommands[0].option, 1, NULL, '0'},
                                   {service->subcommands[1].option, 1, NULL, '1'},
                                   {0}};
    struct options options = {0};
    int option;
    while ((option = getopt_long(argc, argv, "h", table, NULL)) != -1) {
        if (option == 'h' || option == 'V') {
            fputs(option == 'h' ? help : "rollcall " VERSION "\n", stdout);
            exit(0);
        }
        if (option == 'c')
            text_replace(&service->path, optarg);
        else if (option == 'v')
            log_set_level(LOG_DEBUG);
        else if (option == 't')
            options.only_check = true;
        else if ((option == '0' || option == '1') && !options.subcommand && *optarg)
            options =
                (struct options){options.only_check, &service->subcommands[option - '0'], optarg};
        else if (option == 'n' && node && hostlist_is_name(optarg))
            *node = optarg;
        else
            break;
    }
    if (option != -1 || optind < argc || (options.subcommand && options.only_check)) {
        fputs(help, stderr);
        exit(EXIT_WRONG_CALL);
    }
    return options;
}

/* Two daemons on one spool or database would overwrite each other's data. */
int service_lock(struct service *service)
{
    const char *folder = service->config.state_dir;
    auto_free char *path = text_format("%s/%s.lock", folder, program_invocation_short_name);
    mkdir(folder, 0755);
    auto_close int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    struct stat held, found;
    if (lock < 0)
        return -errno;
    if (service->lock > 0 && fstat(service->lock, &held) == 0 && fstat(lock, &found) == 0 &&
        held.st_dev == found.st_dev && held.st_ino == found.st_ino)
        return 0;
    if (flock(lock, LOCK_EX | LOCK_NB) < 0)
        return -errno;
    if (service->lock > 0)
        close(service->lock);
    service->lock = fcntl(lock, F_DUPFD_CLOEXEC, STDERR_FILENO + 1); /* shares the lock */
    return service->lock < 0 ? -errno : 0;
}

static void take_lock(struct service *service)
{
    int error = service_lock(service);
    if (!error)
        return;
    log_error("cannot use %s: %s", service->config.state_dir,
              error == -EWOULDBLOCK ? "another one is running" : strerror(-error));
    exit(EXIT_CANNOT_RUN);
}

struct label service_block_name(const char *node)
{
    struct label name = {""};
    gethostname(name.text, sizeof name.text - 1);
    if (!node || text_equal(name.text, node))
        name.text[strcspn(name.text, ".")] = '\0';
    else
        text_set(name.text, node);
    return name;
}

static void on_out_of_memory(void)
{
    log_error("out of memory");
    abort();
}

void service_open(struct service *service, int argc, char **argv, const char *help,
                  const char **node)
{
    static const int signals[] = {SIGHUP, SIGTERM, SIGINT};
    alloc_set_handler(on_out_of_memory);
    service->path = xalloc(config_path());
    struct options options = read_options(service, argc, argv, help, node);
    if (load(service, &service->config) < 0) {
        log_error("%s", buf_text(&service->config_error));
        exit(EXIT_WRONG_CALL);
    }
    if (options.only_check) {
        auto_buf struct buf blocks = {0};
        if (node)
            review_node(&service->config, service_block_name(*node).text, &blocks);
        printf("%s is valid\n%s", service->path, buf_text(&blocks));
        exit(0);
    }
    if (!options.subcommand || options.subcommand->alone)
        take_lock(service);
    if (options.subcommand)
        exit(options.subcommand->run(service, options.file) < 0 ? EXIT_CANNOT_RUN : 0);

    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    signal(SIGPIPE, SIG_IGN);
    service->base = event_base_new();
    for (size_t i = 0; i < COUNT(signals); i++) {
        service->signals[i] =
            service->base ? evsignal_new(service->base, signals[i], on_signal, service) : NULL;
        if (!service->signals[i] || event_add(service->signals[i], NULL) < 0) {
            log_error("cannot make an event loop");
            exit(EXIT_CANNOT_RUN);
        }
    }
    lookup_cache_enable();
    prefetch_users(&service->config);
    systemd_open(service->base);
}

void service_run(struct service *service)
{
    systemd_ready("");
    event_base_dispatch(service->base);
    systemd_close();
}

void service_close(struct service *service)
{
    for (size_t i = 0; i < COUNT(service->signals); i++)
        event_free(service->signals[i]);
    if (service->children)
        event_free(service->children);
    lookup_cache_close();
    event_base_free(service->base);
    config_free(&service->config);
    buf_free(&service->config_error);
    free(service->path);
    close(service->lock);
}

struct event *timer_new(struct service *service, event_callback_fn callback, void *context)
{
    return xalloc(evtimer_new(service->base, callback, context));
}

void timer_set(struct event *timer, int64_t delay)
{
    delay = max64(delay, 0);
    evtimer_add(timer, (&(struct timeval){delay / SECOND, delay % SECOND * 1000}));
}

void timer_hasten(struct event *timer, int64_t delay)
{
    struct timeval due = {0};
    if (event_pending(timer, EV_TIMEOUT, &due) &&
        due.tv_sec * SECOND + due.tv_usec / 1000 <= clock_wall() + delay)
        return;
    timer_set(timer, delay);
}
