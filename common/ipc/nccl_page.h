/* What the NCCL tracker, a profiler plugin, adds to a page of kind PAGE_NCCL. The file holds a
 * struct page, a struct page_legend, and then at NCCL_PAGE_OFFSET a struct nccl_page. It is sparse:
 * read only the entries that are in use. As in page.h, neither side trusts it.
 *
 * Of the struct page, only these are set:
 *   head.rank, head.size    the global rank and their number; see enum nccl_rank_source
 *   head.phase              PHASE_RUN while a communicator is open, else PHASE_DONE
 *   head.inexact            a communicator has no entry, so the process may wait or work unseen
 *   head.exited             the process called exit()
 *   head.calls[].progress   their sum changes with every event. Their `state` stays OUTSIDE.
 *   world                   the `run` of ipc/rank_env.h in hex, if the rank is a framework's
 *
 * The page appears with the process's first communicator, once all its members have met. NCCL never
 * names the members: join the entries with one `id` over all pages, which gives the global rank for
 * each `rank`. A process that drives several GPUs has several entries with one id.
 *
 * Threads write it without locks. Trust only a copy during which the progress did not change.
 */
#pragma once

#include "ipc/page.h"

/* The NCCL tracker's library. */
#define NCCL_TRACKER_FILE "librollcall-nccl.so"
/* The environment variable from which NCCL loads it. */
#define NCCL_PLUGIN_VARIABLE "NCCL_PROFILER_PLUGIN"
/* The environment variable that holds the site's mode: "calls" or "kernels". */
#define NCCL_SITE_MODE "SLURM_ROLLCALL_NCCL"
/* The environment variable in which a user overrides that for one job, or says "off". */
#define NCCL_USER_MODE "ROLLCALL_NCCL"

/* The most communicators that a process can have open and tracked. */
#define NCCL_COMMS 256
/* The calls that are kept for each communicator. */
#define NCCL_HISTORY 1024
/* The most members of all those communicators together. */
#define NCCL_PEERS (1 << 18)
/* Where the struct nccl_page is in the file. */
#define NCCL_PAGE_OFFSET (sizeof(struct page) + sizeof(struct page_legend))

/* The functions. AlltoAll, Gather and Scatter arrive as a group of sends and receives. Empty
 * collectives, and those on a communicator of one rank, do not arrive. */
enum nccl_function {
    NCCL_OTHER, /* a collective that this release does not know */
    NCCL_ALL_REDUCE,
    NCCL_ALL_GATHER,
    NCCL_REDUCE_SCATTER,
    NCCL_BROADCAST,
    NCCL_REDUCE,
    NCCL_SEND,
    NCCL_RECV,
    NCCL_FUNCTIONS
};

/* The functions' names. The legend has them too. */
static const char nccl_function_names[NCCL_FUNCTIONS][20] = {
    "an NCCL call",  "ncclAllReduce", "ncclAllGather", "ncclReduceScatter",
    "ncclBroadcast", "ncclReduce",    "ncclSend",      "ncclRecv"};

/* The number of rows in nccl_types. */
#define NCCL_TYPES 12

/* The data types. Row 0, whose size is unknown, is for those that NCCL does not name, such as
 * ncclUint8. Calls with different types match if they move the same number of bytes. */
static const struct nccl_type {
    char name[15];
    uint8_t bytes;
} nccl_types[NCCL_TYPES] = {{"elements", 0},    {"ncclFloat32", 4},    {"ncclBfloat16", 2},
                            {"ncclFloat16", 2}, {"ncclInt8", 1},       {"ncclInt64", 8},
                            {"ncclInt32", 4},   {"ncclFloat64", 8},    {"ncclUint32", 4},
                            {"ncclUint64", 8},  {"ncclFloat8e4m3", 1}, {"ncclFloat8e5m2", 1}};

/* Where head.rank comes from. */
enum nccl_rank_source {
    NCCL_RANK_OF_FRAMEWORK, /* RANK and WORLD_SIZE */
    NCCL_RANK_OF_LAUNCHER,  /* mpirun's rank, or Slurm's task */
    NCCL_RANK_GUESSED /* of the first communicator, which has more ranks than there are tasks */
};

/* Why a communicator's record is uncertain. A bit is never cleared, and one member's bit applies to
 * the whole communicator. */
enum nccl_doubt {
    /* Interface v4: calls are recorded at their launch, after NCCL has sorted each group, and a
     * wait on the host is unseen. Order proves nothing, and `collectives` is a lower bound. */
    NCCL_DOUBT_ORDER = 1,
    /* A CUDA graph was captured, or would be unseen (v4 without kernel events). Captured calls are
     * not in the history, and replays may raise no event: the process can work while its progress
     * stands still. No count or sequence number proves anything. */
    NCCL_DOUBT_GRAPHS = 2,
    /* Some collective was counted and never seen to launch. It may have been simulated or refused
     * on this rank alone, so sequence numbers prove nothing. */
    NCCL_DOUBT_UNLAUNCHED = 4,
    /* NCCL may give kernel events to the wrong call, as it does after a send to self and after some
     * broadcasts. `started`, `done` and the calls' states are only hints. The calls are exact. */
    NCCL_DOUBT_SHIFTED = 8,
    /* The peer table was full: there are no counts of messages, and each `message` is 0. */
    NCCL_DOUBT_PEERS = 16,
};

