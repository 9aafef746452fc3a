/* rollcalld: one event loop; only a call to munged takes a thread. It listens on no network port.
 *
 *   monitor   samples the checks, and reports when a verdict changes
 *   kernel    streams the kernel's log
 *   listener  the local socket, where each slurmstepd tells of its step
 *   guests    the socket that a job's own processes may write to
 *   steps     what is known of each step; launch and ending judge those two moments
 *   seats     where each step's ranks run: at launch, and by a survey now and then
 *   ranks     the ranks that have a tracker; pulse notices when they stop, and snapshot shows how
 *   stacks    has rollcall-stacks read the ranks' stacks, when the hub asks
 *   speech    who tells a step's user what
 *   uplink    the requests to the hub: one reports, one waits for orders, one answers them
 *   spool     events that the hub has yet to acknowledge
 */
#pragma once

#include <sys/queue.h>

#include "binding/allocation.h"
#include "binding/binding.h"
#include "health/debounce.h"
#include "health/klog_summary.h"
#include "health/kmsg.h"
#include "job/cpu.h"
#include "lib/hub_client.h"
#include "lib/worker.h"
#include "node/ranks/process_state.h"
#include "node/steps/oom_kills.h"
#include "node/steps/resources.h"
#include "proto/step_report.h"
#include "spool.h"

struct monitor {
    struct debounced_result results[MAX_CHECKS];
    struct check_state memory;
    struct event *timer;
    int64_t full_at, costly_at, after_job_at; /* on the steady clock */
    bool reported;
    int64_t request; /* the hub's, that waits for a verdict */
    size_t ports_saved;
    json_object *traits;
    struct worker *compactor;
    int64_t compact_at;
    char boot_id[40];
    struct cpu cpu;
    int64_t cpu_stamp; /* of the file that it was read from */
    char edition[40];  /* names the latest health event */
};

struct kernel {
    struct kmsg log;
    struct klog_summary book;
    struct oom_kills kills;
    struct event *readable, *more;
    bool news;
};

/* A step, for as long as its slurmstepd is connected. */
struct live_step {
    LIST_ENTRY(live_step) link;
    struct daemon *daemon;
    struct bufferevent *connection;
    struct step_report report;
    struct cpu_allocation allocation;
    struct ranges cpus, job_cpus; /* the allocation's CPUs, once the step has launched */
    bool threads_as_cores;        /* as in struct placement */
    int64_t crowded_since;        /* when surveys began to find too many busy processes, or 0 */
    struct asked asked;           /* owns its text */
    int64_t survey_at, survey_wanted, survey_begun; /* when the next is due; the hub's requests */
    int64_t surveys_since;
    int64_t stepd; /* its pid */
    bool opened, unreported, failure_sent;
    bool gate; /* it is no step, and waits for the node's verdict */

    struct node_resources supply;
    bool job_was_here, others_were_here, uses_fabric;
    int64_t rank_offset; /* in a later component of a heterogeneous step */
    struct event *roll_timer, *compare_timer;
    int64_t guests_at; /* when its job has used up its allowance of guest launches */

    bool stall_due, some_move;
    int64_t stall_at, stall_gap; /* when the hub may next be told of a stall */

    int verdicts_due;
    bool reported;          /* --rollcall-report has been seen to */
    struct findings fresh;  /* found as a task ended, and yet to be announced */
    struct findings handed; /* to the hub; said here unless it takes them in time */
    int64_t handed_at, handed_number;
};

/* A rank with a page, or else a task. A rank that died is remembered after its step has gone. */
struct rank {
    LIST_ENTRY(rank) link;
    struct daemon *daemon;
    struct live_step *step; /* NULL once that has gone */
    int64_t job, restart, step_id;
    int64_t uid, submitted; /* of its job; set once its step has gone */
    char world[96];
    int pid, number, size;
    int64_t start_time;  /* of a tracked rank's process; see base/pidfd.h */
    int page;            /* -1 for a task, or once it has gone */
    struct event *ended; /* on its pidfd */
    bool tracked, finished, in_init, waits;
    bool shown; /* in the snapshot that is being made */

    uint64_t progress, polls;
    int64_t moved_at, gone_at;
    int64_t alarm_at; /* when the hub is next told that it is held */
    struct activity activity;
    struct buf last; /* its packed record, once it has gone */
};

struct channel {
    struct hub_request request;
    struct event *timer;
};

struct uplink {
    struct hub_transport transport;
    struct hub_client client;
    struct channel reports, orders, answers;
    struct names unsent; /* answers, as JSON */
    size_t batch, batch_limit;
    int64_t backoff;
    bool down; /* the last request failed */
    bool hurried;
};

struct stack_reader {
    char *helper;
    json_object *orders; /* the worker is on the first */
    struct worker *worker;
    struct event *timer;
};

struct daemon {
    struct service service;
    char name[MAX_HOST_NAME + 1];
    int64_t started;
    struct machine machine;
    struct monitor monitor;
    struct spool spool;
    struct uplink uplink;
    struct kernel kernel;
    struct stack_reader stacks;

    struct evconnlistener *listener;
    struct event *guests;
    timer_t guest_alarm;
    LIST_HEAD(, rank) ranks;
    struct event *pulse_timer;
    size_t rank_count;
    int64_t traffic, traffic_at;
    bool has_traffic;
    int snapshots; /* that wait for a worker */
    struct event *survey_timer;
    struct worker *surveyor;
    int64_t survey_window;
    LIST_HEAD(, live_step) steps;
    struct event *handed_timer;
    uint64_t told[256]; /* hashes of a scope and a code, the oldest overwritten */
    size_t told_count;
};

