/* The page on which a rank's tracker records its calls to a communication library: a sealed memfd,
 * which the daemon reads. The file holds a struct page, and then a struct page_legend.
 *
 * The rank can overwrite it, so neither side trusts it: the tracker takes no pointer or unchecked
 * index from it, and the daemon checks every field. Peers are ranks of the world: the communicator
 * of all ranks, which is comms[0]. Running jobs keep their tracker, so layout and numbers are
 * fixed.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The name of the memfd, for pages of every kind. */
#define PAGE_NAME "rollcall-mpi"
#define PAGE_MAGIC 0x6c6c6f52 /* "Roll" */
#define PAGE_VERSION 1

/* The environment variable that holds the path of the daemon's user socket. */
#define TRACKER_SOCKET "SLURM_ROLLCALL_SOCKET"
/* Holds the folder of the trackers, while the step is to have them. */
#define TRACKER_FOLDER "SLURM_ROLLCALL_TRACKERS"
/* Is 1 in a container until the tracker has reported that it is loaded there. */
#define TRACKER_ENTERING "SLURM_ROLLCALL_ENTERING"
/* Under Apptainer and enroot, has the trackers in lib and the daemon's sockets in run. */
#define TRACKER_MOUNT "/.rollcall"
/* Beside the daemon's socket while the site has the tracker on. Its fields: users, partitions. */
#define TRACKER_SWITCH_SUFFIX "-tracker"

/* All are powers of two. */
#define PAGE_THREADS 8
#define PAGE_HELPERS 32
#define PAGE_HANDLES 256
#define PAGE_COMMS 256
#define PAGE_HISTORY 4
#define PAGE_PEERS 2048
#define PAGE_BUCKETS 4
#define PAGE_REQUESTS 4096
#define PAGE_PROBES 32 /* the longest probe sequence in a hash table */
#define PAGE_CALLS 256
#define PAGE_CALL_NAME 32

#define ANYONE (-1)          /* as a peer or a tag */
#define SMALL_SEND 1024      /* every library buffers fewer bytes than this */
#define LARGE_SEND (1 << 20) /* above the default eager limit of the fabrics' transports */

/* Why a process that has loaded a communication library has no page. The numbers are stored. */
enum unwatched {
    UNWATCHED_NONE,
    UNWATCHED_UNKNOWN_ABI, /* the tracker does not know the library's handles */
    UNWATCHED_PROTECTED,   /* the loader's tables could not be made writable */
    UNWATCHED_NO_PAGE,     /* a resource limit of the job forbids the page */
    UNWATCHED_NO_INIT,     /* it calls the library without the usual initialization */
    UNWATCHED_CONTAINER,   /* it starts a container, in which no tracker has been loaded */
    UNWATCHED_REASONS
};

/* The library whose calls a page records. */
enum page_kind { PAGE_MPI, PAGE_NCCL };

/* Where the rank is in the library's life cycle. */
enum phase { PHASE_INIT, PHASE_RUN, PHASE_FINALIZE, PHASE_DONE, PHASE_ABORT };

/* Whether a thread is in a call. POLLING means that its last call was a test that found nothing. */
enum call_state { OUTSIDE, INSIDE, POLLING };

/* What an operation waits for. */
enum op_kind {
    OP_OPAQUE, /* unknown */
    OP_SEND,   /* may be buffered, so it may need no receiver */
    OP_SMALL_SEND,
    OP_SYNC_SEND,
    OP_RECEIVE,
    OP_COLLECTIVE,
    OP_LARGE_SEND,
    OP_KINDS
};

/* One send, receive or collective. */
struct page_op {
    int32_t peer; /* of a collective: its root, or ANYONE */
    int32_t tag;  /* of a collective: 1 if it moves data */
    uint32_t seq; /* of a collective: its sequence number on the communicator, from 1 */
    uint16_t comm;
    uint8_t kind, call;
};

