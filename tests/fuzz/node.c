/* rollcalld, without its loop: nothing is sent to a hub, and the checks read the scratch folder. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <event2/buffer.h>
#include <event2/bufferevent.h>

#include "base/clock.h"
#include "base/io.h"
#include "fuzz.h"
#include "health/inventory.h"
#include "job/verdict.h"
#include "node/node.h"
#include "node/ranks/page_reader.h"
#include "node/steps/oom.h"

static const char settings[] = "hub = head\n"
                               "mount /home { type = nfs* }\n"
                               "service sshd { }\n"
                               "link eth0 { rate = 25G }\n"
                               "link mlx5_0:1 { rate = 100G }\n"
                               "hardware all { cpus = 4 }\n";

static struct daemon node;
static struct live_step step;

static void hear(enum message_type type, const struct buf *fields)
{
    step_hear(&step, &(struct message){type, fields->data, fields->length});
}

static void boot(void)
{
    static struct daemon blank = {.name = "n1", .kernel = {.log = {.fd = -1}}};
    static struct bufferevent *connection;
    struct config *config = &blank.service.config;
    if (!blank.service.base) {
        auto_buf struct buf error = {0};
        setenv("HWLOC_SYNTHETIC", "package:2 numa:1 core:2 pu:2", 1);
        require(machine_load(&blank.machine, NULL) == 0);
        require(config_parse(config, "", settings, strlen(settings), &error) == 0);
        text_replace(&config->root, ".");
        text_replace(&config->state_dir, ".");
        text_replace(&config->socket, "socket");
        blank.service.base = event_base_new();
        connection = bufferevent_socket_new(blank.service.base, -1, 0);
        evbuffer_unfreeze(bufferevent_get_output(connection), true);
    }
    node = blank;
    step = (struct live_step){.daemon = &node, .connection = connection, .stepd = getppid()};
    LIST_INSERT_HEAD(&node.steps, &step, link);
    speech_open(&node);
    seats_open(&node);
    pulse_open(&node);
    require(fuzz_write("socket", "", 0) && uplink_open(&node) == 0);
    spool_open(&node.spool, "spool", (size_t)config->spool_max);
    monitor_open(&node);
}

static void open_step(void)
{
    auto_buf struct buf fields = {0};
    step_write(&(struct step){.job = 7, .id = STEP_BATCH, .uid = getuid(), .started = clock_wall()},
               &fields);
    hear(MESSAGE_STEP_OPEN, &fields);
}

static struct node_facts no_facts(void *context, const char *name)
{
    (void)context, (void)name;
    return (struct node_facts){0};
}

/* The hub refuses a whole report for one event that it cannot read. */
static void read_spool_as_the_hub(void)
{
    struct spooled *spooled;
    STAILQ_FOREACH (spooled, &node.spool.events, link) {
        auto_json json_object *event = json_parse(spooled->text, spooled->length - 1);
        auto_findings struct findings found = {0};
        CLEANUP(step_report_free) struct step_report report = {.node = "n1"};
        require(event);
        step_report_from_json(&report, event);
        verdict_build(&(struct step_reports){&report, 1}, &(struct findings){0},
                      &(struct node_lookup){no_facts}, &found);
        require_clean_findings(&found);
    }
}

static void halt(void)
{
    LIST_REMOVE(&step, link);
    step_gone(&step);
    read_spool_as_the_hub();
    evbuffer_drain(bufferevent_get_output(step.connection), SIZE_MAX);
    seats_close(&node);
    pulse_close(&node);
    monitor_close(&node);
    uplink_close(&node);
    event_free(node.handed_timer);
    kernel_close(&node);
    spool_close(&node.spool);
}

/* Messages are written as text: a line with the type, a line for each field, and then a form feed.
 * A line "started=now" gets the time. */
static enum message_type take_message(char **input, struct buf *fields)
{
    char *lines = strsep(input, "\f");
    enum message_type type = (uint16_t)strtol(strsep(&lines, "\n"), NULL, 10);
    for (const char *line; (line = strsep(&lines, "\n"));) {
        if (text_after(strchr(line, '='), "=now"))
            buf_printf(fields, "%.*s=%lld%c", (int)strcspn(line, "="), line,
                       (long long)clock_wall(), 0);
        else
            buf_add(fields, line, strlen(line) + 1);
    }
    return type;
}

void fuzz_socket(char *input, size_t size)
{
    struct message raw;
    if (message_parse(input, size, MAX_LOCAL_MESSAGE_BYTES, &raw) > 0)
        message_each (field, &raw)
            require(field + strlen(field) < input + size);
    boot();
    while (input) {
        auto_buf struct buf fields = {0};
        hear(take_message(&input, &fields), &fields);
    }
    halt();
}

static void send_as_guest(int fd, const void *bytes, size_t size)
{
    struct sockaddr_un address;
    socket_address(&address, "socket", GUEST_SUFFIX);
    sendto(fd, bytes, size, MSG_DONTWAIT, (struct sockaddr *)&address, sizeof address);
    event_get_callback(node.guests)(event_get_fd(node.guests), EV_READ, &node);
}