/* Applies daemon_cpus and lock_memory. */
void shelter_apply(const struct config *config);

void monitor_open(struct daemon *daemon);
void monitor_close(struct daemon *daemon);
void monitor_job_ended(struct daemon *daemon);

/* Runs every check now. Gates, and the hub's request if that is not 0, are answered once all have
 * settled. */
void monitor_check_now(struct daemon *daemon, int64_t request);

/* Brings in the verdicts that come of events. */
void monitor_take_events(struct daemon *daemon);

/* Reads what is new in the log, and opens it if need be. */
void kernel_read(struct daemon *daemon);
void kernel_clear(struct daemon *daemon, const char *code);
void kernel_close(struct daemon *daemon);

/* Sends the kind of CPU again if it has changed. */
void monitor_notice_cpu(struct daemon *daemon);

/* Sends the standing verdicts, if there are any yet. */
void monitor_report(struct daemon *daemon);

/* Ends strays and removes users' files from a full /dev/shm, as far as `result` calls for it. */
void clean_up(struct check_pass *pass, const struct check_result *result);

/* Has the kernel compact the memory, if the site allows it and `result` calls for it. */
void compaction_consider(struct daemon *daemon, const struct check_result *result, int64_t now);

int listener_open(struct daemon *daemon);
void listener_close(struct daemon *daemon);
void listener_send(struct live_step *step, enum message_type type, const struct buf *fields);

int guests_open(struct daemon *daemon);
void guests_close(struct daemon *daemon);

/* -EBADMSG if the connection should be dropped. */
int step_hear(struct live_step *step, const struct message *message);
void step_gone(struct live_step *step);

/* Marks it for the next report, which is urgent if it has any trouble. */
void step_changed(struct live_step *step);

/* Puts it, or all the steps that have changed, in the spool. */
void step_send_report(struct live_step *step);
void steps_send_reports(struct daemon *daemon);

/* The step that a process descends from, or NULL. */
struct live_step *steps_above(struct daemon *daemon, int pid);

/* The step that an order of the hub's is about, or NULL. */
struct live_step *steps_find(struct daemon *daemon, json_object *order);

/* Reads what the node can give a step now. */
void launch_read_supply(struct daemon *daemon, struct node_resources *supply);
void launch_prepare(struct live_step *step);

/* These append what is to be announced. The second takes the suspicions that have been borne out.
 */
void launch_judge(struct live_step *step, const struct message *launch, struct findings *out);
void launch_confirm(struct live_step *step, const struct message *failed, struct findings *out);

/* Names the tasks that are still on their way to exec, or notes that they have come. */
void launch_call_roll(struct live_step *step);

void seats_open(struct daemon *daemon);
void seats_close(struct daemon *daemon);
void seats_prepare(struct live_step *step, const struct message *open);
void seats_judge_launch(struct live_step *step, struct findings *out);

/* New ranks are starting under this step: survey it soon, and then ever more rarely. */
void seats_expect(struct live_step *step);

/* Surveys it now, for the hub's request of this name. */
void seats_look(struct live_step *step, int64_t request);

/* Tells the plugin, by a file, whether the site has the tracker on. */
void ranks_publish_switch(const struct daemon *daemon);

/* Takes the page at this descriptor of a process, if it is one and the process is of a step here.
 */
void ranks_greet(struct daemon *daemon, int pid, int fd);

/* Looks for pages whose greeting was lost, or went to an earlier daemon. */
void ranks_find_pages(struct live_step *step);
void ranks_add_step(struct live_step *step);
void ranks_drop_step(struct live_step *step);

/* Reads the head of its page. False if that makes no sense. */
bool rank_read_head(struct rank *rank, int64_t now);
void rank_append(struct rank *rank, int64_t now, struct world *world);
void rank_end(struct rank *rank);
void rank_free(struct rank *rank);

/* Kills the ranks of the world that the order names. */
void ranks_cancel(struct daemon *daemon, json_object *order);

void pulse_open(struct daemon *daemon);
void pulse_close(struct daemon *daemon);
void pulse_start(struct daemon *daemon, int64_t within);

/* Brings what is known of a rank up to date; with `closely`, even if it is not due. */
void pulse_take(struct rank *rank, int64_t now, bool closely);

void snapshot_answer(struct daemon *daemon, json_object *order);

void ending_judge(struct live_step *step, const struct task *task);

/* Notes whether any task still runs. */
void ending_look(struct live_step *step);

void stacks_open(struct daemon *daemon);
void stacks_close(struct daemon *daemon);
void stacks_obey(struct daemon *daemon, json_object *order);

void speech_open(struct daemon *daemon);

/* Adds findings to the part, and owes its slurmstepd a verdict. `hold` waits for the hub's word
 * even if there are none. */
void speech_announce(struct live_step *step, const struct findings *found, bool hold);

/* Whether the user asked for the report, and it can be made at launch. */
bool speech_owes_report(const struct live_step *step);
void speech_note_told(struct live_step *step, const char *code);

/* The hub has acknowledged something, or has been found to be away. */
void speech_settle(struct daemon *daemon);
void speech_obey(struct live_step *step, json_object *order);

int uplink_open(struct daemon *daemon);
void uplink_close(struct daemon *daemon);

/* Takes over the event, and returns its number. */
int64_t uplink_queue(struct daemon *daemon, const char *type, json_object *event);

/* Answers the order that had this `request`. Takes over the answer, which is tried once and not
 * spooled. */
void uplink_answer(struct daemon *daemon, int64_t request, json_object *answer);

/* A healthy job's news can wait, and travel with the next. */
void uplink_flush(struct daemon *daemon, bool urgent);
void uplink_flush_within(struct daemon *daemon, int64_t delay);