/* One thread's call; or its last, when it is outside. */
struct page_call {
    uint64_t progress; /* calls that have returned, but for polls that found nothing */
    uint64_t polls;
    uint8_t call, state, op_count;
    uint32_t handle_count; /* requests waited for; only the first PAGE_HANDLES are listed */
    struct page_op ops[2];
    uint64_t unused;
};

/* What the members must agree on in a collective. */
struct page_collective {
    int32_t root;
    uint32_t bytes;
    uint8_t call, op; /* op is 0 unless it is a predefined one */
    uint16_t unused;
};

/* A communicator that this rank is or was a member of. */
struct page_comm {
    uint64_t id; /* the same on all members; 0 for an unused entry */
    uint32_t size;
    uint32_t last_seq; /* of the latest collective that this rank has entered */
    struct page_collective history[PAGE_HISTORY]; /* collective N is at N % PAGE_HISTORY */
};

/* Sends posted to a peer and receives completed from it. Those in one bucket share a counter. */
struct page_peer {
    int32_t key; /* the peer plus 1; 0 for an unused entry */
    uint32_t sent[PAGE_BUCKETS], got[PAGE_BUCKETS];
};

/* A nonblocking operation, in a hash table keyed by its handle. */
struct page_request {
    uint64_t handle; /* 0 for an unused entry */
    struct page_op op;
    uint8_t active, persistent;
    uint16_t generation; /* of its communicator's entry */
    uint32_t counter;    /* the tracker's own: where in `peers` a receive is counted, or 0 */
};

/* The start of the page, which is all that the daemon polls. */
struct page_head {
    uint32_t magic, version;
    int32_t pid, rank, size;
    int32_t launched_size; /* what the launcher says that the size is */
    int32_t abort_status;
    uint8_t phase;
    uint8_t inexact;  /* something went uncounted, so this rank proves nothing */
    uint8_t threaded; /* several threads may be in calls at once */
    uint8_t exited;
    struct page_call calls[PAGE_THREADS];
};

/* One rank's state. */
struct page {
    struct page_head head;
    char world[64];           /* the launcher's name for it; empty if it is the step's */
    uint64_t no_request;      /* the null request handle */
    uint64_t done_mask, done; /* a handle for which handle & done_mask is done completed at once */
    int32_t helpers[PAGE_HELPERS]; /* threads that the library started */
    uint64_t handles[PAGE_THREADS][PAGE_HANDLES];
    struct page_comm comms[PAGE_COMMS];
    struct page_peer peers[PAGE_PEERS];
    struct page_request requests[PAGE_REQUESTS];
};

/* What the page's call numbers mean. The file of a tracker of release 0.1 ends before this: read it
 * into zeroed memory, which gives PAGE_MPI and no names. */
struct page_legend {
    uint32_t kind, call_count;
    char call_names[PAGE_CALLS][PAGE_CALL_NAME];
};

/* The index in a peer's counters for messages with this communicator and tag. */
static inline unsigned page_bucket(uint64_t comm_id, int32_t tag)
{
    return ((unsigned)tag + (unsigned)comm_id) % PAGE_BUCKETS;
}

/* The start of this handle's probe sequence. */
static inline struct page_request *page_request_home(struct page *page, uint64_t handle)
{
    return &page->requests[((handle * UINT64_C(0x9e3779b97f4a7c15)) >> 40) % PAGE_REQUESTS];
}

/* The first entry in this handle's probe sequence that holds `wanted`: the handle itself, or 0
 * for a free entry. NULL if there is none. */
static inline struct page_request *page_request(struct page *page, uint64_t handle, uint64_t wanted)
{
    struct page_request *first = page_request_home(page, handle);
    if (__builtin_expect(first->handle == wanted, 1))
        return first;
    size_t home = (size_t)(first - page->requests);
    for (unsigned i = 1; i < PAGE_PROBES; i++)
        if (page->requests[(home + i) % PAGE_REQUESTS].handle == wanted)
            return &page->requests[(home + i) % PAGE_REQUESTS];
    return NULL;
}