/* What the calling thread does with a communicator. Always NCCL_HOST_OUTSIDE on v4. */
enum nccl_host {
    NCCL_HOST_OUTSIDE,  /* or unseen: in a nested group, or with a nonblocking communicator */
    NCCL_HOST_GROUPING, /* it has made a call, and has not yet reached ncclGroupEnd */
    NCCL_HOST_LAUNCHING /* inside NCCL: it connects to peers on first use, or waits for CUDA */
};

/* One call. The calls of a communicator are numbered from 1, in the order of the program, and call
 * N is at N % NCCL_HISTORY. Numbers wrap; compare them with nccl_reached.
 *
 * A communicator's groups run on the GPU one after another. The calls in one group run together or
 * in an order of NCCL's choice, and each may end only when all do: members whose groups hold the
 * same calls in different orders do match. Two groups may be recorded as one, never one as two. */
struct nccl_call {
    uint64_t count;  /* of elements */
    uint32_t number; /* if it is not the one looked for, that call has been overwritten */
    uint32_t group;  /* the number of the first call in its group */
    uint32_t order;  /* counts the calls of the process, over all communicators */
    uint32_t seq;    /* of a collective: its number among all the collectives, from 1; else 0 */
    int32_t root;    /* a rank of the communicator, or ANYONE */
    uint8_t function, type;
    uint16_t unused;
    /* Equal to `number` once NCCL has launched it; only then are the next three valid. Until then a
     * send or receive could have any peer. But with two ranks, a group of only sends or only
     * receives is for the other. From NCCL 2.29.2 a broadcast is never seen to launch. */
    uint32_t launched;
    int32_t peer;     /* of a send or receive: a rank of the communicator */
    uint32_t message; /* the Nth send to a peer matches its Nth receive. A send may be buffered. */
    uint32_t channels;
    /* Equal to `number` once it has had a kernel event; only then are the next two valid. */
    uint32_t running;
    uint16_t channels_started, channels_stopped;
};

/* The sends to one member and the receives from it that have been launched. */
struct nccl_peer {
    uint32_t sends, receives;
};

/* A communicator that this process is or was a member of. Closed entries are reused last. */
struct nccl_comm {
    uint64_t id; /* NCCL's hash, the same on all members */
    int32_t rank, size, nodes;
    uint32_t first_peer; /* member R has peers[first_peer + R] */
    uint8_t closed;      /* it was destroyed or aborted */
    uint8_t doubts;      /* enum nccl_doubt */
    uint8_t host;        /* enum nccl_host */
    uint8_t unused;
    uint32_t called;      /* the number of the latest call */
    uint32_t collectives; /* the `seq` of the latest collective */
    uint32_t open;        /* unless the host is outside: the first call that it has in hand */
    uint32_t replayed;    /* launches of captured calls that were seen */
    uint32_t padding[5];  /* another thread writes the rest */
    /* These stay 0 without kernel events. Some calls have none, so a gap between these and `called`
     * means nothing by itself: use nccl_call_state. */
    uint32_t started;         /* the highest call that has started on the GPU */
    uint32_t done;            /* this call and all before it have ended */
    uint32_t replay_channels; /* channels that are running a captured call now */
    uint32_t more_padding[13];
};

/* One process's record. */
struct nccl_page {
    uint32_t comm_count; /* entries of `comms` in use */
    uint32_t version;    /* NCCL's, as 23007 for 2.30.7; 0 if unknown */
    uint32_t restart;    /* torchrun's count on this node */
    uint8_t interface;   /* 4 or 5 */
    uint8_t kernels;     /* kernel events are on. By default they are not. */
    uint8_t rank_source; /* enum nccl_rank_source */
    uint8_t unused[49];
    struct nccl_comm comms[NCCL_COMMS];
    struct nccl_call history[NCCL_COMMS][NCCL_HISTORY];
    struct nccl_peer peers[NCCL_PEERS];
};

/* How far a call has come. */
enum nccl_state {
    NCCL_STATE_UNSEEN,   /* it was called, and no launch was seen: it may be in any state */
    NCCL_STATE_GROUPED,  /* it waits for the program to end its group */
    NCCL_STATE_ON_HOST,  /* its thread is inside NCCL, which has not launched it */
    NCCL_STATE_LAUNCHED, /* queued, running or done: there are no kernel events to tell */
    NCCL_STATE_QUEUED,   /* behind other work of its GPU */
    NCCL_STATE_RUNNING,
    NCCL_STATE_DONE
};

/* Whether a counter that wraps has come to `number`. */
static inline bool nccl_reached(uint32_t counter, uint32_t number)
{
    return (int32_t)(counter - number) >= 0;
}

/* The state of a call in a communicator's history. `kernels` is the page's. */
static inline enum nccl_state nccl_call_state(const struct nccl_comm *comm,
                                              const struct nccl_call *call, bool kernels)
{
    if (kernels && nccl_reached(comm->done, call->number))
        return NCCL_STATE_DONE;
    if (call->launched != call->number) {
        if (comm->host == NCCL_HOST_OUTSIDE || !nccl_reached(call->number, comm->open))
            return NCCL_STATE_UNSEEN;
        return comm->host == NCCL_HOST_GROUPING ? NCCL_STATE_GROUPED : NCCL_STATE_ON_HOST;
    }
    if (!kernels)
        return NCCL_STATE_LAUNCHED;
    if (call->running != call->number)
        return call->channels ? NCCL_STATE_QUEUED : NCCL_STATE_LAUNCHED;
    if (call->channels_started > call->channels_stopped)
        return NCCL_STATE_RUNNING;
    return call->channels_stopped == call->channels ? NCCL_STATE_DONE : NCCL_STATE_LAUNCHED;
}
