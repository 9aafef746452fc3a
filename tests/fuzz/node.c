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
#include "gpu/amdgpu.h"
#include "health/checks/list.h"
#include "health/debounce.h"
#include "health/inventory.h"
#include "hub/hang/replay.h"
#include "job/verdict.h"
#include "node/context/context.h"
#include "node/health/kernel_log.h"
#include "node/health/monitor.h"
#include "node/modules.h"
#include "node/ranks/nccl_reader.h"
#include "node/ranks/page_reader.h"
#include "node/ranks/rank_poll.h"
#include "node/sockets/step_events.h"
#include "node/sockets/user_socket.h"
#include "node/steps/task_exit.h"

static const char settings[] = "hub = head\n"
                               "mount /home { type = nfs* }\n"
                               "service sshd { }\n"
                               "link eth0 { rate = 25G }\n"
                               "link mlx5_0:1 { rate = 100G }\n"
                               "hardware all { cpus = 4 }\n";

static struct bufferevent *connection;
static struct live_step *step;

static void deliver(enum message_type type, const struct buf *fields)
{
    struct message message = {type, fields->data, fields->length};
    if (step)
        step_handle_message(step, &message);
    else if (type == MESSAGE_STEP_OPEN)
        step = step_open(connection, getppid(), &message);
}

static void boot(void)
{
    static struct service service;
    struct config *config = &service.config;
    if (!service.base) {
        auto_buf struct buf error = {0};
        setenv("HWLOC_SYNTHETIC", "package:2 numa:1 core:2 pu:2", 1);
        require(config_parse(config, "", settings, strlen(settings), &error) == 0);
        text_replace(&config->root, ".");
        text_replace(&config->state_dir, ".");
        text_replace(&config->socket, "socket");
        service.base = event_base_new();
        context_open(&service, "n1");
        require(node_machine()->cores.count);
        connection = bufferevent_socket_new(service.base, -1, 0);
        evbuffer_unfreeze(bufferevent_get_output(connection), true);
    }
    step = NULL;
    require(fuzz_write("socket", "", 0));
    require(modules_open());
}

static void open_step(void)
{
    auto_buf struct buf fields = {0};
    step_write(&(struct step){.job = 7, .id = STEP_BATCH, .uid = getuid(), .started = clock_wall()},
               &fields);
    deliver(MESSAGE_STEP_OPEN, &fields);
}

static struct node_facts no_facts(void *context, const char *name)
{
    (void)context, (void)name;
    return (struct node_facts){0};
}

/* Calls `check` for each event in the spool's file. */
static void check_spool(void (*check)(json_object *event))
{
    auto_buf struct buf text = {0};
    require(file_read(AT_FDCWD, "spool", GB, &text) == 0);
    char *rest = text.data;
    strsep(&rest, "\n"); /* the header */
    for (const char *line; (line = strsep(&rest, "\n")) && *line;) {
        auto_json json_object *event = json_parse(line, strlen(line));
        require(event);
        check(event);
    }
}

/* The hub refuses a whole report for one event that it cannot read. */
static void read_as_the_hub(json_object *event)
{
    auto_findings struct findings found = {0};
    CLEANUP(step_report_free) struct step_report report = {.node = "n1"};
    step_report_from_json(&report, event);
    verdict_build(&(struct step_reports){&report, 1}, &(struct findings){0},
                  &(struct node_lookup){no_facts}, &found);
    require_clean_findings(&found);
}

static void halt(void)
{
    if (step)
        step_close(step, true);
    check_spool(read_as_the_hub);
    evbuffer_drain(bufferevent_get_output(connection), SIZE_MAX);
    modules_close();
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
        deliver(take_message(&input, &fields), &fields);
    }
    halt();
}

static void send_as_user(int fd, const void *bytes, size_t size)
{
    struct sockaddr_un address;
    socket_address(&address, "socket", USER_SOCKET_SUFFIX);
    sendto(fd, bytes, size, MSG_DONTWAIT, (struct sockaddr *)&address, sizeof address);
    user_socket_read();
}

/* Whatever the owner of job 7 sends, no event blames the node, or is about another job. */
static void check_user_event(json_object *event)
{
    auto_findings struct findings found = {0};
    require(json_number(event, "job", 0) == 7 && json_number(event, "uid", -1) == getuid());
    json_findings(event, &found);
    array_each (finding, &found)
        require(!finding_is_fault(finding));
}

void fuzz_user_socket(char *input, size_t size)
{
    auto_close int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    boot();
    open_step();
    send_as_user(fd, input, size);
    while (input) {
        auto_buf struct buf fields = {0}, message = {0};
        message_write(&message, take_message(&input, &fields), &fields);
        send_as_user(fd, message.data, message.length);
    }
    check_spool(check_user_event);
    halt();
}