/* Whatever the owner of job 7 sends, no event blames the node, or is about another job. */
void fuzz_guest(char *input, size_t size)
{
    auto_close int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct spooled *spooled;
    boot();
    open_step();
    require(guests_open(&node) == 0);
    send_as_guest(fd, input, size);
    while (input) {
        auto_buf struct buf fields = {0}, message = {0};
        message_write(&message, take_message(&input, &fields), &fields);
        send_as_guest(fd, message.data, message.length);
    }
    STAILQ_FOREACH (spooled, &node.spool.events, link) {
        auto_json json_object *event = json_parse(spooled->text, spooled->length - 1);
        auto_findings struct findings found = {0};
        require(json_number(event, "job", 0) == 7 && json_number(event, "uid", -1) == getuid());
        json_findings(event, &found);
        array_each (finding, &found)
            require(!finding_is_fault(finding));
    }
    guests_close(&node);
    halt();
}

#define RANKS 4

/* Each change is a byte for the rank, one for the table, two for the place in it, one for the
 * length, and then the new bytes. */
static void scribble(struct page *pages, const uint8_t *at, const uint8_t *end)
{
    static const size_t tables[] = {0,
                                    offsetof(struct page, head.calls),
                                    offsetof(struct page, world),
                                    offsetof(struct page, handles),
                                    offsetof(struct page, comms),
                                    offsetof(struct page, peers),
                                    offsetof(struct page, requests)};
    for (int64_t length; end - at >= 5; at += 5 + length) {
        size_t place = tables[at[1] % COUNT(tables)] + at[2] + (size_t)at[3] * 256;
        length = min64(at[4], end - at - 5);
        if (place + (size_t)length <= sizeof *pages)
            memcpy((char *)&pages[at[0] % RANKS] + place, at + 5, (size_t)length);
    }
}

/* Changes to the pages of a small world. The daemon adopts the first, whose rank then dies. */
void fuzz_page(char *input, size_t size)
{
    auto_free struct page *pages = calloc(RANKS, sizeof *pages);
    auto_close int fd = memfd_create(PAGE_NAME, MFD_CLOEXEC);
    CLEANUP(world_free) struct world seen = {0}, heard = {0};
    for (int i = 0; i < RANKS; i++) {
        pages[i].head = (struct page_head){PAGE_MAGIC, PAGE_VERSION, .rank = i, .size = RANKS,
                                           .phase = PHASE_RUN};
        pages[i].comms[0] = (struct page_comm){.id = 1, .size = RANKS};
        pages[i].done = 1;
    }
    scribble(pages, (uint8_t *)input, (uint8_t *)input + size);
    boot();
    open_step();
    require(fd_write_all(fd, pages, sizeof *pages) == 0);
    ranks_greet(&node, getpid(), fd);
    if (!LIST_EMPTY(&node.ranks)) {
        if (pages->head.exited)
            rank_end(LIST_FIRST(&node.ranks));
        rank_append(LIST_FIRST(&node.ranks), clock_steady() + HOUR, &seen);
    }
    halt();
    for (struct page *page = pages + 1; page < pages + RANKS; page++)
        page_append_rank(&seen, page,
                         (struct rank_state){head_tally(&page->head).progress, page->head.rank,
                                             HOUR, HOUR, page->head.exited % PROCESS_KINDS});
    auto_free char *text = world_encode(&seen, MAX_REQUEST_BYTES);
    heard.size = seen.size;
    names_add(&heard.nodes, "n1");
    world_decode(&heard, text);
    world_finish(&heard);
    fuzz_judge_world(&heard);
}

/* "BOOT" stands for this boot's id, without which health.json is passed over. */
static void write_file(const char *path, const char *text)
{
    char boot_id[40];
    const char *mark = strstr(text, "BOOT");
    file_read_line(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot_id, sizeof boot_id);
    auto_free char *whole =
        mark ? text_format("%.*s%s%s", (int)(mark - text), text, boot_id, mark + 4) : strdup(text);
    if (*path != '/' && !strstr(path, "..") && !text_after(path, "socket") && strlen(path) < 100 &&
        *path != '.')
        fuzz_write(path, whole, strlen(whole));
}

static void run_checks(int64_t now)
{
    struct check_pass pass = {
        .config = &node.service.config, .memory = &node.monitor.memory, .now = now};
    require(check_pass_open(&pass, ".", ".") == 0);
    for (size_t row = 0; row < check_count; row++) {
        struct check_result result;
        check_run(&checks[row], &pass, &result);
        require_clean_findings(&result.findings);
        require_clean(result.detail);
        debounce_update(&node.monitor.results[row], &result);
    }
    json_drop(&node.monitor.traits);
    node.monitor.traits = inventory_read(&pass);
    pass.memory = NULL; /* so that it starts no probe */
    check_pass_close(&pass);
}

/* Files, each a line with its path and then its text, with a form feed between them: proc/, sys/,
 * dev/kmsg, and the daemon's own spool and health.json. The daemon starts on them. */
void fuzz_files(char *input, size_t size)
{
    (void)size;
    for (char *text; (text = strsep(&input, "\f"));) {
        const char *path = strsep(&text, "\n");
        write_file(path, text_or(text, ""));
    }
    boot();
    open_step();
    step.stepd = 9;
    kernel_read(&node);
    for (int look = 0; look < CONFIRM_SAMPLES; look++)
        run_checks(clock_steady() + look * HOUR);
    monitor_report(&node);
    ending_judge(&step, &(struct task){.pid = 10, .status = 9, .ended = clock_wall()});
    halt();
}