#define RANKS 4

/* Each change is a byte for the rank, one for the table, two for the place in it, one for the
 * length, and then the new bytes. */
static void overwrite(struct page *pages, const uint8_t *at, const uint8_t *end)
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

/* Sends the ranks to the hub, which judges them. */
static void judge_snapshot(const struct world *seen)
{
    CLEANUP(world_free) struct world decoded = {.kind = seen->kind, .size = seen->size};
    auto_free char *text = world_encode(seen, MAX_REQUEST_BYTES);
    names_add(&decoded.nodes, "n1");
    world_decode(&decoded, text);
    world_finish(&decoded);
    replay_queues(&decoded);
    fuzz_judge_world(&decoded);
}

#define NCCL_AT(member) (off_t)(NCCL_PAGE_OFFSET + offsetof(struct nccl_page, member))

/* A rank that has made two collectives, a receive and a send on each of two communicators. */
static int make_nccl_page(int rank)
{
    int fd = memfd_create(PAGE_NAME, MFD_CLOEXEC);
    struct page_head head = {PAGE_MAGIC, PAGE_VERSION, .rank = rank, .size = RANKS,
                             .phase = PHASE_RUN};
    struct nccl_comm comms[2];
    struct nccl_call calls[5] = {{0},
                                 {.function = NCCL_ALL_REDUCE, .seq = 1, .root = ANYONE},
                                 {.function = NCCL_BROADCAST, .seq = 2},
                                 {.function = NCCL_SEND, .peer = (rank + 1) % RANKS},
                                 {.function = NCCL_RECV, .peer = (rank + RANKS - 1) % RANKS}};
    require(ftruncate(fd, NCCL_AT(peers)) == 0);
    for (uint32_t comm = 0; comm < COUNT(comms); comm++) {
        comms[comm] = (struct nccl_comm){comm + 1, rank, RANKS, .called = 4, .collectives = 2};
        for (uint32_t i = 1; i < COUNT(calls); i++) {
            calls[i].number = calls[i].group = calls[i].launched = i;
            calls[i].order = 4 * comm + i;
            calls[i].count = calls[i].type = calls[i].message = calls[i].channels = 1;
        }
        require(pwrite(fd, calls, sizeof calls, comm ? NCCL_AT(history[1]) : NCCL_AT(history[0])) >
                0);
    }
    require(pwrite(fd, &head, sizeof head, 0) > 0 &&
            pwrite(fd, &(uint32_t){PAGE_NCCL}, 4, sizeof(struct page)) > 0 &&
            pwrite(fd, &(uint32_t){COUNT(comms)}, 4, NCCL_AT(comm_count)) > 0 &&
            pwrite(fd, comms, sizeof comms, NCCL_AT(comms)) > 0);
    return fd;
}

/* As overwrite, for NCCL's pages. */
static void overwrite_nccl(const int *pages, const uint8_t *at, const uint8_t *end)
{
    static const off_t tables[] = {0, NCCL_AT(comm_count), NCCL_AT(comms), NCCL_AT(history[0]),
                                   NCCL_AT(history[1])};
    for (int64_t length; end - at >= 5; at += 5 + length) {
        length = min64(at[4], end - at - 5);
        require(pwrite(pages[at[0] % RANKS], at + 5, (size_t)length,
                       tables[at[1] % COUNT(tables)] + at[2] + (off_t)at[3] * 256) == length);
    }
}

static void fuzz_nccl_pages(const uint8_t *input, size_t size)
{
    CLEANUP(world_free) struct world seen = {.kind = PAGE_NCCL};
    int pages[RANKS];
    for (int i = 0; i < RANKS; i++)
        pages[i] = make_nccl_page(i);
    overwrite_nccl(pages, input, input + size);
    boot();
    open_step();
    rank_poll_add_page(getpid(), pages[0]);
    for (int i = 0; i < RANKS; i++) {
        struct page_head head;
        require(pread(pages[i], &head, sizeof head, 0) == sizeof head);
        ranks_each (rank) {
            if (i || !rank_has_nccl_page(rank))
                continue;
            if (head.exited)
                rank_exited(rank, clock_steady());
            rank_append(rank, clock_steady() + HOUR, 0, &seen);
        }
        if (i)
            nccl_append_rank(&seen, pages[i],
                             (struct rank_state){head_totals(&head).progress, head.rank, HOUR, HOUR,
                                                 head.exited % PROCESS_KINDS});
        close(pages[i]);
    }
    halt();
    judge_snapshot(&seen);
}

static void fuzz_mpi_pages(char *input, size_t size)
{
    auto_free struct page *pages = calloc(RANKS, sizeof *pages);
    auto_close int fd = memfd_create(PAGE_NAME, MFD_CLOEXEC);
    CLEANUP(world_free) struct world seen = {0};
    for (int i = 0; i < RANKS; i++) {
        pages[i].head = (struct page_head){PAGE_MAGIC, PAGE_VERSION, .rank = i, .size = RANKS,
                                           .phase = PHASE_RUN};
        pages[i].comms[0] = (struct page_comm){.id = 1, .size = RANKS};
        pages[i].done = 1;
    }
    overwrite(pages, (uint8_t *)input, (uint8_t *)input + size);
    boot();
    open_step();
    require(fd_write_all(fd, pages, sizeof *pages) == 0);
    rank_poll_add_page(getpid(), fd);
    ranks_each (rank) {
        if (pages->head.exited)
            rank_exited(rank, clock_steady());
        rank_append(rank, clock_steady() + HOUR, 0, &seen);
    }
    halt();
    for (struct page *page = pages + 1; page < pages + RANKS; page++)
        page_append_rank(&seen, page,
                         (struct rank_state){head_totals(&page->head).progress, page->head.rank,
                                             HOUR, HOUR, page->head.exited % PROCESS_KINDS});
    judge_snapshot(&seen);
}

/* Changes to the pages of a small world: NCCL's if the input starts with "N", and else MPI's. The
 * daemon tracks the first, whose rank then dies. */
void fuzz_page(char *input, size_t size)
{
    if (*input == 'N')
        fuzz_nccl_pages((uint8_t *)input + 1, size - 1);
    else
        fuzz_mpi_pages(input, size);
}

/* "BOOT" stands for this boot's id, without which health.json is ignored. */
static void write_file(const char *path, const char *text)
{
    char boot_id[40];
    const char *mark = strstr(text, "BOOT");
    file_read_line(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot_id, sizeof boot_id);
    auto_free char *whole =
        mark ? text_format("%.*s%s%s", (int)(mark - text), text, boot_id, mark + 4) : strdup(text);
    if (text_equal(path, "spool") && text_after(text, "rollcall-spool ") &&
        !text_after(text, "rollcall-spool 1\n"))
        return; /* the daemon refuses to start on a later format */
    if (*path != '/' && !text_after(path, "spool/") && !strstr(path, "..") &&
        !text_after(path, "socket") && strlen(path) < 100 && *path != '.')
        fuzz_write(path, whole, strlen(whole));
}

static void run_checks(struct debounced_result *results, int64_t now)
{
    struct check_pass pass = monitor_new_pass(false);
    pass.now = now;
    require(check_pass_open(&pass, ".", ".") == 0);
    for (size_t row = 0; row < check_count; row++) {
        struct check_result result;
        check_run(checks[row], &pass, &result);
        require_clean_findings(&result.findings);
        require_clean(result.detail);
        debounce_update(&results[row], &result);
    }
    json_object_put(inventory_read(&pass));
    pass.state = NULL; /* so that it starts no probe */
    check_pass_close(&pass);
}

/* Files, each a line with its path and then its text, with a form feed between them: proc/, sys/,
 * dev/kmsg, and the daemon's own spool and health.json. The daemon starts on them. */
void fuzz_files(char *input, size_t size)
{
    (void)size;
    struct debounced_result results[MAX_CHECKS] = {0};
    auto_json json_object *event = json_object_new_object();
    for (char *text; (text = strsep(&input, "\f"));) {
        const char *path = strsep(&text, "\n");
        write_file(path, text_or(text, ""));
    }
    boot();
    open_step();
    step->stepd = 9;
    kernel_log_read();
    /* The check parses these files in a child, where the fuzzer would see no crash. */
    auto_close int gpu = open("sys/bus/pci/devices/0000:1b:00.0", O_PATH | O_CLOEXEC);
    amdgpu_read_sample(gpu, &(struct amdgpu_sample){0});
    for (int sample = 0; sample < CONFIRM_SAMPLES; sample++)
        run_checks(results, clock_steady() + sample * HOUR);
    health_to_json(checks, results, event);
    health_readings_to_json(checks, results, event);
    read_as_the_hub(event);
    for (size_t row = 0; row < check_count; row++)
        check_result_free(&results[row].result);
    monitor_report();
    task_exit_judge(step, &(struct task){.pid = 10, .status = 9, .ended = clock_wall()});
    halt();
}
